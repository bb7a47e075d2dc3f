"""Captures as traces of signed payload bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from forensic_core import progress
from forensic_core.errors import UserError
from traffic_fingerprinting.capture.offload import wire_sized
from traffic_fingerprinting.capture.visits import split_set
from traffic_fingerprinting.formats import read_traces
from traffic_fingerprinting.traces import Trace, TraceSet


class NoPayload(UserError):
    """A sound capture in which nothing is left to keep."""


@dataclass(frozen=True)
class Capture:
    trace: Trace
    servers: int  # how many addresses answered the client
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
        """One capture as it was recorded: not split, and with offloaded frames whole."""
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
        # To the microsecond, exactly as a trace file would hold them.
        times = np.rint((found.times[kept] - found.times[kept[0]]) / 1e3) / 1e6
        servers = client.count_servers(found.routes, signs)
        return Capture(Trace(sizes[kept], times), servers, found.warnings)

    def load(self, path: Path | str) -> TraceSet:
        """The captures and traces under a folder per site, ready for a model."""
        return self.prepare(read_traces(path, read_capture=self._read_as_set))

    def prepare(self, traces: TraceSet) -> TraceSet:
        """Visits of wire-sized packets."""
        return wire_sized(split_set(traces, self.split) if self.split else traces)

    def _read_as_set(self, path: Path) -> TraceSet:
        try:
            capture = self.read(path)
        except NoPayload as error:
            progress.note(str(error))
            return TraceSet.from_traces([Trace(np.empty(0), np.empty(0))])
        for warning in capture.warnings:
            progress.note(f"{path}: {warning}")
        return TraceSet.from_traces([capture.trace])
