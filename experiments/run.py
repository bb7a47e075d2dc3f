"""`python -m experiments.run +exp=NAME`: one experiment, or a sweep, logged to MLflow."""

import json
import re
import sys
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from experiments import config, places, runner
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
        with fanout.cluster(root.cluster):
            if root.sweep:
                _sweep(Results(root.profile["name"]), list(job.overrides.task), folder)
            else:
                _single(settings, folder, keep_model=job.mode == RunMode.RUN)


def _single(settings: dict[str, object], folder: Path, *, keep_model: bool) -> None:
    cell = build_cell(settings)
    record = runner.run_cell(cell, runner.connect(*runner.store()), folder, keep_model=keep_model)
    if not record.finished:
        if keep_model:
            raise UserError(record.reason)
        progress.note(f"{cell.name}: {record.reason}")  # the other runs of `-m` go on
        return
    shown = [name for name in cell.task.headline if name in record.metrics] or [
        name for name in record.metrics if not name.endswith(("_low", "_high", "_n"))
    ]
    rows = [_row(name, record, [name]) for name in shown]
    console.show(Table(cell.name, ["metric", "value (95 % interval)"], rows), [record])
    progress.note(f"MLflow run {record.run_id}. Its metrics and figures are also in {folder}")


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
    match = re.match(r"\+*([\w.]+)=(.*)", argument, re.DOTALL)
    if match is None or match[1].startswith("hydra."):
        return argument
    key, text = match.groups()
    if key.endswith(".path") and not re.search(r"""^['"]|,|^null$""", text):
        text = f"'{text}'" if "'" not in text else f'"{text}"'  # Hydra's grammar is ASCII, no ()
    prefix = "+" if key == "exp" else "" if key in config.GROUPS else "++"
    return f"{prefix}{key}={text}"


if __name__ == "__main__":
    sys.argv[1:] = map(for_hydra, sys.argv[1:])
    main()
