"""Checks for the authors of attacks and defenses, on lab recordings that come with Telltrace."""

import numpy as np

from forensic_core.conformance import check_classifier, check_settings, require
from forensic_core.errors import UserError
from traffic_fingerprinting import datasets
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.defense import Defense
from traffic_fingerprinting.traces import TraceSet

_SITES = 3


def check_attack(attack: Attack) -> Attack:
    """Raise AssertionError unless the attack passes `check_classifier`. Returns a fitted copy."""
    train, test = _visits(slice(8)), _visits(slice(8, 10))
    return check_classifier(attack, train, train.labels, test)


def check_defense(defense: Defense) -> None:
    """Raise AssertionError unless it is seeded and delivers every byte, and none too early."""
    check_settings(defense)
    traces = _visits(slice(1))
    try:
        first, second = (defense.apply(traces, seed=0).traces.digest() for _ in range(2))
    except UserError as error:  # `apply` checks what is sent
        raise AssertionError(str(error)) from error
    require(first == second, "it is not seeded: draw from the `rng` that it is given")


def _visits(which: slice) -> TraceSet:
    traces = datasets.load("lab_tls")
    sites = np.unique(traces.labels)[:_SITES]
    return traces.take(np.concatenate([np.flatnonzero(traces.labels == s)[which] for s in sites]))
