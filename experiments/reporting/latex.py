"""A table as LaTeX that needs no package and fits the page of a plain `article`.

Without `graphicx` or `longtable`, LaTeX can neither shrink nor break a table. So cells are wrapped
here, columns that still do not fit go to a further tabular, and a long table is continued.
"""

import re
import textwrap
from collections.abc import Iterator, Sequence
from itertools import takewhile, zip_longest

import numpy as np

from experiments.reporting.sections import Entry, Table, legend
from forensic_core.text import for_latex

# Widths are in digits, and heights in lines, of \scriptsize.
_PAGE_WIDTH, _PAGE_HEIGHT, _COLUMN_GAP = 85, 62, 1.5
_HALF_PAGE_WIDTH = 58  # a column of a two-column paper
_LONGEST_WORD, _READABLE_WIDTH = 24, 16
_GLYPH_WIDTHS = dict.fromkeys(" .,:;'!|[]fijl-", 0.65) | dict.fromkeys("()rst", 0.8)
_GLYPH_WIDTHS |= dict.fromkeys("bdghknpquvxy", 1.1) | dict.fromkeys("%&@#mw+=<>\xd7", 1.65)
_GLYPH_WIDTHS |= dict.fromkeys("MW", 2.05)
_SYMBOLS = {"\N{EN DASH}": "--", "\N{MULTIPLICATION SIGN}": r"$\times$", r" \%": r"\,\%"}
_SYMBOLS["*"] = "{*}"  # or a line's \\ would take it as an option
_INTERVAL = re.compile(r" (\(.*\))")

TableCell = Entry | str
#: A row of a tabular, as its lines of source.
Row = list[str]


def latex(table: Table) -> str:
    """Return the source of a float labelled `tab:NAME`, or of several that share its number."""
    title = table.title
    if match := re.fullmatch(r"((?:Table|Section) [\d.]+): (.)(.*)", title):  # LaTeX numbers it
        title = f"{match[2].upper()}{match[3]}, after {match[1]} of the original paper"
    caption, footnote = f"{title}. {legend(table)}".strip(), " ".join(table.notes)
    label = re.sub(r"[^\w.:-]", "-", table.name, flags=re.ASCII)
    columns = list(zip(table.columns, *table.rows, strict=True))
    options = np.array([_width_options(*column) for column in columns]) + _COLUMN_GAP
    kind = "table" if options[:, -1].sum() <= _HALF_PAGE_WIDTH else "table*"
    tabulars = (_rows([columns[i] for i in part], options[part]) for part in _parts(table, options))
    room = _PAGE_HEIGHT - (1.8 * len(caption) + len(footnote)) / _PAGE_WIDTH
    lines = []
    for place, on_page in enumerate(pages := _paginate(tabulars, room)):
        lines += [rf"\begin{{{kind}}}[tp]", r"\centering"]
        if place == 0:
            lines += [rf"\caption{{{_escape(caption)}}}", rf"\label{{tab:{label}}}"]
        else:
            lines += [r"\addtocounter{table}{-1}", r"\caption{Continued.}"]
        lines += [r"\smallskip\scriptsize\setlength{\tabcolsep}{3pt}", *map(_tabular, on_page)]
        if footnote and place == len(pages) - 1:
            lines.append(rf"\raggedright {_escape(footnote)}")
        lines.append(rf"\end{{{kind}}}")
    return "\n".join(lines) + "\n"


def _width_options(heading: TableCell, *cells: TableCell) -> np.ndarray:
    """A column's width with a word a line, with readable text, with whole figures, and whole."""
    widths = [
        max((_width(word) for cell in (heading, *cells) for word in _words(cell)), default=0),
        min(max((_width(x) for x in cells if isinstance(x, str)), default=0), _READABLE_WIDTH),
        max((_width(x.text) for x in cells if isinstance(x, Entry)), default=0),
        max(_width(str(cell)) for cell in (heading, *cells)),
    ]
    return np.maximum.accumulate(widths)


def _parts(table: Table, options: np.ndarray) -> list[list[int]]:
    """The columns' numbers in the fewest groups that fit the page. Each repeats the rows' names."""
    is_text = (all(isinstance(row[i], str) for row in table.rows) for i in range(len(options)))
    names = list(range(len(list(takewhile(bool, is_text)))))[:3] or [0]
    others = np.arange(len(names), len(options))
    for count in range(1, max(len(others), 1) + 1):
        parts = [[*names, *part] for part in np.array_split(others, count)]
        if all(options[part, 1].sum() <= _PAGE_WIDTH for part in parts):
            break
    return parts


def _rows(columns: Sequence[Sequence[TableCell]], options: np.ndarray) -> list[Row]:
    """The heading and the rows of these columns, each as wide as the page allows."""
    widths = [np.interp(_PAGE_WIDTH, options.sum(axis=0), own) - _COLUMN_GAP for own in options]
    rows = zip(*map(_wrap, columns, widths), strict=True)
    return [[" & ".join(map(_escape, x)) for x in zip_longest(*row, fillvalue="")] for row in rows]


def _paginate(tabulars: Iterator[list[Row]], room: float) -> list[list[list[Row]]]:
    """The tabulars of each page. One that is over `room` lines high goes on under its heading."""

    def height(*parts: list[Row]) -> float:
        return sum(1.5 + sum(len(row) + 0.25 for row in rows) for rows in parts)

    pages: list[list[list[Row]]] = [[]]
    for heading, *rows in tabulars:
        if pages[-1] and height(*pages[-1], [heading, *rows]) > room:
            pages.append([])
        pages[-1].append([heading])
        for row in rows:
            if len(pages[-1][-1]) > 1 and height(*pages[-1]) + len(row) > room:
                pages.append([[heading]])
            pages[-1][-1].append(row)
    return pages


def _tabular(rows: list[Row]) -> str:
    heading, *body = (" \\\\\n".join(row) + r" \\[2pt]" for row in rows)
    start = rf"\begin{{tabular}}{{{'l' * (rows[0][0].count(' & ') + 1)}}}"
    rule = r"\hline\noalign{\vskip 2pt}"
    return "\n".join([start, rule, heading, rule, *body, r"\hline", r"\end{tabular}\par\medskip"])


def _wrap(column: Sequence[TableCell], width: float) -> Iterator[list[str]]:
    """Each cell's lines. If any interval must go below its figure, all of the column's do."""
    stacked = any(_width(x.text) > width + 1e-6 for x in column if isinstance(x, Entry))
    for cell in column:
        room = 0 if stacked and isinstance(cell, Entry) else width + 1e-6
        lines: list[str] = []
        for word in _words(cell):
            if lines and _width(f"{lines[-1]} {word}") <= room:
                lines[-1] += f" {word}"
            else:
                lines.append(word)
        yield [str(cell)] if len(lines) < 2 else lines


def _words(cell: TableCell) -> list[str]:
    """The pieces between which a line may break: a figure and its interval, or words."""
    if isinstance(cell, Entry):
        return [_INTERVAL.sub("", cell.text), *_INTERVAL.findall(cell.text)]
    return [piece for word in cell.split() for piece in textwrap.wrap(word, _LONGEST_WORD)]


def _width(text: str) -> float:
    return sum(_GLYPH_WIDTHS.get(letter, 1.55 if letter.isupper() else 1) for letter in text)


def _escape(text: str) -> str:
    text = for_latex(text)
    for character, command in _SYMBOLS.items():
        text = text.replace(character, command)
    return text
