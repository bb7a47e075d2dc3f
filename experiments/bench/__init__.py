"""Speed and memory, as ratios to a peer or a stated baseline that is measured in the same run.

Each module lists its `BENCHMARKS`: functions that are given an empty folder, and yield rows.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

TELLTRACE = (sys.executable, "-c", "from telltrace.app import main; main()")
# A child's peak memory starts from its parent's, so a small process stands between them.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


@dataclass(frozen=True)
class Measurement:
    """One row of the benchmarks.

    Attributes:
        job: What was measured.
        peer: Another program, or a stated baseline.
        ours: Our cost in `unit`, where less is better.
        theirs: The peer's cost, in the same run.
        target: The least `theirs / ours` that we aim for.
    """

    job: str
    peer: str
    ours: float
    theirs: float
    unit: str = "s"
    target: float | None = None
    note: str = ""


Measurements = Iterator[Measurement]


def cpu_seconds(function: Callable[[], object], repeats: int = 1) -> float:
    """Return the least CPU time of several calls. It depends little on the machine's load."""
    costs = []
    for _ in range(repeats):
        started = time.process_time()
        function()
        costs.append(time.process_time() - started)
    return min(costs)


def measure_command(*command: object) -> tuple[float, float]:
    """Run a command, and return its CPU seconds and peak megabytes."""
    output = subprocess.check_output([sys.executable, "-c", _MEASURE, *map(str, command)])
    seconds, peak = map(float, output.split())
    return seconds, peak / 1e6


def growth(job: str, prepare: Callable[[int], Callable[[], object]], size: int) -> Measurement:
    """Compare a job's cost with ten times that of a tenth of it. `prepare(size)` gives the work."""
    tenth = cpu_seconds(prepare(size // 10), repeats=3)
    whole = cpu_seconds(prepare(size))
    return Measurement(job.format(size), "ten times a tenth", whole, 10 * tenth)
