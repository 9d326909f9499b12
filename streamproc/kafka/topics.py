"""Creating topics and asking about them."""

from collections.abc import Mapping

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from streamproc.errors import StreamprocError, Unavailable

TIMEOUT = 10.0
"""Seconds to wait for a broker's answer."""


def partition_counts(admin: AdminClient, timeout: float = TIMEOUT) -> dict[str, int]:
    """The number of partitions of every topic that this client may see."""
    try:
        topics = admin.list_topics(timeout=timeout).topics
    except KafkaException as error:
        raise Unavailable(f"Kafka did not list its topics: {error.args[0].str()}") from None
    return {name: len(topic.partitions) for name, topic in topics.items() if topic.partitions}


def create(
    admin: AdminClient, name: str, partitions: int, config: Mapping[str, str] | None = None
) -> None:
    """Create a topic with the cluster's default replication. One that exists is left alone."""
    topic = NewTopic(name, num_partitions=partitions, config=dict(config or {}))
    try:
        admin.create_topics([topic], request_timeout=TIMEOUT)[name].result()
    except KafkaException as failure:
        error = failure.args[0]
        if error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
            kind = Unavailable if error.code() == KafkaError._TIMED_OUT else StreamprocError
            raise kind(f"cannot create topic {name!r}: {error.str()}") from None
