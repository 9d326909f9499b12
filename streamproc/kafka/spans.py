"""Reading spans of topics without joining a group or committing anything."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from streamproc.config import Settings
from streamproc.errors import StreamprocError, Unavailable
from streamproc.kafka.clients import client_config
from streamproc.kafka.topics import TIMEOUT

_CHUNK = 1000


class Span(NamedTuple):
    """The offsets from `start` up to `end` of one partition."""

    topic: str
    partition: int
    start: int
    end: int


@contextmanager
def reader(settings: Settings, group: str) -> Iterator[Consumer]:
    """A consumer of committed records. Within the block, Kafka's refusals are explained."""
    ours: dict[str, Any] = {
        "group.id": group,
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "isolation.level": "read_committed",
        "auto.offset.reset": "earliest",
        "fetch.wait.max.ms": 50,
        "fetch.queue.backoff.ms": 10,
    }
    consumer = Consumer(client_config(settings, **ours))
    try:
        yield consumer
    except KafkaException as error:
        raise StreamprocError(f"Kafka refused: {error.args[0].str()}") from None
    finally:
        consumer.close()


def retained(consumer: Consumer, partitions: Mapping[str, int]) -> list[Span]:
    """All that some topics hold now, given their numbers of partitions."""
    return [
        Span(topic, number, *consumer.get_watermark_offsets(TopicPartition(topic, number), TIMEOUT))
        for topic, count in partitions.items()
        for number in range(count)
    ]


def read(consumer: Consumer, spans: Sequence[Span]) -> Iterator[list[Message]]:
    """The messages in some spans, a chunk at a time."""
    ends: dict[tuple[str | None, int | None], int] = {
        (span.topic, span.partition): span.end for span in spans if span.start < span.end
    }
    consumer.incremental_assign(
        [TopicPartition(*span[:3]) for span in spans if span.start < span.end]
    )
    heard = time.monotonic()
    while ends:
        chunk = []
        for message in consumer.consume(_CHUNK, 0.05):
            place, error = (message.topic(), message.partition()), message.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise StreamprocError(f"cannot read topic {place[0]!r}: {error.str()}")
            if place not in ends:
                continue
            heard = time.monotonic()
            # Transactions leave gaps in the offsets, so a span's last offset may never be seen.
            if error or (message.offset() or 0) >= ends[place]:
                del ends[place]
                consumer.incremental_unassign([TopicPartition(str(place[0]), place[1] or 0)])
            else:
                chunk.append(message)
        if time.monotonic() - heard > 3 * TIMEOUT:
            raise Unavailable(f"Kafka stopped sending topic {next(iter(ends))[0]!r}")
        if chunk:
            yield chunk
            heard = time.monotonic()
