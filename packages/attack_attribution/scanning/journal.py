"""The findings of a scan so far, in a SQLite file, so that it can go on after an interruption."""

import json
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np

from attack_attribution.images.reading import Origin, Part
from attack_attribution.images.reading.arrays import Block
from attack_attribution.scanning.finding import Finding, ModelVerdict
from attack_attribution.scanning.guard import Guard, is_same_model
from attack_attribution.scanning.pictures import Pictures
from attack_attribution.scanning.verdict import Verdict
from forensic_core import model_file, progress
from forensic_core.errors import UserError, parameter, require_version
from forensic_core.files import AnyPath, atomic

FORMAT_VERSION = 1
#: A killed scan loses the findings of at most this many seconds, and those still with its workers.
COMMIT_SECONDS = 1


@dataclass(frozen=True)
class FinishedPart(Part):
    """A part that an earlier run scanned, with its findings in place of its content."""

    findings: Sequence[Finding] = ()

    def frames(self) -> Iterator[Any]:
        return iter(())


class Journal:
    """The progress file of a scan. One that was written with other settings is refused.

    Parts are known by their path and their file's digest, so a changed file is scanned again.
    So is one that gave an error. Use it as a context manager.
    """

    def __init__(self, path: AnyPath, guard: Guard, outputs: Mapping[str, object]) -> None:
        self._path, self._recalled = Path(path), 0
        self._lock, self._committed = threading.Lock(), time.monotonic()
        saved = guard.saved()
        settings = {
            "classifier": saved.classifier,
            **{name: saved.settings[name] for name in ("fpr", "scale", "input_size", "encoder")},
            **{name: bool(value) for name, value in outputs.items()},
            "model": model_file.digest(guard.scanner),
            "clean": model_file.digest(guard.fusions),
        }
        fingerprint = None if saved.fingerprint is None else saved.fingerprint.tolist()
        header = json.dumps(
            {
                "format_version": FORMAT_VERSION,
                "settings": settings,
                "output": fingerprint,
                "release": version("telltrace"),
            }
        )
        if not self._path.exists():
            with atomic(self._path) as draft, closing(sqlite3.connect(draft)) as database, database:
                database.execute("CREATE TABLE scan (header TEXT)")
                database.execute("CREATE TABLE parts (key TEXT PRIMARY KEY, findings TEXT)")
                database.execute("INSERT INTO scan VALUES (?)", [header])
        try:
            with closing(sqlite3.connect(self._path)) as database, database:
                (stored,) = database.execute("SELECT header FROM scan").fetchone()
                self._check(json.loads(stored), json.loads(header))
                database.execute("UPDATE scan SET header = ?", [header])
        except sqlite3.Error as error:
            raise UserError(
                f"{self._path} cannot be read as the progress of a scan ({error}). "
                f"Give {parameter('resume')} another name."
            ) from error

    def __enter__(self) -> Self:
        # joblib draws the next job, and so calls `recall`, in a thread of its own.
        self._database = sqlite3.connect(self._path, check_same_thread=False)
        return self

    def __exit__(self, *error: object) -> None:
        with self._lock, closing(self._database):
            self._database.commit()
        if self._recalled:
            progress.note(f"{self._recalled:,} rows came from {self._path}.")

    def recall(self, part: Part) -> Part:
        """Return the part itself or, if it was scanned before, a `FinishedPart`."""
        with self._lock:
            query = "SELECT findings FROM parts WHERE key = ?"
            row = self._database.execute(query, [key_of(part)]).fetchone()
        if not row:
            return part
        findings = [_finding(**fields) for fields in json.loads(row[0])]
        if not all(Path(each.repaired).exists() for each in findings if each.repaired):
            return part
        self._recalled += len(findings)
        return FinishedPart(part.origin, b"", findings=findings)

    def add(self, key: str, findings: Sequence[Finding]) -> None:
        """Keep the findings of the part with this key."""
        if any(finding.error for finding in findings):
            return
        text = json.dumps([asdict(finding) for finding in findings])
        try:
            with self._lock:
                self._database.execute("INSERT OR REPLACE INTO parts VALUES (?, ?)", [key, text])
                if time.monotonic() > self._committed + COMMIT_SECONDS:
                    self._database.commit()
                    self._committed = time.monotonic()
        except sqlite3.Error as error:
            raise UserError(
                f"{self._path} cannot be written ({error}). Check that the disk has room, and "
                "that no other scan uses it."
            ) from error

    def _check(self, stored: dict[str, Any], header: dict[str, Any]) -> None:
        require_version(str(self._path), stored.get("format_version"), FORMAT_VERSION)
        changed = [name for name, x in header["settings"].items() if stored["settings"][name] != x]
        # The digests of the scanner and the fusions change with the weights that a release ships.
        if stored.get("release") != header["release"] and {"model", "clean"}.issuperset(changed):
            progress.note(f"{self._path} is from another release. Its findings are kept.")
            changed = []
        outputs = (x["output"] and np.array(x["output"]) for x in (stored, header))
        if changed := changed or ["classifier"] * (not is_same_model(*outputs)):
            raise UserError(
                f"{self._path} is the progress of a scan with another {parameter(changed[0])}. "
                "Give the same settings again, or remove it to start anew."
            )


def key_of(part: Part) -> str:
    """Return the key that a part is stored under."""
    first = part.content.labels[0] if isinstance(part.content, Block) else ""
    return f"{(part.origin / first).key:016x}"


def _finding(origin: Any, verdict: Any, pictures: Any, **rest: Any) -> Finding:
    """A finding from its JSON, in which tuples became lists."""
    kind = ModelVerdict if "evidence" in verdict else Verdict
    return Finding(
        Origin(**origin),
        kind(**_with_tuples(verdict)),
        pictures=pictures and Pictures(**_with_tuples(pictures)),
        **_with_tuples(rest),
    )


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_tuples(item) for name, item in value.items()}
    return tuple(value) if isinstance(value, list) else value
