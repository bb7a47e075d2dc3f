"""A few hundred perturbations that come with Telltrace, made against many networks.

They show a detector that learns from one victim what others look like, and calibrate a detector
that comes without a calibration. They hold no photo, so they are laid on the sample photos.
"""

from pathlib import Path

import numpy as np

from attack_attribution.classes import AttackClass
from attack_attribution.corpus import store
from attack_attribution.corpus.store import Corpus
from attack_attribution.corpus.transplanting import Donors
from attack_attribution.images import photos
from forensic_core import cache
from forensic_core.files import atomic

FILE = Path(__file__).with_name("reference.npz")
SIDE, COUNT = 64, 260


def corpus() -> Corpus:
    folder, digest = cache.cache_dir("corpus"), cache.sha256(FILE)
    manifest = folder / f"{cache.key(digest)}.jsonl"
    if not manifest.exists():
        views = photos.tiles(photos.samples(), SIDE)
        cleans = [view.pixels() for view in views]
        originals = [store.write_view(folder, *pair) for pair in zip(views, cleans, strict=True)]
        records = []
        with np.load(FILE) as stored:
            for row, (label, change) in enumerate(
                zip(stored["labels"], stored["changes"], strict=True)
            ):
                meaning, host = AttackClass.parse(label), row % len(views)
                record = originals[host].attacked(
                    store.image_file(cache.key(digest, row)),
                    meaning,
                    change.astype(float),
                    victim=meaning.victim,
                    attack={"family": "reference", "weight": 18},
                )
                store.write_change(folder, cleans[host], change.astype(float), record)
                records.append(record)
        store.write_manifest(manifest, records)
    return Corpus.open(manifest)


def choose(source: Corpus, path: Path = FILE) -> None:
    """Write the file anew, with bounded attacks from `source` that rounding does not spoil."""
    rng = np.random.default_rng(0)
    items = [
        x for x in Donors(source).items if x.shrunk_by == 1 and 2 <= (x.meaning.epsilon or 0) <= 12
    ]
    pieces = [items[row].piece(rng, SIDE) for row in rng.permutation(len(items))[:COUNT]]
    with atomic(path) as draft:
        np.savez_compressed(
            draft,
            labels=[piece.meaning.label for piece in pieces],
            changes=np.array([piece.change.round() for piece in pieces], np.int8),
        )
