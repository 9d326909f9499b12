"""A plant that goes on sending whatever happens to the brokers, and a consumer that times it."""

import time
from contextlib import closing, contextmanager
from threading import Event, Thread

import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from streamproc.kafka.topics import partition_counts
from testbed.faults.audit import Traffic

EVENTS_A_SECOND = 50
_TICKS_A_SECOND = 10


class LiveTraffic(Traffic):
    def __init__(self, app, seed):
        super().__init__(app, seed)
        self._sent_at, self._predicted_at = [], {}

    @contextmanager
    def flowing(self):
        """The predictions topic must exist."""
        stop = Event()
        threads = [Thread(target=job, args=[stop]) for job in (self._send, self._listen)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            for thread in threads:
                thread.join()

    def are_predicted(self, ids):
        return all(id in self._predicted_at for id in ids)

    def longest_wait(self, ids):
        """In seconds, from sending an event until a committed reader has its prediction."""
        now = time.monotonic()
        return max(self._predicted_at.get(id, now) - self._sent_at[id] for id in ids)

    def _send(self, stop):
        count, producer = EVENTS_A_SECOND // _TICKS_A_SECOND, self.app.producer
        while not stop.wait(1 / _TICKS_A_SECOND):
            self._sent_at += [time.monotonic()] * count
            for topic, payload, arguments in self.more(count):
                value = orjson.dumps(payload) if isinstance(payload, dict) else payload
                producer.produce(topic, value, **arguments)
            producer.poll(0)
        producer.flush(60)

    def _listen(self, stop):
        topic = self.app.names["predictions_topic"]
        config = {
            "bootstrap.servers": self.app.names["brokers"],
            "isolation.level": "read_committed",
        }
        config |= {"group.id": "listener", "enable.auto.commit": False, "log_level": 0}
        partitions = range(partition_counts(self.app.admin)[topic])
        with closing(Consumer(config | {"fetch.wait.max.ms": 100})) as consumer:
            consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in partitions])
            while not stop.is_set():
                for message in consumer.consume(1000, 0.1):
                    if not message.error():
                        id = int(orjson.loads(message.value())["id"])
                        self._predicted_at.setdefault(id, time.monotonic())
