"""Clean images that a detector may take for attacked ones. The paper tests none."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from attack_attribution.corpus import Corpus
from attack_attribution.images.photos import Photo, tiles

#: Of each kind; it bounds time and memory, and gives a rate to within seven points.
MOST_IMAGES = 200

#: A name, (n, size, size, 3) pixels, and (n,) the photo that each came from.
Control = tuple[str, list[np.ndarray], np.ndarray]


def other_sources(sources: Mapping[str, Sequence[Photo]], size: int) -> Iterator[Control]:
    """Each source squashed as the training photos were, and cut from its own pixels."""
    for name, photos in sources.items():
        count = min(len(photos), MOST_IMAGES)
        native = tiles(photos, size, count, resize=None)
        for kind, views in {"resized": tiles(photos, size, count), "native": native}.items():
            digests = np.array([view.photo.digest for view in views])
            yield f"{name}_{kind}", [view.pixels() for view in views], digests


def harmless_noise(test: Corpus, seed: int = 0) -> Iterator[Control]:
    """The clean test images, each with random noise as strong as one of the attacked images'.

    Strength is the root mean square change, and runs evenly through the attacks' own.
    """
    attacked = test.column("linf") > 0
    rows = np.flatnonzero(~attacked)[:MOST_IMAGES]
    shape = test[0].shape
    attack_strengths = test.column("l2")[attacked] / np.sqrt(np.prod(shape))
    rng = np.random.default_rng(seed)
    strengths = rng.permutation(np.quantile(attack_strengths, np.linspace(0, 1, len(rows))))
    unit_noise = {
        "gaussian_noise": lambda: rng.standard_normal(shape),
        "uniform_noise": lambda: rng.uniform(-np.sqrt(3), np.sqrt(3), shape),
    }
    for name, draw in unit_noise.items():
        noisy = (
            test[row] + strength * draw() for row, strength in zip(rows, strengths, strict=True)
        )
        images = [image.round().clip(0, 255).astype(np.uint8) for image in noisy]
        yield name, images, test.column("photo")[rows]
