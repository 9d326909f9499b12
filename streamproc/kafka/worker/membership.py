"""Which shards this worker owns. Kafka's consumer group decides, and nothing else does."""

import logging
from collections.abc import Callable, Iterable
from typing import Any

from confluent_kafka import (
    OFFSET_END,
    Consumer,
    ConsumerGroupState,
    KafkaError,
    KafkaException,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient

from streamproc.config import Settings
from streamproc.errors import StreamprocError
from streamproc.kafka.clients import SESSION_MS, client_config, is_denied

_NEVER_ADMITTED = {KafkaError.INCONSISTENT_GROUP_PROTOCOL, KafkaError.INVALID_GROUP_ID}

log = logging.getLogger(__name__)


def is_at_work(admin: AdminClient, settings: Settings) -> bool:
    """Whether the group has members, if Kafka says so in time.

    It is listed and not described. A request for the coordinator that times out can abort the
    process once the broker is back (librdkafka issue 4605).
    """
    try:
        groups = admin.list_consumer_groups(request_timeout=2).result().valid
    except KafkaException:
        return False
    idle = ConsumerGroupState.EMPTY, ConsumerGroupState.DEAD
    return any(each.group_id == settings.app and each.state not in idle for each in groups)


def count_members(admin: AdminClient, settings: Settings) -> int | None:
    """How many workers are in the group. Only one that has just joined it should ask."""
    asked = admin.describe_consumer_groups([settings.app], request_timeout=2)
    try:
        return len(asked[settings.app].result().members)
    except KafkaException:
        return None


class Membership:
    """A consumer of the state topic that reads nothing: its partitions are the shards."""

    def __init__(
        self,
        settings: Settings,
        on_gain: Callable[[Iterable[int]], None],
        on_loss: Callable[[Iterable[int]], None],
    ) -> None:
        self.fence: Any = None
        """The group's metadata as of the last assignment, or `None` while not a member."""
        self._on_gain, self._on_loss = on_gain, on_loss
        properties = {
            "group.id": settings.app,
            "group.protocol": "classic",
            "partition.assignment.strategy": "cooperative-sticky",
            "enable.auto.commit": False,
            "session.timeout.ms": SESSION_MS,
            "heartbeat.interval.ms": 500,
            "reconnect.backoff.max.ms": 1000,
        }
        config = client_config(settings, **properties)
        self._session_ms = config["session.timeout.ms"]
        self._consumer = Consumer(config)
        self._consumer.subscribe(
            [settings.state_topic],
            on_assign=self._assigned,
            on_revoke=self._revoked,
            on_lost=self._revoked,
        )

    def poll(self) -> None:
        message = self._consumer.poll(0)
        if message is not None and (error := message.error()):
            if error.code() == KafkaError.INVALID_SESSION_TIMEOUT:
                raise StreamprocError(
                    f"cannot join the consumer group: the brokers refuse a session of "
                    f"{self._session_ms} ms. Set `kafka.session.timeout.ms` to a value between "
                    "their group.min.session.timeout.ms and group.max.session.timeout.ms"
                )
            if is_denied(error) or error.fatal() or error.code() in _NEVER_ADMITTED:
                raise StreamprocError(
                    f"cannot join the consumer group that `app` names: {error.str()}"
                )
            log.debug("membership: %s", error.str())

    def close(self) -> None:
        self._consumer.close()

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        # Taken here and not for each transaction. The client's current metadata may be ahead of
        # the callbacks, or that of no member at all, which Kafka accepts unchecked.
        fence = consumer.consumer_group_metadata()
        self.fence = fence if consumer.memberid() else None
        consumer.incremental_assign(
            [TopicPartition(each.topic, each.partition, OFFSET_END) for each in partitions]
        )
        consumer.pause(partitions)
        self._on_gain(each.partition for each in partitions)

    def _revoked(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        # No transaction is open during a poll, so there is nothing to commit or abort.
        self.fence = None
        self._on_loss(each.partition for each in partitions)
