"""Image benchmark

Detectors against seen, unseen and adaptive attacks, lossless and after an edit. The scanner is the
shipped one, and the classifier column is a scan that also asks the attacked classifier. The other
three are the attribution paper's, and learned from its FGSM and PGD. Intervals resample photos.
"""

from dataclasses import replace

from experiments.records import RunRecord
from experiments.reporting.sections import Table
from experiments.results import Results
from experiments.tasks import _benchmark_tables


def summary(results: Results) -> Table:
    run = _run(results)
    if not run.finished:
        return _unfinished(run)
    table = _benchmark_tables.summary(run)
    limits = [f"To save time, this run had {limit}." for limit in _limits(results)]
    return replace(table, notes=[*table.notes, *limits])


def each_attack(results: Results) -> Table:
    run = _run(results)
    if not run.finished:
        return _unfinished(run)
    table = _benchmark_tables.each_attack(run, _benchmark_tables.LOSSLESS)
    return replace(table, notes=[*table.notes, "A run also writes this table for each edit."])


def _run(results: Results) -> RunRecord:
    return results.cell("+exp=image_benchmark", *_limits(results))


def _limits(results: Results) -> list[str]:
    return ["task.baselines.cooccurrence.epochs=6"] if results.profile == "full" else []


def _unfinished(run: RunRecord) -> Table:
    return Table("Detectors against attacks and edits", ["Run"], [[run.status]])


SECTIONS = [summary, each_attack]
