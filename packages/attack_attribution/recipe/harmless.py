"""What befalls honest images. Each edit maps (H, W, 3) float grey levels to the same.

A detector that never saw these learns to flag noise, grain and dither, not attacks.
"""

from io import BytesIO

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy.ndimage import convolve, gaussian_filter

FILTERS = {
    Image.Resampling.NEAREST: 0.05,
    Image.Resampling.BILINEAR: 0.3,
    Image.Resampling.BICUBIC: 0.4,
    Image.Resampling.LANCZOS: 0.25,
}
_BAYER = np.eye(3)[[[0, 1], [1, 2]]]
_LUMA_CHROMA = np.array([[0.299, 0.587, 0.114], [-0.299, -0.587, 0.886], [0.701, -0.587, -0.114]])
_DEMOSAIC = np.outer([1.0, 2, 1], [1, 2, 1])[..., None]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def to_picture(values: np.ndarray) -> Image.Image:
    return Image.fromarray(values.round().clip(0, 255).astype(np.uint8))


def to_values(picture: Image.Image) -> np.ndarray:
    return np.asarray(picture.convert("RGB"), dtype=np.float32)


def saved_as(values: np.ndarray, format: str, **options: object) -> np.ndarray:
    buffer = BytesIO()
    to_picture(values).save(buffer, format, **options)
    return to_values(Image.open(buffer))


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
    noise = rng.normal(size=(*values.shape[:2], 4))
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


NOISES = {
    white_noise: 0.56,
    grain: 0.23,
    sensor: 0.1,
    impulses: 0.02,
    palette: 0.06,
    posterise: 0.03,
}


def requantise(rng: Generator, values: np.ndarray) -> np.ndarray:
    """Kept in coarser steps than grey levels, as by video, film scanners and stretched levels.

    Neighbours then differ by multiples of a step, as they do after PGD.
    """
    if rng.random() < 0.75:
        values = grain(rng, values, log_uniform(rng, 0.5, 5))
    planes = values @ _LUMA_CHROMA.T
    if rng.random() < 0.7:
        planes[..., 1:] = _blur(planes[..., 1:], rng.uniform(0.4, 1.3))
    if rng.random() < 0.75:
        steps = np.array([rng.uniform(0.8, 2), *rng.uniform(1, 2.6, 2)])
        planes = np.round(planes / steps) * steps
    values = planes @ np.linalg.inv(_LUMA_CHROMA).T
    if rng.random() < 0.5:
        step = rng.uniform(1, 2.5)
        values = np.round(values / step) * step
    return values.clip(0, 255).astype(np.float32)


def retouch(rng: Generator, values: np.ndarray) -> np.ndarray:
    """Any of a photo editor's commonest changes."""
    if rng.random() < 0.3:
        values = values[..., rng.permutation(3)]
    if rng.random() < 0.3:
        grey = values.mean(axis=2, keepdims=True)
        values = grey + (values - grey) * rng.choice([0, 0.6, 1.3, 1.7])
    if rng.random() < 0.2:
        values = (values - 128) * rng.uniform(0.6, 1.6) + rng.uniform(90, 160)
    if rng.random() < 0.15:
        values = values + rng.uniform(-1, 2) * (values - _blur(values, rng.uniform(0.6, 1.5)))
    return values.clip(0, 255)


def _blur(values: np.ndarray, sigma: float) -> np.ndarray:
    return gaussian_filter(values, (sigma, sigma, 0), truncate=2.5)
