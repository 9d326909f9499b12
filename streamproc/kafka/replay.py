"""Sending a recording to the input topics, with its labels as late as the schedule says."""

import secrets
import time
from collections.abc import Iterator
from itertools import chain, islice
from typing import TypeVar

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message, Producer

from streamproc.arrays import Bools
from streamproc.config import Settings
from streamproc.errors import StreamprocError
from streamproc.kafka import topics
from streamproc.kafka.clients import client_config, connect
from streamproc.kafka.headers import SEQUENCE
from streamproc.records.batch import Coded
from streamproc.records.files import messages
from streamproc.records.files.recording import Recording
from streamproc.records.release import Release, Schedule, keys

_PRODUCER = {
    # Retries then keep each partition's order, and repeat nothing.
    "enable.idempotence": True,
    "linger.ms": 10,
    "message.timeout.ms": 120_000,
}
Item = TypeVar("Item")
_BURST = 500
"""The most records that share one reading of the clock."""


class Replay:
    """Iterate over `run()` to send. `rate` is in events a second."""

    def __init__(self, recording: Recording, settings: Settings, rate: float | None = None) -> None:
        if rate is not None and not rate > 0:
            raise StreamprocError("--rate must be above 0")
        self.events = 0
        self.labels = 0
        self.notes: list[str] = []
        self._recording = recording
        self._settings = settings
        self._rate = rate
        self._topics = np.array([settings.features_topic[0], settings.labels_topic], object)
        self._id_prefix = f"{secrets.token_hex(6)}-"
        self._stamp = 0

    def run(self) -> Iterator[None]:
        """Send everything, pausing often. It ends when Kafka has acknowledged every record."""
        chunks = iter(self._recording)
        # A file that cannot be read is refused before anything is created.
        first = next(chunks)
        self._create_topics()
        config = client_config(self._settings, **_PRODUCER, on_delivery=_refuse)
        producer = Producer(config | {"delivery.report.only.error": True})
        schedule = Schedule(self._recording.options)
        self._started = time.monotonic()
        try:
            try:
                for release in chain(
                    map(schedule.release, chain([first], chunks)), schedule.rest()
                ):
                    yield from self._send(producer, release)
            except KafkaException:
                producer.purge()
                raise
            finally:
                while producer.flush(0.2):
                    pass
        except KafkaException as failure:
            raise StreamprocError(
                f"Kafka did not take a record: {failure.args[0].str()}. Up to {self.events:,} "
                "events are in the topics; replaying again sends them again, under new IDs"
            ) from None

    def _create_topics(self) -> None:
        wanted = self._recording.options.partitions
        admin = connect(self._settings)
        found = topics.partition_counts(admin)
        for topic in self._topics:
            count = found.get(topic, wanted)
            if count < wanted:
                raise StreamprocError(
                    f"topic {topic!r} has fewer partitions than {wanted}: pass --partitions "
                    f"{count}, or name a new topic"
                )
            if count > wanted:
                self.notes.append(
                    f"topic {topic!r} has {count} partitions, of which the first {wanted} got "
                    f"records; --partitions {count} uses all"
                )
        for topic in self._topics:
            if topic not in found:
                topics.create(admin, topic, wanted)

    def _send(self, producer: Producer, release: Release) -> Iterator[None]:
        records = self._records(release)
        burst = int(min(_BURST, max(1, self._rate / 100))) if self._rate else _BURST
        produce = producer.produce
        for start in range(0, len(release.is_label), burst):
            if self._rate:
                time.sleep(max(0, self._started + self.events / self._rate - time.monotonic()))
            stamp = self._stamp = max(self._stamp, time.time_ns() // 10**6)
            for topic, value, key, partition, sequence in islice(records, burst):
                while True:
                    try:
                        produce(
                            topic,
                            value,
                            key,
                            partition,
                            timestamp=stamp,
                            headers=[(SEQUENCE, sequence)],
                        )
                        break
                    except BufferError:
                        producer.poll(0.01)
            labels = int(release.is_label[start : start + burst].sum())
            self.labels += labels
            self.events += min(burst, len(release.is_label) - start) - labels
            producer.poll(0)
            yield

    def _records(self, release: Release) -> Iterator[tuple[str, bytes, str, int, bytes]]:
        """Each record's topic, value, key, partition and sequence number, in order."""
        is_label, rows, labels = release.is_label, release.rows, release.labels
        values = _merged(
            is_label,
            messages.events(release, self._id_prefix),
            messages.labels(release, self._id_prefix),
        )
        label_keys = keys(Coded(labels["stream"], rows.streams.values), labels["row"])
        sequence = (self.events + self.labels + np.arange(len(is_label))).astype(">u8")
        return zip(
            self._topics[is_label.astype(int)].tolist(),
            values,
            _merged(is_label, keys(rows.streams, release.numbers), label_keys),
            release.record_partitions().tolist(),
            sequence.view("V8").tolist(),
            strict=True,
        )


def _merged(is_label: Bools, events: list[Item], labels: list[Item]) -> list[Item]:
    return list(map(next, map((iter(events), iter(labels)).__getitem__, is_label.tolist())))


def _refuse(error: KafkaError | None, message: Message) -> None:
    """Raised from a delivery report, it comes out of `poll` or `flush`."""
    if error and error.code() not in (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT):
        raise KafkaException(error)
