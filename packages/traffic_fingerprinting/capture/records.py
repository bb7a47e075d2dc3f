"""Finding the frames in a pcap or pcapng file, gzipped or not, a megabyte at a time."""

import gzip
import io
import struct
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numba import njit

from forensic_core.errors import UserError
from traffic_fingerprinting.formats.reading import refuse_lfs_pointer

CHUNK = 2**20
LARGEST_RECORD = 2**24
MAX_INTERFACES = 2**16

#: One frame: where it lies in the buffer, its length on the wire, and its time in nanoseconds.
RECORD = np.dtype([(name, np.int64) for name in ("start", "end", "length", "link", "time")])

_PCAP_TICK = {0xA1B2C3D4: 1000, 0xA1B23C4D: 1}  # nanoseconds, by magic number
_SECTION, _INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _PACKET = 0x0A0D0D0A, 1, 2, 3, 6
_BYTE_ORDER = 0x1A2B3C4D
_INTERFACE_ROW = np.dtype([("link", "i8"), ("snaplen", "i8"), ("ticks", "u8"), ("offset", "i8")])
_NEEDS_MORE, _DAMAGED, _DESCRIPTION = range(3)  # why a walk stopped
#: Fills RECORDs from a position in the data. Returns their count, where it stopped, and why.
_Walk = Callable[[np.ndarray, int, np.ndarray], tuple[int, int, int]]


class Records:
    """Iterates over (buffer, RECORD array) pairs; each is valid until the next.

    Afterwards, `damage` says why the file was not read to its end, or is empty.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damage = ""

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        with self.path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            buffer = np.empty(LARGEST_RECORD + CHUNK, np.uint8)
            filled = self._fill(file, buffer, 0)
            records = np.empty(len(buffer) // 16, RECORD)
            walk, position = self._recognise(buffer[: min(filled, 24)].tobytes())
            while True:
                count, position, stop = walk(buffer[:filled], position, records)
                yield buffer[:filled], records[:count]
                if stop == _DAMAGED:
                    self.damage = "is damaged"
                    return
                left = filled - position
                buffer[:left] = buffer[position:filled]
                filled, position = self._fill(file, buffer, left), 0
                if filled == left:
                    self.damage = self.damage or ("is cut short" if left else "")
                    return

    def _fill(self, file: io.BufferedIOBase, buffer: np.ndarray, filled: int) -> int:
        space = buffer[: filled + CHUNK].data
        try:
            # Single reads, so that an error in a gzip stream loses nothing that came before it.
            while (
                not self.damage and filled < len(space) and (got := file.readinto1(space[filled:]))
            ):
                filled += got
        except EOFError:
            self.damage = "is cut short"
        except (gzip.BadGzipFile, zlib.error):
            self.damage = "is damaged"
        return filled

    def _recognise(self, head: bytes) -> tuple[_Walk, int]:
        """The walk for a file that starts so, and the position of its first record."""
        for order in "<>":
            magic, _, mark, _, _, link = struct.unpack(f"{order}6I", head.ljust(24, b"\0"))
            if magic == _SECTION and mark == _BYTE_ORDER:
                return _Pcapng().walk, 0
            if magic in _PCAP_TICK and len(head) == 24:
                return partial(_walk_pcap, order == ">", _PCAP_TICK[magic], link & 0xFFFF), 24
        refuse_lfs_pointer(self.path, head)
        if not head:
            raise UserError(f"{self.path} {self.damage or 'is empty'}. Make the capture again.")
        raise UserError(
            f"{self.path} does not start with a whole pcap or pcapng header. "
            "If it is a capture in another format, convert it with `editcap -F pcapng`."
        )


class _Pcapng:
    """Walks a pcapng file's blocks, and keeps track of its sections and interfaces."""

    def __init__(self) -> None:
        self.big_endian = False
        self.interfaces = np.empty(MAX_INTERFACES, _INTERFACE_ROW)
        self.described = 0
        self.time = 0

    def walk(self, data: np.ndarray, position: int, records: np.ndarray) -> tuple[int, int, int]:
        count = 0
        while True:
            interfaces = self.interfaces[: self.described]
            count, position, stop, self.big_endian, self.time = _walk_pcapng(
                data, position, self.big_endian, interfaces, self.time, records, count
            )
            if stop != _DESCRIPTION:
                return count, position, stop
            order = ">" if self.big_endian else "<"
            kind, length = struct.unpack_from(f"{order}II", data.data, position)
            if kind == _SECTION:
                self.described = 0
            else:
                body = data[position + 8 : position + length - 4].tobytes()
                try:
                    self.interfaces[self.described] = _interface(body, order)
                except (struct.error, IndexError, OverflowError):
                    return count, position, _DAMAGED
                self.described += 1
            position += length


def _interface(body: bytes, order: str) -> tuple[int, int, int, int]:
    """Link type, snapshot length, ticks a second, and seconds to add to every time."""
    link, snaplen = struct.unpack_from(f"{order}H2xI", body)
    ticks, offset, position = 10**6, 0, 8
    while position < len(body):
        option, size = struct.unpack_from(f"{order}HH", body, position)
        if option == 0:
            break
        if option == 9:
            ticks = (2 if body[position + 4] & 0x80 else 10) ** (body[position + 4] & 0x7F)
        elif option == 14:
            (offset,) = struct.unpack_from(f"{order}q", body, position + 4)
        position += 4 + size + -size % 4
    return link, snaplen or LARGEST_RECORD, ticks, offset


@njit(cache=True, inline="always")
def _u32(data: np.ndarray, at: int, big_endian: bool) -> int:
    # An unsigned index spares numba's check for negative ones, so the four loads become one.
    i, one = np.uint64(at), np.uint64(1)
    a, b, c, d = data[i], data[i + one], data[i + one + one], data[i + np.uint64(3)]
    if big_endian:
        a, b, c, d = d, c, b, a
    return int(np.int64(a | b << 8 | c << 16 | d << 24))


@njit(cache=True)
def _walk_pcap(
    big_endian: bool, tick: int, link: int, data: np.ndarray, at: int, records: np.ndarray
) -> tuple[int, int, int]:
    count = 0
    while at + 16 <= len(data):
        end = at + 16 + _u32(data, at + 8, big_endian)
        if end - at > LARGEST_RECORD:
            return count, at, _DAMAGED
        if end > len(data):
            break
        record = records[count]
        record.start, record.end, record.link = at + 16, end, link
        record.length = _u32(data, at + 12, big_endian)
        record.time = _u32(data, at, big_endian) * 10**9 + _u32(data, at + 4, big_endian) * tick
        count, at = count + 1, end
    return count, at, _NEEDS_MORE


@njit(cache=True)
def _walk_pcapng(
    data: np.ndarray,
    at: int,
    big_endian: bool,
    interfaces: np.ndarray,
    time: int,
    records: np.ndarray,
    count: int,
) -> tuple[int, int, int, bool, int]:
    """Walk up to the next whole section or interface block. A simple packet repeats `time`."""
    while at + 12 <= len(data):
        kind = _u32(data, at, big_endian)
        if kind == _SECTION:
            big_endian = _u32(data, at + 8, True) == _BYTE_ORDER
        size = _u32(data, at + 4, big_endian)
        if size < 12 or size % 4 or size > LARGEST_RECORD:
            return count, at, _DAMAGED, big_endian, time
        if at + size > len(data):
            break
        end = at + size - 4
        if _u32(data, end, big_endian) != size:
            return count, at, _DAMAGED, big_endian, time
        if kind in (_SECTION, _INTERFACE):
            return count, at, _DESCRIPTION, big_endian, time
        if kind in (_PACKET, _OLD_PACKET, _SIMPLE_PACKET):
            start = at + (12 if kind == _SIMPLE_PACKET else 28)
            number = 0 if kind == _SIMPLE_PACKET else _u32(data, at + 8, big_endian)
            if kind == _OLD_PACKET:
                number = number >> 16 if big_endian else number & 0xFFFF
            if start > end or number >= len(interfaces):
                return count, at, _DAMAGED, big_endian, time
            interface, length = interfaces[number], _u32(data, start - 4, big_endian)
            if kind == _SIMPLE_PACKET:
                captured = min(length, interface.snaplen, end - start)
            else:
                captured = _u32(data, at + 20, big_endian)
                high, low = _u32(data, at + 12, big_endian), _u32(data, at + 16, big_endian)
                seconds, rest = divmod(np.uint64(high << 32 | low), interface.ticks)
                time = (np.int64(seconds) + interface.offset) * 10**9
                time += round(rest * (1e9 / interface.ticks))
            if start + captured > end:
                return count, at, _DAMAGED, big_endian, time
            record = records[count]
            record.start, record.end, record.link = start, start + captured, interface.link
            record.length, record.time = length, time
            count += 1
        at += size
    return count, at, _NEEDS_MORE, big_endian, time
