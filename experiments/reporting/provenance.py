"""The lines under every table: what it was run on, and which of its runs have no figure."""

from collections import Counter
from collections.abc import Sequence

from experiments.cell import NO_DATA
from experiments.records import Record
from forensic_core.catalogue import CATALOGUE

BUNDLED = {
    "samples": "a small demonstration on the photos that come with scikit-image and scikit-learn",
    "lab_shadowsocks": "lab-recorded",
    "lab_ssh": "lab-recorded",
    "lab_tls": "lab-recorded",
}


def provenance(records: Sequence[Record]) -> list[str]:
    names = dict.fromkeys(record.config["data"]["name"] for record in records)
    names.pop(NO_DATA, None)
    lines = [f"Run on: {', '.join(map(_describe, names))}."] if names else []
    if names and names.keys() <= BUNDLED.keys():
        lines[0] += " This shows the method at work, and is no reproduction of a paper."
    gaps = Counter((record.status, record.reason) for record in records if not record.finished)
    for (status, reason), count in gaps.items():
        lines.append(f"{status.capitalize()}, {count} of {len(records)} runs: {reason}")
    return lines


def _describe(name: str) -> str:
    about = CATALOGUE[name].credit if name in CATALOGUE else BUNDLED.get(name, "your own files")
    return f"{name} ({about})"
