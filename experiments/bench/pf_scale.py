"""PF on the whole of doh750: its peak memory, and how the time to fit it grows."""

import sys
from functools import partial

from experiments.bench import Comparison, cpu_seconds, measure_command
from traffic_fingerprinting import datasets
from traffic_fingerprinting.attacks.pf import PF
from traffic_fingerprinting.datasets.splitting import visit_numbers

WHOLE = """
from traffic_fingerprinting import datasets
from traffic_fingerprinting.attacks.pf import PF
traces = datasets.load("doh750").without_empty()
PF().fit(traces, traces.labels).predict(traces.take(range(0, len(traces), 10)))
"""


def run() -> list[Comparison]:
    traces = datasets.load("doh750").without_empty()
    small = traces.take(visit_numbers(traces) < 12)
    PF(iterations=1).fit(small, small.labels)
    fits = [cpu_seconds(partial(PF().fit, part, part.labels)) for part in (small, traces)]
    seconds, megabytes = measure_command([sys.executable, "-c", WHOLE])
    return [
        Comparison(
            f"Fit PF to all {len(traces):,} traces of doh750, and predict every tenth",
            "the limit",
            megabytes,
            2000,
            unit="MB",
            target=1,
            note=f"{seconds:.0f} s in all.",
        ),
        Comparison(
            f"Fit PF to {len(traces):,} traces",
            f"fitting {len(small):,}, scaled up in proportion",
            fits[1],
            fits[0] * len(traces) / len(small),
            note="A ratio near 1 is linear time.",
        ),
    ]
