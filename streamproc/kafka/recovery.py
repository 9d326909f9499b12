"""Rebuilding a shard from its partition of the state topic."""

import io
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from threading import Event
from typing import Any, NamedTuple

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec

from streamproc import snapshot
from streamproc.arrays import from_array
from streamproc.config import Settings
from streamproc.errors import StreamprocError
from streamproc.kafka.clients import client_config
from streamproc.kafka.journal import Journal, Kind, Record, replay
from streamproc.kafka.ledger import Ledger
from streamproc.kafka.topology import Source
from streamproc.kafka.transactions import COMMITTED_BY_US, is_denied
from streamproc.pipeline import Pipeline
from streamproc.records.decoded import Unavailable
from streamproc.snapshot import Unusable

_PATIENCE = 2.0


class Recovered(NamedTuple):
    pipeline: Pipeline
    ledger: Ledger
    journal: Journal


class Cancelled(Exception):
    """The shard has gone to another worker."""


def recover(
    admin: AdminClient, settings: Settings, shard: int, own: Sequence[Source], cancel: Event
) -> Recovered | None:
    """The shard as it was last committed, or `None` if it is new. `own` are its inputs.

    `Unavailable` means that a later try may work.
    """
    try:
        stored = _Stored(_read(admin, settings, shard, own, cancel))
        return stored.rebuild(settings, cancel) if stored.has_records else None
    except Unusable as cause:
        raise StreamprocError(
            f"the state of shard {shard} in topic {settings.state_topic!r} cannot be used: "
            f"{cause}. To replace it, stop the workers and run `streamproc state reset`; then "
            "`streamproc state import` loads a backup"
        ) from None
    except KafkaException as failure:
        error = failure.args[0]
        kind = StreamprocError if is_denied(error) else Unavailable
        raise kind(f"cannot read topic {settings.state_topic!r}: {error.str()}") from None


def _read(
    admin: AdminClient, settings: Settings, shard: int, own: Sequence[Source], cancel: Event
) -> Iterator[Record]:
    """Every committed record, those of the former owner's last transaction included."""
    properties = {
        "group.id": settings.app,
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "isolation.level": "read_committed",
        "auto.offset.reset": "earliest",
        "fetch.wait.max.ms": 50,
        "fetch.queue.backoff.ms": 10,
        "max.partition.fetch.bytes": 4 * 2**20,
        "queued.max.messages.kbytes": 16 * 2**10,
    }
    topic = settings.state_topic
    with closing(Consumer(client_config(settings, **properties))) as consumer:
        # The barrier: Kafka answers only once no open transaction holds one of these offsets.
        partitions = [TopicPartition(*source) for source in (Source(topic, shard), *own)]
        committed = consumer.committed(partitions, _PATIENCE)
        for partition in committed:
            if partition.error:
                raise KafkaException(partition.error)
        start = _offset(admin, TopicPartition(topic, shard), OffsetSpec.earliest)
        end = end_offset(admin, topic, shard)
        has_run = start > 0 or any(each.metadata == COMMITTED_BY_US for each in committed)

        consumer.list_topics(topic, _PATIENCE)  # Unless it knows the leader, assigning stalls.
        consumer.assign([TopicPartition(topic, shard, OFFSET_BEGINNING)])
        is_empty = True
        for value in _values(consumer, end, cancel):
            is_empty = False
            yield Record.decode(value)
    if is_empty and has_run:
        raise Unusable("it is gone, though this app has run before")


def end_offset(admin: AdminClient, topic: str, shard: int) -> int:
    """The true end. The one that a committed reader is told stops short of an open transaction."""
    return _offset(admin, TopicPartition(topic, shard), OffsetSpec.latest)


def _offset(admin: AdminClient, partition: TopicPartition, spec: Callable[[], Any]) -> int:
    (future,) = admin.list_offsets(
        {partition: spec()},
        isolation_level=IsolationLevel.READ_UNCOMMITTED,
        request_timeout=_PATIENCE,
    ).values()
    return int(future.result().offset)


def _values(consumer: Consumer, end: int, cancel: Event) -> Iterator[bytes]:
    while not cancel.is_set():
        message = consumer.poll(0.1)
        if message is None:
            continue
        error = message.error()
        if error and error.code() != KafkaError._PARTITION_EOF:
            raise KafkaException(error)
        if not error:
            yield message.value() or b""
        elif (message.offset() or 0) >= end:
            return
    raise Cancelled


class _Stored:
    """The last whole snapshot and the entries after it, out of a partition's records."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.has_records = False
        self.snapshot: deque[Record] = deque()
        self.entries: deque[Record] = deque()
        begun: deque[Record] = deque()
        outdated = 0
        for record in records:
            self.has_records = True
            if record.kind == Kind.ENTRY:
                self.entries.append(record)
                continue
            if record.chunk == 0:
                begun, outdated = deque(), len(self.entries)
            if record.chunk == len(begun):
                begun.append(record)
            if len(begun) == record.chunks:
                self.snapshot, begun = begun, deque()
                for _ in range(outdated):
                    self.entries.popleft()

    def rebuild(self, settings: Settings, cancel: Event) -> Recovered:
        if not self.snapshot:
            raise Unusable("it is damaged: its snapshot is missing or cut short")
        key = settings.signing_key
        journal = Journal(key, self.snapshot[0].sequence)
        journal.snapshot_bytes = sum(len(record.data) for record in self.snapshot)
        state = snapshot.read(io.BufferedReader(_Draining(self.snapshot)), key)
        pipeline, ledger = Pipeline.restored(state), state.pop("ledger")
        del state  # Arrays that the pipeline outgrows must be free to go.
        while self.entries:
            if cancel.is_set():
                raise Cancelled
            journal.sequence += 1
            data = self._next_entry(journal.sequence)
            content = snapshot.loads(data, key)
            started = time.thread_time()
            replay(content, pipeline)
            journal.count(len(data), time.thread_time() - started)
            ledger = content["ledger"]
        return Recovered(pipeline, Ledger.from_plain(from_array(ledger)), journal)

    def _next_entry(self, sequence: int) -> bytes:
        parts = []
        for chunk in range(self.entries[0].chunks):
            record = self.entries.popleft() if self.entries else None
            if record is None or (record.sequence, record.chunk) != (sequence, chunk):
                raise Unusable(f"it is damaged: the journal has a gap at entry {sequence}")
            parts.append(record.data)
        return b"".join(parts)


class _Draining(io.RawIOBase):
    """Reads records' data and lets each go, so that a state is not in memory twice."""

    def __init__(self, records: deque[Record]) -> None:
        self._records = records
        self._current = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._current.readinto(buffer)) and self._records:
            self._current = io.BytesIO(self._records.popleft().data)
        return count
