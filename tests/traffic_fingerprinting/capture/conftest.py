import pytest

from traffic_fingerprinting.capture.reading import CaptureReader


@pytest.fixture
def read(tmp_path):
    """Read these bytes as a capture."""

    def read(content, **settings):
        path = tmp_path / "capture.pcap"
        path.write_bytes(content)
        return CaptureReader(**settings).read(path)

    return read


@pytest.fixture
def sizes(read):
    return lambda content, **settings: read(content, **settings).trace.sizes.tolist()
