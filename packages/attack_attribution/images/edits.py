"""Benign augmentations. Each maps (height, width, 3) float grey levels to the same.

A detector that never saw these learns to flag noise, grain and dither, not attacks.
"""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageFilter, ImageOps
from scipy.fft import dctn, idctn
from scipy.ndimage import convolve, gaussian_filter, uniform_filter

from attack_attribution.draws import draw, log_uniform, pick
from attack_attribution.images.storage import to_picture, to_values

FILTERS = {
    Image.Resampling.NEAREST: 0.08,
    Image.Resampling.BILINEAR: 0.3,
    Image.Resampling.BICUBIC: 0.4,
    Image.Resampling.LANCZOS: 0.22,
}
#: The filter that reduces a large image to a victim's size.
REDUCING = Image.Resampling.BICUBIC
_BAYER = np.eye(3)[[[0, 1], [1, 2]]]
_LUMA_CHROMA = np.array([[0.299, 0.587, 0.114], [-0.299, -0.587, 0.886], [0.701, -0.587, -0.114]])
_DEMOSAIC = np.outer([1.0, 2, 1], [1, 2, 1])[..., None]


def white_noise(rng: Generator, values: np.ndarray, strength: float) -> np.ndarray:
    """Gaussian, uniform, two-valued or heavy-tailed; in each channel apart, or grey."""
    shape = (*values.shape[:2], 1 if rng.random() < 0.15 else 3)
    match rng.integers(11):
        case 0 | 1 | 2 | 3:
            noise = rng.uniform(-1, 1, shape) * np.sqrt(3)
        case 4 | 5:
            noise = rng.choice([-1.0, 1.0], shape)
        case 6:
            noise = rng.laplace(size=shape) / np.sqrt(2)
        case _:
            noise = rng.normal(size=shape)
    return values + strength * noise


def grain(rng: Generator, values: np.ndarray, strength: float) -> np.ndarray:
    """Film or processed sensor noise: part grey and part coloured, each with its own coarseness."""
    noise = rng.standard_normal((*values.shape[:2], 4), np.float32)
    grey, colour = (_blur(part, rng.uniform(0, 1.2)) for part in (noise[..., :1], noise[..., 1:]))
    mixed = (
        rng.random() * grey / grey.std()
        + rng.uniform(0.6, 1, 3) * rng.random() * colour / colour.std()
    )
    exposure = (values.clip(8, 255) / 128) ** rng.uniform(-0.3, 0.5)
    return values + strength * exposure * mixed / mixed.std()


def sensor(rng: Generator, values: np.ndarray, strength: float) -> np.ndarray:
    """Shot noise on a Bayer mosaic, demosaiced: honest noise with a period of two pixels."""
    height, width, _ = values.shape
    sites = np.tile(np.rot90(_BAYER, int(rng.integers(4))), (height // 2, width // 2, 1))
    noise = strength * np.sqrt(values.clip(4) / 128) * rng.normal(size=(height, width, 1))
    raw, kept = (values + noise, 0) if rng.random() < 0.5 else (noise, values)
    return kept + convolve(raw * sites, _DEMOSAIC) / convolve(sites, _DEMOSAIC)


def impulses(rng: Generator, values: np.ndarray, strength: float) -> np.ndarray:
    shape = (*values.shape[:2], rng.choice([1, 3]))
    return np.where(rng.random(shape) < strength / 300, rng.choice([0, 255], shape), values)


def palette(rng: Generator, values: np.ndarray, strength: float) -> np.ndarray:
    """Fewer colours, mostly dithered."""
    picture = to_picture(values)
    if rng.random() < 0.3:
        return to_values(picture.convert("P"))
    colours = int(np.clip(128 / strength, 4, 256))
    chosen = picture.quantize(colours, Image.Quantize(rng.choice([0, 2])))
    return to_values(picture.quantize(palette=chosen) if rng.random() < 0.6 else chosen)


def posterise(rng: Generator, values: np.ndarray, strength: float) -> np.ndarray:
    """Fewer bits a channel, with or without an ordered dither."""
    step = 2 ** np.clip(np.round(np.log2(3 * strength)), 1, 5)
    y, x, _ = np.indices(values.shape)
    pattern = (4 * (2 * x + 3 * y & 3) + (2 * (x // 2) + 3 * (y // 2) & 3)) / 16
    return np.floor(values / step + pattern * rng.integers(2)) * step


def watermark(rng: Generator, values: np.ndarray, strength: float) -> np.ndarray:
    """A bit hidden in each 8 px block of luma or colour, in the ways of invisible watermarks."""
    height, width, _ = values.shape
    planes = values @ _LUMA_CHROMA.T
    hide = draw(rng, {_in_largest_wavelet: 0.45, _in_block_mean: 0.3, _in_middle_frequencies: 0.25})
    for channel in pick(rng, [(1,), (1,), (1,), (0,), (1, 2), (0, 1, 2)]):
        blocks = planes[..., channel].reshape(height // 8, 8, width // 8, 8).swapaxes(1, 2)
        bits = rng.integers(2, size=(*blocks.shape[:2], 1, 1))
        marked = hide(blocks, bits, pick(rng, [36, 36, 36, 20, 48]) * (2 if channel else 1))
        planes[..., channel] = marked.swapaxes(1, 2).reshape(height, width)
    return planes @ np.linalg.inv(_LUMA_CHROMA).T


def sticker(rng: Generator, values: np.ndarray, strength: float) -> np.ndarray:
    """A loud region that is no attack: noise, a bar code, or a small garish picture."""
    side = int(rng.integers(12, min(len(values), 80)))
    cells = max(3, side // pick(rng, [1, 1, 2, 3, 4, 6]))
    match rng.integers(4):
        case 0:
            content = rng.uniform(0, 255, (cells, cells, 3))
        case 1:
            content = np.repeat(rng.choice([0.0, 255.0], (cells, cells, 1)), 3, axis=2)
        case _:
            content = (values - values.mean(axis=(0, 1))) * rng.uniform(1, 6, 3) + 128
    top, left = (rng.integers(length - side + 1) for length in values.shape[:2])
    values = values.copy()
    values[top : top + side, left : left + side] = resized(rng, content, side)
    return values


NOISES = {
    white_noise: 0.47,
    grain: 0.2,
    sensor: 0.08,
    impulses: 0.04,
    palette: 0.05,
    posterise: 0.02,
    watermark: 0.09,
    sticker: 0.05,
}


def add_noise(rng: Generator, values: np.ndarray, strength: float) -> np.ndarray:
    """Apply one of `NOISES`, with a deviation of about `strength` grey levels."""
    return draw(rng, NOISES)(rng, values, strength).clip(0, 255).astype(np.float32)


def greyscale(values: np.ndarray) -> np.ndarray:
    return to_values(to_picture(values).convert("L"))


def resized(rng: Generator, values: np.ndarray, side: int) -> np.ndarray:
    return to_values(to_picture(values).resize((side, side), draw(rng, FILTERS)))


def requantise(rng: Generator, values: np.ndarray) -> np.ndarray:
    """Kept in coarser steps than grey levels, as by video, film scanners and stretched levels.

    Neighbours then differ by multiples of a step, as they do after PGD.
    """
    if rng.random() < 0.8:
        values = grain(rng, values, log_uniform(rng, 0.5, 5))
    planes = values @ _LUMA_CHROMA.T
    if rng.random() < 0.7:
        planes[..., 1:] = _blur(planes[..., 1:], rng.uniform(0.4, 1.3))
    if rng.random() < 0.75:
        steps = np.array([rng.uniform(0.8, 2), *rng.uniform(1, 2.6, 2)])
        planes = np.round(planes / steps) * steps
    if rng.random() < 0.3:  # colour was kept at half the resolution
        halved = planes[::2, ::2, 1:].repeat(2, axis=0).repeat(2, axis=1)
        planes[..., 1:] = uniform_filter(halved, (pick(rng, [1, 2, 2, 3]),) * 2 + (1,))
    values = planes @ np.linalg.inv(_LUMA_CHROMA).T
    if rng.random() < 0.5:
        step = rng.uniform(1, 2.5)
        values = np.round(values / step) * step
    return values.clip(0, 255).astype(np.float32)


def retouch(rng: Generator, values: np.ndarray) -> np.ndarray:
    """One or more of a photo editor's commonest changes, each on whole grey levels."""
    for _ in range(pick(rng, [1, 1, 2, 3])):
        edit = draw(rng, {sharpen: 3, saturate: 2.5, stretch: 3, recolour: 1.5, denoise: 0.8})
        values = edit(rng, values.round()).clip(0, 255).astype(np.float32)
    return values


def sharpen(rng: Generator, values: np.ndarray) -> np.ndarray:
    if rng.random() < 0.5:
        return values + rng.uniform(-0.7, 3) * (values - _blur(values, rng.uniform(0.5, 2)))
    mask = ImageFilter.UnsharpMask(
        rng.uniform(0.7, 3), int(rng.integers(80, 300)), pick(rng, [0, 3])
    )
    fixed = [ImageFilter.SHARPEN(), ImageFilter.DETAIL(), ImageFilter.EDGE_ENHANCE()]
    filters: list[ImageFilter.Filter] = [mask, mask, *fixed]
    return to_values(to_picture(values).filter(pick(rng, filters)))


def saturate(rng: Generator, values: np.ndarray) -> np.ndarray:
    grey = (values @ _LUMA_CHROMA[:1].T).round()
    return grey + (values - grey) * pick(rng, [0, 0.6, 1.3, 1.5, 1.8, 2, 2.5, 3])


def stretch(rng: Generator, values: np.ndarray) -> np.ndarray:
    match rng.integers(6):
        case 0:
            equalised = to_values(ImageOps.equalize(to_picture(values)))
            return values + pick(rng, [0.25, 0.5, 1]) * (equalised - values)
        case 1:
            return 255 * (values / 255) ** log_uniform(rng, 0.4, 1.8)
        case 2:  # each channel apart, as automatic levels do
            gain = rng.uniform(1, 2.5, 3)
        case _:
            gain = np.full(3, log_uniform(rng, 0.6, 3))
    return (values - values.mean()) * gain + rng.uniform(80, 170)


def clip_levels(rng: Generator, values: np.ndarray) -> np.ndarray:
    """Raise the black point and the gain, as levels do, or saving an image that is normalized."""
    tint = rng.uniform(-1, 1, 3) * rng.integers(2)
    black, gain = rng.uniform(0, 140) + 12 * tint, log_uniform(rng, 1.3, 5)
    return ((values - black) * gain).clip(0, 255).astype(np.float32)


def recolour(rng: Generator, values: np.ndarray) -> np.ndarray:
    """Exchange the channels, invert them, or show brightness in false colours."""
    luma, stops = greyscale(values)[..., 0], np.linspace(0, 255, int(rng.integers(2, 6)))
    false = np.dstack([np.interp(luma, stops, rng.uniform(0, 255, len(stops))) for _ in range(3)])
    return pick(rng, [values[..., rng.permutation(3)], 255 - values, false])


def denoise(rng: Generator, values: np.ndarray) -> np.ndarray:
    smoothing = pick(
        rng, [ImageFilter.MedianFilter(3), ImageFilter.GaussianBlur(rng.uniform(0.5, 2))]
    )
    return to_values(to_picture(values).filter(smoothing))


def _in_largest_wavelet(blocks: np.ndarray, bits: np.ndarray, step: float) -> np.ndarray:
    """As Stable Diffusion's reference code marks its samples: one 2 x 2 cell of a block moves."""
    cells = blocks.reshape(*blocks.shape[:2], 4, 2, 4, 2).sum(axis=(3, 5)) / 2 + 512
    largest = cells.reshape(*bits.shape[:2], 16)[..., 1:].argmax(axis=-1) + 1
    chosen = np.arange(16).reshape(4, 4) == largest[..., None, None]
    change = chosen * (_quantised(cells, bits, step) - cells) / 2
    return blocks + change.repeat(2, axis=2).repeat(2, axis=3)


def _in_block_mean(blocks: np.ndarray, bits: np.ndarray, step: float) -> np.ndarray:
    """Which is what quantising a block's first singular value comes to."""
    size = 8 * blocks.mean(axis=(2, 3), keepdims=True)
    return blocks + (_quantised(size, bits, step) - size) / 8


def _in_middle_frequencies(blocks: np.ndarray, bits: np.ndarray, step: float) -> np.ndarray:
    spectrum = dctn(blocks, axes=(2, 3), norm="ortho")
    band = np.add.outer(np.arange(8), np.arange(8)) == 3 + step % 5
    spectrum = np.where(band, _quantised(spectrum, bits, step / 3), spectrum)
    return idctn(spectrum, axes=(2, 3), norm="ortho")


def _quantised(values: np.ndarray, bits: np.ndarray, step: float) -> np.ndarray:
    return (values // step + 0.25 + 0.5 * bits) * step


def _blur(values: np.ndarray, sigma: float) -> np.ndarray:
    return gaussian_filter(values, (sigma, sigma, 0), truncate=2.5)
