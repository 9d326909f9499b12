"""An app on a real broker: its topics, what is sent to them, and its workers."""

import subprocess
import sys
import time
import uuid
from contextlib import closing, contextmanager
from threading import Event, Thread

import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from streamproc.config import Settings
from streamproc.kafka import topics
from streamproc.kafka.state.reader import end_offset
from streamproc.kafka.state.store import Store
from streamproc.kafka.worker import Worker


def wait_for(condition, seconds=120):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {seconds} s: {condition}")
        time.sleep(0.05)
    return value


class App:
    """`settings` hold for all its workers, unless one is given others.

    It has a shard for each partition, unless `shards` is given.
    """

    def __init__(self, brokers, partitions=1, label_partitions=None, **settings):
        name = f"t{uuid.uuid4().hex[:10]}"
        self.names = {
            "brokers": brokers,
            "app": name,
            **{f"{kind}_topic": f"{name}-{kind}" for kind in ("features", "labels", "predictions")},
        }
        self.features, self.labels = f"{name}-features", f"{name}-labels"
        self.overrides = {"model": "wait", "shards": partitions or None, **settings}
        self.admin = AdminClient({"bootstrap.servers": brokers, "log_level": 0})
        self.producer = Producer(
            {
                "bootstrap.servers": brokers,
                "enable.idempotence": True,
                "log_level": 0,
                "partitioner": "murmur2_random",
            }
        )
        self._time = 0
        if partitions:
            self.create(self.features, partitions)
            self.create(self.labels, label_partitions or partitions)

    def settings(self, **changes):
        return Settings(**{**self.names, **self.overrides, **changes})

    @property
    def flags(self):
        return [f"--{name.replace('_', '-')}={value}" for name, value in self.names.items()]

    def create(self, topic, partitions):
        topics.create(self.admin, topic, partitions)
        wait_for(lambda: topic in topics.partition_counts(self.admin))

    def send(self, records):
        """Each is (topic, payload) or (topic, payload, arguments of `produce`).

        Their timestamps rise, so that the merge keeps this order.
        """
        records = list(records)
        self._time = max(self._time, int(time.time() * 1000) - 86_400_000)
        for topic, payload, *more in records:
            self._time += 1
            arguments = {"timestamp": self._time, **(more[0] if more else {})}
            if isinstance(payload, dict):
                arguments.setdefault("key", str(payload.get("id")))
                payload = orjson.dumps(payload)
            self.producer.produce(topic, payload, **arguments)
            if len(self.producer) > 50_000:
                self.producer.flush()
        if self.producer.flush(60):
            raise TimeoutError("the broker did not take every record")

    def read(self, topic):
        """The committed messages of a topic."""
        config = {"group.id": "reader", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        config |= {"bootstrap.servers": self.names["brokers"], "isolation.level": "read_committed"}
        partitions = range(topics.partition_counts(self.admin).get(topic, 0))
        ends = {partition: end_offset(self.admin, topic, partition) for partition in partitions}
        messages, deadline = [], time.monotonic() + 120
        with closing(Consumer({**config, "enable.auto.commit": False})) as consumer:
            consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in ends])
            while ends:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"a transaction stays open in {topic}")
                for message in consumer.consume(10_000, 0.02):
                    if not message.error():
                        messages.append(message)
                    elif message.offset() >= ends.get(message.partition(), 0):
                        ends.pop(message.partition(), None)
        return messages

    def predictions(self):
        topic = self.names["predictions_topic"]
        return [orjson.loads(message.value()) for message in self.read(topic)]

    def stored(self):
        """Each shard's pipeline, ledger and journal, as committed."""
        return list(Store(self.settings()).shards())

    def run(self, **changes):
        """Run a worker in this thread until it is idle, and return it."""
        worker = Worker(self.settings(**changes))
        worker.run(Event(), exit_when_idle=0.2)
        return worker

    @contextmanager
    def running(self, observer=None, **changes):
        """A worker on another thread."""
        worker, stop, errors = Worker(self.settings(**changes), observer), Event(), []

        def work():
            try:
                worker.run(stop)
            except Exception as error:
                errors.append(error)

        thread = Thread(target=work)
        thread.start()
        try:
            yield worker
        finally:
            stop.set()
            thread.join()
            if errors:
                raise errors[0]

    def command(self, *arguments):
        """The command line of `streamproc ARGUMENTS` for this app."""
        return [sys.executable, "-m", "streamproc", *map(str, arguments), *self.flags]

    def cli(self, *arguments, **options):
        return subprocess.run(
            self.command(*arguments), capture_output=True, text=True, timeout=300, **options
        )
