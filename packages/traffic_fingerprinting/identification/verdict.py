"""The results of `identify`: a verdict on a page load, or the error that a file gave."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Final, Literal, NamedTuple

from forensic_core.predictions import UNMONITORED

NAMED: Final = "named"
ONE_OF: Final = "one_of"
UNSURE: Final = "unsure"
VERDICTS = (NAMED, ONE_OF, UNSURE, UNMONITORED)

# The reasons that a verdict can give.
OVERLAPPED = "It was found among other traffic."
OVERSIZE = "It is mixed with other traffic, in which a monitored site could hide."
OTHER_TUNNEL = "This looks like another tunnel or browser than the model learned."
LARGE_GROUP = "It fits a group of {} look-alike sites, but no single one of them."
EMPTY = "It holds no packets."


class Candidate(NamedTuple):
    """A site that a load may have gone to."""

    label: str
    score: float


class _JsonRow(Mapping[str, Any]):
    """A result that can also be read by the keys of its JSON row."""

    def as_row(self) -> dict[str, Any]:
        """Return the object that `--format json` prints."""
        raise NotImplementedError

    def __getitem__(self, key: str) -> Any:
        return self.as_row()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.as_row())

    def __len__(self) -> int:
        return len(self.as_row())


@dataclass(frozen=True)
class Load(_JsonRow):
    """One page load and the verdict on it.

    Attributes:
        verdict: `named`, `one_of` a few look-alike sites, `unsure`, or `unmonitored`.
        candidates: The likeliest sites, best first.
        evidence: The figure that decided. A usual visit to the best candidate gives about 1.
        threshold: What the evidence must exceed for a name or a group. With the verdict
            `unmonitored`, what it fell short of.
        start, end: Seconds from the trace's first packet, or packets in a trace without times.
        sites: With the verdict `one_of`, the members of the group.
        reason: What the figures alone do not explain.
        path: The file, if it came from one.
        visit: Where a file holds several: `#` and the trace's name, `@` and the start, or both.
        warning: What was amiss with the file.
    """

    verdict: Literal["named", "one_of", "unsure", "unmonitored"]
    candidates: tuple[Candidate, ...]
    evidence: float
    threshold: float
    start: float = 0.0
    end: float = 0.0
    sites: tuple[str, ...] = ()
    reason: str | None = None
    path: str | None = None
    visit: str | None = None
    warning: str | None = None

    @property
    def label(self) -> str | None:
        """The site, if it is named."""
        return self.candidates[0].label if self.verdict == NAMED else None

    @property
    def score(self) -> float:
        """The best candidate's score."""
        return self.candidates[0].score

    @property
    def answer(self) -> str:
        """The site or sites in words: a question mark if unsure, and nothing if unmonitored."""
        best = self.candidates[0].label
        return {NAMED: best, UNSURE: f"{best}?"}.get(self.verdict, " or ".join(self.sites))

    def as_row(self) -> dict[str, Any]:
        def given(*names: str) -> dict[str, str]:
            return {name: value for name in names if (value := getattr(self, name))}

        return {
            **given("path", "visit"),
            "verdict": self.verdict,
            "label": self.label,
            **({"sites": list(self.sites)} if self.sites else {}),
            "score": self.score,
            "candidates": [candidate._asdict() for candidate in self.candidates],
            "evidence": self.evidence,
            "threshold": self.threshold,
            "start": self.start,
            "end": self.end,
            **given("reason", "warning"),
        }


@dataclass(frozen=True)
class Unreadable(_JsonRow):
    """A file that gave no verdict."""

    path: str
    error: str

    def as_row(self) -> dict[str, Any]:
        return {"path": self.path, "error": self.error}
