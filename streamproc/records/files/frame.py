"""A pandas or polars data frame as a recorded stream. Neither library is imported."""

from collections.abc import Iterator
from typing import Any

import orjson

from streamproc.errors import StreamprocError
from streamproc.records.files.chunks import Chunk, Columns, rows_at_a_time
from streamproc.records.files.notes import Notes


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
        by_position = getattr(self._frame, "iloc", self._frame)
        step = rows_at_a_time(width)
        for start in range(0, rows if width else 0, step):
            part = by_position[start : start + step]
            columns = {str(name): self._plain(name, part[name].to_list()) for name in part.columns}
            yield Columns(columns, range(start, start + len(part)))

    def _plain(self, name: object, values: list[Any]) -> list[Any]:
        """The values as they would arrive in a JSON message."""
        try:
            plain: list[Any] = orjson.loads(orjson.dumps(values, _text, orjson.OPT_SERIALIZE_NUMPY))
        except orjson.JSONEncodeError as error:
            raise StreamprocError(f"{self.notes.source}: column {name!r}: {error}") from None
        return plain


def _text(value: object) -> str | None:
    """A date, a decimal or the like as text, and the marks that pandas has for a gap as null."""
    return None if type(value).__name__ in ("NAType", "NaTType") else str(value)
