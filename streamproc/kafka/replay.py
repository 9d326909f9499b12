"""Sending a recording to the input topics, with its labels as late as the schedule says."""

import secrets
import time
from collections.abc import Iterator
from itertools import chain, islice

from confluent_kafka import KafkaException, Producer

from streamproc.config import Settings
from streamproc.errors import StreamprocError
from streamproc.files import messages
from streamproc.files.recording import Recording
from streamproc.files.release import Release, Schedule
from streamproc.kafka.sender import create_inputs, new_producer
from streamproc.records.decoded import SEQUENCE_HEADER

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
        self._topics = settings.features_topic[0], settings.labels_topic
        self._id_prefix = f"{secrets.token_hex(6)}-"
        self._started = 0.0
        self._stamp = 0

    def run(self) -> Iterator[None]:
        """Send everything, pausing often. It ends when Kafka has acknowledged every record."""
        releases = Schedule(self._recording.options).releases(self._recording)
        # A file that cannot be read is refused before anything is created.
        first = next(releases)
        self._create_topics()
        producer = new_producer(self._settings)
        self._started = time.monotonic()
        try:
            for release in chain([first], releases):
                yield from self._send(producer, release)
            # In short waits, as a long one would not hear Ctrl-C.
            while producer.flush(0.2):
                yield
        except (KafkaException, StreamprocError) as failure:
            producer.purge()
            cause = failure
            if isinstance(failure, KafkaException):
                cause = StreamprocError(f"Kafka did not take a record: {failure.args[0].str()}")
            raise StreamprocError(
                f"{cause}. Up to {self.events:,} events were sent before this; replaying again "
                "sends them again, under new IDs"
            ) from None

    def _create_topics(self) -> None:
        wanted = self._recording.options.partition_count
        found = create_inputs(self._settings, wanted)
        for topic in self._topics:
            count = found[topic]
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

    def _send(self, producer: Producer, release: Release) -> Iterator[None]:
        records = messages.records(release, self._id_prefix, self.events + self.labels)
        burst = int(min(_BURST, max(1, self._rate / 100))) if self._rate else _BURST
        produce = producer.produce
        for start in range(0, len(release.is_label), burst):
            if self._rate:
                time.sleep(max(0, self._started + self.events / self._rate - time.monotonic()))
            stamp = self._stamp = max(self._stamp, time.time_ns() // 10**6)
            for is_label, value, key, partition, sequence in islice(records, burst):
                while True:
                    try:
                        produce(
                            self._topics[is_label],
                            value,
                            key,
                            partition,
                            timestamp=stamp,
                            headers=[(SEQUENCE_HEADER, sequence)],
                        )
                        break
                    except BufferError:
                        producer.poll(0.01)
            labels = int(release.is_label[start : start + burst].sum())
            self.labels += labels
            self.events += min(burst, len(release.is_label) - start) - labels
            producer.poll(0)
            yield
