"""The checks for authors catch each fault that they name."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest

from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.conformance import check_attack, check_defense
from traffic_fingerprinting.defense import Defense
from traffic_fingerprinting.traces import Trace

CALLS = itertools.count()


@dataclass(kw_only=True)
class Correct(Attack):
    softness: float = 1

    def _fit(self, traces, targets):
        self.means_ = np.bincount(targets, traces.lengths) / np.bincount(targets)

    def _scores(self, traces):
        return 1 / (self.softness + np.abs(traces.lengths[:, None] - self.means_))


class Undecorated(Correct):
    width: int = 1


class Unseeded(Correct):
    def _fit(self, traces, targets):
        super()._fit(traces, targets)
        self.means_ += next(CALLS)


class ChangesSetting(Correct):
    def _fit(self, traces, targets):
        super()._fit(traces, targets)
        self.softness += 1


class StateNotSaved(Correct):
    def _fit(self, traces, targets):
        self.means = np.arange(3)

    def _scores(self, traces):
        return np.ones((len(traces), 1)) + self.means


class Unsavable(Correct):
    def _fit(self, traces, targets):
        super()._fit(traces, targets)
        self.seen_ = set(targets)


class BatchDependent(Correct):
    def _scores(self, traces):
        return super()._scores(traces) + len(traces)


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        (Undecorated, "`width` is no setting"),
        (Unseeded, "not seeded"),
        (ChangesSetting, "changed a setting"),
        (StateNotSaved, "names that end in `_`"),
        (Unsavable, "Unsavable.seen_ holds set"),
        (BatchDependent, "depends on its batch"),
    ],
)
def test_a_faulty_attack_is_told_what_is_wrong(kind, fault):
    with pytest.raises(AssertionError, match=fault):
        check_attack(kind())


@pytest.mark.parametrize(
    ("resize", "fault"),
    [(lambda sizes: sizes + np.sign(sizes) * next(CALLS), "not seeded"), (np.sign, "loses data")],
)
def test_a_faulty_defense_is_told_what_is_wrong(resize, fault):
    class Faulty(Defense):
        def _defend(self, trace, unit, rng):
            return Trace(resize(trace.sizes), trace.times), np.ones(len(trace.sizes), bool)

    with pytest.raises(AssertionError, match=fault):
        check_defense(Faulty())
