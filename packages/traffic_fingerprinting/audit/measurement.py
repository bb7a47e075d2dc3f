"""Attacking one version of the traffic, defended or not, and keeping the strongest result."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from forensic_core import evaluation, plugins
from forensic_core.errors import NotApplicable
from forensic_core.evaluation import Metrics
from forensic_core.predictions import Predictions
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.audit import bounds
from traffic_fingerprinting.audit.bounds import Bounds
from traffic_fingerprinting.audit.partition import Partition
from traffic_fingerprinting.defenses import Overheads, Variant, as_cells_if_uniform, simulate
from traffic_fingerprinting.trial import cross_predict

#: Each sees something that the others may miss, and trains in seconds at these settings.
DEFAULT_ATTACKS: dict[str, dict[str, object]] = {
    "ngram": {},
    "kfp": {"trees": 100},
    "cumul_directions": {"cost": 2.0**11, "gamma": 0.5},
    "total_bytes": {"by_direction": True},
}
#: The bounds always use this attack's features too, so that a weak attack cannot flatter them.
REFERENCE_ATTACK = "ngram"


@dataclass(frozen=True, eq=False)
class Result:
    """The strongest attack's results. Arrays have one entry for each tested visit.

    Attributes:
        attack: The strongest attack's name.
        attacks: Each attack's accuracy.
        truth: The site of each visit.
        answers: The site that the strongest attack named.
        probabilities: The probability that it gave to the true site.
        variant: The simulated defense, if any.
        recorded: Whether the traces were recorded with a defense on.
        baseline: For a recording that holds less than the undefended set, the undefended
            accuracy on as little.
        reduced_to: If such a recording lacks sizes or times, the kind of trace that was compared.
    """

    name: str
    attack: str
    attacks: dict[str, float]
    truth: np.ndarray = field(repr=False)
    answers: np.ndarray = field(repr=False)
    probabilities: np.ndarray = field(repr=False)
    overheads: Overheads
    bounds: Bounds | None
    variant: Variant | None = None
    recorded: bool = False
    baseline: Metrics | None = None
    reduced_to: str | None = None

    @property
    def correct(self) -> np.ndarray:
        """Whether each visit's site was named."""
        return self.answers == self.truth

    @property
    def accuracy(self) -> Metrics:
        """`rate`, its interval from `rate_low` to `rate_high`, and its sample size `rate_n`."""
        return evaluation.rate("rate", self.correct)

    def dominates(self, other: "Result") -> bool:
        """Return whether this is no worse in accuracy, bytes or time, and better in one."""
        ours, theirs = (
            np.array(
                [e.correct.mean(), e.overheads.wire_overhead, e.overheads.time_overhead], float
            )
            for e in (self, other)
        )
        if (np.isnan(ours) != np.isnan(theirs)).any():  # an unknown cost may be any
            return False
        return bool((ours < theirs).any() and not (ours > theirs).any())


@dataclass(frozen=True)
class NotMeasured:
    """A defense or a view of the traffic that could not be attacked, and why."""

    name: str
    reason: str


@dataclass(frozen=True, eq=False)
class Scenario:
    """The traces to attack, the attacks, and what to measure.

    Attributes:
        header_bytes: Each packet's headers, for the overheads; None takes the usual size.
        with_bounds: Whether results get `Bounds`.
    """

    partition: Partition
    attacks: Sequence[Attack]
    seed: int = 0
    header_bytes: int | None = None
    with_bounds: bool = False

    def accuracy_only(self, partition: Partition, attacks: int | None = None) -> "Scenario":
        """Return a scenario on other traces, with the first few attacks and nothing else."""
        return Scenario(partition, self.attacks[:attacks], self.seed, self.header_bytes)

    def measure(self, variant: Variant | None = None, name: str = "none") -> Result | NotMeasured:
        """Apply a defense, if given, and train and test every attack on its output."""
        name = variant.name if variant else name
        try:
            return self._measure(variant, name)
        except NotApplicable as error:
            return NotMeasured(name, str(error))

    def _measure(self, variant: Variant | None, name: str) -> Result:
        traces = self.partition.traces
        overheads = Overheads(0.0, 0.0, 0.0 if traces.has_times else None, 0.0, len(traces.sizes))
        if variant:
            defended = simulate(variant.defense, traces, self.seed)
            overheads = Overheads.simulated(traces, defended, self.header_bytes)
            traces = defended.traces
        seen = self.partition.with_traces(as_cells_if_uniform(traces))
        predictions = self._predict(self.named_attacks, seen)
        truth = traces.labels[seen.tested]
        rates = {key: float(np.mean(each.labels == truth)) for key, each in predictions.items()}
        strongest = max(rates, key=rates.__getitem__)
        best = predictions[strongest]
        return Result(
            name=name,
            attack=strongest,
            attacks=rates,
            truth=truth,
            answers=best.labels,
            probabilities=best.scores[np.arange(len(truth)), best.classes.positions(truth)],
            overheads=overheads,
            bounds=self._bounds(predictions, seen) if self.with_bounds else None,
            variant=variant,
        )

    @property
    def named_attacks(self) -> dict[str, Attack]:
        """The attacks by their names in results. One that is given again gets a number."""
        named: dict[str, Attack] = {}
        for number, attack in enumerate(self.attacks, 1):
            kind, module = type(attack), type(attack).__module__.rpartition(".")[2]
            name = plugins.reference(kind) if plugins.is_plugin(kind) else module
            named[f"{name} #{number}" if name in named else name] = attack
        return named

    def _predict(self, attacks: dict[str, Attack], seen: Partition) -> dict[str, Predictions]:
        """Return the held-out predictions of each attack that can use these traces."""
        found, refusals = {}, []
        for name, attack in attacks.items():
            try:
                found[name] = cross_predict(attack, seen.traces, seen.folds)
            except NotApplicable as error:
                refusals.append(f"{name} {error}")
        if not found:
            raise NotApplicable("; ".join(refusals))
        return found

    def _bounds(self, predictions: dict[str, Predictions], seen: Partition) -> Bounds:
        if REFERENCE_ATTACK not in predictions:
            reference = ATTACKS.create(REFERENCE_ATTACK, seed=self.seed)
            predictions = predictions | self._predict({REFERENCE_ATTACK: reference}, seen)
        truth = seen.traces.labels[seen.tested]
        # Square roots give the Hellinger distance, which also heeds the unlikely sites.
        features = {name: np.sqrt(each.scores) for name, each in predictions.items()}
        errors = {name: float(np.mean(each.labels != truth)) for name, each in predictions.items()}
        return bounds.estimate(features, truth, errors, self.seed)


def default_attacks(seed: int) -> list[Attack]:
    """Return the attacks that an audit runs unless it is given others."""
    return [ATTACKS.create(name, seed=seed, **chosen) for name, chosen in DEFAULT_ATTACKS.items()]


def measured(results: Iterable[Result | NotMeasured | None]) -> list[Result]:
    """Return the results that were measured."""
    return [result for result in results if isinstance(result, Result)]
