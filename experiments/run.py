"""`python -m experiments.run +exp=NAME`: one experiment, or a sweep, logged to MLflow."""

import json
import re
import sys
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from experiments import config, logbook, places, runner, ui
from experiments.cell import Cell
from experiments.records import Record
from experiments.reporting import console
from experiments.reporting.sections import Entry, Table, value
from experiments.results import Results
from experiments.schema import build_cell, check
from forensic_core import fanout, progress, terminal
from forensic_core.errors import UserError
from forensic_core.files import write_text


@hydra.main(config_path=str(places.CONF), config_name="config", version_base="1.3")
def main(composed: DictConfig) -> None:
    with terminal.command():
        settings = config.resolve(composed)
        root = check(settings)
        job = HydraConfig.get()
        folder = Path(job.runtime.output_dir)
        overrides = list(job.overrides.task)
        with fanout.cluster(root.cluster):
            if root.sweep:
                _sweep(Results(root.profile["name"]), overrides, folder)
            else:
                cell = build_cell(settings, overrides=overrides)
                _single(cell, folder, keep_model=job.mode == RunMode.RUN)


def _single(cell: Cell, folder: Path, *, keep_model: bool) -> None:
    record = runner.run_cell(cell, runner.connect(*runner.store()), folder, keep_model=keep_model)
    if not record.finished:
        if keep_model:
            raise UserError(record.reason)
        progress.note(f"{logbook.run_name(cell)}: {record.reason}")  # the other runs of `-m` go on
        return
    shown = [name for name in cell.task.headline if name in record.metrics]
    rows = [_row(name, record, [name]) for name in shown or logbook.point_figures(record.metrics)]
    console.show(Table(logbook.run_name(cell), ["metric", "value (95 % interval)"], rows), [record])
    progress.note(f"All its metrics and figures are in {folder}")
    progress.note(f"In MLflow (`make ui`): {ui.links().to([record.run_id])}")


def _sweep(results: Results, overrides: list[str], folder: Path) -> None:
    results.sweep(*overrides)
    results.run(results.asked)
    points = results.sweep(*overrides)
    flat = {
        f"{','.join(config.as_overrides(point))}/{name}": figure
        for point, record in points
        for name, figure in record.metrics.items()
    }
    write_text(folder / "metrics.json", json.dumps(flat, indent=1) + "\n")
    reported = {name for _, record in points for name in record.metrics}
    headline = results.cells[points[0][1].key].task.headline
    shown = [name for name in headline if name in reported][:3] or ["seconds"]
    rows = [_row(" ".join(config.as_overrides(point)), record, shown) for point, record in points]
    records = [record for _, record in points]
    console.show(Table("Sweep", ["run", *shown], rows), records)
    if unsettled := sum(not record.settled for record in records):
        raise UserError(f"{unsettled} of {len(records)} runs failed or are missing; see above.")


def _row(label: str, record: Record, metrics: list[str]) -> list[Entry | str]:
    return [label, *(value(record, name, percent=False, digits=None) for name in metrics)]


def for_hydra(argument: str) -> str:
    """Let every key through to the schema, which lists the choices where Hydra would not."""
    match = re.match(r"\+*([\w.]+)=", argument)
    if match is None or match[1].startswith("hydra."):
        return argument
    ((key, text),) = config.by_key([argument]).items()
    for name in text.split(","):
        config.offer(key, name)
    if key.endswith(".path") and not re.search(r"""^['"]|,|^null$""", text):
        text = f"'{text}'" if "'" not in text else f'"{text}"'  # Hydra's grammar is ASCII, no ()
    prefix = "+" if key == "exp" else "" if key in config.GROUPS else "++"
    return f"{prefix}{key}={text}"


if __name__ == "__main__":
    sys.argv[1:] = map(for_hydra, sys.argv[1:])
    main()
