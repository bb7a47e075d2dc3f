"""The parts that an audit's sections are made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from forensic_core.evaluation import Metrics
from traffic_fingerprinting.audit.scenarios import Result, Skipped


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    paragraphs: Sequence[str]  # the finding, and then the method
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    glossary: Mapping[str, str] = field(default_factory=dict)


def rate(metrics: Metrics, name: str = "rate") -> str:
    share, low, high = (metrics[name + end] for end in ("", "_low", "_high"))
    return f"{share:.1%} ({low:.1%} to {high:.1%})"


def overhead(fraction: float | None) -> str:
    return "unknown" if fraction is None else f"{fraction:+z,.0%}"


def skipped(results: Sequence[Result | Skipped]) -> list[str]:
    names: dict[str, list[str]] = {}
    for result in results:
        if isinstance(result, Skipped):
            names.setdefault(result.reason, []).append(result.name)
    return [f"Not measured: {', '.join(each)} ({reason})." for reason, each in names.items()]
