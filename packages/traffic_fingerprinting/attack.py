"""The base class of attacks, which refuses traces of another kind than it learned."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from forensic_core import cache, plugins
from forensic_core.errors import NotApplicable, UserError
from forensic_core.estimator import Classifier, as_labels
from traffic_fingerprinting.traces import TraceSet

# How far outside the training range the outgoing share must lie to count as plainly reversed.
_REVERSAL_MARGIN = 0.1
_LONGEST_INPUT = 5000  # packets, as in Deep Fingerprinting
_MIN_PROBABILITY = 1e-9  # keeps the logarithm of a zero vote finite


@dataclass(kw_only=True)
class Attack(Classifier[TraceSet]):
    """A classifier of traces. Subclasses write `_fit` and `_scores`, and see no empty trace."""

    needs_sizes: ClassVar[bool] = False
    needs_times: ClassVar[bool] = False
    uses_times: ClassVar[bool] = False  # optional, but once learned they must be there

    def __post_init__(self) -> None:
        """Refuse a built-in attack whose counts, such as `trees` or `epochs`, are not positive."""
        for item in () if plugins.is_plugin(type(self)) else fields(self):
            value = getattr(self, item.name)
            is_count = item.type in (int, int | None) and item.name != "seed" and value is not None
            if is_count and not (hasattr(value, "__index__") and value >= 1):
                raise UserError(f"{item.name} must be a whole number from 1 up, not {value!r}.")

    @abstractmethod
    def _fit(self, traces: TraceSet, targets: np.ndarray) -> None:
        """Learn from traces whose classes are `self.classes_[targets]`."""

    @abstractmethod
    def _scores(self, traces: TraceSet) -> np.ndarray:
        """Non-negative scores, (n, classes), on any scale. A row of zeros abstains."""

    def fit(self, inputs: TraceSet, labels: ArrayLike) -> Self:
        """Learn from traces and their (n,) labels, which may be names or numbers."""
        if self.needs_sizes and not inputs.has_sizes:
            raise NotApplicable("needs packet sizes, and these traces hold directions only")
        if self.needs_times and not inputs.has_times:
            raise NotApplicable("needs packet times, and these traces have none")
        labels = as_labels(labels)
        if len(labels) != len(inputs):
            raise UserError(f"{len(inputs)} traces came with {len(labels)} labels.")
        traces = inputs.without_empty()
        self.classes_, targets = np.unique(labels[inputs.lengths > 0], return_inverse=True)
        if len(self.classes_) < 2:
            raise UserError("Training needs traces with packets from at least two sites.")
        self.unit_ = traces.unit
        self.resolution_ = traces.resolution
        self.has_times_ = traces.has_times and (self.uses_times or self.needs_times)
        self.outgoing_range_ = np.quantile(_outgoing_share(traces), [0.02, 0.98]).tolist()
        self._fit(self._as_learned(traces), targets)
        return self

    def predict_proba(self, inputs: TraceSet) -> np.ndarray:
        """Class probabilities, (n, classes). An empty trace abstains."""
        traces = inputs.without_empty()
        if not len(traces):
            return np.zeros((len(inputs), len(self.classes_)))
        self.check(traces)
        scores = np.asarray(self._scores(self._as_learned(traces)), np.float64)
        if len(traces) < len(inputs):
            empty = np.flatnonzero(inputs.lengths == 0)
            scores = np.insert(scores, empty - np.arange(len(empty)), 0, axis=0)
        totals = scores.sum(axis=1, keepdims=True)
        return np.divide(scores, totals, out=scores, where=totals > 0)

    def refit(self, traces: TraceSet) -> Self:
        """Return a copy fitted to other labelled traces. It may reuse what this one has tuned."""
        return replace(self).fit(traces, traces.labels)

    def predict_with_support(self, traces: TraceSet) -> tuple[np.ndarray, np.ndarray]:
        """Return `predict_proba` and each class's decision score, for traces that are not empty.

        Scores, (n, classes), run from about 0 to 1, and still differ where probabilities saturate.
        By default it is the best class's log-odds against the runner-up, and 0 for the others.
        """
        probabilities = self.predict_proba(traces)
        logs = np.log(probabilities + _MIN_PROBABILITY)
        margins = logs - np.sort(logs, axis=1)[:, -2:-1]
        return probabilities, np.maximum(margins, 0) / -np.log(_MIN_PROBABILITY)

    def fit_key(self, traces: TraceSet) -> str:
        """A cache key for what this attack would learn from these labelled traces."""
        return cache.key(type(self).__name__, self.revision(), self.get_params(), traces.digest())

    @contextmanager
    def trusting_direction(self) -> Iterator[None]:
        """Skip the check for reversed directions, for traces whose signs are known to be right."""
        learned, self.outgoing_range_ = self.outgoing_range_, [0.0, 1.0]
        try:
            yield
        finally:
            self.outgoing_range_ = learned

    def _as_learned(self, traces: TraceSet) -> TraceSet:
        """Bin sizes and drop times, if the training traces were binned or had none."""
        traces = traces.binned(self.resolution_)
        return traces if self.has_times_ else replace(traces, times=None)

    def check(self, traces: TraceSet) -> None:
        """Refuse traces, none of them empty, of another kind or direction than was learned."""
        if traces.unit != self.unit_:
            raise UserError(
                f"The model learned {self.unit_} sizes, but these traces hold {traces.unit} "
                "sizes. Train a model on traces of this kind."
            )
        if self.has_times_ and not traces.has_times:
            raise UserError(
                "The model learned packet times, but these traces have none. "
                "Train a model on traces of this kind."
            )
        low, high = self.outgoing_range_
        share = float(np.median(_outgoing_share(traces)))
        distance, mirrored_distance = (max(low - x, x - high, 0) for x in (share, 1 - share))
        if distance > _REVERSAL_MARGIN > 2 * mirrored_distance:
            raise UserError(
                f"The direction looks reversed: {share:.0%} of this traffic is outgoing, against "
                f"{low:.0%} to {high:.0%} in training. Positive sizes must mean client to server: "
                "flip the signs, or name the other end as the client."
            )


def fitted_length(traces: TraceSet) -> int:
    """An input length that holds nine traces in ten whole, so little work goes on padding."""
    return min(int(np.quantile(traces.lengths, 0.9, method="higher")), _LONGEST_INPUT)


def _outgoing_share(traces: TraceSet) -> np.ndarray:
    return traces.sums(np.maximum(traces.sizes, 0)) / traces.sums(np.abs(traces.sizes))
