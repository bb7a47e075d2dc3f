"""The files that a scan writes: purified copies, and lists of paths to keep and to drop."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path, PurePath

from PIL import Image

from attack_attribution.consistency.repair import FORMATS, Repair
from attack_attribution.scanning.finding import Finding
from forensic_core import progress
from forensic_core.errors import UserError, parameter
from forensic_core.files import AnyPath, atomic, check_writable


class RepairFolder:
    """A folder of purified copies, each at its path within the input. No file is replaced."""

    def __init__(self, folder: AnyPath, inputs: Sequence[Path]) -> None:
        self._folder, self._inputs = Path(folder), inputs
        for given in inputs:
            if self._folder.resolve().is_relative_to(given.resolve()):
                raise UserError(
                    f"Copies in {folder} would lie among the images of {given}. "
                    f"Give {parameter('repair')} a folder outside it."
                )
        check_writable(self._folder / "copy.png")

    def write(self, finding: Finding, repair: Repair) -> Finding:
        """Write a finding's copy, and return the finding with the copy's path and class."""
        wanted = self._folder / self._name(finding.origin.path)
        others = (wanted.with_stem(f"{wanted.stem}-{number}") for number in itertools.count(2))
        try:
            for path in itertools.chain([wanted], others):
                if not os.path.lexists(path):
                    with atomic(path) as draft:
                        draft.write_bytes(repair.data)
                if path.is_file() and path.read_bytes() == repair.data:
                    break
        except OSError as error:
            progress.note(f"The copy of {finding.origin.path} cannot be written: {error.strerror}.")
            return finding
        return replace(
            finding,
            repaired=str(path),
            recovered=repair.recovered,
            repaired_prediction=repair.prediction,
        )

    def _name(self, path: str) -> PurePath:
        whole = PurePath(path)
        folders = (given for given in self._inputs if given != whole)
        inside = next((x for x in folders if whole.is_relative_to(x)), None)
        if inside is None:  # the file itself was named
            inside = max((x.parent for x in self._inputs if path.startswith(str(x))), key=str)
        # A member of an archive can have any name, such as ../../x.png.
        name = PurePath(*("_" if x == ".." else x for x in whole.relative_to(inside).parts))
        return name if _format_of(name) else name.with_name(f"{name.name}.png")


def format_for(path: PurePath) -> str:
    """Return the format of an image's copy: the one that its name says, or else PNG."""
    return _format_of(path) or "PNG"


def _format_of(path: PurePath) -> str | None:
    found = Image.registered_extensions().get(path.suffix.lower())
    return found if found in FORMATS else None


class PathLists:
    """A list of the images to keep, and one of those to drop. Both appear when the scan ends.

    An animation is dropped if any frame is adversarial. What could not be read is in neither.

    Args:
        null: Whether each path ends in a NUL, for `xargs -0`, and not in a line break.
    """

    def __init__(
        self, keep: Path | None, drop: Path | None, inputs: Sequence[Path], null: bool = False
    ) -> None:
        self._paths = {name: x for name, x in {"keep": keep, "drop": drop}.items() if x}
        self._end = b"\0" if null else b"\n"
        if keep and drop and keep.resolve() == drop.resolve():
            raise UserError(f"Give {parameter('keep')} and {parameter('drop')} different files.")
        for path in self._paths.values():
            _check_replaceable(path, inputs)

    def recording(self, findings: Iterable[Finding]) -> Iterator[Finding]:
        """Yield the findings unchanged, and write the lists from them."""
        unlisted = 0
        with ExitStack() as stack:
            files = {
                name: stack.enter_context(stack.enter_context(atomic(path)).open("wb"))
                for name, path in self._paths.items()
            }
            for path, frames in itertools.groupby(findings, lambda x: x.frame_of or x.origin.path):
                outcomes = set()
                for finding in frames:
                    outcomes.add(finding.outcome)
                    yield finding
                name = "drop" if "adversarial" in outcomes else "keep"
                entry = self._entry(path)
                if not entry or (name == "keep" and "error" in outcomes):
                    unlisted += 1
                elif name in files:
                    files[name].write(entry)
        if unlisted and self._paths:
            progress.note(
                f"{unlisted:,} are in neither list, since they could not be read or have a name "
                f"that a list cannot hold. {parameter('null')} allows line breaks in names."
            )

    def _entry(self, path: str) -> bytes | None:
        """None for a name that a program could take for another file's."""
        entry = os.fsencode(f"./{path}" if path.startswith("-") else path)
        breaks = self._end in entry or (self._end == b"\n" and b"\r" in entry)
        climbs = ".." in PurePath(path.partition("#")[2]).parts
        return None if breaks or climbs else entry + self._end


def _check_replaceable(path: Path, inputs: Sequence[Path]) -> None:
    """A list replaces only an empty file, or an earlier list of the same inputs."""
    check_writable(path)
    if path.is_file():
        with path.open("rb") as file:
            first = PurePath(os.fsdecode(file.readline(4096).partition(b"\0")[0].rstrip(b"\n")))
        named = any(str(first).startswith(str(given)) for given in inputs)
        if not path.stat().st_size or named or (Path() in inputs and os.path.lexists(first)):
            return
    if path.exists():
        raise UserError(f"{path} exists, and is no list of these inputs. Choose another name.")
