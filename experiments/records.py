"""What a run leaves behind, and all that a table needs of it."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from forensic_core.errors import require_version
from forensic_core.files import write_text

FORMAT_VERSION = 1
Status = Literal["finished", "not applicable", "failed", "missing"]


@dataclass(frozen=True)
class Record:
    key: str
    #: As `Cell.config`.
    config: dict[str, Any]
    status: Status
    #: Why there are no metrics.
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
    def from_dict(cls, stored: dict[str, Any]) -> "Record":
        require_version("A run's record", stored.get("format_version"), FORMAT_VERSION)
        return cls(**{name: value for name, value in stored.items() if name != "format_version"})


def read_records(path: Path) -> list[Record]:
    lines = path.read_text(encoding="utf-8").splitlines()
    return [Record.from_dict(json.loads(line)) for line in lines if line.strip()]


def write_records(path: Path, records: Iterable[Record]) -> None:
    write_text(path, "".join(f"{record.to_json()}\n" for record in records))
