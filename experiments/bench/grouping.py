"""A benchmark of grouping: what it finds among real photos, and its cost beside scanning them."""

import io
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps

from attack_attribution import victims
from attack_attribution.images import reading
from attack_attribution.scanning import load_scanner
from attack_attribution.scanning.grouping import find_groups, sketch
from experiments.bench import Measurement, Measurements, cpu_seconds
from forensic_core import catalogue
from forensic_core.training import device

SIDE, PATCH, EPSILON, STEPS = 224, 48, 8, 24
#: The groups that are planted of each kind, and the images in each.
GROUPS, MEMBERS = 5, 8
KINDS = ("epsilon 8", "epsilon 4", "patch", "source")


def grouping(folder: Path) -> Measurements:
    benign = reading.find_photos(catalogue.locate("imagenet"))
    others = reading.find_photos(catalogue.locate("bsds"))
    squares = list(map(_square, others))
    planted = list(_planted(np.stack(squares[:STEPS]), iter(squares[STEPS:])))
    started = time.process_time()
    unrelated = [sketch(reading.read_pixels(path)) for path in benign]
    each = (time.process_time() - started) / len(benign)
    alike = [sketch(_treated(_square(path), number)) for number, path in enumerate(benign[1::2])]
    scanner, sample = load_scanner(), benign[::40]
    scanner.scan(squares[0])
    scanning = cpu_seconds(lambda: [scanner.scan(reading.read_pixels(path)) for path in sample])

    for name, save, rest in [
        ("lossless, among unrelated photos", lambda image: image, unrelated),
        ("JPEG 75, among photos treated alike", _as_jpeg, alike),
    ]:
        sketches = [sketch(save(image)) for _, _, image in planted] + rest
        started = time.process_time()
        groups = find_groups(enumerate(sketches))
        cost = each + (time.process_time() - started) / len(sketches)
        numbers = [x.number if x else None for x in map(groups.get, range(len(sketches)))]
        job = f"Group {len(planted)} attacked images, {name}: each"
        note = _score([(kind, number) for kind, number, _ in planted], numbers)
        ours, theirs = 1000 * cost, 1000 * scanning / len(sample)
        yield Measurement(job, "Scanning it", ours, theirs, "ms", note=note)


def _score(truths: list[tuple[str, int]], numbers: list[int | None]) -> str:
    """Count the images whose group holds only images that were planted with them."""
    sizes, together = Counter(numbers), Counter(zip(truths, numbers, strict=False))
    right: Counter[str] = Counter()
    for ((kind, _), number), count in together.items():
        right[kind] += count * (number is not None and count == sizes[number])
    unrelated = numbers[len(truths) :]
    found = ", ".join(f"{kind} {right[kind]}" for kind in KINDS)
    wrong = f"{sum(map(bool, unrelated))} of {len(unrelated)}"
    return f"Rightly grouped, of {GROUPS * MEMBERS} each: {found}. Others grouped: {wrong}"


def _planted(
    training: np.ndarray, photos: Iterator[np.ndarray]
) -> Iterator[tuple[str, int, np.ndarray]]:
    """Yield the kind, the group's number and the pixels of each attacked image."""
    rng = np.random.default_rng(0)
    for number, target in enumerate(rng.integers(1000, size=GROUPS).tolist()):
        change = _universal_perturbation(training, target, EPSILON)
        weaker = _universal_perturbation(training, (target + 1) % 1000, EPSILON / 2)
        grey = np.full((1, PATCH, PATCH, 3), 128)
        patch, source = grey[0] + _universal_perturbation(grey, target, 127), next(photos)
        for _ in range(MEMBERS):
            yield "epsilon 8", number, _added(next(photos), change)
            yield "epsilon 4", number, _added(next(photos), weaker)
            top, left = rng.integers(SIDE - PATCH, size=2)
            patched = next(photos).copy()
            patched[top : top + PATCH, left : left + PATCH] = patch
            yield "patch", number, patched
            # The stripes with which the Square attack starts its queries.
            yield "source", number, _added(source, rng.choice([-EPSILON, EPSILON], (SIDE, 3)))


def _universal_perturbation(images: np.ndarray, target: int, bound: float) -> np.ndarray:
    """One perturbation within `bound` that pushes ResNet18 towards `target` on all the images."""
    victim, change = victims.load("resnet18"), np.zeros(images.shape[1:])
    for step in range(STEPS):
        image = torch.from_numpy(_added(images[step % len(images)], change)).permute(2, 0, 1)
        inputs = (image[None] / 255).to(device())
        gradient = victims.loss_gradient(
            victim, inputs, torch.tensor([target], device=inputs.device)
        )
        change -= bound / 4 * gradient[0].sign().permute(1, 2, 0).cpu().numpy()
        change = change.clip(-bound, bound)
    return change


def _square(path: Path) -> np.ndarray:
    return np.array(ImageOps.fit(Image.open(path).convert("RGB"), (SIDE, SIDE)))


def _treated(image: np.ndarray, number: int) -> np.ndarray:
    """In turn: between black bars, in a white frame as JPEG, cut round, and enlarged from 32 px."""
    match number % 4:
        case 0:
            return np.pad(image[48:-48], ((48, 48), (0, 0), (0, 0)))
        case 1:
            margins = (20, 20), (20, 20), (0, 0)
            return _as_jpeg(np.pad(image[20:-20, 20:-20], margins, constant_values=255))
        case 2:
            return image * (np.hypot(*np.indices((SIDE, SIDE)) - SIDE / 2) < 100)[..., None]
    return np.array(Image.fromarray(image).resize((32, 32)).resize((SIDE, SIDE)))


def _added(image: np.ndarray, change: np.ndarray) -> np.ndarray:
    return (image + change).round().clip(0, 255).astype(np.uint8)


def _as_jpeg(image: np.ndarray) -> np.ndarray:
    Image.fromarray(image).save(buffer := io.BytesIO(), "JPEG", quality=75)
    return np.array(Image.open(buffer))


BENCHMARKS = [grouping]
