"""`telltrace image compare` on other libraries' attacks on held-out photos, beside a blind scan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import ClassVar

import numpy as np

from attack_attribution import corpus, victims
from attack_attribution.attacks import Attack
from attack_attribution.classes import AttackClass
from attack_attribution.consistency import attributor
from attack_attribution.images.photos import Photo, View
from attack_attribution.investigation.comparing import compare
from attack_attribution.scanning import Verdict, scan
from attack_attribution.scanning.scanner import SHIPPED
from experiments.cell import Cell, Data, Outcome, Task
from experiments.tasks import _test_attacks
from experiments.tasks._attribution import held_out_photos
from forensic_core import cache, progress
from forensic_core.evaluation.intervals import Metrics, prefixed, rate

METHODS = {
    "pgd": "LinfPGD",
    "fgsm": "LinfPGD",
    "momentum": "LinfMomentumIterativeFastGradientMethod",
    "l2": "L2PGD",
}
#: Each setting takes the next of these families.
TURNS = ("pgd", "fgsm", "pgd", "momentum", "pgd", "l2")
EPSILONS, STEPS = (2, 4, 8, 8, 16), (5, 8, 10, 10, 12, 16, 20)
SIDE, PHOTOS_A_SETTING = 128, 2
#: An estimate is right when it is within this factor of the truth.
CLOSE = 1.25

#: The original, the suspect, what the attack was, and the photo's digest.
Pair = tuple[np.ndarray, np.ndarray, AttackClass, str]


@dataclass(kw_only=True)
class AttributionWithOriginal(Task):
    """How often `compare` and a blind scan get the family and the parameters right."""

    version: ClassVar[int] = 2
    fans_out: ClassVar[bool] = True
    headline: ClassVar[tuple[str, ...]] = tuple(
        f"{way}_{name}" for name in ("family", "step_size", "steps") for way in ("compare", "blind")
    )

    victims: list[str] = field(default_factory=lambda: ["resnet18"])
    #: How many photos to attack on each victim, with sampled settings.
    attacks: int = 12
    #: Family (`cw` or `deepfool`) -> photos to attack with it, on the first of those victims.
    minimal: dict[str, int] = field(default_factory=dict)

    def fingerprint(self, data: Data) -> str:
        models = [cache.sha256(path) for path in (SHIPPED, attributor.SHIPPED)]
        return cache.key(super().fingerprint(data), models, [*map(victims.identity, self.victims)])

    def run(self, cell: Cell) -> Outcome:
        pairs = list(self._pairs(held_out_photos(cell.data)))
        verdicts = [
            (compare(original, suspect).verdict, scan(suspect))
            for original, suspect, _, _ in progress.track(pairs, "Comparing")
        ]
        metrics: Metrics = {}
        for way, said in zip(("compare", "blind"), zip(*verdicts, strict=True), strict=True):
            metrics |= prefixed(way, _scores(said, pairs))
        return Outcome(metrics)

    def _pairs(self, test: Sequence[Photo]) -> Iterator[Pair]:
        jobs = [job for victim in self.victims for job in _jobs(test, victim, self.attacks)]
        for kind, count in self.minimal.items():
            jobs += _test_attacks.jobs(test, kind, self.victims[0], count)
        made = corpus.generate(jobs).without_failures()
        for row, record in enumerate(made.records):
            yield made.original(row), made[row], record.meaning, record.photo


def _jobs(test: Sequence[Photo], victim: str, count: int) -> Iterator[corpus.Job]:
    rng = np.random.default_rng(int(cache.key(victim), 16))
    views = (View(test[i], SIDE, resize=SIDE) for i in cycle(rng.permutation(len(test))))
    for _, family in zip(range(0, count, PHOTOS_A_SETTING), cycle(TURNS)):
        attack = _sample(rng, family)
        yield from (corpus.Job(next(views), victim, attack) for _ in range(PHOTOS_A_SETTING))


def _sample(rng: np.random.Generator, family: str) -> Attack:
    epsilon, steps = float(rng.choice(EPSILONS)), 1 if family == "fgsm" else int(rng.choice(STEPS))
    step_size = rng.choice([epsilon / steps, 2.5 * epsilon / steps, epsilon / 4])
    if family == "pgd" and rng.random() < 1 / 3:  # as in Goebel et al.: room for every step
        epsilon = steps * (step_size := float(rng.integers(1, 4)))
    scale = np.sqrt(3) * SIDE / 2 if family == "l2" else 1  # a root mean square of half as much
    return Attack(
        family=family,
        method=METHODS[family],
        epsilon=round(scale * epsilon),
        step_size=epsilon if steps == 1 else round(float(scale * step_size), 3),
        steps=steps,
        random_start=bool(family in ("pgd", "l2") and rng.random() < 0.5),
        goal="targeted" if rng.random() < 0.5 else "untargeted",
        truncate=bool(family != "l2" and rng.random() < 0.2),
    )


def _scores(said: Sequence[Verdict], pairs: Sequence[Pair]) -> Metrics:
    """A missed attack, an unknown family and a withheld estimate all count as wrong."""
    truths, digests = [pair[2] for pair in pairs], np.array([pair[3] for pair in pairs])
    families = np.array([truth.family for truth in truths])
    right = np.array([verdict.attack for verdict in said]) == families
    metrics = rate("family", right, digests)
    for family in METHODS:
        metrics |= rate(family, right[families == family], digests[families == family])
    for name in ("epsilon", "step_size", "steps"):
        guess, truth = (
            np.array([getattr(x, name) for x in side], float) for side in (said, truths)
        )
        close = np.abs(np.log(guess / truth)) <= np.log(CLOSE) + 1e-9
        metrics |= rate(name, close[families == "pgd"], digests[families == "pgd"])
    return metrics
