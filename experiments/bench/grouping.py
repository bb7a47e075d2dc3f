"""What grouping finds among real photos, and what it costs beside reading and scanning them."""

import io
import time
from collections import Counter
from collections.abc import Iterator

import numpy as np
import torch
from PIL import Image, ImageOps

from attack_attribution import victims
from attack_attribution.images import reading
from attack_attribution.scanning import load_scanner
from attack_attribution.scanning.grouping import find_groups, sketch
from experiments.bench import Comparison, cpu_seconds
from forensic_core import catalogue
from forensic_core.training import device

SIDE, PATCH, EPSILON, STEPS = 224, 48, 8, 24
#: Of each kind there are so many groups, of so many images.
GROUPS, MEMBERS = 4, 5
KINDS = ("perturbation", "patch", "source")


def run() -> list[Comparison]:
    honest = reading.find_photos(catalogue.locate("imagenet"))
    others = reading.find_photos(catalogue.locate("bsds"))
    fitted = [np.array(ImageOps.fit(Image.open(path), (SIDE, SIDE))) for path in others]
    planted = list(_planted(np.stack(fitted[:STEPS]), iter(fitted[STEPS:])))
    started = time.process_time()
    unrelated = [sketch(reading.read_pixels(path)) for path in honest]
    each = (time.process_time() - started) / len(honest)
    scanner, sample = load_scanner(), honest[::40]
    scanner.scan(fitted[0])
    scanning = cpu_seconds(lambda: [scanner.scan(reading.read_pixels(path)) for path in sample])

    rows = []
    for name, save in {"lossless": np.asarray, "as JPEG 75": _as_jpeg}.items():
        sketches = [sketch(save(image)) for _, _, image in planted] + unrelated
        started = time.process_time()
        groups = find_groups(enumerate(sketches))
        cost = each + (time.process_time() - started) / len(sketches)
        numbers = [group and group.number for group in map(groups.get, range(len(sketches)))]
        rows.append(
            Comparison(
                f"Group {len(sketches)} photos, the attacked ones {name}: each",
                "Scanning it",
                1000 * cost,
                1000 * scanning / len(sample),
                "ms",
                note=_score([(kind, at) for kind, at, _ in planted], numbers),
            )
        )
    return rows


def _score(truths: list[tuple[str, int]], numbers: list[int | None]) -> str:
    """An image is right if it is in a group that holds only images planted with it."""
    sizes, together = Counter(numbers), Counter(zip(truths, numbers, strict=False))
    right: Counter[str] = Counter()
    for ((kind, _), number), count in together.items():
        right[kind] += count * (number is not None and count == sizes[number])
    unrelated = numbers[len(truths) :]
    found = ", ".join(f"{kind} {right[kind]}" for kind in KINDS)
    wrong = f"{sum(map(bool, unrelated))} of {len(unrelated)}"
    return f"Rightly grouped, of {GROUPS * MEMBERS} each: {found}. Unrelated and grouped: {wrong}"


def _planted(
    training: np.ndarray, photos: Iterator[np.ndarray]
) -> Iterator[tuple[str, int, np.ndarray]]:
    rng = np.random.default_rng(0)
    for number, target in enumerate(rng.integers(1000, size=GROUPS).tolist()):
        change = _universal(training, target, EPSILON)
        grey = np.full((1, PATCH, PATCH, 3), 128)
        patch, source = grey[0] + _universal(grey, target, 127), next(photos)
        for _ in range(MEMBERS):
            yield "perturbation", number, _added(next(photos), change)
            top, left = rng.integers(SIDE - PATCH, size=2)
            patched = next(photos).copy()
            patched[top : top + PATCH, left : left + PATCH] = patch
            yield "patch", number, patched
            # The stripes with which the Square attack starts its queries.
            yield "source", number, _added(source, rng.choice([-EPSILON, EPSILON], (SIDE, 3)))


def _universal(images: np.ndarray, target: int, bound: float) -> np.ndarray:
    """One change that draws ResNet18 towards `target`, on one image after another."""
    victim, change = victims.load("resnet18"), np.zeros(images.shape[1:])
    for step in range(STEPS):
        image = torch.from_numpy(_added(images[step % len(images)], change)).permute(2, 0, 1)
        inputs = (image[None] / 255).to(device())
        slope = victims.loss_gradient(victim, inputs, torch.tensor([target], device=inputs.device))
        change -= bound / 4 * slope[0].sign().permute(1, 2, 0).cpu().numpy()
        change = change.clip(-bound, bound)
    return change


def _added(image: np.ndarray, change: np.ndarray) -> np.ndarray:
    return (image + change).round().clip(0, 255).astype(np.uint8)


def _as_jpeg(image: np.ndarray) -> np.ndarray:
    Image.fromarray(image).save(buffer := io.BytesIO(), "JPEG", quality=75)
    return np.array(Image.open(buffer))
