"""The n-gram attack's training against DF's, its memory on doh750, and the audit's time."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from experiments.bench import Comparison, cpu_seconds, measure_command
from traffic_fingerprinting import datasets
from traffic_fingerprinting.attacks import ATTACKS

_TIMED_EPOCHS, _DF_EPOCHS = 3, 30
_FIT_DOH750 = (
    "from traffic_fingerprinting import attacks, datasets; traces = datasets.load('doh750');"
    "attacks.ATTACKS.create('ngram').fit(traces, traces.labels)"
)


def run() -> list[Comparison]:
    return [_training(), _audit(), _memory()]


def _training() -> Comparison:
    (split,) = datasets.splits("alexa74")

    def cost(name: str, **settings: int) -> float:
        attack = ATTACKS.create(name, **settings)
        warm_up = split.with_visits(2).train
        attack.fit(warm_up, warm_up.labels)
        return cpu_seconds(lambda: attack.fit(split.train, split.train.labels))

    return Comparison(
        f"Train ngram on alexa74 ({len(split.train):,} traces)",
        "DF",
        cost("ngram"),
        cost("df", epochs=_TIMED_EPOCHS) * _DF_EPOCHS / _TIMED_EPOCHS,
        target=10,
        note=f"DF's cost is that of {_TIMED_EPOCHS} epochs, scaled to the usual {_DF_EPOCHS}.",
    )


def _audit() -> Comparison:
    datasets.load("alexa23")  # unpacked once, outside the measure
    with TemporaryDirectory() as folder:
        arguments = ["traffic", "audit", "alexa23", "--report", Path(folder) / "audit.html"]
        # Without worker processes, all of the cost is the command's own.
        start = (
            "import joblib, telltrace.app; joblib.parallel_config('sequential');"
            "telltrace.app.main()"
        )
        seconds, _ = measure_command([sys.executable, "-c", start, *arguments])
    return Comparison("Audit alexa23 on one core", "five minutes", seconds, 300, target=1)


def _memory() -> Comparison:
    count = len(datasets.load("doh750").without_empty())
    seconds, megabytes = measure_command([sys.executable, "-c", _FIT_DOH750])
    return Comparison(
        f"Peak memory to train ngram on doh750 ({count:,} traces)",
        "8 GB",
        megabytes,
        8000,
        unit="MB",
        target=1,
        note=f"It took {seconds:.0f} CPU seconds.",
    )
