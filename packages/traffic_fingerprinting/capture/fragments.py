"""The whole size of packets that IP cut into fragments."""

import numpy as np

from traffic_fingerprinting.capture.headers import FRAGMENT, OTHER, PROTOCOL, UDP


class Fragments:
    """Pairs each first fragment, which has the ports, with the last, which shows the size."""

    def __init__(self) -> None:
        self._firsts: dict[tuple[int, ...], tuple[int, int]] = {}  # its packet and extent
        self._lasts: dict[tuple[int, ...], int] = {}
        self._missing: dict[int, int] = {}  # bytes, by packet

    def add(self, segments: np.ndarray, routes: np.ndarray, kept: np.ndarray, before: int) -> None:
        """One batch of frames, whose `kept` rows become the packets after the first `before`."""
        rows = np.flatnonzero(segments["extent"])
        # UDP's header gives the whole size by itself.
        rows = rows[(segments["kind"][rows] <= FRAGMENT) & (routes[rows, PROTOCOL] != UDP)]
        if not rows.size:
            return
        packets = np.where(np.isin(rows, kept), before + np.searchsorted(kept, rows), -1)
        found = segments[["kind", "datagram", "extent"]][rows].tolist()
        for (kind, datagram, extent), ends, packet in zip(
            found, routes[rows, :4].tolist(), packets.tolist(), strict=True
        ):
            key = *ends, datagram
            if kind <= OTHER:
                self._firsts[key] = packet, extent
            else:
                self._lasts[key] = extent
            if key in self._firsts and key in self._lasts:
                (packet, seen), whole = self._firsts.pop(key), self._lasts.pop(key)
                self._missing[packet] = max(whole - seen, 0)

    def complete(self, payloads: np.ndarray) -> int:
        """Add the later fragments' bytes to `payloads`, and count those that found no first."""
        self._missing.pop(-1, None)
        payloads[list(self._missing)] += np.fromiter(self._missing.values(), payloads.dtype)
        return len(self._lasts)
