"""`identify` on captures of several loads, by a model that learned single visits."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from experiments.cell import Cell, Data, Outcome
from experiments.tasks._traffic import IdentifyingTask
from forensic_core import cache
from forensic_core.errors import NotApplicable
from forensic_core.evaluation import Metrics, prefixed, rate
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.identification import mixing
from traffic_fingerprinting.identification.calibration import DEFAULT_FPR
from traffic_fingerprinting.identification.evaluation import LabelledVerdicts, judge_all, score
from traffic_fingerprinting.lab import embedded
from traffic_fingerprinting.traces import TraceSet

LOOSE_FPR = 0.1
_GAPS = 0.05, 5.0  # seconds between loads in turn
_CLOSE = 1.0  # seconds


@dataclass(kw_only=True)
class SeveralLoads(IdentifyingTask):
    """Each kind of capture gives `KIND_precision`, `KIND_recall` and `KIND_f1`.

    - `two` and `three`: test visits that overlap.
    - `in_turn`: three test visits, one after the other. `in_turn_starts` is the share of their
      right names whose start is within a second.
    - `busy`: the same, beside a stream of unmonitored lab pages that never pauses.
    - `tabs`: two real tabs, where the lab recorded them.
    - `loose`: the captures of `two`, judged at a false-positive rate of 10 %.

    `unknown_fpr` is the share of loads that get a name or a group, in captures of two
    overlapping visits to unknown sites.
    """

    version: ClassVar[int] = 2
    headline: ClassVar[tuple[str, ...]] = ("two_f1", "three_f1", "in_turn_f1", "busy_f1", "tabs_f1")

    #: How many captures of each kind are made for each draw.
    captures: int = 100

    def fingerprint(self, data: Data) -> str:
        tabs = _real_tabs(data)
        extras = [_background(), *([tabs] if tabs else [])]
        return cache.key(super().fingerprint(data), [traces.digest() for traces in extras])

    def run(self, cell: Cell) -> Outcome:
        rng = np.random.default_rng(cell.seed)
        judged: dict[str, list[LabelledVerdicts]] = defaultdict(list)
        errors: dict[str, list[float]] = defaultdict(list)
        false_names: list[bool] = []
        for model, test in self._models(cell):
            if not test.has_times:
                raise NotApplicable("needs packet times to merge visits, and these have none")
            for kind, made in self._mixtures(test, rng):
                judged[kind].append(judge_all(model, made.traces, DEFAULT_FPR))
                errors[kind] += _start_errors(judged[kind][-1], made)
            judged["loose"].append(judge_all(model, judged["two"][-1].traces, LOOSE_FPR))
            unknown = self._overlapping(test.take(~np.isin(test.labels, model.sites)), 2, rng)
            for loads in judge_all(model, unknown.traces, DEFAULT_FPR).loads:
                count = sum(bool(load.label or load.sites) for load in loads)
                false_names += [count > 0, count > 1]
            if tabs := _real_tabs(cell.data):
                judged["tabs"].append(judge_all(model, tabs, DEFAULT_FPR))
        metrics: Metrics = {"monitored_sites": len(model.sites)}
        metrics |= rate("unknown_fpr", np.array(false_names), np.arange(len(false_names)) // 2)
        for kind, parts in judged.items():
            scored = score(parts).metrics.items()
            several = {k.removeprefix("several_"): x for k, x in scored if "several_" in k}
            metrics |= prefixed(kind, several)
        for kind, own in errors.items():
            metrics |= rate(f"{kind}_starts", np.array(own) <= _CLOSE)
        return Outcome(metrics, model=model)

    def _overlapping(self, test: TraceSet, loads: int, rng: np.random.Generator) -> mixing.Mixtures:
        members = mixing.draw(test, np.full(self.captures, loads), rng)
        return mixing.merge(test, members, mixing.overlapping(test, members, rng))

    def _mixtures(
        self, test: TraceSet, rng: np.random.Generator
    ) -> Iterator[tuple[str, mixing.Mixtures]]:
        for kind, loads in ("two", 2), ("three", 3):
            yield kind, self._overlapping(test, loads, rng)
        members = mixing.draw(test, np.full(self.captures, 3), rng)
        gaps = mixing.random_gaps(_GAPS, members.shape, rng)
        in_turn = mixing.merge(test, members, mixing.in_turn(test, members, gaps))
        yield "in_turn", in_turn
        yield "busy", _with_background(in_turn, rng)


def _real_tabs(data: Data) -> TraceSet | None:
    tunnel = data.name.removeprefix("lab_")
    return None if data.path or tunnel not in embedded.TWO_TABS else embedded.load_two_tabs(tunnel)


def _background() -> TraceSet:
    traces = embedded.load("shadowsocks")
    return traces.take(traces.labels == UNMONITORED)


def _with_background(made: mixing.Mixtures, rng: np.random.Generator) -> mixing.Mixtures:
    """Return the same captures, with other pages' loads back to back throughout."""
    noise = replace(_background(), unit=made.traces.unit)
    lasting = mixing.durations(made.traces)[:, None]
    most = int(lasting.max() / mixing.durations(noise).min()) + 1
    others = rng.integers(len(noise), size=(len(lasting), most))
    starts = mixing.in_turn(noise, others, 0.0)
    members = np.column_stack(
        [len(noise) + np.arange(len(lasting)), np.where(starts < lasting, others, -1)]
    )
    parts = TraceSet.concatenate([noise, made.traces])
    merged = mixing.merge(parts, members, np.column_stack([0 * lasting, starts]))
    return replace(made, traces=replace(merged.traces, tabs=made.traces.tabs))


def _start_errors(judged: LabelledVerdicts, made: mixing.Mixtures) -> list[float]:
    return [
        float(np.abs(starts[sites == load.label] - load.start).min())
        for loads, sites, starts in zip(judged.loads, made.traces.tabs, made.starts, strict=True)
        for load in loads
        if load.label in sites.tolist()
    ]
