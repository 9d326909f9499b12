"""A worker on a long backlog, most of whose labels never come: its memory and its state topic."""

import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import orjson
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from benchmarks.markdown import table
from benchmarks.state.memory import MEGABYTE, take_peak
from testbed.app import App
from testbed.broker import JarBroker

PROMPT_DELETION = {"log.retention.check.interval.ms": 500, "log.initial.task.delay.ms": 0}
"""By default a broker keeps deleted records on its disk for up to five minutes."""
_PARTS = 5
_LABEL_EVERY = 20
_DELAY = 1000


def report(broker: JarBroker, events: int) -> str:
    app = App(broker.address)
    command = app.command("run", "--model=miplosc", "--metrics-port=0")
    topic = broker.folder / "data" / f"{app.settings().state_topic}-0"
    rows = []
    with ThreadPoolExecutor() as pool, subprocess.Popen(command) as worker:
        try:
            sending = pool.submit(_send, app, events)
            positions = _positions(app)
            for part in range(1, _PARTS + 1):
                largest, until = 0, events * part // _PARTS
                while next(positions) < until:
                    if worker.poll() is not None or (sending.done() and sending.exception()):
                        raise RuntimeError("the worker or the producer failed")
                    largest = max(largest, _size(topic))
                peaks = (f"{size / MEGABYTE:.0f}" for size in (take_peak(worker.pid), largest))
                rows.append([f"{until:,}", *peaks])
        finally:
            worker.terminate()
    return table(["Events so far", "Worker's peak memory, MB", "State topic's peak, MB"], rows)


def _send(app: App, events: int) -> None:
    x = np.random.default_rng(0).normal(size=(10_007, 8)).round(3).tolist()
    readings = [orjson.dumps(dict(zip("stuvwxyz", row, strict=True)))[1:] for row in x]
    producer = Producer({"bootstrap.servers": app.names["brokers"], "enable.idempotence": True})
    for id in range(events):
        producer.produce(app.features, b'{"id":%d,%b' % (id, readings[id % len(x)]))
        if id >= _DELAY and id % _LABEL_EVERY == 0:
            row = x[(id - _DELAY) % len(x)]
            producer.produce(app.labels, b'{"id":%d,"label":%d}' % (id - _DELAY, row[0] > row[1]))
        if id % 50_000 == 0:
            producer.flush()
    producer.flush()


def _positions(app: App) -> Iterator[int]:
    """The group's offset in the features, five times a second."""
    config = {"bootstrap.servers": app.names["brokers"], "group.id": app.names["app"]}
    with closing(Consumer({**config, "isolation.level": "read_uncommitted"})) as consumer:
        while True:
            time.sleep(0.2)
            with suppress(KafkaException):  # A new broker has no coordinator yet.
                yield consumer.committed([TopicPartition(app.features, 0)], 60)[0].offset


def _size(folder: Path) -> int:
    size = 0
    for segment in folder.glob("*.log"):
        with suppress(FileNotFoundError):
            size += segment.stat().st_size
    return size
