"""Reading all that was committed to a shard's partition of the state topic."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import dropwhile
from threading import Event
from typing import Any

from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from streamproc.config import Settings
from streamproc.kafka.clients import client_config
from streamproc.kafka.state.journal import Kind, Record
from streamproc.kafka.topology import Source
from streamproc.kafka.transactions import COMMITTED_BY_US
from streamproc.snapshot import Damaged

_PATIENCE = 5.0
_MOST_SILENCE = 20.0


class Cancelled(Exception):
    """The shard has gone to another worker."""


class StateReader:
    """A `KafkaException` from any method means that a later try may work."""

    def __init__(self, admin: AdminClient, settings: Settings, shard: int, cancel: Event) -> None:
        properties = {
            "group.id": settings.app,
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "isolation.level": "read_committed",
            # Records that are deleted under us must not look like damage.
            "auto.offset.reset": "error",
            "fetch.wait.max.ms": 50,
            "fetch.queue.backoff.ms": 10,
            "max.partition.fetch.bytes": 4 * 2**20,
            "queued.max.messages.kbytes": 8 * 2**10,
        }
        self._consumer = Consumer(client_config(settings, **properties))
        self._admin, self._cancel = admin, cancel
        self._source = Source(settings.state_topic, shard)
        self.start = self._end = 0
        self.has_run = False
        """Whether there is any sign that the shard has committed before."""

    def await_former_owner(self, own: Sequence[Source]) -> None:
        """Wait for its last transaction to end, then learn where the partition starts and ends."""
        # The barrier: Kafka answers only once no open transaction holds one of these offsets.
        partitions = [TopicPartition(*source) for source in (self._source, *own)]
        committed = self._consumer.committed(partitions, _PATIENCE)
        for partition in committed:
            if partition.error:
                raise KafkaException(partition.error)
        self.start = _offset(self._admin, TopicPartition(*self._source), OffsetSpec.earliest)
        self._end = end_offset(self._admin, *self._source)
        if committed[0].offset > self._end:
            raise Damaged("it is damaged: Kafka has lost its last records")
        self.has_run = self.start > 0 or any(each.metadata == COMMITTED_BY_US for each in committed)
        # Unless the client knows the leader, assigning stalls.
        self._consumer.list_topics(self._source.topic, _PATIENCE)

    def records(self, start: int) -> Iterator[tuple[int, Record]]:
        """From the first snapshot at or after offset `start`, each with its offset.

        After a broker's crash, records that were deleted can be back, and begin anywhere.
        """
        return dropwhile(self._precedes_a_snapshot, self._records(start))

    def close(self) -> None:
        self._consumer.close()

    def _precedes_a_snapshot(self, item: tuple[int, Record]) -> bool:
        self.has_run = True
        return item[1].kind == Kind.ENTRY or item[1].chunk > 0

    def _records(self, start: int) -> Iterator[tuple[int, Record]]:
        self._consumer.assign([TopicPartition(*self._source, start)])
        heard_at = time.monotonic()
        while not self._cancel.is_set():
            message = self._consumer.poll(0.1)
            if message is None:
                if time.monotonic() > heard_at + _MOST_SILENCE:
                    raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
                continue
            error, offset = message.error(), message.offset() or 0
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            if not error:
                yield offset, Record.decode(message.value() or b"")
            elif offset >= self._end:
                return
            heard_at = time.monotonic()
        raise Cancelled


def end_offset(admin: AdminClient, topic: str, shard: int) -> int:
    """The true end. The one that a committed reader is told stops short of an open transaction."""
    return _offset(admin, TopicPartition(topic, shard), OffsetSpec.latest)


def _offset(admin: AdminClient, partition: TopicPartition, spec: Callable[[], Any]) -> int:
    (future,) = admin.list_offsets(
        {partition: spec()},
        isolation_level=IsolationLevel.READ_UNCOMMITTED,
        request_timeout=_PATIENCE,
    ).values()
    # For a partition whose leader is down, the client gives -1001 and no error.
    if (offset := int(future.result().offset)) < 0:
        raise KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
    return offset
