"""When a source's rows were seen, and when their labels came."""

import math
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from streamproc.arrays import Float64s
from streamproc.errors import StreamprocError
from streamproc.files.chunks import Chunk
from streamproc.files.notes import Notes
from streamproc.records.values import cell, in_millis, is_blank, millis, quoted

_EARLIEST = 1e8
"""1973, in seconds. A recording whose first time is smaller counts in a unit of its own."""


class Clock:
    """Reads the two time columns. Without them, a row's time is its place in the source."""

    def __init__(self, columns: Sequence[str], time_format: str | None, notes: Notes) -> None:
        self._columns = columns
        self._format = time_format
        self._notes = notes
        self._rows = 0
        self._latest = -math.inf
        self._dated: bool | None = None

    def read(self, chunk: Chunk) -> tuple[Float64s, Float64s]:
        """Each row's time, which never falls, and its label's."""
        if not self._columns:
            self._rows += len(chunk.lines)
            places = np.arange(self._rows - len(chunk.lines), self._rows, dtype=np.float64)
            return places, places
        lines = np.array(chunk.lines)
        seen, labelled = (self._times(chunk, name) for name in self._columns)
        if np.isnan(seen).any():
            place = self._notes.place(lines[np.isnan(seen)][0])
            raise StreamprocError(f"{place}: {self._columns[0]!r} is empty; every row needs a time")
        clock = np.maximum(np.maximum.accumulate(seen), self._latest)
        self._latest = clock[-1]
        for what, rows in {
            "out of time order, so taken as late as the row before; sort the file": seen < clock,
            "the label's time is before its row's, so it comes just after": labelled < seen,
            "no time for the label, so any label comes at the end": np.isnan(labelled),
        }.items():
            if rows.any():
                self._notes.add(what, *lines[rows].tolist())
        # A row that is out of order keeps its delay, or its label would come too soon.
        due = np.maximum(labelled + (clock - seen), clock)
        return clock, np.where(np.isnan(due), np.inf, due)

    def _times(self, chunk: Chunk, name: str) -> Float64s:
        values = chunk.raw(name) if self._format else chunk.values(name)
        times = np.empty(len(values))
        for row, value in enumerate(values):
            try:
                times[row] = self._time(value)
            except ValueError:
                raise StreamprocError(
                    f"{self._notes.place(chunk.lines[row])}: cannot read {quoted(str(value))} in "
                    f"column {name!r}. Times must be all dates (ISO 8601, or numbers since 1970), "
                    "all counts in one unit, or all as --time-format says, "
                    "for example '%d/%m/%Y %H:%M'"
                ) from None
        return times

    def _time(self, value: object) -> float:
        if value is None or is_blank(str(value)):
            return math.nan
        if self._format:
            return millis(datetime.strptime(str(value).strip(), self._format).isoformat())
        time = cell(value)
        if time != time:
            return math.nan
        is_dated = isinstance(time, str) or time >= _EARLIEST
        if self._dated is None:
            self._dated = is_dated
        if isinstance(time, str) and self._dated:
            return millis(time)
        if isinstance(time, str) or (self._dated and not is_dated):
            raise ValueError("a count's unit is unknown, so it cannot be compared with a date")
        return in_millis(time) if self._dated else time
