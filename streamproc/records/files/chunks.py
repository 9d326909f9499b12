"""What every format is read into: some rows, whose cells have no role or type yet."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from streamproc import limits
from streamproc.records.documents import Document
from streamproc.records.files.notes import Notes
from streamproc.records.files.spelling import Numerals
from streamproc.records.flatten import Flattener
from streamproc.records.paths import Selection, find_all
from streamproc.records.table import Table

MOST_ROWS = 4096
_CELLS = 200_000


def rows_at_a_time(width: int) -> int:
    """Enough rows that the work for each column is shared, and few enough to bound memory."""
    return max(256, min(MOST_ROWS, _CELLS // max(width, 1)))


class Columns(NamedTuple):
    """Rows of a table."""

    columns: Mapping[str, Sequence[Any]]
    lines: Sequence[int]
    numerals: Numerals | None = None
    """Reads the numbers, where every cell is text."""

    def names(self) -> list[str]:
        return list(self.columns)

    def default_label(self) -> str:
        return self.names()[-1]

    def raw(self, name: str) -> Sequence[Any]:
        return self.columns[name]

    def values(self, name: str) -> list[Any]:
        return self._read([name])[name]

    def features(self, flattener: Flattener, selection: Selection) -> Table:
        table = flattener.columns(self._read(list(filter(selection.enters, self.columns))))
        return table if table.fields else flattener.table([{}] * len(self.lines))

    def _read(self, names: Sequence[str]) -> dict[str, list[Any]]:
        if self.numerals:
            return self.numerals.read({name: self.columns[name] for name in names})
        return {name: list(self.columns[name]) for name in names}


class Objects(NamedTuple):
    """Rows that are JSON objects. A name is a dotted path."""

    objects: Sequence[Document]
    lines: Sequence[int]

    def names(self) -> list[str]:
        shapes = {tuple(each): each for each in self.objects}
        return list(dict.fromkeys(path for each in shapes.values() for path, _ in _paths(each)))

    def default_label(self) -> str:
        """The order of an object's fields means little, so the usual name comes before it."""
        single = [path for path, is_single in _paths(self.objects[0]) if is_single]
        return "label" if "label" in self.names() or not single else single[-1]

    def raw(self, name: str) -> Sequence[Any]:
        return find_all(self.objects, name)

    def values(self, name: str) -> Sequence[Any]:
        return self.raw(name)

    def features(self, flattener: Flattener, selection: Selection) -> Table:
        return flattener.table(self.objects)


def _paths(document: Document, prefix: str = "") -> Iterator[tuple[str, bool]]:
    """Every path into `document`, and whether a single value is there."""
    for name, value in document.items():
        yield prefix + name, not isinstance(value, dict | list)
        if isinstance(value, dict) and prefix.count(".") < limits.NESTING:
            yield from _paths(value, f"{prefix}{name}.")


Chunk = Columns | Objects


class Source(Protocol):
    """A file or a data frame. It is read once."""

    notes: Notes
    progress: float | None
    """The share that has been read, where the size is known."""

    def chunks(self) -> Iterator[Chunk]: ...
