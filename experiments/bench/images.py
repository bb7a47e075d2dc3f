"""Benchmarks of attacking, scanning and guarding images."""

from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path

import foolbox
import numpy as np
import torch
from PIL import Image

from attack_attribution import Guard, corpus, front_ends, protocols, scanning, victims
from attack_attribution.attacks import Attack, as_tensor
from attack_attribution.detectors.cooccurrence import Cooccurrence
from attack_attribution.images import photos
from attack_attribution.victims import pretrained
from experiments.bench import (
    TELLTRACE,
    Measurement,
    Measurements,
    cpu_seconds,
    growth,
    measure_command,
)

ATTACKED_PHOTOS = 2
LARGE_PHOTO = (4000, 3000)
SMALL_IMAGES, SMALL_SIDE = 100_000, 32
UPLOAD_SIDE = 224


def attack_generation(folder: Path) -> Measurements:
    """Making the released grid of attacks, against Foolbox on torchvision's own networks."""
    views = photos.tiles(photos.samples(), photos.PAPER_SIZE, ATTACKED_PHOTOS)
    images = as_tensor(np.stack([view.pixels() for view in views]))
    labels, grid = torch.arange(len(views), device=images.device), protocols.grid("released")
    fgsm, pgd = ([attack for attack in grid if attack.steps == steps] for steps in (1, 12))

    def seconds_a_photo(run: Callable[[list[Attack]], object]) -> float:
        # The nine PGD settings take 12 steps on average, and each step costs the same.
        return (cpu_seconds(lambda: run(fgsm)) + 9 * cpu_seconds(lambda: run(pgd[:1]))) / len(views)

    def by_foolbox(network: torch.nn.Module, attacks: list[Attack]) -> None:
        model = foolbox.PyTorchModel(network, bounds=(0, 1))
        for attack in attacks:
            attack.build()(model, images.contiguous(), labels, epsilons=attack.epsilon / 255)

    def by_us(attacks: list[Attack]) -> None:
        corpus.generate(corpus.every_attack(views, protocols.VICTIMS, attacks), folder, workers=1)

    stock = frozen = 0.0
    agreements = []
    for name in protocols.VICTIMS:
        network = pretrained.normalised(name, pretrained.load(name)).to(images.device)
        # Comparing gradients also warms both networks up.
        theirs = victims.loss_gradient(network, images.contiguous(), labels).sign()
        same = victims.loss_gradient(victims.load(name), images, labels).sign() == theirs
        agreements.append(f"{name} {100 * same.float().mean():.3f} %")
        stock += seconds_a_photo(partial(by_foolbox, network))
        frozen += seconds_a_photo(partial(by_foolbox, network.requires_grad_(False)))
    ours = seconds_a_photo(by_us)  # last, since it retunes the allocator
    job = "the released grid on one 256 px photo, both victims"
    note = (
        f"Batches of {len(views)}; FGSM whole, and one PGD of the mean length counted nine times. "
        f"Ours includes saving. Gradient signs unchanged: {', '.join(agreements)}."
    )
    yield Measurement(job, "Foolbox on stock torchvision", ours, stock, target=3, note=note)
    yield Measurement(job, "Foolbox with frozen weights", ours, frozen)


def cooccurrence(folder: Path) -> Measurements:
    """The co-occurrence kernel, against NumPy."""

    def by_bincount(pixels: np.ndarray) -> np.ndarray:
        rgb = pixels.transpose(2, 0, 1).astype(np.intp)
        pairs = [*(rgb[:, :-1] * 256 + rgb[:, 1:]), *(rgb[..., :-1] * 256 + rgb[..., 1:])]
        counts = [np.bincount(codes.ravel(), minlength=256 * 256) for codes in pairs]
        return np.stack(counts).reshape(6, 256, 256)

    images = _samples()
    exact = sum(np.array_equal(front_ends.cooccurrence(x), by_bincount(x)) for x in images)
    ours, theirs = (
        1000 * sum(cpu_seconds(partial(count, image), 20) for image in images) / len(images)
        for count in (front_ends.cooccurrence, by_bincount)
    )
    note = f"Equal counts on {exact} of {len(images)} photos."
    yield Measurement("six matrices of a 256 px photo", "np.bincount", ours, theirs, "ms", 5, note)


def scan(folder: Path) -> Measurements:
    """The shipped scanner against the paper's best detector, and its cost on a large photo."""
    images, scanner = _samples() * 2, scanning.load_scanner()
    # A network costs the same however well it is trained.
    peer = Cooccurrence(epochs=0).fit(images[:2], np.array(["a", "b"]))
    scanner.scan(images[0])
    setting_up = cpu_seconds(lambda: peer.predict_proba([]), 2)
    ours = 1000 * cpu_seconds(lambda: [scanner.scan(image) for image in images], 2) / len(images)
    theirs = 1000 * (cpu_seconds(lambda: peer.predict_proba(images), 2) - setting_up) / len(images)
    job, note = "Scan one 256 px image", "Both models already loaded"
    yield Measurement(job, "Co-occurrence ResNet50", ours, theirs, "ms", 4, note)

    small, large = folder / "small.jpg", folder / "large.jpg"
    Image.fromarray(images[0]).save(small, quality=95)
    Image.fromarray(images[0]).resize(LARGE_PHOTO).save(large, quality=95)
    ours = cpu_seconds(lambda: scanning.scan(large), 2)
    decoding = cpu_seconds(lambda: np.array(Image.open(large)), 2)
    job = "Scan a 12-megapixel JPEG"
    yield Measurement(job, "Decoding it with Pillow", ours, decoding, note="Model already loaded")
    command = *TELLTRACE, "image", "scan", "--report", folder / "report.html"
    (_, least), (seconds, peak) = (measure_command(*command, path) for path in (small, large))
    note = f"As a command with a report, {seconds:.1f} s"
    yield Measurement(f"{job}: memory", "One of 256 px", peak, least, "MB", note=note)


def many_images(folder: Path) -> Measurements:
    """`image scan` on a data set of small images, against scanning each from Python."""
    crops = np.lib.stride_tricks.sliding_window_view(_samples(), (SMALL_SIDE,) * 2, axis=(1, 2))
    images = crops[*np.random.default_rng(0).integers(crops.shape[:3], size=(SMALL_IMAGES, 3)).T]
    scanning.scan(images[0])
    each = cpu_seconds(lambda: [scanning.scan(image) for image in images[:200]]) / 200

    def measure(count: int) -> tuple[float, float]:
        np.savez(folder / "set.npz", x=images[:count])
        return measure_command(*TELLTRACE, "image", "scan", folder / "set.npz", "--format", "json")

    (_, tenth_peak), (seconds, peak) = measure(len(images) // 10), measure(len(images))
    job = f"Scan and group {len(images):,} images of {SMALL_SIDE} px, from one npz"
    note = f"{len(images) / seconds:,.0f} images a second"
    yield Measurement(job, "`scan` on each, ungrouped", seconds, len(images) * each, note=note)
    yield Measurement(f"{job}: memory", "A tenth of them", peak, tenth_peak, "MB", target=0.85)


def image_growth(folder: Path) -> Measurements:
    """How a scan's time grows with the number of files and of pixels."""
    photo = _samples()[0]

    def files(count: int) -> Callable[[], object]:
        for number in range(count):
            Image.fromarray(photo).save(folder / f"{number}.png")
        return lambda: list(scanning.scan_files([folder]))

    def pixels(count: int) -> Callable[[], object]:
        return partial(scanning.scan, np.tile(photo, (2, count // photo[..., 0].size // 2, 1)))

    yield growth("Scan {:,} image files", files, 100)
    yield growth("Scan one image of {:,} pixels", pixels, 10 * 2**19)


def guard(folder: Path) -> Measurements:
    """A guard's cost for a benign upload, against forward passes of the model that it guards."""
    return map(_guard_cost, ["resnet18", "resnet50"])


def _guard_cost(name: str) -> Measurement:
    images = [photos.View(x, UPLOAD_SIDE, resize=UPLOAD_SIDE).pixels() for x in photos.samples()]
    uploads = []
    for image in images:
        for quality in (75, 90):
            Image.fromarray(image).save(file := BytesIO(), "jpeg", quality=quality)
            uploads.append(file.getvalue())
    guarded, network = Guard(name), victims.load(name)
    guarded.scan(uploads[0])
    ours = 1000 * cpu_seconds(lambda: [guarded.scan(upload) for upload in uploads]) / len(uploads)
    with torch.no_grad():
        one = 1000 * cpu_seconds(lambda: [network(as_tensor(x[None])) for x in images])
    one /= len(images)
    job = f"Guard {name} against one benign JPEG of {UPLOAD_SIDE} px"
    note = f"{ours / one:.1f} passes, as the mean of {len(uploads)} uploads, with decoding"
    return Measurement(job, "Six of its forward passes", ours, 6 * one, "ms", 1, note)


def _samples() -> list[np.ndarray]:
    return [photos.View(photo).pixels() for photo in photos.samples()]


BENCHMARKS = [attack_generation, cooccurrence, scan, many_images, image_growth, guard]
