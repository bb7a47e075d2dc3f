"""The recipe of the fusions that come with Telltrace, on the scanner's validation photos.

`python -m attack_attribution.fusion_recipe` fits them again, in place.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, cycle, islice
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from attack_attribution import recipe
from attack_attribution.consistency import edits, fusion
from attack_attribution.consistency.fusion import Fusion, Fusions, LabelledResponse
from attack_attribution.consistency.model import ProtectedModel
from attack_attribution.consistency.response import Response
from attack_attribution.corpus import Corpus, sampling
from attack_attribution.images.photos import Photo, View
from attack_attribution.images.reading import to_bytes
from attack_attribution.images.storage import Storage
from attack_attribution.scanning import load_scanner
from forensic_core import cache, model_file, progress, terminal
from forensic_core.files import atomic

#: The networks, with the number of benign images that each is asked about.
NETWORKS = {
    "resnet18": 170,
    "resnet18.a1_in1k": 70,
    "mobilenetv2_100.ra_in1k": 230,
    "mobilenetv3_small_100.lamb_in1k": 230,
    "regnety_002.pycls_in1k": 250,
    "convnext_atto.d2_in1k": 190,
    "deit_tiny_patch16_224.fb_in1k": 60,
}
#: One benign image in so many also gets an attack of minimal norm, of which the corpus has few.
MINIMAL_STRIDE = 9
#: The share of images that are saved without loss.
LOSSLESS = 0.3
#: Smaller classifiers are imitated from the networks' logits. For the least number of classes that
#: a fusion serves, these are the numbers that it is fitted to.
CLASS_COUNTS = {2: (2, 2), 3: (3, 5), 7: (8, 16), 30: (40, 100), 200: (1000,)}
#: The share of their benign examples that come from a random linear head.
RANDOM_HEADS = 0.5

#: An example, and the class that its image had before any attack.
Measured = tuple[LabelledResponse, int]


def measure() -> list[Measured]:
    """Return each network's responses to benign images, and to the attacks that fool it."""
    sources = [split.validation for split in recipe.photo_sets().values()]
    corpus = recipe.attacks(sources, recipe.CALIBRATION_SHARE, sampling.FULL_SIDE)
    photos = chain.from_iterable(zip(*map(cycle, sources), strict=True))
    measured: list[Measured] = []
    for name, count in progress.track(NETWORKS.items(), "Asking networks"):
        model, rng = ProtectedModel(name), np.random.default_rng(int(cache.key(name), 16))
        benign = list(_benign(rng, model, list(islice(photos, count))))
        for pixels in benign:
            response = _respond(model, pixels)
            measured.append((_labelled(model, pixels, response, 0), response.prediction))
        minimal = ((x, _minimal_attack(model, x)) for x in benign[::MINIMAL_STRIDE])
        measured += _successful(model, chain(_attacks(rng, corpus, name), minimal))
    return measured


def fit(measured: Sequence[Measured]) -> Fusions:
    """Fit a fusion for each kind of model. Logits stand in for an encoder's embeddings."""
    rng = np.random.default_rng(0)
    classifiers = {
        least: Fusion().fit([_fewer_classes(rng, *x, count) for count in counts for x in measured])
        for least, counts in CLASS_COUNTS.items()
    }
    embedded = [x._replace(response=replace(x.response, is_embedding=True)) for x, _ in measured]
    return Fusions(encoders=Fusion().fit(embedded), classifiers=classifiers)


def _benign(rng: Generator, model: ProtectedModel, photos: Sequence[Photo]) -> Iterator[np.ndarray]:
    """Yield benign inputs: a third through the model's own resize, the rest saved at its size."""
    for photo in photos:
        if rng.random() < 1 / 3:
            yield model.receive(photo.pixels())
        else:
            yield _saved(rng, View(photo, edits.USUAL_SIDE, resize=edits.USUAL_SIDE).pixels())


def _attacks(rng: Generator, corpus: Corpus, name: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for row, record in enumerate(corpus.records):
        if record.victim == name and record.fooled and record.view["size"] == edits.USUAL_SIDE:
            yield corpus.original(row), _saved(rng, corpus[row])


def _minimal_attack(model: ProtectedModel, pixels: np.ndarray) -> np.ndarray:
    """An attack of minimal norm: linearised steps to the second class, until it holds in 8 bits."""
    attacked, (logits,) = pixels.astype(np.float32), model.outputs([pixels])
    second, first = logits.argsort()[-2:].tolist()
    for _ in range(8):
        gradient = model.gradient(attacked, lambda x: x[second] - x[first]) / 255  # a grey level
        attacked += 1.5 * (logits[first] - logits[second] + 0.3) * gradient / np.sum(gradient**2)
        (logits,) = model.outputs([to_bytes(attacked.clip(0, 255))])
        if logits.argmax() != first:
            break
    return to_bytes(attacked.clip(0, 255))


def _successful(
    model: ProtectedModel, pairs: Iterable[tuple[np.ndarray, np.ndarray]]
) -> Iterator[Measured]:
    for original, pixels in pairs:
        before, after = model.outputs([original, pixels])
        if before.argmax() != after.argmax():
            # Any change at all can turn a prediction that was a guess.
            weight = min(1, 2 * float(softmax(before).max()))
            yield _labelled(model, pixels, _respond(model, pixels), weight), int(before.argmax())


def _saved(rng: Generator, pixels: np.ndarray) -> np.ndarray:
    return pixels if rng.random() < LOSSLESS else Storage.sample(rng)(pixels)


def _respond(model: ProtectedModel, pixels: np.ndarray) -> Response:
    def load(path: Path) -> Response:
        with np.load(path) as stored:
            return Response(stored["output"], stored["copies"], False, float(stored["alignment"]))

    file = cache.cache_dir("responses") / f"{cache.key(Fusion.version, model.name, pixels)}.npz"
    if (response := cache.read(file, load)) is None:
        response = Response.measure(model, pixels).completed(model, pixels)
        with atomic(file) as draft:
            np.savez(draft, **vars(response))
    return response


def _labelled(
    model: ProtectedModel, pixels: np.ndarray, response: Response, weight: float
) -> LabelledResponse:
    p_value = load_scanner().scan(pixels).p_value
    return LabelledResponse(response, 1 if p_value is None else p_value, weight, model.label)


def _fewer_classes(
    rng: Generator, example: LabelledResponse, truth: int, count: int
) -> LabelledResponse:
    """The example as a classifier of `count` classes might give it.

    Most keep some logits: those of the predicted, true and runner-up classes, and random others.
    That imitates a confident classifier. The null must hold for one with small margins too, so some
    benign examples pass through a random linear head instead.
    """
    response, classes = example.response, len(example.response.output)
    if count < classes and not example.weight and rng.random() < RANDOM_HEADS:
        head = rng.standard_normal((classes, count), np.float32)
        return example._replace(response=Response(response.output @ head, response.copies @ head))
    needed = [response.prediction, truth, response.runner_up]
    kept = [*dict.fromkeys([*needed, *rng.permutation(classes)])][:count]
    fewer = replace(response, output=response.output[kept], copies=response.copies[:, kept])
    overturned = fewer.copies.mean(axis=0).argmax() != fewer.prediction
    return example._replace(response=replace(fewer, alignment=fewer.alignment * overturned))


if __name__ == "__main__":
    with terminal.command():
        model_file.save(fusion.SHIPPED, fit(measure()))
