"""Reading input partitions into a bounded buffer, from positions that the journal gave."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from streamproc.arrays import Bools, Int64s
from streamproc.config import Settings
from streamproc.errors import StreamprocError
from streamproc.kafka.clients import client_config, is_denied
from streamproc.kafka.reading.buffer import Buffer, Shelf, buffered
from streamproc.kafka.reading.merge import NOT_READ, UNLIMITED, Lane
from streamproc.kafka.topology import Source

MOST_SILENCE = 10.0
"""Seconds that the merge waits for a partition that has more to read, and sends none of it."""
BUFFER_BYTES = 64 * 2**20
LEAST_PARTITION_BYTES = 4 * 2**20

log = logging.getLogger(__name__)


class Jump(NamedTuple):
    """Reading had to go on at another offset, because the one wanted is not in the partition."""

    source: Source
    wanted: int
    found: int


class Reader:
    """A consumer that is in no group. Its prefetch queue is full while it is not polled."""

    def __init__(
        self,
        settings: Settings,
        topics: Iterable[str],
        decode: Callable[[Buffer], Buffer] = lambda buffer: buffer,
    ) -> None:
        properties = {
            "group.id": settings.app,
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "isolation.level": "read_committed",
            "auto.offset.reset": "error",
            "fetch.wait.max.ms": 50,
            "fetch.queue.backoff.ms": 10,
            "fetch.error.backoff.ms": 100,
            "max.partition.fetch.bytes": 2**18,
            "queued.min.messages": 50_000,
            "queued.max.messages.kbytes": 32 * 2**10,
            "reconnect.backoff.max.ms": 1000,
        }
        self._consumer = Consumer(client_config(settings, **properties))
        self._decode = decode
        with suppress(KafkaException):  # Unless it knows the leaders, an assignment stalls 0.5 s.
            for topic in topics:
                self._consumer.list_topics(topic, timeout=1)
        self.follow({})

    def follow(self, positions: Mapping[Source, int]) -> None:
        """Start again, with these partitions at these offsets."""
        self.sources = list(positions)
        self.shelf = Shelf(len(positions))
        self.jumps: list[Jump] = []
        self._numbers = {source: number for number, source in enumerate(self.sources)}
        self._next = np.array(list(positions.values()), np.int64)
        self._end = np.full(len(positions), -1, np.int64)
        self._highest = self._end.copy()
        self._is_drained = np.zeros(len(positions), np.bool_)
        self.live_from = np.full(len(positions), UNLIMITED, np.int64)
        """By partition: where it ended when it was first read through. The rest came since."""
        self._silence = np.zeros(len(positions))
        self._is_held = np.zeros(len(positions), np.bool_)
        self._out_of_range: set[int] = set()
        self._undecoded: list[Message] = []
        self._polled_at = time.monotonic()
        self._consumer.incremental_unassign(self._consumer.assignment())
        self._assign(range(len(positions)))

    def poll(self, count: int) -> int:
        """Buffer up to `count` messages that are there already. May raise `Unavailable`."""
        now = time.monotonic()
        waited = min(now - self._polled_at, 0.2)  # Time spent elsewhere is no silence.
        self._polled_at = now
        if not self._undecoded:
            self._undecoded = self._without_events(self._consumer.consume(count, 0))
        received = len(self._undecoded)
        if received:
            new = self._decode(buffered(self._undecoded, self._numbers))
            self._add(new)
            self._undecoded = []
            if received < count:
                self._note_drained(np.unique(new.rows["source"]))
        else:
            # While others' messages come, a partition's own may only be queued behind them.
            self._silence += waited
        for number in list(self._out_of_range):
            self._jump(number)
        return received

    def lane(self, wanted: Mapping[Source, int]) -> Lane:
        """The buffer as seen by a shard that reads the `wanted` partitions, at those offsets."""
        positions = np.array([wanted.get(source, NOT_READ) for source in self.sources], np.int64)
        is_exhausted = self.is_all_read() | (self._silence > MOST_SILENCE)
        shelf = self.shelf
        return Lane(shelf.buffer.rows, shelf.order, shelf.bounds, is_exhausted, positions)

    def past_markers(self, lane: Lane) -> list[int]:
        """The lane's positions, moved over any transaction markers that end their partitions.

        Once such a marker had aged out, it would look like a lost record.
        """
        is_through = self.is_at_end() & (lane.positions >= self._next)
        positions: list[int] = np.maximum(lane.positions, is_through * (self._end + 1) - 1).tolist()
        return positions

    def release(self, positions: Mapping[Source, int]) -> None:
        """Let go of what lies before `positions`."""
        if len(self.shelf):
            self.shelf.release(np.array([positions[source] for source in self.sources], np.int64))
            self._hold_those_ahead()

    def excuse_silence(self) -> None:
        """While nothing answers, no partition is to blame."""
        self._silence[:] = 0

    def is_at_end(self) -> Bools:
        """By partition: whether all that it held when it was last asked has been buffered."""
        return (self._end >= self._next) & (not self._undecoded)

    def is_all_read(self) -> Bools:
        """As `is_at_end`, but without waiting for the empty fetch that confirms it."""
        return (self._is_drained | (self._end >= self._next)) & (not self._undecoded)

    def reached(self, source: Source, position: int) -> int:
        """`position`, moved over what is nothing to read: deleted records, and markers."""
        number = self._numbers.get(source)
        if number is None:
            return position
        if self.is_at_end()[number] and position >= self._next[number]:
            return max(position, int(self._end[number]))
        start, _ = self._consumer.get_watermark_offsets(TopicPartition(*source), cached=True)
        return max(position, int(start))

    def lag(self, source: Source, position: int) -> int | None:
        """How far `position` is from the partition's end, if that has been heard."""
        number = self._numbers.get(source)
        if number is None:
            return None
        if self.is_at_end()[number] and position >= self._next[number]:
            return 0  # Transaction markers take up offsets, but are nothing to read.
        start, end = self._consumer.get_watermark_offsets(TopicPartition(*source), cached=True)
        self._highest[number] = end = max(end, self._highest[number])
        return None if end < 0 else int(max(end - max(position, start), 0))

    def close(self) -> None:
        self._consumer.close()

    def _without_events(self, messages: list[Message]) -> list[Message]:
        if not any(map(Message.error, messages)):
            return messages
        records = []
        for message in messages:
            if error := message.error():
                self._on_event(message, error)
            else:
                records.append(message)
        return records

    def _on_event(self, message: Message, error: KafkaError) -> None:
        number = self._numbers.get(Source(message.topic() or "", message.partition() or 0))
        if is_denied(error) or error.fatal():
            raise StreamprocError(f"cannot read topic {message.topic()!r}: {error.str()}")
        if number is not None and error.code() == KafkaError._PARTITION_EOF:
            self._end[number] = end = message.offset() or 0
            self.live_from[number] = min(self.live_from[number], end)
        elif number is not None and error.code() == KafkaError._AUTO_OFFSET_RESET:
            self._out_of_range.add(number)
        else:
            log.warning("reading topic %r: %s", message.topic(), error.str())

    def _jump(self, number: int) -> None:
        source, wanted = self.sources[number], int(self._next[number])
        try:
            ends = self._consumer.get_watermark_offsets(TopicPartition(*source), timeout=1)
        except KafkaException:
            return
        self._out_of_range.remove(number)
        self._next[number] = found = min(max(wanted, ends[0]), ends[1])
        if found != wanted:
            self.jumps.append(Jump(source, wanted, found))
        if not self._is_held[number]:
            self._consumer.incremental_unassign([TopicPartition(*source)])
            self._assign([number])

    def _add(self, new: Buffer) -> None:
        self._silence[new.rows["source"]] = 0
        self._is_drained[new.rows["source"]] = False
        self._next[new.rows["source"]] = new.rows["offset"] + 1  # The last of each is kept.
        self.shelf.add(new)
        self._hold_those_ahead()

    def _note_drained(self, numbers: Int64s) -> None:
        """Each fetch tells where its partition ends. Under steady traffic none is ever empty."""
        partitions = [TopicPartition(*self.sources[number]) for number in numbers.tolist()]
        # The client's position is past any transaction markers that follow the last record.
        for number, partition in zip(numbers, self._consumer.position(partitions), strict=True):
            _, end = self._consumer.get_watermark_offsets(partition, cached=True)
            if self._next[number] <= end <= max(self._next[number], partition.offset):
                self._is_drained[number] = True
                self.live_from[number] = min(self.live_from[number], end)

    def _hold_those_ahead(self) -> None:
        """Read no further in a partition that is far ahead of the others."""
        most = max(BUFFER_BYTES / len(self.sources), LEAST_PARTITION_BYTES)
        is_held = self.shelf.bytes > np.where(self._is_held, most / 2, most)
        for number in np.flatnonzero(is_held).tolist():
            # The merge needs to look past a partition's next message, however large that is.
            is_held[number] = self.shelf.has_lookahead(number)
        if (is_held != self._is_held).any():
            # Unassigning is undone at once. Resuming a paused partition can take a second.
            held = self._partitions(np.flatnonzero(is_held & ~self._is_held).tolist())
            self._consumer.incremental_unassign(held)
            self._assign(np.flatnonzero(self._is_held & ~is_held).tolist())
            self._is_held = is_held

    def _assign(self, numbers: Sequence[int]) -> None:
        self._silence[list(numbers)] = 0
        self._consumer.incremental_assign(self._partitions(numbers))

    def _partitions(self, numbers: Iterable[int]) -> list[TopicPartition]:
        return [
            TopicPartition(*self.sources[number], int(self._next[number]) or OFFSET_BEGINNING)
            for number in numbers
        ]
