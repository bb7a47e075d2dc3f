"""How exposed each site is."""

from dataclasses import dataclass

import numpy as np

from traffic_fingerprinting.audit.scenarios import Result


@dataclass(frozen=True)
class Exposure:
    """One site's tested visits, undefended unless stated.

    Attributes:
        belief: The mean probability that the attacker gave to this site on its visits.
        defended: The share identified over all the defenses; None if none was measured.
        anonymity_set: Among how many sites its visits hide; None with one tested visit.
        mistaken_for: The commonest wrong answer, if any.
    """

    site: str
    identified: int
    visits: int
    belief: float
    defended: float | None
    anonymity_set: float | None
    mistaken_for: str


def exposures(undefended: Result, defended: list[Result]) -> list[Exposure]:
    """The most exposed site first."""
    right, found = undefended.right, []
    hits = [(result.truth, result.right) for result in defended]
    for site in np.unique(undefended.truth).tolist():
        visits = undefended.truth == site
        wrong, counts = np.unique(undefended.answers[visits & ~right], return_counts=True)
        still = [hit for truth, named in hits for hit in named[truth == site]]
        found.append(
            Exposure(
                site=site,
                identified=int(right[visits].sum()),
                visits=int(visits.sum()),
                belief=float(undefended.belief[visits].mean()),
                defended=float(np.mean(still)) if still else None,
                anonymity_set=undefended.bounds.anonymity_sets.get(site),
                mistaken_for=str(wrong[counts.argmax()]) if len(wrong) else "",
            )
        )
    return sorted(found, key=lambda e: (-e.identified / e.visits, -(e.defended or 0), -e.belief))
