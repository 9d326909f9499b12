"""Sending events and labels to the input topics, as an app's own producers would."""

from confluent_kafka import KafkaError, Message, Producer

from streamproc.config import Settings
from streamproc.errors import StreamprocError
from streamproc.kafka import topics
from streamproc.kafka.clients import client_config, connect

_PRODUCER = {
    "enable.idempotence": True,
    "partitioner": "murmur2_random",
    "delivery.report.only.error": True,
    "linger.ms": 10,
    "log_level": 3,  # Its warnings are of retries, as when a broker has just started.
    "queue.buffering.max.kbytes": 64 * 1024,
}


def create_inputs(settings: Settings, partitions: int) -> dict[str, int]:
    """Create those input topics that are not there, and give each one's number of partitions."""
    admin = connect(settings)
    found = topics.partition_counts(admin)
    inputs = [*settings.features_topic, settings.labels_topic]
    for topic in inputs:
        if topic not in found:
            topics.create(admin, topic, partitions, replicas=settings.replication_factor)
    return {topic: found.get(topic, partitions) for topic in inputs}


def new_producer(settings: Settings) -> Producer:
    """Its retries keep each partition's order and repeat nothing. A refusal is raised by `poll`."""
    return Producer(client_config(settings, **_PRODUCER, on_delivery=_refuse))


def _refuse(error: KafkaError | None, message: Message) -> None:
    if error and error.code() not in (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT):
        raise StreamprocError(f"topic {message.topic()!r} did not take a record: {error.str()}")


class Sender:
    """Sends live records, one at a time."""

    def __init__(self, settings: Settings) -> None:
        self._topics = settings.features_topic[0], settings.labels_topic
        self._producer = new_producer(settings)

    def send(self, is_label: bool, key: str, value: bytes) -> None:
        self._producer.poll(0)
        try:
            self._producer.produce(self._topics[is_label], value, key)
        except BufferError:
            self.flush()
            self._producer.produce(self._topics[is_label], value, key)

    def flush(self) -> None:
        """Wait until Kafka has every record."""
        if unsent := self._producer.flush(topics.TIMEOUT):
            raise StreamprocError(f"Kafka did not take {unsent:,} records; check that it is up")
