"""A run's record: its config, status and metrics, which are all that a table needs of it."""

import json
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from forensic_core.errors import UserError, require_version
from forensic_core.files import write_text

FORMAT_VERSION = 1
#: Files in the output folder of one run, and of an experiment that has a `sweep`.
RECORD_FILE, METRICS_FILE, SWEEP_FILE = "record.json", "metrics.json", "records.jsonl"
#: The name of the data of a task that was given none.
NO_DATA = "none"
Status = Literal["finished", "not applicable", "failed", "missing"]


@dataclass(frozen=True)
class RunRecord:
    """The result of one cell, which is one run of a task with its data, model, defense and seed.

    Attributes:
        key: A digest of what decides the result, by which a finished run is found again.
        config: The name and settings of its task, data, model and defense, and its seed.
        status: How it ended.
        reason: Why it has no metrics.
        metrics: Flat figures, with rates as fractions.
        details: Small JSON values, such as curves.
        run_id: Its id in the MLflow store that it was logged to.
        code_version: The release and commit that ran it.
        data_fingerprint: A digest of the data that it read.
    """

    key: str
    config: dict[str, Any]
    status: Status
    reason: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    run_id: str = ""
    code_version: str = ""
    data_fingerprint: str = ""

    @property
    def finished(self) -> bool:
        return self.status == "finished"

    @property
    def settled(self) -> bool:
        """Whether running the cell again would add nothing."""
        return self.status in ("finished", "not applicable")

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION} | asdict(self), separators=(",", ":"))

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "RunRecord":
        require_version("A run's record", stored.get("format_version"), FORMAT_VERSION)
        return cls(**{name: value for name, value in stored.items() if name != "format_version"})


def read_records(path: Path) -> list[RunRecord]:
    """Return the records of a file that holds one to a line."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        return [RunRecord.from_dict(json.loads(line)) for line in lines if line.strip()]
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged, or holds no run records ({error}).") from error


def write_records(path: Path, records: Iterable[RunRecord]) -> None:
    write_text(path, "".join(f"{record.to_json()}\n" for record in records))


def point_metrics(names: Collection[str]) -> list[str]:
    """Return the metrics that are not the bounds or the sample size of another."""
    extras = {f"{name}_{end}" for name in names for end in ("low", "high", "n")}
    return [name for name in names if name not in extras]
