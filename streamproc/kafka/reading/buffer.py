"""Messages that have been read, and that some shard has yet to take."""

import time
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from confluent_kafka import Message

from streamproc.arrays import Array, Int64s, UInt64s, grown
from streamproc.kafka.codecs import Codecs
from streamproc.kafka.reading.merge import LOOKAHEAD, LOOKAHEAD_BYTES, ROW
from streamproc.kafka.topology import Source
from streamproc.records.decoded import SEQUENCE_HEADER, headers_of

OBJECT_BYTES = 300
"""What a buffered message costs beside its payload."""
CLOCK_SKEW_MS = 60_000
_NO_SEQUENCE = bytes(8)


class Buffer(NamedTuple):
    """Columns with a row for each features message, or for each label.

    Labels are decoded as they are read, because every shard is offered every label.
    """

    rows: Array
    messages: Array
    times: Int64s
    """Kafka's timestamps, or a label's own."""
    keys: UInt64s
    """This and the rest are only filled in for labels."""
    classes: Array
    """`None` where the message is no label."""
    causes: Array
    """Why it is none, unless it is merely skipped."""

    def take(self, rows: Array) -> "Buffer":
        columns: Sequence[Array] = self
        return Buffer._make(each.take(rows, axis=0) if len(each) else each for each in columns)

    def followed_by(self, later: "Buffer") -> "Buffer":
        return Buffer(*map(np.concatenate, zip(self, later, strict=True)))


class Shelf:
    """A reader's buffer. Rows stay where they were put, since moving a message misses the cache."""

    def __init__(self, partitions: int) -> None:
        self.buffer = buffered([], {})
        """Rows that are not in `order` are spent, or spare."""
        self.order = np.zeros(0, np.int64)
        """The live rows, by partition and then by offset."""
        self.bounds = np.zeros(partitions + 1, np.int64)
        """Where each partition begins in `order`."""
        self.bytes = np.zeros(partitions)
        self._used = 0

    def __len__(self) -> int:
        return len(self.order)

    def add(self, new: Buffer) -> None:
        count, live = len(new.rows), len(self)
        if self._used + count <= len(self.buffer.rows):
            for column, more in zip(self.buffer, new, strict=True):
                column[self._used : self._used + len(more)] = more
        else:
            whole: Sequence[Array] = self.buffer.take(self.order).followed_by(new)
            room = 2 * (live + count) if live > count else 0
            self.buffer = Buffer._make(grown(each, room) if len(each) else each for each in whole)
            self.order, self._used = np.arange(live), live
        sources = new.rows["source"]
        added = np.argsort(sources, kind="stable")
        self.order = np.insert(self.order, self.bounds[sources[added] + 1], self._used + added)
        self._used += count
        self._count(sources, new.rows["size"], 1)

    def release(self, needed: Int64s) -> None:
        """Let go of the rows before the offset that is `needed` in each partition."""
        rows = self.buffer.rows
        is_spent = rows["offset"][self.order] < np.repeat(needed, np.diff(self.bounds))
        spent, self.order = self.order[is_spent], self.order[~is_spent]
        self.buffer.messages[spent] = None
        self._count(rows["source"][spent], rows["size"][spent], -1)

    def has_lookahead(self, partition: int) -> bool:
        """Whether it holds all that the merge consults after the partition's first message."""
        places = self.order[self.bounds[partition] : self.bounds[partition + 1]]
        offsets = self.buffer.rows["offset"][places]
        sizes = self.buffer.rows["size"][places[offsets > offsets[:1]]]
        return bool(len(sizes) >= LOOKAHEAD or sizes.sum() >= LOOKAHEAD_BYTES)

    def _count(self, sources: Array, sizes: Array, sign: int) -> None:
        self.bounds[1:] += sign * np.bincount(sources, minlength=len(self.bytes)).cumsum()
        self.bytes += sign * np.bincount(sources, sizes, minlength=len(self.bytes))


def buffered(messages: Sequence[Message], numbers: Mapping[Source, int]) -> Buffer:
    """`numbers` gives each partition its place in the lane."""
    now = time.time()
    rows = np.empty(len(messages), ROW)
    rows["offset"] = _column(Message.offset, messages)
    rows["size"] = _column(len, messages) + OBJECT_BYTES
    rows["source"] = _sources(messages, numbers)
    rows["sequence"] = _sequences(messages)
    rows["key"] = _ranks(messages) if len(numbers) > 1 else 0
    rows["read_at"] = now
    times = _column(itemgetter(1), list(map(Message.timestamp, messages)))
    # A timestamp from the future is wrong. Its record goes at once, rather than block the rest.
    rows["time"] = np.where(times > now * 1000 + CLOCK_SKEW_MS, 0, times)
    nothing = np.empty(0, object)
    return Buffer(rows, _objects(messages), times, np.empty((0, 2), np.uint64), nothing, nothing)


def with_labels(buffer: Buffer, codecs: Codecs) -> Buffer:
    """Decode a buffer of label messages."""
    decoded = codecs.labels(buffer.messages.tolist(), buffer.times)
    labels, size = decoded.columns, len(buffer.rows)
    classes = _objects(labels.classes.values)[labels.classes.codes]
    causes = np.full(size, None)
    if len(classes) == size and not decoded.rejected and not decoded.skipped:
        return Buffer(buffer.rows, buffer.messages, labels.times, labels.keys, classes, causes)

    causes[list(decoded.rejected)] = list(decoded.rejected.values())
    unused = np.array([*decoded.rejected, *decoded.skipped], np.int64)
    origin = np.concatenate([decoded.origin, unused])
    return Buffer(
        buffer.rows[origin],
        buffer.messages[origin],
        np.concatenate([labels.times, buffer.times[unused]]),
        np.concatenate([labels.keys, np.zeros((len(unused), 2), np.uint64)]),
        np.concatenate([classes, np.full(len(unused), None)]),
        causes[origin],
    ).take(np.argsort(origin, kind="stable"))


def _column(get: Callable[[Any], Any], items: Sequence[Any]) -> Int64s:
    return np.fromiter(map(get, items), np.int64, len(items))


def _objects(items: Sequence[Any]) -> Array:
    return np.fromiter(items, object, len(items))


def _sources(messages: Sequence[Message], numbers: Mapping[Source, int]) -> Int64s | int:
    if len(numbers) == 1:
        return 0
    sources = zip(map(Message.topic, messages), map(Message.partition, messages), strict=True)
    lookup: Any = numbers.__getitem__
    return np.fromiter(map(lookup, sources), np.int64, len(messages))


def _ranks(messages: Sequence[Message]) -> Int64s:
    """Each key's length and last bytes, as a number that puts `e9` before `e10`."""
    keys = [key or b"" for key in map(Message.key, messages)]
    ends = np.array([key[-7:] for key in keys], "S8").view(">u8") >> np.uint64(8)
    ranks: Int64s = np.minimum(_column(len, keys), 127) << 56 | ends.astype(np.int64)
    return ranks


def _sequences(messages: Sequence[Message]) -> Array:
    every: list[Any]
    try:
        every = list(map(Message.headers, messages))
    except (ValueError, SystemError):
        every = list(map(headers_of, messages))
    if not any(every):
        return np.zeros(len(messages), np.int64)
    values = [
        each[0][1] if each and each[0][0] == SEQUENCE_HEADER else _NO_SEQUENCE for each in every
    ]
    return np.array([value or _NO_SEQUENCE for value in values], "S8").view(">i8")
