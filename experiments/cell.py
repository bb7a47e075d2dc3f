"""Tasks, and cells: a cell is one run of a task on some data, with a model, defense and seed."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from experiments.records import RunRecord, Status
from forensic_core import cache, catalogue
from forensic_core.estimator import Method
from forensic_core.registry import Registry

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from experiments.reporting.sections import Table


@dataclass(frozen=True)
class Data:
    """A named set or, when there is a `path`, the user's own files."""

    name: str
    path: Path | None = None


@dataclass(frozen=True)
class Outcome:
    """The metrics, figures and model that a task returns.

    Attributes:
        metrics: Flat figures, with rates as fractions. NaN values are left out of the record.
        details: Small JSON values for the record, such as curves. Arrays become lists.
        figures: Saved as `NAME.png`.
        model: The fitted method, saved as `model.safetensors`.
        tables: Columns of numbers, by name, saved as `NAME.csv`.
    """

    metrics: dict[str, float]
    details: dict[str, Any] = field(default_factory=dict)
    figures: dict[str, "Figure"] = field(default_factory=dict)
    model: Method | None = None
    tables: dict[str, Mapping[str, Any]] = field(default_factory=dict)


@dataclass(kw_only=True)
class Task(Method, ABC):
    """A kind of experiment. Its fields are the config's `task.*` keys."""

    #: Where `model=` and `defense=` are looked up; None where the task takes none.
    models: ClassVar[Registry[Any] | None] = None
    defenses: ClassVar[Registry[Any] | None] = None
    #: Whether a run uses every core by itself, so that a sweep should run one at a time.
    fans_out: ClassVar[bool] = False
    #: The metrics to print after a run and, if it has many, to chart in MLflow; by default, all.
    headline: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def main_metrics(cls) -> tuple[str, ...]:
        """The few metrics by which runs are compared, in a sweep's table and MLflow's list."""
        return cls.headline[:3]

    @classmethod
    def report(cls, record: RunRecord) -> dict[str, "Table"]:
        """Tables of a finished run, by file name. A single run prints and saves them."""
        return {}

    @abstractmethod
    def run(self, cell: "Cell") -> Outcome:
        """Do the experiment on the cell's data, model, defense and seed."""

    def fingerprint(self, data: Data) -> str:
        """A digest of all that the run reads. Extend it for sets that come with the project."""
        if data.path:
            return cache.digest_files([data.path])
        if data.name in catalogue.CATALOGUE:
            return catalogue.fingerprint(data.name)
        return cache.key(data.name, version("telltrace"))


@dataclass(frozen=True)
class Cell:
    """One run of a task, ready to start.

    Attributes:
        task: The task, with its settings.
        data: What it reads.
        model: The unfitted model, with its `seed` set, or None.
        defense: The defense, or None.
        seed: Seeds the model, the defense and any random split.
        config: The name and settings of each of those, defaults included.
        data_fingerprint: A digest of all that the run reads.
        overrides: The overrides that asked for it, by key. They name the run, and change no key.
    """

    task: Task
    data: Data
    model: Any
    defense: Any
    seed: int
    config: dict[str, Any]
    data_fingerprint: str
    overrides: dict[str, str] = field(default_factory=dict)

    @property
    def key(self) -> str:
        """A digest that is equal for cells that must give the same result."""
        revisions = [each and each.revision() for each in (self.task, self.model, self.defense)]
        return cache.key(self.config, revisions, self.data_fingerprint)

    def record(self, status: Status, reason: str = "") -> RunRecord:
        """A record of this cell that has no metrics yet."""
        return RunRecord(
            self.key, self.config, status, reason, data_fingerprint=self.data_fingerprint
        )

    @property
    def choices(self) -> dict[str, str]:
        """The names of the task, data, model and defense, and the seed."""
        parts = ("task", "data", "model", "defense")
        named = {part: self.config[part]["name"] for part in parts if self.config[part]}
        return named | {"seed": str(self.seed)}

    @property
    def experiment(self) -> str:
        return self.overrides.get("exp", self.choices["task"])

    @property
    def method_name(self) -> str:
        """The model and any defense, as "pf+padding"; for a task that has neither, the task."""
        methods = [self.choices[part] for part in ("model", "defense") if part in self.choices]
        return "+".join(methods) or self.choices["task"]

    @property
    def name(self) -> str:
        return f"{self.method_name} on {self.data.name}"


TASKS: Registry[Task] = Registry("task", "experiments.tasks", Task)
