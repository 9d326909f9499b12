"""What every format is read into: some rows, whose cells have no role or type yet."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from streamproc.arrays import Float64s
from streamproc.files.notes import Notes
from streamproc.files.spelling import Numerals
from streamproc.records.documents import Document
from streamproc.records.flatten import Flattener
from streamproc.records.paths import Selection, find_all, paths_in
from streamproc.records.table import Table

MOST_ROWS = 4096
_CELLS = 200_000


def rows_at_a_time(width: int) -> int:
    """Enough rows that the work for each column is shared, and few enough to bound memory."""
    return max(256, min(MOST_ROWS, _CELLS // max(width, 1)))


class Numbers(NamedTuple):
    """The columns that were read in bulk, because they hold only numbers and gaps."""

    names: list[str]
    values: Float64s


class LazyCells(dict[str, Sequence[Any]]):
    """Columns that are made when they are first asked for. Of those in `Numbers`, few are."""

    def __init__(self, make: Callable[[str], Sequence[Any]]) -> None:
        self._make = make

    def __missing__(self, name: str) -> Sequence[Any]:
        return self.setdefault(name, self._make(name))


class Columns(NamedTuple):
    """Rows of a table."""

    header: Sequence[str]
    cells: Mapping[str, Sequence[Any]]
    """Each column, as it was written."""
    lines: Sequence[int]
    numerals: Numerals | None = None
    """Reads the numbers, where every cell is text."""
    numbers: Numbers | None = None

    def names(self) -> list[str]:
        return list(self.header)

    def default_label(self) -> str:
        return self.header[-1]

    def raw(self, name: str) -> Sequence[Any]:
        return self.cells[name]

    def values(self, name: str) -> Sequence[Any]:
        if self.numbers and name in self.numbers.names:
            column: list[float] = self.numbers.values[:, self.numbers.names.index(name)].tolist()
            return column
        return self._read([name])[name]

    def features(self, flattener: Flattener, selection: Selection) -> Table:
        numbers = self.numbers or Numbers([], np.empty((len(self.lines), 0)))
        read = set(numbers.names)
        rest = [name for name in self.header if name not in read and selection.enters(name)]
        return flattener.columns(self._read(rest), *numbers)

    def _read(self, names: Sequence[str]) -> dict[str, list[Any]]:
        if self.numerals:
            return self.numerals.read({name: self.cells[name] for name in names})
        return {name: list(self.cells[name]) for name in names}


class Objects(NamedTuple):
    """Rows that are JSON objects. A name is a dotted path."""

    objects: Sequence[Document]
    lines: Sequence[int]

    def names(self) -> list[str]:
        shapes = {tuple(each): each for each in self.objects}
        return list(dict.fromkeys(path for each in shapes.values() for path, _ in paths_in(each)))

    def default_label(self) -> str:
        """The order of an object's fields means little, so the usual name comes before it."""
        single = [path for path, is_single in paths_in(self.objects[0]) if is_single]
        usual = [name for name in self.names() if name.casefold() == "label"]
        return (usual or single or ["label"])[-1]

    def raw(self, name: str) -> Sequence[Any]:
        return find_all(self.objects, name)

    def values(self, name: str) -> Sequence[Any]:
        return self.raw(name)

    def features(self, flattener: Flattener, selection: Selection) -> Table:
        return flattener.table(self.objects)


Chunk = Columns | Objects


class Source(Protocol):
    """A file or a data frame. It is read once."""

    notes: Notes
    progress: float | None
    """The share that has been read, where the size is known."""

    def chunks(self) -> Iterator[Chunk]: ...
