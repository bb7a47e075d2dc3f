"""The traces that benchmarks run on."""

from forensic_core.catalogue import MissingData
from traffic_fingerprinting import datasets


def closed_split(wanted: str) -> tuple[str, datasets.Split]:
    """A set's name and split; a lab set stands in where that one is not at hand."""
    try:
        return wanted, datasets.splits(wanted)[0]
    except MissingData:
        return "lab_shadowsocks", datasets.splits("lab_shadowsocks")[0]
