"""Tables with a row for each visit, whose packets are in lists or in runs of columns.

Each list column or run is unrolled into a series: a `Column` with one cell for each packet.
"""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from forensic_core import progress
from forensic_core.errors import UserError
from traffic_fingerprinting.formats import values
from traffic_fingerprinting.formats.columns import DIRECTION_WORDS, SAMPLE, Column, choose, listed
from traffic_fingerprinting.formats.plausibility import ZEROS_AND_ONES, NotTraces, line_error
from traffic_fingerprinting.formats.roles import DIRECTIONS, TIMES, Role, how_to_state, role_of
from traffic_fingerprinting.formats.table import MIN_NUMBERED

_MAX_FIELDS = 20  # in a row that is one packet
_MAX_NESTED = 4  # lists in a cell
_ITEM = re.compile(r"[^ \n\t,;|\[\]()'\"]+")
_BLANKS = ["", "nan", "NaN", "NA", "null", "None"]
_PACKET_ROLES = ("size", *DIRECTIONS)


def nested_lists(column: Column) -> list[Column]:
    """A column of lists within a list as `name[0]`, `name[1]` and so on; [] for any other."""
    if not re.match(r"[\[(]\s*[\[(]", "".join(column.sample[:1])):
        return []
    parts = pd.Series(column.cells, dtype=object).str.split(r"[\])][\s,]*[\[(]", n=_MAX_NESTED)
    if (count := parts.str.len().max()) > _MAX_NESTED:
        raise NotTraces(
            f"column {column.title!r} holds many lists in each cell. Write one list of sizes and "
            "one of times, or one row for each packet."
        )
    inner = ("[" + parts.str[i].fillna("").to_numpy(object) for i in range(count))
    return [Column(f"{column.title}[{i}]", Role(), c, column.lines) for i, c in enumerate(inner)]


def find_series(columns: list[Column], has_header: bool) -> tuple[list[Column], list[Column]]:
    """A table's series of packets, if it has any, and its other columns."""
    lists = [column for column in columns if _holds_lists(column)]
    is_named = any(c.role.kind in (*_PACKET_ROLES, *TIMES) or "[" in c.title for c in lists)
    if is_named or any("-" in cell for column in lists for cell in column.sample):
        series, others = list(map(_unlisted, lists)), [c for c in columns if c not in lists]
        if not has_header and len(others) == 1 and not others[0].rank:
            others = [replace(others[0], role=Role("site"))]
    elif runs := _numbered_runs(columns) if has_header else _unnamed_run(columns):
        used = {column for run in runs.values() for column in run}
        series, others = _unrolled(runs), [column for column in columns if column not in used]
        others = others if has_header else _with_site(others, len(columns[0].cells))
    else:
        return [], columns
    if len(series) == 1 and series[0].role.kind not in _PACKET_ROLES:
        return _sizes_or_signed_times(series[0]), others
    if not any(each.role.kind in _PACKET_ROLES for each in series):
        signed = [each for each in series if each.is_signed and "[" not in each.title]
        series = [replace(c, role=Role("size")) if [c] == signed else c for c in series]
    return series, others


def packet_columns(
    series: list[Column], others: list[Column], lines: np.ndarray, padding: str
) -> dict[str, Column]:
    """The column of each role, with a visit's site, split and row repeated for each packet.

    Args:
        series, others: As from `find_series`.
        lines: The line of each visit.
        padding: The size that fills up a list, if any does.
    """
    found = choose(each for each in series if each.role.kind in (*_PACKET_ROLES, *TIMES))
    unread = [each for each in series if each.role.kind not in found]
    if unread and not ("size" in found and found.keys() & {*TIMES}):
        raise NotTraces(
            f"it is not known what the lists in {listed(unread)} hold. Give each a role, such as "
            f"{how_to_state('NAME', 'size')}, or pass {how_to_state('NAME', 'ignore')}."
        )
    if not found.keys() & {*_PACKET_ROLES}:
        raise NotTraces("its lists hold no sizes or directions.")
    rows = [np.searchsorted(lines, each.lines) for each in found.values()]
    counts = np.array([np.bincount(each, minlength=len(lines)) for each in rows])
    if (differ := (counts != counts[0]).any(axis=0)).any():
        raise line_error(lines[differ][0], "its lists differ in length")
    real = np.flatnonzero(
        found["size"].cells != padding if padding and "size" in found else rows[0] >= 0
    )
    if empty := len(lines) - len(np.unique(rows[0][real])):
        progress.note(f"Left out: {empty:,} rows without packets.")
    about = choose(column for column in others if column.role.kind in ("site", "split"))
    about["trace"] = Column("row", Role("trace"), np.arange(len(lines)).astype(object), lines)
    repeated = {kind: column.take(rows[0][real]) for kind, column in about.items()}
    return {kind: each.take(real) for kind, each in found.items()} | repeated


def _holds_lists(column: Column) -> bool:
    """Whether cells hold values in brackets, or three numbers or more: two might be `1,5`."""

    def is_list(cell: str) -> bool:
        items = _ITEM.findall(cell)
        if cell[0] == "[" and items:
            return all(values.NUMBER.match(i) or i.lower() in DIRECTION_WORDS for i in items)
        return len(items) > 2 and all(map(values.NUMBER.fullmatch, items))

    return any(is_list(cell) for cell in column.sample if not values.NUMBER.fullmatch(cell))


def _unlisted(column: Column) -> Column:
    """A column of lists as the series of their items."""
    lists = [_ITEM.findall(cell) for cell in column.cells]
    items = np.array([item for items in lists for item in items], object)
    return replace(column, cells=items, lines=np.repeat(column.lines, list(map(len, lists))))


def _numbered_runs(columns: list[Column]) -> dict[str, list[Column]]:
    """Runs of columns such as `size_0`, `size_1`, ... by their stem."""
    runs: dict[str, dict[tuple[int, ...], Column]] = defaultdict(dict)
    for column in columns:
        if not column.rank and (digits := re.findall(r"\d{1,9}", column.title)):
            runs[re.sub(r"\d+", "", column.title)][tuple(map(int, digits))] = column
    long = {stem: run for stem, run in runs.items() if len(run) >= MIN_NUMBERED}
    return {stem: [run[number] for number in sorted(run)] for stem, run in long.items()}


def _unnamed_run(columns: list[Column]) -> dict[str, list[Column]]:
    """The packets' columns in rows without a header: all but a label at either end."""
    free = [column for column in columns if not column.rank]
    signed = sum(any(re.match(r"-\d", cell) for cell in each.sample) for each in free[:SAMPLE])
    if len(free) < MIN_NUMBERED or (signed < 2 and len(free) <= _MAX_FIELDS):
        return {}
    inner = {abs(values.number(cell)) for each in free[2:-1][:SAMPLE] for cell in each.sample}
    ends = [c for c in (*free[:2], free[-1]) if _holds_labels(c, inner <= {0, 1}, c is free[-1])]
    ends += [free[0]] if free[1] in ends else []
    run = [column for column in free if column not in ends]
    return {"": run} if len(run) >= MIN_NUMBERED else {}


def _holds_labels(column: Column, beside_directions: bool, is_last: bool) -> bool:
    """Whether a column at the end of rows of packets holds words, or numbers that count."""
    if np.isin(column.cells, _BLANKS).any():
        return False
    is_words = 2 * np.isnan(column.numbers).sum() > np.sum(column.cells != "-1")
    if is_words or "unmonitored" in map(str.lower, column.cells):
        return True
    labels = np.unique(column.numbers)
    if not column.is_whole or labels[0] < -1:
        return False
    if beside_directions:  # only padding, which comes last, is 0
        return labels[-1] > 1 or (0 in labels and not is_last)
    return labels[0] <= 1 <= labels[-1] and labels[-1] - labels[0] == len(labels) - 1 > 0


def _with_site(others: list[Column], visits: int) -> list[Column]:
    """The columns beside a run of packets. One is the site, and two are refused."""
    ends = [column for column in others if not column.rank]
    sites = len(ends) + any(column.role.kind == "site" for column in others)
    advice = f"name it with {how_to_state('PLACE', 'site')}"
    if sites > 1:
        raise UserError(
            f"there seem to be no packets in column {' or '.join(c.title for c in ends)}. If one "
            f"holds the site, {advice}, and give the other the role ignore."
        )
    if not sites and visits > 1:
        progress.note(f"Every number in a row is read as a packet. If one is the site, {advice}.")
    return [replace(column, role=Role("site")) if column in ends else column for column in others]


def _unrolled(runs: dict[str, list[Column]]) -> list[Column]:
    """Each run of columns as a series, without the zeros and blanks that pad rows."""
    blocks = {stem: np.column_stack([c.cells for c in run]) for stem, run in runs.items()}
    kinds = {role_of(stem).kind: block for stem, block in reversed(blocks.items())}
    key = next(
        (kinds[kind] for kind in _PACKET_ROLES if kind in kinds), next(iter(blocks.values()))
    )
    codes, texts = pd.factorize(key.ravel())
    codes, sizes = codes.reshape(key.shape), np.array([values.number(text) for text in texts])
    if set(sizes[~np.isnan(sizes)]) == {0, 1}:
        raise UserError(ZEROS_AND_ONES)
    is_end = np.logical_and.accumulate(np.isin(texts, _BLANKS)[codes][:, ::-1], axis=1)[:, ::-1]
    real = ~is_end & (sizes != 0)[codes]
    rows = next(iter(runs.values()))[0].lines
    masks = {stem: real if b.shape == key.shape else b != "" for stem, b in blocks.items()}
    return [
        Column(stem, role_of(stem), blocks[stem][mask], np.repeat(rows, mask.sum(axis=1)))
        for stem, mask in masks.items()
    ]


def _sizes_or_signed_times(series: Column) -> list[Column]:
    """A lone series of signed numbers is sizes, or else direction times time, as in WFlib."""
    has_fractions = (series.numbers[np.isfinite(series.numbers)] % 1).any()
    if series.role.kind not in TIMES and not has_fractions:
        return [replace(series, role=Role("size"))]
    texts = pd.Series(series.cells, dtype=object)
    role = series.role if series.role.kind in TIMES else Role("time")
    signs = np.where(texts.str.startswith("-"), "-", "+").astype(object)
    return [
        replace(series, role=role, cells=texts.str.lstrip("-").to_numpy(object)),
        replace(series, role=Role("direction"), cells=signs),
    ]
