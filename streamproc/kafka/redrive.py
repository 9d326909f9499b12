"""Summing up the dead letters, and sending them in again."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient

from streamproc.config import Settings
from streamproc.errors import StreamprocError
from streamproc.kafka import dead_letters as headers
from streamproc.kafka.causes import kind_of
from streamproc.kafka.clients import client_config, connect
from streamproc.kafka.spans import Span, read, reader, retained
from streamproc.kafka.topics import TIMEOUT
from streamproc.kafka.topology import describe, inputs
from streamproc.records.decoded import headers_of

MOST_KINDS = 1000
"""Causes can hold field names, so there is no end to them. Later ones are counted together."""
_PRODUCER: dict[str, Any] = {"retry.backoff.ms": 10, "compression.type": "gzip"}
"""A large message may have fitted its topic only because its producer compressed it."""


@dataclass
class Kind:
    """The dead letters from one topic with one cause, but for the place or the name in it."""

    topic: str
    cause: str
    """That of the first."""
    example: str
    """The partition and offset that the first came from."""
    first: int
    last: int
    """When they were dead-lettered, in milliseconds since 1970."""
    count: int = 0


class Resent(NamedTuple):
    sent: Counter[str]
    """By topic."""
    dropped: int
    """Those that were cut short, or name no origin."""


def summarise(settings: Settings) -> list[Kind]:
    """The dead letters that have not been resent, the commonest kind first."""
    admin = connect(settings)
    counts = _partitions(admin, [settings.dead_letters_topic])
    kinds: dict[tuple[str, str], Kind] = {}
    with reader(settings, _name(settings)) as consumer:
        for chunk in read(consumer, _pending(admin, consumer, settings, counts)):
            for letter in chunk:
                facts, time = _facts(letter), letter.timestamp()[1]
                topic, cause = facts.get(headers.TOPIC, "?"), facts.get(headers.CAUSE, "?")
                key = topic, kind_of(cause)
                if key not in kinds and len(kinds) >= MOST_KINDS:
                    key = topic, cause = "(any)", "other causes"
                if key not in kinds:
                    partition, offset = facts.get(headers.PARTITION), facts.get(headers.OFFSET)
                    place = f"partition {partition}, offset {offset}"
                    kinds[key] = Kind(topic, cause, place, time, time)
                kind = kinds[key]
                kind.count += 1
                kind.first, kind.last = min(kind.first, time), max(kind.last, time)
    return sorted(kinds.values(), key=lambda kind: -kind.count)


def resend(settings: Settings) -> Resent:
    """Move each dead letter back to the partition that it came from, exactly once.

    A transaction holds the messages and the offsets they were read up to. The letters are then
    deleted, because a group's offsets expire, and they would be sent again after that.
    """
    admin = connect(settings)
    counts = _partitions(admin, [settings.dead_letters_topic, *inputs(settings)])
    sent: Counter[str] = Counter()
    dropped = 0
    with reader(settings, _name(settings)) as consumer:
        ours = {"transactional.id": _name(settings), **_PRODUCER}
        producer = Producer(client_config(settings, **ours))
        # This fences any other `resend`, and must come before its offsets are read.
        producer.init_transactions(3 * TIMEOUT)
        spans = _pending(admin, consumer, settings, counts)
        for chunk in read(consumer, spans):
            originals = list(filter(None, (_original(each, settings, counts) for each in chunk)))
            _commit(producer, consumer, originals, chunk)
            sent.update(original["topic"] for original in originals)
            dropped += len(chunk) - len(originals)
        cuts = [TopicPartition(span.topic, span.partition, span.end) for span in spans]
        for deleted in admin.delete_records(cuts, request_timeout=TIMEOUT).values():
            deleted.result()
    return Resent(sent, dropped)


def _name(settings: Settings) -> str:
    return f"{settings.app}-resend"


def _partitions(admin: AdminClient, names: list[str]) -> dict[str, int]:
    return {name: topic.partitions for name, topic in describe(admin, names).items()}


def _pending(
    admin: AdminClient, consumer: Consumer, settings: Settings, counts: dict[str, int]
) -> list[Span]:
    topic = settings.dead_letters_topic
    if topic not in counts:
        raise StreamprocError(
            f"topic {topic!r} does not exist: app {settings.app!r} has not run on this cluster"
        )
    spans = retained(consumer, {topic: counts[topic]})
    # Denied its group, a consumer only times out. The admin client says why.
    places = [TopicPartition(topic, span.partition) for span in spans]
    group = ConsumerGroupTopicPartitions(_name(settings), places)
    [done] = admin.list_consumer_group_offsets(
        [group], require_stable=True, request_timeout=TIMEOUT
    ).values()
    starts = {place.partition: place.offset for place in done.result().topic_partitions}
    return [span._replace(start=max(span.start, starts[span.partition])) for span in spans]


def _facts(letter: Message) -> dict[str, str]:
    """Our headers. Anyone may have written them, so they carry no control codes to a terminal."""
    return {
        name: re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", data.decode(errors="replace"))
        for name, data in headers_of(letter)
        if name in headers.OURS and data
    }


def _original(letter: Message, settings: Settings, counts: dict[str, int]) -> dict[str, Any] | None:
    """The arguments of `produce` for the message in a dead letter, if it holds one whole."""
    facts = _facts(letter)
    topic, partition = facts.get(headers.TOPIC), facts.get(headers.PARTITION, "")
    if headers.CUT in facts or not topic or not partition.isdecimal():
        return None
    if topic not in inputs(settings) or topic not in counts:
        raise StreamprocError(
            f"a dead letter came from topic {topic!r}, which is not an existing input of this "
            "app; give the same topics as to `run`"
        )
    return {
        "topic": topic,
        "partition": int(partition) % counts[topic],
        "key": letter.key(),
        "value": letter.value(),
        "headers": [pair for pair in headers_of(letter) if pair[0] not in headers.OURS],
    }


def _commit(
    producer: Producer, consumer: Consumer, originals: list[dict[str, Any]], letters: list[Message]
) -> None:
    ends = {
        (str(each.topic()), each.partition() or 0): (each.offset() or 0) + 1 for each in letters
    }
    producer.begin_transaction()
    try:
        for original in originals:
            try:
                producer.produce(**original)
            except BufferError:
                producer.flush(3 * TIMEOUT)
                producer.produce(**original)
        offsets = [TopicPartition(*place, end) for place, end in ends.items()]
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata(), TIMEOUT)
        producer.commit_transaction(3 * TIMEOUT)
    except BaseException:
        # Left open, the transaction would hold up every reader of the inputs until it timed out.
        with suppress(KafkaException):
            producer.abort_transaction(TIMEOUT)
        raise
