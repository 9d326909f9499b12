"""Finding the header of delimited text among titles, units and empty rows."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import mode
from typing import NamedTuple

from streamproc.errors import StreamprocError
from streamproc.files.notes import Notes
from streamproc.files.spelling import is_number
from streamproc.records.dates import is_date
from streamproc.records.values import cell, is_blank, quoted

Cells = Sequence[str]
Row = tuple[int, Cells]
"""A line's number, and its cells."""

_PADDING = " \t,;\N{NO-BREAK SPACE}"
_MOST_TITLES = 20
_LABEL_NAMES = ("label", "class", "target")


class Layout(NamedTuple):
    """How the rows of one file are laid out."""

    names: list[str]
    """One for each column. It is empty for row names, which are not read."""
    numeric: list[int]
    """The columns that hold mostly numbers."""
    header: Row | None
    first: int
    """The line of the first row of data."""


def extent(cells: Cells) -> int:
    """How many cells there are, those that only pad the end aside."""
    end = len(cells)
    while end and not cells[end - 1].strip(_PADDING):
        end -= 1
    return end


def words(cells: Cells, numeric: Sequence[int]) -> list[str]:
    """The cells of `numeric` columns that hold text."""
    chosen = [cells[column] for column in numeric if column < len(cells)]
    return [text for text in chosen if not is_number(text) and not is_blank(text)]


def find(sample: Sequence[Row], header_line: int | None, notes: Notes) -> Layout:
    """The layout that the first rows of a file show. None of `sample` is empty."""
    body = [cells for _, cells in sample[len(sample) // 2 :]]
    width = mode(map(extent, body))
    full = [cells[:width] for cells in body if extent(cells) >= width]
    numeric = [i for i, cells in enumerate(zip(*full, strict=True)) if _mostly_numbers(cells)]
    if padding := mode(map(len, body)) - width:  # Trailing separators would hide a short header.
        sample = [(line, _trimmed(cells, padding)) for line, cells in sample]
    if header_line is None:
        header = _header(sample, width, numeric)
    else:
        header = next((row for row in sample if row[0] == header_line), None)
        if header_line and not header:
            raise StreamprocError(f"--header: {notes.place(header_line)} is not a row of names")
    names = _names(header[1], width) if header else [str(i + 1) for i in range(width)]
    if header is None and header_line is None:
        notes.add("found no header, so columns are named 1, 2, 3...; --header LINE names one")
    # Units may stand under the names. Above data that has no names, only titles can stand.
    below = (row for row in sample if header is None or row[0] > header[0])
    ends = {cells[-1] for cells in full if not _only_words(cells, numeric)}
    data = (line for line, cells in below if cells[-1] in ends or not _only_words(cells, numeric))
    first = next(data, None)
    return Layout(_distinct(names, notes), numeric, header, first or sample[-1][0] + 1)


def _trimmed(cells: Cells, padding: int) -> Cells:
    return cells[: max(extent(cells), len(cells) - padding)]


def _mostly_numbers(cells: Cells) -> bool:
    filled = [text for text in cells[:20] if not is_blank(text)]
    return sum(map(is_number, filled)) > len(filled) / 2


def _only_words(cells: Cells, numeric: Sequence[int]) -> bool:
    return bool(words(cells, numeric)) and not any(map(is_number, cells))


def _header(sample: Sequence[Row], width: int, numeric: Sequence[int]) -> Row | None:
    """Of the rows above the first that is plainly data, the first with the most names."""
    above = sample[:_MOST_TITLES]
    for index, (_, cells) in enumerate(sample if numeric else ()):
        if extent(cells) >= width and not words(cells, numeric):
            above = sample[:index]
            if not index and _has_numbers_for_names(sample, width):
                return sample[0]
            break

    def named(row: Row) -> tuple[int, bool]:
        names = {name for name in _names(row[1], width) if name and not is_number(name)}
        return min(len(names), width), extent(row[1]) > 1

    candidates = [row for row in above if len(_names(row[1], width)) >= width]
    header = max(candidates, key=named, default=None)
    return None if header and _is_data(header[1], sample, numeric) else header


def _is_data(row: Cells, sample: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Whether a row of words, or with a failed reading among its numbers, is like those below."""
    pairs = zip(row, sample[-1][1], strict=False)
    if any(is_date(ours.strip()) and is_date(theirs.strip()) for ours, theirs in pairs):
        return True
    if not numeric:
        return _is_common(row, sample)
    unnumbered = ["" if is_number(text) else text for text in row]
    return any(map(is_number, row)) and _is_common(unnumbered, sample)


def _is_common(row: Cells, sample: Sequence[Row]) -> bool:
    """Whether a cell of `row` is one that its column often holds, as a name would not be."""
    same = Counter(
        column
        for _, cells in sample
        for column, (ours, theirs) in enumerate(zip(row, cells, strict=False))
        if ours == theirs != ""
    )
    return max(same.values(), default=0) > max(3, len(sample) / 10)


def _has_numbers_for_names(sample: Sequence[Row], width: int) -> bool:
    """Whether a first row of numbers is a header all the same, such as `400,410,label`.

    A last cell that never comes again is not enough: it may be a date, an ID or a rare class.
    """
    first, *rest = (
        [text.strip() for text in row[:width]] for _, row in sample if len(row) >= width
    )
    if not rest:
        return False
    *columns, ends = zip(*rest, strict=True)
    name = first[-1]
    if is_number(name) or is_blank(name) or is_date(name) or name in ends:
        return False
    if name.casefold() in _LABEL_NAMES:
        return True
    return len(set(ends)) < len(ends) and _is_axis(first[:-1], columns)


def _is_axis(cells: Cells, columns: Sequence[Cells]) -> bool:
    """Whether these step as wavelengths or positions do: evenly, or far from the readings below."""
    steps = [round(after - before, 6) for before, after in pairwise(_numbers(cells))]
    if not steps or min(steps) <= 0 <= max(steps):
        return False
    far = [
        not 2 * min(values) - max(values) <= name <= 2 * max(values) - min(values)
        for text, values in zip(cells, map(_numbers, columns), strict=True)
        for name in _numbers([text])
        if values
    ]
    return len(steps) > len(set(steps)) == 1 or sum(far) > len(far) / 2


def _numbers(cells: Cells) -> list[float]:
    return [each for each in map(cell, cells) if isinstance(each, float) and each == each]


def _names(header: Cells, width: int) -> list[str]:
    names = [name.strip() for name in header[: extent(header)]]
    names[0] = names[0].removeprefix("# ")
    if len(names) == 1 and len(names[0].split()) == width:
        return names[0].split()
    # R writes no cell above its row names.
    return ["", *names] if len(names) == width - 1 == len(header) > 1 else names


def _distinct(names: Sequence[str], notes: Notes) -> list[str]:
    if not names[0]:
        notes.add("the first column has no name, so it is taken for row names and not read")
    names = [name or (f"column {i + 1}" if i else "") for i, name in enumerate(names)]
    [(name, count)] = Counter(names).most_common(1)
    if count > 1:
        raise StreamprocError(
            f"{notes.source}: {count} columns are named {quoted(name)}: rename them, or give the "
            "header's line with --header"
        )
    return names
