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
_SECONDS_FOR_A_COORDINATOR = 3.0
"""A client that waits longer is probably waiting for a broker that is gone."""
_BACKOFF_SECONDS = 0.01, 2.0
"""The first pause after a failure, and the longest."""
_BATCH_BYTES = 2**14, 1_000_000
"""The least that batches are cut down to, and the client's default."""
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
_REFUSED = {
    **dict.fromkeys(_TOO_LARGE, "Raise that topic's max.message.bytes"),
    KafkaError.INVALID_RECORD: "Check that topic's cleanup.policy, and any validation of schemas",
    KafkaError.INVALID_TIMESTAMP: "Check this clock, and that topic's message.timestamp.* settings",
    KafkaError.TOPIC_EXCEPTION: "Check that topic's name",
}
"""With what to do. The client never asks to commit a transaction of which a record was refused."""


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
    The next producer has the same transactional ID, so Kafka ends that transaction at once.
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
        self._config["transactional.id"] = f"{settings.app}-{uuid.uuid4().hex}"
        self._timeout, self._deadline = int(self._config[_TIMEOUT]) / 1000, 0.0
        self._producer: Producer | None = None
        self._is_initialised = self._letters_need_keys = False
        self._backoff = self._retry_at = self._created_at = 0.0
        self._trying_since: float | None = None

    @property
    def stuck_seconds(self) -> float:
        """For how long commits have been tried without success."""
        return time.monotonic() - self._trying_since if self._trying_since else 0.0

    def commit(
        self, writes: Iterable[Writes], group: Any = None, may: Callable[[], bool] | None = None
    ) -> Result:
        """`group` is the fence: Kafka refuses the offsets of a member that has been replaced.

        Whoever is no member can give `may`, which is asked once Kafka has every record.
        """
        is_committing = False
        self._trying_since = self._trying_since or time.monotonic()
        time.sleep(max(self._retry_at - time.monotonic(), 0))
        try:
            # A member must get back to its group, and will try again.
            producer = self._connected(
                self._timeout if group is None else _SECONDS_FOR_A_COORDINATOR
            )
            self._start_clock()
            producer.begin_transaction()
            offsets: list[TopicPartition] = []
            for each in writes:
                self._produce(producer, each)
                offsets += each.offsets
            if group is not None:
                self._patiently(self._send_offsets, producer, offsets, group)
            # Before asking to commit, so that a silent leader leaves no doubt about the outcome.
            while producer.flush(_PATIENCE) or time.monotonic() > self._deadline:
                self._wait("Kafka does not answer (a partition's leader is silent)")
            if may and not may():
                self._patiently(producer.abort_transaction)
                return Result.ABORTED
            # A new coordinator can still say how it ended, which is quicker than a recovery.
            is_committing, self._deadline = True, self._deadline + self._timeout
            self._patiently(producer.commit_transaction)
        except KafkaException as failure:
            self._fail(failure.args[0])
            if (code := failure.args[0].code()) in _REFUSED:
                return Result.TOO_LARGE if code in _TOO_LARGE else Result.ABORTED
        except _GaveUp:
            # One that is still starting is given a while, since it could fence its replacement.
            is_overdue = time.monotonic() > self._created_at + 2 * self._coordinator_seconds()
            if self._is_initialised or is_overdue:
                self._replace()
        except BaseException:  # Left open, it would hold up every reader until its timeout.
            with suppress(KafkaException):
                if self._producer is not None:
                    self._producer.abort_transaction(_PATIENCE)
            raise
        else:
            self.trouble, self._trying_since, self._backoff = None, None, 0.0
            return Result.COMMITTED
        # A transaction that was never asked to commit can only end by being aborted.
        return Result.UNKNOWN if is_committing else Result.ABORTED

    def close(self) -> None:
        if self._producer is not None:
            self._producer.purge()
            self._producer, self._is_initialised = None, False

    def _connected(self, seconds: float) -> Producer:
        producer = self._new_producer() if self._producer is None else self._producer
        if not self._is_initialised:
            self._start_clock(seconds)
            self._patiently(producer.init_transactions)
            self._is_initialised = True
        return producer

    def _new_producer(self) -> Producer:
        self.close()
        self._producer, self._created_at = Producer(self._config), time.monotonic()
        return self._producer

    def _replace(self) -> None:
        """Now, and not at the next commit: a recovery may be waiting for the old transaction."""
        producer = self._new_producer()
        with suppress(KafkaException):  # After a timeout, the call goes on in the background.
            producer.init_transactions(0.01)
            self._is_initialised = True

    def _coordinator_seconds(self) -> float:
        """The longer the trouble lasts, the likelier it is that the coordinator is only slow."""
        return _SECONDS_FOR_A_COORDINATOR + self.stuck_seconds / 6

    def _back_off(self) -> None:
        first, longest = _BACKOFF_SECONDS
        self._backoff = min(2 * self._backoff or first, longest)
        self._retry_at = time.monotonic() + self._backoff

    def _produce(self, producer: Producer, writes: Writes) -> None:
        produce, topic = producer.produce, self.settings.predictions_topic
        for value, key in zip(writes.predictions, writes.keys, strict=True):
            try:
                produce(topic, value, key)
            except BufferError:
                self._produce_when_room(producer, {"topic": topic, "value": value, "key": key})
        for record in writes.records:
            if self._letters_need_keys and record["topic"] == self.settings.dead_letters_topic:
                record["key"] = record["key"] or b""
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
        give_up_at = time.monotonic() + self._coordinator_seconds()
        while wait([sent], timeout).not_done:
            if time.monotonic() > give_up_at:
                self._deadline = 0.0
            self._wait("Kafka does not answer (a coordinator is silent)")
        sent.result()

    def _patiently(self, call: Callable[..., None], *arguments: Any) -> None:
        while True:
            try:
                return call(*arguments, _PATIENCE)
            except KafkaException as failure:
                if not failure.args[0].retriable():
                    raise
                self._wait(f"Kafka does not answer ({failure.args[0].str()})")

    def _start_clock(self, seconds: float | None = None) -> None:
        self._deadline = time.monotonic() + (seconds or self._timeout)

    def _wait(self, trouble: str) -> None:
        if not self._go_on(trouble) or time.monotonic() > self._deadline:
            self.trouble = trouble
            raise _GaveUp

    def _fail(self, error: KafkaError) -> None:
        """End the transaction, and do what may let the next one through."""
        code = error.code()
        if is_denied(error):
            raise StreamprocError(f"an ACL is missing: {error.str()}") from None
        if code == KafkaError.INVALID_TRANSACTION_TIMEOUT:
            raise StreamprocError(
                f"a transaction's timeout of {self._config[_TIMEOUT]} ms is above the brokers' "
                f"transaction.max.timeout.ms; set `kafka.{_TIMEOUT}` to no more than that"
            ) from None
        if code in _TOO_LARGE:  # A topic's limit is on a whole batch.
            least, default = _BATCH_BYTES
            size = int(self._config.get("batch.size", default))
            self._config["batch.size"] = max(size // 2, min(size, least))
        # A compacted topic takes no record without a key, but does take an empty one.
        self._letters_need_keys |= code == KafkaError.INVALID_RECORD
        # After a refusal, the sequence numbers have a gap, which Kafka would refuse next.
        if code in _REFUSED or not self._abort():
            self._replace()
        if code not in _FENCED:
            advice = f". {_REFUSED[code]}" if code in _REFUSED else ""
            self.trouble = f"a transaction failed: {error.str()}{advice}"
            self._back_off()

    def _abort(self) -> bool:
        if self._producer is None or not self._is_initialised:
            return False
        self._start_clock(_PATIENCE)
        try:
            self._patiently(self._producer.abort_transaction)
        except (KafkaException, _GaveUp):
            return False
        return True
