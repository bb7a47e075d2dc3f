"""What is said of one page load."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Final, Literal, NamedTuple

from forensic_core.predictions import UNMONITORED

NAMED: Final = "named"
UNSURE: Final = "unsure"
VERDICTS = (NAMED, UNSURE, UNMONITORED)


class Candidate(NamedTuple):
    label: str
    score: float


class _Row(Mapping[str, Any]):
    """A result that can also be read by the keys of its row of JSON."""

    def as_row(self) -> dict[str, Any]:
        raise NotImplementedError

    def __getitem__(self, key: str) -> Any:
        return self.as_row()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.as_row())

    def __len__(self) -> int:
        return len(self.as_row())


@dataclass(frozen=True)
class Load(_Row):
    """One page load and the verdict on it.

    Attributes:
        verdict: `named`, `unsure`, or `unmonitored` where it resembles none of the sites.
        candidates: The likeliest sites, best first.
        evidence: The figure that decided. A usual visit to the best candidate gives about 1.
        threshold: What the evidence must exceed for a name or, with the verdict `unmonitored`,
            what it fell short of.
        start, end: Seconds from the trace's first packet; packets, in a trace without times.
        reason: What the figures alone do not explain.
        path: The file, if it came from one.
        visit: Where a file holds several: `#` and the trace's name, `@` and the start, or both.
        warning: What was amiss with the file.
    """

    verdict: Literal["named", "unsure", "unmonitored"]
    candidates: tuple[Candidate, ...]
    evidence: float
    threshold: float
    start: float = 0.0
    end: float = 0.0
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
        return self.candidates[0].score

    def as_row(self) -> dict[str, Any]:
        def given(*names: str) -> dict[str, str]:
            return {name: value for name in names if (value := getattr(self, name))}

        return {
            **given("path", "visit"),
            "verdict": self.verdict,
            "label": self.label,
            "score": self.score,
            "candidates": [candidate._asdict() for candidate in self.candidates],
            "evidence": self.evidence,
            "threshold": self.threshold,
            "start": self.start,
            "end": self.end,
            **given("reason", "warning"),
        }


@dataclass(frozen=True)
class Unreadable(_Row):
    """A file that gave no verdict."""

    path: str
    error: str

    def as_row(self) -> dict[str, Any]:
        return {"path": self.path, "error": self.error}
