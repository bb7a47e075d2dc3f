"""`python -m experiments.run +exp=NAME`: one experiment, or a sweep, logged to MLflow."""

import json
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from experiments import config, paths, runner, ui
from experiments.cell import Cell
from experiments.records import METRICS_FILE, SWEEP_FILE, point_metrics, write_records
from experiments.reporting import formats
from experiments.reporting.sections import Entry, Table, legend, value, with_sources
from experiments.reporting.sweep import Summary
from experiments.results import Results, require_settled
from experiments.schema import build_cell, check
from forensic_core import fanout, progress, terminal
from forensic_core.errors import UserError
from forensic_core.files import write_text


@hydra.main(config_path=str(paths.CONF), config_name="config", version_base="1.3")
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
    record = runner.run_cell(cell, runner.current_tracker(), folder, keep_model=keep_model)
    name = runner.run_name(cell)
    if not record.finished:
        if keep_model:
            raise UserError(record.reason)
        progress.note(f"{name}: {record.reason}")
        return  # the other runs of `-m` go on
    for file, table in cell.task.report(record).items():
        formats.show(table)
        formats.write(with_sources(table, file, [record]), folder)
    headline = [metric for metric in cell.task.headline if metric in record.metrics]
    rows: list[list[Entry | str]] = [
        [metric, value(record, metric, percent=False, digits=None)]
        for metric in headline or point_metrics(record.metrics)
    ]
    formats.show(with_sources(Table(name, ["metric", "value (95 % interval)"], rows), "", [record]))
    progress.note(f"All its metrics, tables and figures are in {folder}")
    progress.note(f"In MLflow (`make ui`): {ui.links().runs([record.run_id])}")
    if not keep_model:
        _note_table_command(folder.parent)


def _sweep(results: Results, overrides: list[str], folder: Path) -> None:
    results.sweep(*overrides)
    results.run(results.asked)
    runs = zip(results.points(*overrides), results.sweep(*overrides).records, strict=True)
    flat = {
        f"{','.join(config.as_overrides(point))}/{name}": figure
        for point, record in runs
        for name, figure in record.metrics.items()
    }
    records = list(results.asked.values())
    write_text(folder / METRICS_FILE, json.dumps(flat, indent=1) + "\n")
    write_records(folder / SWEEP_FILE, records)
    table = Summary(records).table()
    formats.show(with_sources(replace(table, notes=[legend(table)]), "", records))
    _note_table_command(folder)
    require_settled(records)


def _note_table_command(folder: Path) -> None:
    command = f"python -m experiments.table {shlex.quote(str(folder))} --format latex"
    progress.note(f"For the sweep's table and curves: {command}")


def for_hydra(argument: str) -> str:
    """Rewrite an override so that Hydra accepts any key, and the schema can list the choices."""
    match = re.match(r"\+*([\w.]+)=", argument)
    if match is None or match[1].startswith("hydra."):
        return argument
    ((key, text),) = config.by_key([argument]).items()
    for name in text.split(","):
        config.register_method(key, name)
    if key.endswith((".path", ".test_data")) and not re.search(r"""^['"]|,|^null$""", text):
        text = f"'{text}'" if "'" not in text else f'"{text}"'  # Hydra's grammar is ASCII, no ()
    prefix = "+" if key == "exp" else "" if key in config.GROUPS else "++"
    return f"{prefix}{key}={text}"


if __name__ == "__main__":
    sys.argv[1:] = map(for_hydra, sys.argv[1:])
    main()
