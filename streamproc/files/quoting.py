"""Lines of delimited text as rows of cells, with no row lost inside a stray quote."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import tee
from typing import Any

from streamproc.errors import StreamprocError
from streamproc.files.dialect import Dialect
from streamproc.files.layout import Cells, Row
from streamproc.files.notes import Notes
from streamproc.files.spelling import is_number

_STRAY = "a quote is not closed on its line, so it is read as text"
_JOINED = "a quoted cell runs over several lines, which are read as one row; check its quotes"


def split(
    lines: Iterator[str], first: int, least: int, dialect: Dialect, notes: Notes
) -> tuple[list[Row], int]:
    """The rows that start in the next `least` lines, and the number of the line after them."""
    if dialect.separator == " ":
        lines = map(str.strip, lines)
    lines, behind = tee(lines)
    reader = _reader(lines, dialect)
    found: list[Row] = []
    line = first
    try:
        for cells in reader:
            start, line = line, first + reader.line_num
            if line == start + 1:
                next(behind)
                found.append((start, cells))
            else:
                written = [next(behind) for _ in range(start, line)]
                found += _spanning((start, cells), written, dialect, notes)
            if reader.line_num >= least:
                break
    except csv.Error as error:
        raise StreamprocError(
            f"{notes.place(line)}: {error}. Look there for a quote that is not closed or doubled"
        ) from None
    return found, line


def _reader(lines: Iterable[str], dialect: Dialect, **options: Any) -> Any:
    # Strictness keeps a lone quote from swallowing the rest of the file.
    options |= {"delimiter": dialect.separator, "quotechar": dialect.quote}
    return csv.reader(lines, skipinitialspace=True, strict=True, **options)


def _spanning(row: Row, written: Sequence[str], dialect: Dialect, notes: Notes) -> list[Row]:
    """Either a cell holds line breaks, or two stray quotes, as ditto marks are, enclose rows."""
    apart = [_alone(line, dialect) for line in written]
    start, end = (list(map(is_number, cells)) for cells in (apart[0], apart[-1]))
    are_alike = start == end and any(start)
    are_even = len(apart) > 3 and all(len(cells) in (0, len(start)) for cells in apart)
    if len(start) > 1 and (are_alike or are_even):
        notes.add(_STRAY, row[0])
        return list(enumerate(apart, row[0]))
    notes.add(_JOINED, row[0])
    return [row]


def _alone(line: str, dialect: Dialect) -> Cells:
    try:
        cells: Cells = next(_reader([line], dialect))
    except csv.Error:
        cells = next(_reader([line], dialect, quoting=csv.QUOTE_NONE))
    return cells
