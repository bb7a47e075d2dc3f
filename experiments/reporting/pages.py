"""The pages of results: each module of `experiments.tables`, filled in from records."""

import importlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from experiments import tables
from experiments.records import RunRecord
from experiments.reporting.formats import provenance
from experiments.reporting.sections import Picture, Section, Table
from experiments.results import Results
from forensic_core import plots, progress
from forensic_core.registry import public_modules

#: Returns None where the section has no place in this profile.
Builder = Callable[[Results], Section | None]


@dataclass(frozen=True)
class Filled:
    """A section of a page, under its full name, with the records that it looked up."""

    name: str
    section: Section
    records: list[RunRecord]

    @property
    def table(self) -> Table | None:
        return self.section if isinstance(self.section, Table) else None

    @cached_property
    def png(self) -> bytes | None:
        """The picture; None for a table, or if none of its runs has finished."""
        drawable = not self.records or any(record.finished for record in self.records)
        if not (isinstance(self.section, Picture) and drawable):
            return None
        drawn = self.section.draw()
        return drawn if isinstance(drawn, bytes) else plots.png(drawn)

    @property
    def notes(self) -> list[str]:
        """The section's own notes, then the credit for its data."""
        return [*self.section.notes, *provenance(self.records)]


@dataclass(frozen=True)
class Page:
    """A page of results: its heading, and the functions that build its sections."""

    name: str
    title: str
    introduction: list[str]
    #: By full name, "page.section".
    builders: dict[str, Builder]

    def fill(self, results: Results) -> list[Filled]:
        """Build each section that has a place in the profile, from the results so far."""
        filled = []
        for name, build in progress.track(self.builders.items(), f"Looking up {self.name}"):
            results.asked = {}
            if section := build(results):
                filled.append(Filled(name, section, list(results.asked.values())))
        return filled


def page_names() -> list[str]:
    """The public modules of `experiments.tables`."""
    return public_modules(tables.__name__)


def load_page(name: str) -> Page:
    """The page that a module defines with its docstring and its `SECTIONS`."""
    module = importlib.import_module(f"{tables.__name__}.{name}")
    paragraphs = (inspect.getdoc(module) or name).split("\n\n")
    title, *introduction = (paragraph.replace("\n", " ") for paragraph in paragraphs)
    builders = {f"{name}.{build.__name__}": build for build in module.SECTIONS}
    return Page(name, title.rstrip("."), introduction, builders)
