"""Delimited text as a DataFrame of strings, without titles, comments and blank rows."""

import io
import re
from collections.abc import Collection
from itertools import islice

import numpy as np
import pandas as pd

from forensic_core.errors import UserError
from traffic_fingerprinting.formats.plausibility import NotTraces
from traffic_fingerprinting.formats.roles import DIRECTIONS, role_of

MIN_NUMBERED = 4  # columns headed 0, 1, 2, 3

_TOP = 40  # rows that show the separator and the header
_MAX_CELLS_PER_CHARACTER = 20  # once short rows are padded to the longest
_VALUE = re.compile(r"[\[( ]*[-+]?[.,]?\d")  # the start of a number, date, address or list
_DECIMAL_COMMAS = re.compile(r"\d+(,\d+)?( +[-+]?1)? +[-+]?[\d.]+(,\d+)?")  # between spaces
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
_HEADER_MARKS = ("#", "#fields")  # as numpy and Zeek write before the names


def read_table(text: str, stated: Collection[str] = ()) -> tuple[pd.DataFrame, list[str]]:
    """The data rows of a table, and its header.

    Args:
        text: The file, with line feeds as line ends.
        stated: Column names in lower case, any of which marks a row as the header.

    Returns:
        Stripped cells, indexed by line number and by place from 0, with "" for a missing one;
        and a name for each column, or no names if the file has no header.
    """
    text = text.replace("\N{MINUS SIGN}", "-").replace("\0", "")
    separator = _separator(text)
    table = _cells(text, separator)
    top = {line: _trimmed(row) for line, *row in table.head(_TOP).itertuples(name=None)}
    start, header = _find_header(top, separator, stated)
    table = table.loc[start + 1 :]
    cells = table.to_numpy()
    # Files that were joined repeat their header.
    is_data = (cells[:, : len(header)] != header).any(axis=1) | (not header)
    for row in np.flatnonzero(cells[:, 0].astype("U1") == "#"):
        is_data[row] &= not _is_comment(_trimmed(cells[row]), header)
    return table[is_data], header


def _separator(text: str) -> str:
    lines = (line[0].strip() for line in re.finditer(r"(?m)^ *[^#\s].*|^\t.*", text))
    top = [re.sub('"[^"]*"', "x", line) for line in islice(lines, _TOP)]
    top = [" " if _DECIMAL_COMMAS.fullmatch(line) else line for line in top]
    # Commas come last, because they may be decimal marks; a tie goes to the earlier separator.
    separator = max("\t;|,", key=lambda mark: sum(mark in line for line in top))
    return separator if 2 * sum(separator in line for line in top) >= max(len(top), 1) else " "


def _cells(text: str, separator: str) -> pd.DataFrame:
    """Every row that is not blank, padded to the longest."""
    lines = re.sub(f'(?<![^{separator}\\s])"[^"]*"', "x", text).split("\n")
    spaced = separator == " "
    width = 1 + max(len(line.split()) if spaced else line.count(separator) for line in lines)
    if width * len(lines) > _MAX_CELLS_PER_CHARACTER * len(text) + 10**6:
        raise NotTraces("its lines differ too much in length to be a table.")
    try:
        table = pd.read_csv(
            io.StringIO(text),
            sep=r"\s+" if spaced else separator,
            names=range(width),
            index_col=False,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise UserError(f"it is no well-formed table ({str(error).strip()}).") from None
    cells = np.frompyfunc(str.strip, 1, 1)(table.to_numpy())
    filled = (cells != "").any(axis=1)
    return pd.DataFrame(cells[filled], index=np.flatnonzero(filled) + 1, dtype=object)


def _trimmed(cells: Collection[str]) -> list[str]:
    """A row without the empty cells at its end."""
    row = list(cells)
    while row and not row[-1]:
        row.pop()
    return row


def _find_header(
    top: dict[int, list[str]], separator: str, stated: Collection[str]
) -> tuple[int, list[str]]:
    """The last line above the data, and the header: the row of words that names the most roles."""
    best, header, start = 0, list[str](), 0
    rows = list(top.values())
    for place, (line, row) in enumerate(top.items()):
        if _numbers_columns(row):
            return line, row
        values = sum(bool(_VALUE.match(cell)) for cell in row)
        if values and not _is_comment(row, header) and (header or values > len(row) / 2):
            break
        below = next((each for each in rows[place + 1 :] if any(map(_VALUE.match, each))), [])
        width = len(below or row)
        if row[0] == _HEADER_MARKS[1] or (row[0] in _HEADER_MARKS and len(row) == width + 1):
            row = row[1:]
        score = 0 if values else _header_score(row, width, separator, stated)
        if score > best:
            best, header, start = score, row, line
        elif not (header or values) and start == [0, *top][place] and below:
            start = line  # a title
    return start, header


def _header_score(row: list[str], width: int, separator: str, stated: Collection[str]) -> int:
    """How surely a row of words names the columns of data this wide; 0 for a title or comment."""
    kinds = ["size" if cell.casefold() in stated else role_of(cell).kind for cell in row]
    named = sum(map(bool, kinds))
    if not row or (row[0].startswith("#") and (named < 2 or len(row) != width)):
        return 0
    if {"size", *DIRECTIONS} & set(kinds):
        return 1 + named if len(row) > 1 or width == 1 else 0
    clues = len(row) == width, named > 0, separator != " " and (len(row) > 2 or len(row) == width)
    return 1 + named if len(row) > 1 and sum(clues) > 1 else 0


def _numbers_columns(row: list[str]) -> bool:
    """Whether this is a header such as `label,0,1,2,3`."""
    found = list(filter(_VALUE.match, row))
    counted = (list(map(str, range(first, first + len(found)))) for first in (0, 1))
    return len(found) >= MIN_NUMBERED and found in counted


def _is_comment(row: list[str], header: list[str]) -> bool:
    """Whether a row starts with #, and is not data that starts with `#news` or `#DIV/0!`."""
    if not row[0].startswith("#") or _SPREADSHEET_ERROR.fullmatch(row[0]):
        return False
    values = sum(bool(_VALUE.match(cell)) for cell in row[1:])
    if header and role_of(header[0]).kind == "site":
        return not values or (len(row) < len(header) and values < len(row) - 1)
    return row[0].split()[0] == "#" or 2 * values < max(len(row), len(header))
