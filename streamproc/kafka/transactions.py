"""Sending a round's outputs in one Kafka transaction."""

import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from enum import Enum, auto
from threading import Thread
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from streamproc.config import Settings
from streamproc.errors import StreamprocError
from streamproc.kafka.clients import client_config, is_denied

COMMITTED_BY_US = "streamproc"
"""The metadata of our offsets. It tells a lost state topic from a new app."""

_PATIENCE = 1.0
_TIMEOUT = "transaction.timeout.ms"
_PROPERTIES: dict[str, Any] = {
    "partitioner": "murmur2_random",
    # A commit flushes. Until then, waiting only makes batches larger.
    "linger.ms": 50,
    "batch.num.messages": 50_000,
    "retry.backoff.ms": 10,
    "reconnect.backoff.max.ms": 1000,
    # The client logs an error for each abort, which any rebalance may cause.
    "log_level": 2,
}
_FENCED = {
    KafkaError.ILLEGAL_GENERATION,
    KafkaError.UNKNOWN_MEMBER_ID,
    KafkaError.REBALANCE_IN_PROGRESS,
}
_TOO_LARGE = {KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE}
_REFUSED = {KafkaError.INVALID_RECORD, KafkaError.INVALID_TIMESTAMP, KafkaError.TOPIC_EXCEPTION}
"""The client never asks Kafka to commit a transaction of which a record was refused."""


class Result(Enum):
    COMMITTED = auto()
    ABORTED = auto()
    """Nothing will ever be visible, so the same outputs may be sent again."""
    TOO_LARGE = auto()
    """Aborted, because a topic does not take a record of that size."""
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


class Committer:
    """A transactional producer. `go_on` is asked, while Kafka is silent, whether to keep trying.

    A transaction that outlasts its timeout cannot commit, so it is abandoned with its producer.
    """

    def __init__(
        self,
        settings: Settings,
        go_on: Callable[[str], bool] = lambda _: True,
        timeout_ms: int = 10_000,
    ) -> None:
        self.settings = settings
        self.trouble: str | None = None
        self._go_on = go_on
        self._config = client_config(settings, **_PROPERTIES, **{_TIMEOUT: timeout_ms})
        self._timeout, self._deadline = int(self._config[_TIMEOUT]) / 1000, 0.0
        self._producer: Producer | None = None

    def commit(
        self, writes: Iterable[Writes], group: Any = None, may: Callable[[], bool] | None = None
    ) -> Result:
        """`group` is the fence: Kafka refuses the offsets of a member that has been replaced.

        Whoever is no member can give `may`, which is asked once Kafka has every record.
        """
        is_committing = False
        try:
            producer = self._connect() if self._producer is None else self._producer
            self._start_clock()
            producer.begin_transaction()
            offsets: list[TopicPartition] = []
            for each in writes:
                self._produce(producer, each)
                offsets += each.offsets
            if group is not None:
                self._patiently(self._send_offsets, producer, offsets, group)
            if may:
                while producer.flush(_PATIENCE):
                    self._wait("Kafka does not answer")
                if not may():
                    self._patiently(producer.abort_transaction)
                    return Result.ABORTED
            is_committing = True
            self._patiently(producer.commit_transaction)
        except KafkaException as failure:
            self._abort(failure.args[0])
            if (code := failure.args[0].code()) in _TOO_LARGE | _REFUSED:
                self.close()  # Its sequence numbers have a gap now, which Kafka would refuse next.
                return Result.TOO_LARGE if code in _TOO_LARGE else Result.ABORTED
        except _GaveUp:
            self.close()
        except BaseException:  # Left open, it would hold up every reader until its timeout.
            with suppress(KafkaException):
                if self._producer is not None:
                    self._producer.abort_transaction(_PATIENCE)
            raise
        else:
            self.trouble = None
            return Result.COMMITTED
        # A transaction that was never asked to commit can only end by being aborted.
        return Result.UNKNOWN if is_committing else Result.ABORTED

    def close(self) -> None:
        if self._producer is not None:
            self._producer.purge()
            self._producer = None

    def _connect(self) -> Producer:
        identity = f"{self.settings.app}-{uuid.uuid4().hex}"
        producer = Producer({**self._config, "transactional.id": identity})
        self._start_clock()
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

    def _send_offsets(
        self, producer: Producer, offsets: list[TopicPartition], group: Any, timeout: float
    ) -> None:
        """On a thread that can be left behind: after a broker's restart, the client may ignore
        the timeout and never return (librdkafka issues 5456 and 5511).
        """
        sent: Future[None] = Future()

        def send() -> None:
            try:
                # Unlike the other calls, one that times out cannot be resumed.
                producer.send_offsets_to_transaction(offsets, group, self._timeout)
                sent.set_result(None)
            except BaseException as failure:
                sent.set_exception(failure)

        Thread(target=send, name="offsets", daemon=True).start()
        while wait([sent], timeout).not_done:
            self._wait("Kafka does not answer: the group's coordinator is silent")
        sent.result()

    def _patiently(self, call: Callable[..., None], *arguments: Any) -> None:
        while True:
            try:
                return call(*arguments, _PATIENCE)
            except KafkaException as failure:
                if not failure.args[0].retriable():
                    raise
                self._wait(f"Kafka does not answer: {failure.args[0].str()}")

    def _start_clock(self) -> None:
        self._deadline = time.monotonic() + self._timeout

    def _wait(self, trouble: str) -> None:
        if not self._go_on(trouble) or time.monotonic() > self._deadline:
            self.trouble = trouble
            raise _GaveUp

    def _abort(self, error: KafkaError) -> None:
        """If that fails, the producer is replaced, and Kafka aborts it at its timeout."""
        if is_denied(error):
            raise StreamprocError(f"an ACL is missing: {error.str()}") from None
        if error.code() not in _FENCED:
            self.trouble = f"a transaction failed: {error.str()}"
        try:
            if self._producer is not None:
                self._start_clock()
                self._patiently(self._producer.abort_transaction)
        except (KafkaException, _GaveUp):
            self.close()
