"""Captures as traces of signed payload bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from forensic_core import progress
from forensic_core.errors import UserError
from traffic_fingerprinting.capture import offload
from traffic_fingerprinting.formats import read_traces
from traffic_fingerprinting.traces import Trace, TraceSet

SHORTEST_VISIT = 4  # packets; a shorter burst between two gaps is a keep-alive or a goodbye


class NoPayload(UserError):
    """A sound capture in which nothing is left to keep."""


@dataclass(frozen=True)
class Capture:
    visits: list[Trace]  # one, unless the reader splits
    starts: list[float]  # of each visit, in seconds from the first packet kept
    servers: int  # how many hosts answered the client
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class CaptureReader:
    """Keeps the client's TCP and UDP packets that carry payload."""

    clients: Sequence[str] = ()  # IP addresses; inferred if there are none
    hosts: Sequence[str] = ()  # keep only packets to or from these addresses
    ports: Sequence[int] = ()  # and to or from these ports
    retransmissions: bool = False  # keep TCP bytes that the capture has shown before
    split: float | None = None  # seconds of silence that end a visit

    def __post_init__(self) -> None:
        if self.split is not None and not self.split > 0:
            raise UserError("--split needs a number of seconds above 0.")

    def read(self, path: Path | str) -> Capture:
        # Importing numba takes a third of a second, which trace files need not wait for.
        from traffic_fingerprinting.capture import client, headers, packets, retransmissions

        try:
            found = packets.read_packets(Path(path), self.hosts, self.ports)
        except OSError as error:
            raise UserError(f"{path} cannot be read: {error.strerror}.") from None
        if not found.payloads.any():
            where = " on the chosen hosts and ports" if self.hosts or self.ports else ""
            lack = f"{path} holds no TCP or UDP payload{where}."
            raise NoPayload(" ".join([lack, *found.warnings]))
        try:
            signs = client.directions(found, self.clients, self.ports)
        except UserError as error:
            raise UserError(f"{path}: {error}") from None
        sizes = found.payloads
        if not self.retransmissions:
            is_tcp = found.routes[:, headers.PROTOCOL] == headers.TCP
            sizes = retransmissions.new_bytes(
                sizes, found.sequences, found.kinds, found.flows, is_tcp
            )
        sizes = sizes * signs[found.flows]
        kept = np.flatnonzero(sizes)
        kept = kept[np.argsort(found.times[kept], kind="stable")]
        visits, starts, warnings = self._visits(sizes[kept], found.times[kept])
        if not visits:
            raise NoPayload(f"{path} holds no visit of {SHORTEST_VISIT} packets or more.")
        servers = client.count_servers(found.routes, signs)
        return Capture(visits, starts, servers, found.warnings + warnings)

    def _visits(
        self, sizes: np.ndarray, nanoseconds: np.ndarray
    ) -> tuple[list[Trace], list[float], list[str]]:
        if self.split is None:
            return [Trace(sizes, _seconds(nanoseconds))], [0.0], []
        cuts = np.flatnonzero(np.diff(nanoseconds) > self.split * 1e9) + 1
        edges = np.concatenate([[0], cuts, [len(sizes)]])
        long = np.diff(edges) >= SHORTEST_VISIT
        spans = list(map(slice, edges[:-1][long], edges[1:][long]))
        stray = np.diff(edges)[~long].sum()
        return (
            [Trace(sizes[span], _seconds(nanoseconds[span])) for span in spans],
            _seconds(nanoseconds)[edges[:-1][long]].tolist(),
            [f"{stray:,} stray packets between visits were left out."] if stray else [],
        )

    def load(self, path: Path | str) -> TraceSet:
        """The captures and traces under a folder per site, wire-sized and so fit for a model."""
        return offload.wire_sized(read_traces(path, read_capture=self._as_set))

    def _as_set(self, path: Path) -> TraceSet:
        try:
            capture = self.read(path)
        except NoPayload as error:
            progress.note(str(error))
            return TraceSet.from_traces([Trace(np.empty(0), np.empty(0))])
        for warning in capture.warnings:
            progress.note(f"{path}: {warning}")
        return TraceSet.from_traces(capture.visits)


def _seconds(nanoseconds: np.ndarray) -> np.ndarray:
    """From the first packet, to the microsecond, exactly as a trace file would hold them."""
    return np.rint((nanoseconds - nanoseconds[0]) / 1e3) / 1e6
