"""One worker with default settings, capped at the manifest's memory, through bursts of junk."""

import itertools
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from confluent_kafka import Consumer, TopicPartition

from benchmarks.markdown import table
from benchmarks.state.memory import resident, take_peak
from streamproc.kafka.state.reader import end_offset
from testbed.app import App

CAP = 2 * 2**30
_USUAL, _DELAY = 100_000, 100
_FIELDS = "stuvwxyz"


class _Plant:
    def __init__(self, app: App) -> None:
        self.app, self.ids, self.random = app, itertools.count(), np.random.default_rng(0)

    def event(self, **more: object) -> dict:
        values = self.random.normal(size=len(_FIELDS)).round(3).tolist()
        return {"id": next(self.ids), **dict(zip(_FIELDS, values, strict=True)), **more}

    def events(self, extras: Iterator[dict]) -> Iterator[tuple]:
        return ((self.app.features, self.event(**more)) for more in extras)

    def labelled(self, count: int, name=lambda event: "worn" if event["s"] > 0 else "ok", **more):
        events = [self.event(**more) for _ in range(count)]
        for event, due in itertools.zip_longest(events, [None] * _DELAY + events):
            yield from [(self.app.features, event)] if event else ()
            yield from [(self.app.labels, {"id": due["id"], "label": name(due)})] if due else ()

    def phases(self, waiting: int) -> dict[str, Iterator[tuple]]:
        wide = {f"wide{n}": 1 for n in range(4000)}
        return {
            "The first labels": self.labelled(20_000),
            f"{waiting:,} events with no label": self.events(itertools.repeat({}, waiting)),
            "Usual traffic": self.labelled(_USUAL),
            "300 labels, each of a new class": self.labelled(300, lambda e: f"a{e['id']}"),
            "300 new classes, 5 times each": self.labelled(1500, lambda e: f"b{e['id'] // 5}"),
            "300 junk labels with no event": (
                (self.app.labels, {"id": f"none{n}", "label": f"c{n}"}) for n in range(300)
            ),
            "1,200 events, each with a new field": self.events({f"f{n}": 1} for n in range(1200)),
            "4,000 events with 4,000 new fields": self.events(itertools.repeat(wide, 4000)),
            "260,000 junk streams": self.events({"stream": f"j{n}"} for n in range(260_000)),
            "Healing": self.labelled(40_000),
            "Usual traffic again": self.labelled(_USUAL),
            "A new machine, field and class": self.labelled(
                2000, lambda _: "burnt", stream="new", heat=9
            ),
        }


def report(brokers: str, waiting: int) -> str:
    app, rows = App(brokers, shards=None, model="blend"), []
    phases = _Plant(app).phases(waiting)
    with _worker(app) as worker:
        for name, records in phases.items():
            before, spent = end_offset(app.admin, app.features, 0), _cpu_seconds(worker.pid)
            app.send(records)
            events = end_offset(app.admin, app.features, 0) - before
            _await_commit(app, worker)
            cost = (_cpu_seconds(worker.pid) - spent) * 1e6 / events if events > 20_000 else ""
            rows.append([name, f"{take_peak(worker.pid) / 2**20:,.0f}", cost])
    with _worker(app) as worker:
        app.send(_Plant(app).events(iter([{"id": "last", "stream": "new", "heat": 9}])))
        _await_commit(app, worker)
        rows.append(["A restart", f"{take_peak(worker.pid) / 2**20:,.0f}", ""])
    pipeline, ledger, _ = app.stored()[0]
    streams = sum(map(bool, pipeline.vocabulary.streams.names))
    return (
        table(["Phase", "Peak memory, MiB", "CPU µs an event"], rows)
        + f"\n\nAt the end it has {pipeline.shape.width} features, {streams} streams and the "
        f"classes {', '.join(pipeline.classes)}. {pipeline.join.waiting:,} events wait, and there "
        f"were {ledger.counts['events_dead'] + ledger.counts['labels_dead']} dead letters."
    )


@contextmanager
def _worker(app: App) -> Iterator[subprocess.Popen]:
    worker = subprocess.Popen(app.command("run", "--metrics-port=0"))
    try:
        yield worker
    finally:
        worker.terminate()
        worker.wait()


def _await_commit(app: App, worker: subprocess.Popen) -> None:
    """Kill a worker that passes the cap, as Kubernetes would."""
    ends = {topic: end_offset(app.admin, topic, 0) for topic in (app.features, app.labels)}
    config = {"bootstrap.servers": app.names["brokers"], "group.id": app.names["app"]}
    with closing(Consumer(config | {"isolation.level": "read_uncommitted"})) as group:
        while any(
            each.offset < ends[each.topic]
            for each in group.committed([TopicPartition(topic, 0) for topic in ends])
        ):
            if worker.poll() is not None or resident(worker.pid) > CAP:
                worker.kill()
                raise SystemExit("the worker exited, or took more memory than the cap")
            time.sleep(0.02)


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
