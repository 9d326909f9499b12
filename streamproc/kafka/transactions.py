"""Sending a round's outputs in one Kafka transaction."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from streamproc.config import Settings
from streamproc.errors import StreamprocError
from streamproc.kafka.clients import client_config

COMMITTED_BY_US = "streamproc"
"""The metadata of our offsets. It tells a lost state topic from a new app."""

_PATIENCE = 1.0
_FENCED = {
    KafkaError.ILLEGAL_GENERATION,
    KafkaError.UNKNOWN_MEMBER_ID,
    KafkaError.REBALANCE_IN_PROGRESS,
}
_DENIED = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}


class Result(Enum):
    COMMITTED = auto()
    ABORTED = auto()
    """Nothing was written, so the same outputs may be sent again."""
    UNKNOWN = auto()
    """Only the state topic can say."""


class Writes(NamedTuple):
    """What one shard adds to a transaction."""

    keys: Sequence[bytes]
    predictions: Sequence[bytes]
    records: Iterable[dict[str, Any]]
    """Arguments of `produce`."""
    offsets: Sequence[TopicPartition]


class _GaveUp(Exception):
    pass


def is_denied(error: KafkaError) -> bool:
    return error.code() in _DENIED


class Committer:
    """A transactional producer. `go_on` is asked, while Kafka is silent, whether to keep trying."""

    def __init__(
        self, settings: Settings, go_on: Callable[[str], bool], timeout_ms: int = 10_000
    ) -> None:
        self.settings = settings
        self.trouble: str | None = None
        self._go_on = go_on
        self._timeout_ms = timeout_ms
        self._producer: Producer | None = None

    def commit(self, writes: Iterable[Writes], group: Any = None) -> Result:
        """`group` is the fence: Kafka refuses the offsets of a member that has been replaced."""
        is_committing = False
        try:
            producer = self._connect() if self._producer is None else self._producer
            producer.begin_transaction()
            offsets: list[TopicPartition] = []
            for each in writes:
                self._produce(producer, each)
                offsets += each.offsets
            if group is not None:
                self._patiently(producer.send_offsets_to_transaction, offsets, group)
            is_committing = True
            self._patiently(producer.commit_transaction)
        except KafkaException as failure:
            is_undone = self._abort(failure.args[0])
            return Result.ABORTED if is_undone and not is_committing else Result.UNKNOWN
        except _GaveUp:
            return Result.UNKNOWN
        self.trouble = None
        return Result.COMMITTED

    def close(self) -> None:
        if self._producer is not None:
            self._producer.purge()
            self._producer = None

    def _connect(self) -> Producer:
        properties = {
            "transactional.id": f"{self.settings.app}-{uuid.uuid4().hex}",
            "transaction.timeout.ms": self._timeout_ms,
            "partitioner": "murmur2_random",
            # A commit flushes. Until then, waiting only makes batches larger.
            "linger.ms": 50,
            "batch.num.messages": 50_000,
            "retry.backoff.ms": 10,
            "reconnect.backoff.max.ms": 1000,
            # The client logs an error for each abort, which any rebalance may cause.
            "log_level": 2,
        }
        producer = Producer(client_config(self.settings, **properties))
        self._patiently(producer.init_transactions)
        self._producer = producer
        return producer

    def _produce(self, producer: Producer, writes: Writes) -> None:
        produce, topic = producer.produce, self.settings.predictions_topic
        for value, key in zip(writes.predictions, writes.keys, strict=True):
            try:
                produce(topic, value, key)
            except BufferError:
                self._produce_when_room(producer, {"topic": topic, "value": value, "key": key})
        for record in writes.records:
            self._produce_when_room(producer, record)

    def _produce_when_room(self, producer: Producer, record: dict[str, Any]) -> None:
        while True:
            try:
                return producer.produce(**record)
            except BufferError:
                producer.flush(_PATIENCE)
                self._wait("the producer's queue is full")

    def _patiently(self, call: Callable[..., None], *arguments: Any) -> None:
        while True:
            try:
                return call(*arguments, _PATIENCE)
            except KafkaException as failure:
                if not failure.args[0].retriable():
                    raise
                self._wait(f"Kafka does not answer: {failure.args[0].str()}")

    def _wait(self, trouble: str) -> None:
        if not self._go_on(trouble):
            raise _GaveUp

    def _abort(self, error: KafkaError) -> bool:
        """Whether the transaction is known to be undone. If not, the producer is replaced."""
        if is_denied(error):
            raise StreamprocError(f"an ACL is missing: {error.str()}") from None
        if error.code() not in _FENCED:
            self.trouble = f"a transaction failed: {error.str()}"
        try:
            if self._producer is not None:
                self._patiently(self._producer.abort_transaction)
        except (KafkaException, _GaveUp):
            self.close()
            return False
        return True
