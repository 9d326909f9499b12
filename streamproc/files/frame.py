"""A pandas or polars data frame as a recorded stream. Neither library is imported."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import orjson

from streamproc.arrays import Array
from streamproc.errors import StreamprocError
from streamproc.files.chunks import Chunk, Columns, LazyCells, Numbers, rows_at_a_time
from streamproc.files.notes import Notes


class Frame:
    """Its rows are read in the order in which they stand. An index is not read."""

    def __init__(self, frame: Any, name: str) -> None:
        if not (hasattr(frame, "columns") and hasattr(frame, "shape")):
            raise StreamprocError(
                f"expected a pandas or polars DataFrame, not {type(frame).__name__}"
            )
        if len(set(map(str, frame.columns))) < len(frame.columns):
            raise StreamprocError(f"{name} has two columns of one name: rename one")
        self._frame = frame
        self.notes = Notes(name)
        self.notes.unit = "row"
        self.progress: float | None = None

    def chunks(self) -> Iterator[Chunk]:
        rows, width = self._frame.shape
        columns = {str(name): self._frame[name] for name in self._frame.columns}
        arrays = {name: column.to_numpy() for name, column in columns.items()}
        numeric = [name for name, array in arrays.items() if _is_plain(array)]
        step = rows_at_a_time(width)
        for start in range(0, rows if width else 0, step):
            lines, part = range(rows)[start : start + step], slice(start, start + step)
            values = np.array([arrays[name][part] for name in numeric], np.float64)
            numbers = Numbers(numeric, values.reshape(len(numeric), len(lines)).T)
            cells = LazyCells(partial(self._cells, columns, part))
            yield Columns(list(columns), cells, lines, numbers=numbers)

    def _cells(self, columns: Mapping[str, Any], rows: slice, name: str) -> list[Any]:
        """The values as they would arrive in a JSON message."""
        values = getattr(columns[name], "iloc", columns[name])[rows].to_list()
        try:
            plain: list[Any] = orjson.loads(orjson.dumps(values, _text, orjson.OPT_SERIALIZE_NUMPY))
        except orjson.JSONEncodeError as error:
            raise StreamprocError(f"{self.notes.source}: column {name!r}: {error}") from None
        return plain


def _is_plain(array: Array) -> bool:
    return array.ndim == 1 and array.dtype.kind in "fiub"


def _text(value: object) -> str | None:
    """A date, a decimal or the like as text, and the marks that pandas has for a gap as null."""
    return None if type(value).__name__ in ("NAType", "NaTType") else str(value)
