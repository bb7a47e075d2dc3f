import pytest

from traffic_fingerprinting.formats import Hints, read_traces


@pytest.fixture
def read(tmp_path):
    """Read this text, or these bytes, as a trace file."""

    def read(content, name="trace.txt", **hints):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_traces(tmp_path / name, hints=Hints(**hints))

    return read
