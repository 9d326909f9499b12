"""When labels are released, and where records go. `evaluate` and `replay` share this schedule."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from streamproc.arrays import Array, Bools, Int32s, Int64s
from streamproc.config import Settings
from streamproc.files.chunks import MOST_ROWS
from streamproc.files.options import DataOptions
from streamproc.files.routing import partitions_of
from streamproc.files.rows import Labelled
from streamproc.records.batch import ABSENT, Coded
from streamproc.records.settings import BY_PARTITION, COMMON_STREAM

_LABEL = np.dtype(
    [("row", "i8"), ("label", "i4"), ("stream", "i4"), ("partition", "i4"), ("due", "f8")]
)


class Release(NamedTuple):
    """Rows, and the labels that come among them."""

    is_label: Bools
    """One flag a record, in order: the next label if set, else the next row."""
    rows: Labelled
    numbers: Int64s
    """Each row's number in the recording, from 0."""
    partitions: Int32s
    scored: Bools
    """The rows that have a label and are past the warm-up."""
    labels: Array
    """For each label: its `row`'s number, `stream` and `partition`, and its class as `label`."""

    def merged(self, of_rows: Array, of_labels: Array) -> Array:
        """A value for each record, in order."""
        values = np.empty(len(self.is_label), of_rows.dtype)
        values[~self.is_label] = of_rows
        values[self.is_label] = of_labels
        return values

    def record_partitions(self) -> Int32s:
        return self.merged(self.partitions, self.labels["partition"])

    def streams(self, settings: Settings) -> Coded:
        """Each row's stream, as a worker with these settings names that of a replayed row."""
        first_topic, *other_topics = settings.features_topic
        if other_topics or settings.features.stream != BY_PARTITION:
            name = first_topic if other_topics else COMMON_STREAM
            default = Coded(np.zeros(self.rows.size, np.int32), [name])
        else:
            used, codes = np.unique(self.partitions, return_inverse=True)
            default = Coded(codes.astype(np.int32), list(map(str, used.tolist())))
        if (self.rows.streams.codes == ABSENT).all():
            return default
        pairs = zip(self.rows.streams.texts(), default.texts(), strict=True)
        return Coded.of([named or unnamed for named, unnamed in pairs])


def keys(streams: Coded, fallback: Array) -> list[str]:
    """Each row's stream or, where it has none, its number in `fallback`."""
    if (streams.codes == ABSENT).all():
        return list(map(str, fallback.tolist()))
    pairs = zip(streams.texts(), fallback.tolist(), strict=True)
    return [stream or str(number) for stream, number in pairs]


class Schedule:
    """Holds each label back until just before the first row whose clock is past its due time.

    Under `--delay`, the clock is the row's number.
    """

    def __init__(self, options: DataOptions) -> None:
        self._options = options
        self._released = 0
        self._waiting = np.empty(0, _LABEL)
        self._no_rows: Labelled | None = None

    def release(self, rows: Labelled) -> Release:
        """The next rows, with the labels that come before the last of them."""
        options = self._options
        numbers = np.arange(self._released, self._released + rows.size)
        self._released += rows.size
        self._no_rows = rows.take(slice(0))
        partitions = np.zeros(rows.size, np.int32)
        if options.partition_count > 1:
            partitions = partitions_of(keys(rows.streams, numbers), options.partition_count)
        if options.time:
            clock, due = rows.clock, rows.label_clock
        else:
            clock = numbers.astype(np.float64)
            due = clock + options.delay_rows * (numbers >= options.warmup)

        columns: list[Array] = [numbers, rows.labels.codes, rows.streams.codes, partitions, due]
        new = np.rec.fromarrays(columns, dtype=_LABEL)[rows.labels.codes != ABSENT]
        waiting = np.concatenate([self._waiting, new])
        waiting = waiting[np.argsort(waiting["due"], kind="stable")]
        labels, self._waiting = np.split(waiting, [np.searchsorted(waiting["due"], clock[-1])])
        rows_before = np.searchsorted(clock, labels["due"], side="right")
        is_label = np.zeros(rows.size + len(labels), np.bool_)
        is_label[rows_before + np.arange(len(labels))] = True
        scored = (numbers >= options.warmup) & (rows.labels.codes != ABSENT)
        return Release(is_label, rows, numbers, partitions, scored, labels)

    def releases(self, recording: Iterable[Labelled]) -> Iterator[Release]:
        """All of a recording."""
        yield from map(self.release, recording)
        yield from self.rest()

    def rest(self) -> Iterator[Release]:
        """The labels that are still held when the rows have ended."""
        while self._no_rows and len(self._waiting):
            labels, self._waiting = np.split(self._waiting, [MOST_ROWS])
            none = np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.bool_)
            yield Release(np.ones(len(labels), np.bool_), self._no_rows, *none, labels)
