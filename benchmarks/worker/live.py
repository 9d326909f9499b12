"""Measuring `streamproc run` from outside, as it runs."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

import numpy as np
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    ConsumerGroupTopicPartitions,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import OffsetSpec

from benchmarks.worker.traffic import Traffic
from testbed.app import App, wait_for
from testbed.broker import free_port

_BATCH_BYTES, _MARKER_BYTES = 70, 78
_MILLISECONDS_A_TRANSACTION = 10


class Written(NamedTuple):
    """Bytes in the brokers' logs."""

    inputs: int
    state: int


@contextmanager
def workers(app: App, model: str, count: int = 1) -> Iterator[list[int]]:
    """The process IDs of workers that are ready, and each have a shard."""
    ports, pids = [free_port() for _ in range(count)], []
    with ExitStack() as stack:
        for port in ports:
            flags = "--model", model, "--shards", app.settings().shards, "--metrics-port", port
            command = app.command("run", *flags)
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.terminate)
            pids.append(process.pid)
        wait_for(lambda: all(map(_is_ready, ports)), seconds=300)
        wait_for(lambda: _owners(app) == count and all(map(_is_ready, ports)))
        yield pids


def cpu_seconds(pids: list[int]) -> float:
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def idle_share(pids: list[int], seconds: float) -> float:
    """The share of a core that the workers use, once they have had time to fall idle."""
    time.sleep(2)
    before = cpu_seconds(pids)
    time.sleep(seconds)
    return (cpu_seconds(pids) - before) / seconds


def drain(app: App, traffic: Traffic, pids: list[int]) -> tuple[float, float]:
    """The wall and CPU seconds that running workers take over a backlog that appears at once."""
    config = {"bootstrap.servers": app.names["brokers"], "transactional.id": app.names["app"]}
    producer, stamp = Producer(config), int(time.time() * 1000) - 86_400_000
    producer.init_transactions()
    producer.begin_transaction()
    for number, (is_label, key, value) in enumerate(traffic.messages()):
        producer.produce(
            app.labels if is_label else app.features, value, key, timestamp=stamp + number
        )
        if not number % 50_000:
            producer.flush()
    producer.flush()
    started, cpu = time.monotonic(), cpu_seconds(pids)
    producer.commit_transaction()
    wait_for(lambda: _committed(app) >= 2 * traffic.size.events, seconds=300)
    return time.monotonic() - started, cpu_seconds(pids) - cpu


def latencies(app: App, traffic: Traffic, rate: float) -> np.ndarray:
    """Seconds from when each event is due to be produced until its prediction can be read."""
    messages, events = list(traffic.messages()), traffic.size.events
    cluster = {"bootstrap.servers": app.names["brokers"]}
    reading = {"group.id": "reader", "isolation.level": "read_committed", "fetch.wait.max.ms": 100}
    producer = Producer(cluster | {"linger.ms": 1})
    with closing(Consumer(cluster | reading | {"enable.auto.commit": False})) as consumer:
        topic, partitions = app.names["predictions_topic"], range(traffic.size.shards)
        consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in partitions])
        # The first records open every connection, which is start-up and not latency.
        producer.produce(app.features, messages[0][2], "0")
        producer.produce(app.labels, None, "none")
        wait_for(lambda: consumer.poll(0.1))

        read_at, sent, received = np.zeros(events), 1, 1
        started = time.monotonic()
        while received < events:
            now = time.monotonic() - started
            if now > events / rate + 60:
                raise TimeoutError(f"only {received:,} of {events:,} predictions came")
            while sent < len(messages):
                is_label, key, value = messages[sent]
                if int(key) + is_label * traffic.size.delay > now * rate:
                    break
                producer.produce(app.labels if is_label else app.features, value, key)
                sent += 1
            producer.poll(0)
            rows = [int(message.key()) for message in consumer.consume(10_000, 0.001)]
            read_at[rows] = time.monotonic() - started
            received += len(rows)
    producer.flush()
    return (read_at - np.arange(events) / rate)[1:]


def flood(app: App, labels: int) -> None:
    """Send so many labels at once, for events that never came."""
    producer = Producer({"bootstrap.servers": app.names["brokers"], "linger.ms": 20})
    for number in range(labels):
        producer.produce(app.labels, b'{"id": "old-%d", "label": "c0"}' % number)
        if not number % 50_000:
            producer.flush()
    producer.flush()


def written(app: App) -> Written:
    """What the app's topics hold, if no snapshot has deleted any of it."""
    state = app.read(app.settings().state_topic)
    inputs = [*app.read(app.features), *app.read(app.labels)]
    # At a trickle each record is a batch of its own, and each entry is followed by a marker.
    sizes = (
        sum(len(each) + len(each.key() or b"") + overhead for each in messages)
        for messages, overhead in ((inputs, _BATCH_BYTES), (state, _BATCH_BYTES + _MARKER_BYTES))
    )
    return Written(*sizes)


def transactions(app: App) -> int:
    """How many the workers have committed, told apart by their entries' timestamps."""
    moments = sorted(each.timestamp()[1] for each in app.read(app.settings().state_topic))
    return 1 + int(np.count_nonzero(np.diff(moments) > _MILLISECONDS_A_TRANSACTION))


def state_start(app: App) -> int:
    """The first offset in the state topic. It moves on when a snapshot has been written."""
    request = {TopicPartition(app.settings().state_topic, 0): OffsetSpec.earliest()}
    (answer,) = app.admin.list_offsets(request).values()
    return answer.result().offset


def _is_ready(port: int) -> bool:
    with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/readyz", timeout=5):
        return True
    return False


def _owners(app: App) -> int:
    (answer,) = app.admin.describe_consumer_groups([app.names["app"]]).values()
    return sum(bool(member.assignment.topic_partitions) for member in answer.result().members)


def _committed(app: App) -> int:
    """How many input records the app has committed."""
    request = [ConsumerGroupTopicPartitions(app.names["app"])]
    (answer,) = app.admin.list_consumer_group_offsets(request).values()
    offsets = answer.result().topic_partitions
    return sum(each.offset for each in offsets if each.topic in (app.features, app.labels))
