"""Creating topics and asking about them."""

from collections.abc import Iterable, Mapping

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource
from confluent_kafka.cimpl import NewTopic

from streamproc.errors import StreamprocError, Unavailable
from streamproc.kafka.clients import is_denied

TIMEOUT = 10.0
"""Seconds to wait for a broker's answer."""
_REFUSED_SETTING = {KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG}
_PASSING = {
    KafkaError._TIMED_OUT,
    KafkaError._TRANSPORT,
    KafkaError.REQUEST_TIMED_OUT,
    KafkaError.NOT_CONTROLLER,
    KafkaError.THROTTLING_QUOTA_EXCEEDED,
}


def partition_counts(admin: AdminClient, timeout: float = TIMEOUT) -> dict[str, int]:
    """The number of partitions of every topic that this client may see."""
    try:
        topics = admin.list_topics(timeout=timeout).topics
    except KafkaException as error:
        raise Unavailable(f"Kafka did not list its topics: {error.args[0].str()}") from None
    return {name: len(topic.partitions) for name, topic in topics.items() if topic.partitions}


def create(
    admin: AdminClient,
    name: str,
    partitions: int,
    config: Mapping[str, str] | None = None,
    *,
    preferred: Mapping[str, str] | None = None,
    replicas: int | None = None,
) -> None:
    """Create a topic, unless it exists. Without `replicas`, it has the cluster's default.

    The `preferred` settings are left out if the cluster refuses them, as managed ones may.
    """
    every = {**(preferred or {}), **(config or {})}
    topic = NewTopic(name, partitions, replication_factor=replicas or -1, config=every)
    try:
        admin.create_topics([topic], request_timeout=TIMEOUT)[name].result()
    except KafkaException as failure:
        error = failure.args[0]
        if preferred and error.code() in _REFUSED_SETTING:
            create(admin, name, partitions, config, replicas=replicas)
        elif error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
            kind = Unavailable if error.code() in _PASSING else StreamprocError
            is_too_many = error.code() == KafkaError.INVALID_REPLICATION_FACTOR
            advice = " Set `replication_factor` to what the cluster allows" if is_too_many else ""
            raise kind(f"cannot create topic {name!r}: {error.str()}{advice}") from None


def configs(admin: AdminClient, names: Iterable[str]) -> dict[str, dict[str, str]]:
    """The settings of those of the topics that exist. They are empty where an ACL is missing."""
    resources = [ConfigResource(ConfigResource.Type.TOPIC, name) for name in names]
    asked = admin.describe_configs(resources, request_timeout=TIMEOUT) if resources else {}
    found = {}
    for resource, future in asked.items():
        try:
            found[resource.name] = {name: entry.value for name, entry in future.result().items()}
        except KafkaException as failure:
            error = failure.args[0]
            if is_denied(error):
                found[resource.name] = {}
            elif error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise Unavailable(f"Kafka does not answer: {error.str()}") from None
    return found
