"""A worker's metrics and health. Shards are read only when someone asks."""

import logging
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import Event
from typing import NamedTuple

import numpy as np
from prometheus_client import CollectorRegistry, Metric, ProcessCollector

from streamproc.arrays import Float64s
from streamproc.config import Settings
from streamproc.kafka.metrics import samples
from streamproc.kafka.metrics.backlog import Backlogs, Progress
from streamproc.kafka.metrics.catalogue import Group, Sample, families
from streamproc.kafka.metrics.endpoints import listening
from streamproc.kafka.worker import Worker
from streamproc.kafka.worker.shard import Output, Shard
from streamproc.monitoring.report import Histogram, Report, combined

STALLED_SECONDS = 300
"""So long that compiling on a busy machine, or waiting for Kafka's client, is not a stall."""
FORFEIT_SECONDS = 30.0
_PATIENCE_SECONDS = 1.0
_ENOUGH_TO_JOIN = 200
_LATENCY_BOUNDS = (
    *(0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5),
    *(1.0, 2.5, 10.0, 60.0, 600.0, 3600.0, 86_400.0, math.inf),
)

log = logging.getLogger(__name__)


class Latencies:
    """A histogram that takes a whole batch at once."""

    def __init__(self) -> None:
        self._bounds = np.array(_LATENCY_BOUNDS)
        self._counts = np.zeros(len(self._bounds), np.int64)
        self._sum = 0.0

    def add(self, seconds: Float64s) -> None:
        self._counts += np.bincount(self._bounds.searchsorted(seconds), minlength=len(self._counts))
        # A producer's clock may be ahead of ours.
        self._sum += float(np.maximum(seconds, 0).sum())

    def histogram(self) -> Histogram:
        return Histogram(dict(zip(_LATENCY_BOUNDS, self._counts.tolist(), strict=True)), self._sum)


class _Reading(NamedTuple):
    report: Report
    samples: list[Sample]


class _View(NamedTuple):
    """What the worker's thread last saw. Other threads only read it."""

    readings: dict[int, _Reading]
    groups: list[Group]
    progress: dict[int, Progress]

    @property
    def reports(self) -> list[Report]:
        return [reading.report for reading in self.readings.values()]


class Metrics:
    """The worker's `Observer`, and Prometheus's collector."""

    def __init__(self, app: str) -> None:
        self.url = ""
        """Where it is served, without a path."""
        self.processing_latency = Latencies()
        self.event_latency = Latencies()
        self._app = app
        self._worker: Worker | None = None
        self._view = _View({}, [], {})
        self._backlogs = Backlogs()
        self._asked_at = 0.0
        self._warned: set[str] = set()
        self._fresh = Event()
        self._fresh.set()

    def committed(self, shard: Shard, output: Output) -> None:
        if len(output.event_times):
            now = time.time()
            self.processing_latency.add(now - output.read_at)
            stamped = output.event_times[output.event_times > 0] / 1000
            self.event_latency.add(now - stamped)
        self._backlogs.committed(shard, output)
        for warning in set(_warnings(shard)) - self._warned:
            self._warned.add(warning)
            log.warning("%s", warning)

    def between_rounds(self, worker: Worker) -> None:
        self._worker = worker
        if not self._fresh.is_set():
            self._view = self._read(worker)
            self._fresh.set()

    def report(self) -> Report | None:
        """The sum of the worker's shards, if it has any. For any thread but the worker's."""
        return combined(self._refresh().reports)

    def collect(self) -> Iterable[Metric]:
        view = self._refresh()
        own = [
            Sample("ready", self.unready() is None),
            Sample("processing_latency_seconds", self.processing_latency.histogram()),
            Sample("event_latency_seconds", self.event_latency.histogram()),
            *samples.of_classes(view.reports),
        ]
        groups: list[Group] = [({}, own), *view.groups]
        if self._worker and self._worker.rounds:
            groups += self._backlogs.groups(self._worker.rounds.watch.admin, view.progress)
        return families(({"app": self._app, **labels}, group) for labels, group in groups)

    def unhealthy(self) -> str | None:
        """Only a loop that has stopped turning is mended by a restart."""
        silence = time.monotonic() - self._worker.alive_at if self._worker else 0
        return (
            f"the worker has been stuck for {silence:.0f} s" if silence > STALLED_SECONDS else None
        )

    def unready(self) -> str | None:
        return self.unhealthy() or (self._worker.problem() if self._worker else "starting")

    def _refresh(self) -> _View:
        """Ask for fresh figures. If the worker is held up, the last ones do for a while."""
        if self._fresh.is_set():
            self._asked_at = time.monotonic()
            self._fresh.clear()
        is_fresh = self._fresh.wait(_PATIENCE_SECONDS)
        # By then its shards may be another worker's, and would count twice.
        is_void = not is_fresh and time.monotonic() - self._asked_at > FORFEIT_SECONDS
        return _View({}, [], {}) if is_void else self._view

    def _read(self, worker: Worker) -> _View:
        view = _View({}, [({}, list(_ownership(worker)))], self._backlogs.read(worker))
        for number, shard in worker.shards.items():
            # What is not yet committed may be undone, and a counter must not go back.
            reading = self._view.readings.get(number) if shard.output else _reading(shard)
            if reading:
                view.readings[number] = reading
                view.groups.append(({"shard": str(number)}, reading.samples))
        return view


def _warnings(shard: Shard) -> Iterator[str]:
    """Mistakes that are worth a line in the log, for those who have no alerts yet."""
    if shard.pipeline.labels_come_at_once:
        yield (
            "the label delay is near zero. If labels really come later, stamp each with the "
            "time at which it became known: otherwise the accuracy shown is too high"
        )
    join, labels = shard.pipeline.join, shard.ledger.counts["labels_read"]
    if min(join.arrivals, labels) >= _ENOUGH_TO_JOIN and not join.counts()["labels_joined"]:
        yield "no label has found its event, so nothing is learned; `streamproc check` says why"


def _reading(shard: Shard) -> _Reading:
    report = shard.pipeline.report()
    return _Reading(report, list(samples.of_shard(shard, report)))


def _ownership(worker: Worker) -> Iterator[Sample]:
    recovering = worker.rounds.holdings.recovering if worker.rounds else {}
    owned = {"running": worker.shards, "recovering": recovering, "halted": worker.halted}
    return (Sample("shards", len(shards), {"status": status}) for status, shards in owned.items())


@contextmanager
def serve(settings: Settings) -> Iterator[Metrics]:
    """Serve /metrics, /healthz and /readyz for the worker that is given this observer."""
    metrics, registry = Metrics(settings.app), CollectorRegistry()
    registry.register(metrics)
    ProcessCollector(namespace="streamproc", registry=registry)
    checks = {"/healthz": metrics.unhealthy, "/readyz": metrics.unready}
    with listening(settings, registry, checks) as metrics.url:
        yield metrics
