"""CSV and TSV, as spreadsheets and loggers save them."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, filterfalse, islice, tee

from streamproc import limits
from streamproc.errors import StreamprocError
from streamproc.files import layout, quoting, totals
from streamproc.files.bulk import BulkReader
from streamproc.files.chunks import Columns, rows_at_a_time
from streamproc.files.dialect import sniff
from streamproc.files.layout import Cells, Layout, Row, extent
from streamproc.files.notes import Notes
from streamproc.files.options import DataOptions
from streamproc.files.spelling import Numerals, is_number
from streamproc.records.values import is_blank

_SAMPLE = 200
_EMPTY = "skipped as empty"
_NOT_DATA = "skipped as a title, a repeated header or other text that is not data"
_TOTAL = "skipped as a row of totals"
_BROKEN = "skipped as broken, for its cells do not line up with the header"


def read(lines: Iterator[str], options: DataOptions, notes: Notes) -> Iterator[Columns]:
    head = list(islice(lines, _SAMPLE))
    dialect = sniff(head, options.delimiter)
    lines, ahead = tee(chain(head, lines))
    top, _ = quoting.split(ahead, 1, _SAMPLE, dialect, Notes(notes.source))
    del ahead  # Or `tee` would keep the whole file for it.
    if not (found := _layout(top, options, notes)):
        return
    numerals = Numerals(notes.source, options.decimal, dialect.separator)
    sample = _columns([row for row in top if row[0] >= found.first], found, numerals).cells
    numerals.learn(sample)
    numeric = [i for i in found.numeric if _starts_with_number(sample.get(found.names[i], ()))]
    bulk = BulkReader(dialect, found.names, numeric, numerals)
    size = rows_at_a_time(max(len(found.names), len(head[-1]) // 16))
    sums = totals.Totals(found, sample.get(found.names[0], ()), numerals)
    line, lines = found.first, islice(lines, found.first - 1, None)
    while chunk := list(islice(lines, size)):
        if (columns := bulk.read(chunk, line)) and _is_all_data(columns, found, chunk[-1]):
            line += len(chunk)
        else:
            # A quoted cell may go on past the chunk's last line.
            rows, line = quoting.split(chain(chunk, lines), line, len(chunk), dialect, notes)
            sound = _sound(rows, found, notes)
            is_named = sound and totals.NAME.fullmatch(sound[-1][1][0].strip())
            if is_named and sums.is_total(sound[-1][1], _columns(sound[:-1], found, numerals)):
                notes.add(_TOTAL, sound.pop()[0])
            columns = _columns(sound, found, numerals)
        if columns.lines:
            sums.add(columns)
            yield columns


def _layout(top: Sequence[Row], options: DataOptions, notes: Notes) -> Layout | None:
    """The layout that the first rows show, unless they are all empty."""
    if not (sample := [row for row in top if extent(row[1])]):
        return None
    found = layout.find(sample, options.header, notes)
    if len(found.names) < 2:
        raise StreamprocError(
            f"{notes.source} seems to have only one column: give its separator with --separator"
        )
    if len(found.names) > 2 * limits.FEATURES:
        raise StreamprocError(f"{notes.source} is past the limit of {limits.FEATURES:,} features")
    for line, cells in top:
        if line < found.first and not (found.header and line == found.header[0]):
            notes.add(_NOT_DATA if extent(cells) else _EMPTY, line)
    return found


def _columns(rows: Sequence[Row], found: Layout, numerals: Numerals) -> Columns:
    whole = (cells for _, cells in rows if len(cells) >= len(found.names))
    columns = dict(zip(found.names, zip(*whole, strict=False), strict=False))
    columns.pop("", None)
    return Columns(list(columns), columns, [line for line, _ in rows], numerals)


def _starts_with_number(cells: Cells) -> bool:
    """If not, the column is a category, in which `NA` is a value like any other."""
    return is_number(next(filterfalse(is_blank, cells), ""))


def _is_all_data(columns: Columns, found: Layout, last_line: str) -> bool:
    """Whether `_sound` would keep every row without a close look."""
    ends = set(map(_plain, set(columns.raw(found.names[-1]))))
    # Where no column is numeric, a header in another order is read without a hitch.
    names = found.names[-1:] if found.numeric or not found.header else found.names
    return not ends & {"", *map(_plain, names)} and not totals.NAME.search(last_line)


def _sound(chunk: Sequence[Row], found: Layout, notes: Notes) -> list[Row]:
    """The rows that are data. Only a row with an odd length, start or end needs a close look."""
    width = len(found.names)
    odd = {"", *map(_plain, found.names if found.header else found.names[-1:])}
    kept = []
    broken = 0
    for row in chunk:
        cells = row[1]
        usual = len(cells) == width and _plain(cells[-1]) not in odd and cells[0][:2] != "# "
        if (not usual or _plain(cells[0]) in odd) and _is_another_header(cells, found):
            raise StreamprocError(
                f"{notes.place(row[0])} is a header whose columns differ from the first one's. "
                "Give the rows below it the same columns, or split the file there"
            )
        if usual or not (fault := _fault(cells, found)):
            kept.append(row)
        else:
            notes.add(fault, row[0])
            broken += fault == _BROKEN
    if broken > max(len(kept), 2):
        raise StreamprocError(
            f"{notes.place(chunk[0][0])}: from here, most rows do not have the header's {width} "
            "cells. Check --separator and --header, and that cells holding the separator are quoted"
        )
    return kept


def _is_header(cells: Cells, found: Layout) -> bool:
    """A class may be named as its column is, so the last name alone does not make a header."""
    ours, theirs = ([_plain(text) for text in row if text] for row in (cells, found.names))
    return ours == theirs or (ours[-1] == theirs[-1] and bool(layout.words(cells, found.numeric)))


def _is_another_header(cells: Cells, found: Layout) -> bool:
    """Whether this row names columns, but other ones than the header does or in another order."""
    if not found.header or any(map(is_number, cells)):
        return False
    ours, names, written = (
        [_plain(text).removeprefix("# ") for text in row[: extent(row)] if text]
        for row in (cells, found.names, found.header[1])
    )
    if ours in (names, written) or not 1 < len(ours) == len(set(ours)):
        return False
    shared = len({*ours} & {*names})
    is_familiar = shared >= max(2, len(names) / 2) or (
        ours[-1] == names[-1] and not any(map(is_blank, cells[: extent(cells)]))
    )
    return shared == len(names) or (is_familiar and bool(layout.words(cells, found.numeric)))


def _plain(text: str) -> str:
    return text.strip().casefold()


def _fault(cells: Cells, found: Layout) -> str | None:
    width, filled = len(found.names), extent(cells)
    if not filled:
        return _EMPTY
    is_comment = cells[0].startswith("# ") and found.numeric
    if (is_comment or _is_header(cells[:filled], found)) and not any(map(is_number, cells)):
        return _NOT_DATA
    if filled == 1 < width - 1 and not is_number(cells[0]):
        return _NOT_DATA
    # A lost separator runs two numbers together, and leaves the last cell empty.
    texts = layout.words(cells, found.numeric) if filled < width else []
    shifted = any(re.search(r"\d", text) and not text.startswith("#") for text in texts)
    return _BROKEN if shifted or filled > width or len(cells) < width else None
