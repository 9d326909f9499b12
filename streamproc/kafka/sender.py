"""Sending live events and labels to the input topics, as an app's own producers would."""

from confluent_kafka import KafkaError, Message, Producer

from streamproc.config import Settings
from streamproc.errors import StreamprocError
from streamproc.kafka import topics
from streamproc.kafka.clients import client_config, connect

_PRODUCER = {"enable.idempotence": True, "partitioner": "murmur2_random"}


def create_inputs(settings: Settings, partitions: int) -> None:
    """Create those input topics that are not there."""
    admin = connect(settings)
    wanted = {settings.features_topic[0], settings.labels_topic}
    for topic in wanted - topics.partition_counts(admin).keys():
        topics.create(admin, topic, partitions)


class Sender:
    def __init__(self, settings: Settings) -> None:
        self._topics = settings.features_topic[0], settings.labels_topic
        config = client_config(settings, **_PRODUCER, on_delivery=self._refuse)
        self._producer = Producer(config | {"delivery.report.only.error": True})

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

    @staticmethod
    def _refuse(error: KafkaError, message: Message) -> None:
        raise StreamprocError(f"topic {message.topic()!r} did not take a record: {error.str()}")
