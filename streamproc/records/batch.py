"""The columns that a pipeline takes, whether they came from topics, files or a journal."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_128_digest

from streamproc.arrays import Array, Bools, Float64s, Int32s, Int64s, UInt64s

Rows = slice | Array
"""A choice of rows: a slice, indices or a mask."""

ABSENT = -1


class Coded(NamedTuple):
    """A column of text: row `i` holds `values[codes[i]]`, or nothing if its code is `ABSENT`.

    The order of `values` means nothing, and some may be unused.
    """

    codes: Int32s
    values: Sequence[str]

    @classmethod
    def of(cls, texts: Sequence[str | None]) -> "Coded":
        values = [text for text in dict.fromkeys(texts) if text is not None]
        code: dict[str | None, int] = {text: index for index, text in enumerate(values)}
        code[None] = ABSENT
        return cls(np.fromiter(map(code.__getitem__, texts), np.int32, len(texts)), values)

    def take(self, rows: Rows) -> "Coded":
        taken = Coded(self.codes[rows], self.values)
        return Coded.of(taken.texts()) if len(self.values) > 2 * len(taken.codes) else taken

    def texts(self) -> list[str | None]:
        values = self.values
        return [None if code == ABSENT else values[code] for code in self.codes.tolist()]


def keys_of(ids: Sequence[str]) -> UInt64s:
    """The 128-bit hash that stands for each ID, so that a long ID costs no more memory."""
    digests = bytearray().join(map(xxh3_128_digest, map(str.encode, ids)))
    return np.frombuffer(digests, np.uint64).reshape(-1, 2)


class Events(NamedTuple):
    """Readings, one a row. A field's cell holds a number, a text or neither."""

    keys: UInt64s
    """`keys_of` the IDs."""
    times: Int64s
    """Milliseconds since 1970."""
    salts: Int64s
    """What else a redelivery must match: the timestamp if the key is the ID, or 0."""
    streams: Coded
    fields: Sequence[str]
    """The names of the columns of `numbers`, in any order."""
    numbers: Float64s
    """Finite, or NaN where the cell holds no number."""
    texts: Mapping[str, Coded]
    """The cells that hold text which is not a number, by field."""

    def take(self, rows: Rows) -> "Events":
        texts = {field: column.take(rows) for field, column in self.texts.items()}
        return Events(
            self.keys[rows],
            self.times[rows],
            self.salts[rows],
            self.streams.take(rows),
            self.fields,
            self.numbers[rows],
            texts,
        )


class Labels(NamedTuple):
    """The truth about events, one a row."""

    keys: UInt64s
    times: Int64s
    classes: Coded

    def take(self, rows: Rows) -> "Labels":
        return Labels(self.keys[rows], self.times[rows], self.classes.take(rows))


class Batch(NamedTuple):
    """Events and labels, and how they interleave."""

    is_label: Bools
    """One flag a record, in the order of arrival: the next label if set, else the next event."""
    events: Events
    labels: Labels
    caught_up: bool = False
    """Whether every event that had been sent by then is in this batch, or in an earlier one."""

    def split(self, size: int) -> tuple["Batch", "Batch"]:
        """The first so many records, of which there are more, and the rest. Nothing is copied."""
        labels = int(np.count_nonzero(self.is_label[:size]))
        events = size - labels
        return (
            Batch(
                self.is_label[:size],
                self.events.take(slice(events)),
                self.labels.take(slice(labels)),
            ),
            Batch(
                self.is_label[size:],
                self.events.take(slice(events, None)),
                self.labels.take(slice(labels, None)),
                self.caught_up,
            ),
        )

    def take(self, records: Rows) -> "Batch":
        """Some of the records, which must keep their order."""
        chosen = np.zeros(len(self.is_label), np.bool_)
        chosen[records] = True
        return Batch(
            self.is_label[chosen],
            self.events.take(chosen[~self.is_label]),
            self.labels.take(chosen[self.is_label]),
            self.caught_up and bool(chosen[-1:].all()),
        )
