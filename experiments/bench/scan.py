"""The shipped scanner against the paper's best detector, and its memory on a large photo."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from attack_attribution.detectors.cooccurrence import Cooccurrence
from attack_attribution.images import photos
from attack_attribution.scanning import load_scanner
from experiments.bench import Comparison, cpu_seconds, measure_command

LARGE_PHOTO = (6000, 4000)
MOST_MEGABYTES = 2000


def run() -> list[Comparison]:
    images = [photos.View(photo).pixels() for photo in photos.samples()]
    return [_speed(images * 2), _memory(images[0])]


def _speed(images: list[np.ndarray]) -> Comparison:
    scanner = load_scanner()
    # A network costs the same however well it is trained.
    peer = Cooccurrence(epochs=0).fit(images[:2], np.array(["a", "b"]))
    scanner.scan(images[0])
    setting_up = cpu_seconds(lambda: peer.predict_proba([]), 2)
    ours = cpu_seconds(lambda: [scanner.scan(image) for image in images], 2)
    theirs = cpu_seconds(lambda: peer.predict_proba(images), 2) - setting_up
    return Comparison(
        f"Scan one {photos.PAPER_SIZE} px image",
        "Co-occurrence ResNet50",
        1000 * ours / len(images),
        1000 * theirs / len(images),
        "ms",
        target=2,
        note="Both models already loaded",
    )


def _memory(image: np.ndarray) -> Comparison:
    with TemporaryDirectory() as folder:
        path = Path(folder, "large.jpg")
        Image.fromarray(image).resize(LARGE_PHOTO).save(path, quality=95)
        command = [sys.executable, "-c", "from telltrace.app import main; main()", "image", "scan"]
        seconds, peak = measure_command([*command, path, "--report", path.with_suffix(".html")])
    job, note = "Scan a 24-megapixel photo, with a report", f"Took {seconds:.0f} s"
    return Comparison(job, "Limit", peak, MOST_MEGABYTES, "MB", target=1, note=note)
