"""`CaptureReader`: from captures and trace files to traces of signed payload sizes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from forensic_core import progress
from forensic_core.errors import UserError, parameter
from traffic_fingerprinting.capture.preparation import cut_offloaded, split_visits, wire_sized
from traffic_fingerprinting.formats import Hints, read_traces, tor
from traffic_fingerprinting.formats.notes import collect_notes
from traffic_fingerprinting.formats.reading import OnError
from traffic_fingerprinting.traces import Trace, TraceSet

if TYPE_CHECKING:
    from traffic_fingerprinting.capture.packets import Packets

_RESENT = "TCP segments that were seen before"


class NoPayload(UserError):
    """A valid capture without any packet to keep."""


@dataclass(frozen=True)
class Capture:
    """The trace in one pcap or pcapng file, with counts of the frames left out."""

    trace: Trace  # with offloaded frames whole
    connections: np.ndarray  # (packets,) a number for each connection
    servers: int  # how many addresses answered the client
    left_out: dict[str, int]  # every frame that is not in the trace, by what it was
    warnings: list[str]

    def wire_sized(self) -> Trace:
        """The trace with each connection's offloaded frames cut to its own segment size."""
        return cut_offloaded(self.trace, self.connections)


@dataclass(frozen=True)
class OpenedFile:
    """The traces in one file of any format, with its warnings."""

    traces: TraceSet
    servers: int  # how many addresses answered the client; 0 where the file does not say
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class CaptureReader:
    """Reads captures, of which it keeps the client's packets with payload, and trace files.

    Args:
        clients: The client's IP addresses. Without any, they are inferred.
        hosts: Keep only packets to or from these addresses.
        ports: Keep only packets to or from these server ports.
        retransmissions: Keep TCP bytes that the capture has shown before.
        split: The seconds of silence that end a visit. By default a file is one visit.
        columns: Roles for a table's columns, by name or by place from 1: `{"2": "time_ms"}`.
        cells: Turn Tor's payloads into cells, as a model of cells needs, and refuse others.
    """

    clients: Sequence[str] = ()
    hosts: Sequence[str] = ()
    ports: Sequence[int] = ()
    retransmissions: bool = False
    split: float | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    cells: bool = False

    def __post_init__(self) -> None:
        if self.split is not None and not self.split > 0:
            raise UserError(f"{parameter('split')} needs a number of seconds above 0.")
        Hints(columns=self.columns)  # a wrong role is no fault of any one file

    def read(self, path: Path | str) -> Capture:
        """One capture as it was recorded: not split, and with offloaded frames whole."""
        # Importing numba takes a third of a second, which trace files need not wait for.
        from traffic_fingerprinting.capture import client, packets

        try:
            found = packets.read_packets(Path(path), self.hosts, self.ports)
        except OSError as error:
            raise UserError(f"{path} cannot be read: {error.strerror}.") from None
        left_out, quiet = found.left_out, {packets.NO_PAYLOAD, packets.NOT_CHOSEN, _RESENT}
        if not found.payloads.any():
            where = " on the chosen hosts and ports" if self.hosts or self.ports else ""
            lack = f"{path} holds no TCP or UDP payload{where}, and no ESP or GRE."
            raise NoPayload(" ".join([lack, *_warnings(found, quiet)]))
        try:
            with collect_notes() as notes:
                signs = client.directions(found, self.clients, self.ports)
        except UserError as error:
            raise UserError(f"{path}: {error}") from None
        sizes = self._sizes(found, signs, left_out)
        reverse = client.reverse_flows(found.routes)
        connections = np.minimum(np.arange(len(reverse), dtype=np.int32), reverse)
        columns = sizes, found.times, found.flows
        if late := packets.count_late(sizes, found.times):
            notes.append(f"{late:,} packets were stored out of time order, and were sorted.")
            order = np.argsort(found.times, kind="stable")
            columns = sizes[order], found.times[order], found.flows[order]
        sizes, times, connections = packets.to_trace(*columns, connections)
        return Capture(
            trace=Trace(sizes, times),
            connections=connections,
            servers=client.count_servers(found.routes, signs),
            left_out=dict(+left_out),
            warnings=notes + _warnings(found, quiet),
        )

    def load(self, path: Path | str, on_error: OnError | None = None) -> TraceSet:
        """The captures and traces in a file or under a folder per site, ready for a model.

        A capture without payload is an empty trace. `on_error` is as for `read_traces`.
        """

        def read_capture(file: Path) -> TraceSet:
            try:
                return _as_set(self.read(file))
            except NoPayload as error:
                progress.note(str(error).replace(str(file), "It", 1))
                return TraceSet.from_traces([Trace(np.empty(0), np.empty(0))])

        traces = read_traces(path, hints=self.hints, read_capture=read_capture, on_error=on_error)
        return self.prepare(traces)

    def open(self, path: Path | str) -> OpenedFile:
        """One file's traces, wire-sized but not split, and what `load` would note about them."""
        captures: list[Capture] = []

        def read_capture(file: Path) -> TraceSet:
            captures.append(self.read(file))
            return _as_set(captures[-1])

        with collect_notes() as notes:
            traces = read_traces(path, hints=self.hints, read_capture=read_capture)
        warnings = [note.removeprefix(f"{Path(path)}: ") for note in notes]
        servers = max((capture.servers for capture in captures), default=0)
        return OpenedFile(wire_sized(traces), servers, warnings)

    def prepare(self, traces: TraceSet) -> TraceSet:
        """The traces as a model takes them: split into visits, and as wire packets or cells."""
        needs_cells = self.cells and traces.has_sizes
        if needs_cells:
            tor.require_tor(traces, "The model learned traces")
        traces = split_visits(traces, self.split) if self.split else traces
        return tor.to_cells(traces) if needs_cells else wire_sized(traces)

    @property
    def hints(self) -> Hints:
        """The settings that apply to tables."""
        return Hints(columns=self.columns, clients=self.clients, hosts=self.hosts, ports=self.ports)

    def _sizes(self, found: "Packets", signs: np.ndarray, left_out: Counter[str]) -> np.ndarray:
        """Each packet's signed size, or 0 for one that is dropped, which `left_out` counts."""
        from traffic_fingerprinting.capture import headers, repeats

        is_tcp = found.routes[:, headers.PROTOCOL] == headers.TCP
        columns = found.payloads, found.sequences, found.kinds, found.flows
        sizes, unrelated, resent = repeats.new_bytes(
            *columns, signs, is_tcp & (not self.retransmissions)
        )
        left_out.update({"packets between other hosts": unrelated, _RESENT: resent})
        for way in () if is_tcp.all() else (sizes > 0, sizes < 0):
            rows = np.flatnonzero(way & ~is_tcp[found.flows])
            datagrams = found.times[rows], found.flows[rows], found.sequences[rows]
            again = rows[repeats.duplicates(*datagrams)]
            left_out["second sightings of a datagram"] += len(again)
            sizes[again] = 0
        return sizes


def _as_set(capture: Capture) -> TraceSet:
    for warning in capture.warnings:
        progress.note(warning)
    return TraceSet.from_traces([capture.wire_sized()])


def _warnings(found: "Packets", quiet: set[str]) -> list[str]:
    counts = [
        f"{n:,} {what}" for what, n in found.left_out.most_common() if n and what not in quiet
    ]
    damage = f"The file {found.damage}, so only the part before that was read."
    return [damage] * bool(found.damage) + [f"Left out: {'; '.join(counts)}."] * bool(counts)
