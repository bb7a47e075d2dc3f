"""Page loads to try the commands on, from the lab's recordings through TLS."""

from pathlib import Path

import numpy as np

from traffic_fingerprinting import datasets
from traffic_fingerprinting.formats.text import wang_text

SITES = 10


def write(folder: Path) -> None:
    """Write `sites`, a further `visit.txt` to the first, and `other.txt`, to none of them."""
    traces = datasets.load("lab_tls")
    *sites, _, other = np.unique(traces.labels)[: SITES + 2]
    files = {"other.txt": traces[traces.labels == other][0]}
    for site in sites:
        visits = list(traces[traces.labels == site])
        if site == sites[0]:
            files["visit.txt"] = visits.pop()
        name = site.removesuffix(".html")
        files |= {f"sites/{name}/{number}.txt": trace for number, trace in enumerate(visits)}
    for name, trace in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(wang_text(trace).encode())
