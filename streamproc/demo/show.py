"""The demo: a broker, a worker and the simulated workshop, all in this process."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from threading import Event
from typing import NamedTuple

from streamproc.config import Settings
from streamproc.demo.feed import Feed
from streamproc.errors import StreamprocError
from streamproc.kafka.builtin_broker import builtin_broker
from streamproc.kafka.metrics import Metrics, serve
from streamproc.kafka.worker import Worker
from streamproc.monitoring.report import Report

RATE = 5000
LABEL_DELAY_SECONDS = 1
SECONDS_BETWEEN_DRIFTS = 11

_TICK = 0.25
_TICKS_IN_A_RATE = 8
_MOST_AHEAD = RATE // 2
"""On a slow machine the workshop waits for the worker: the built-in broker drops old records."""
_KEPT = {"model", "shadow_models", "models", "balance", "seed", "metrics_host", "metrics_port"}
"""Of the user's settings. The rest describe their cluster and messages, and not the demo's."""


class Status(NamedTuple):
    seconds: float
    rate: float
    """Events predicted a second, lately."""
    latency: float | None
    """The mean seconds from sending an event to committing its prediction."""
    report: Report


class Demo:
    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self.metrics = metrics
        self._worker = Worker(settings, metrics, durable=False)
        self._feed = Feed(
            settings, RATE, delay=LABEL_DELAY_SECONDS, drift_every=SECONDS_BETWEEN_DRIFTS
        )
        self._jobs: list[Future[None]] = []

    def run(self, seconds: float, stop: Event) -> Generator[Status, None, None]:
        """Say how it goes, a few times a second. The last status covers all that was sent."""
        finished = Event()
        with ThreadPoolExecutor(2, "demo") as pool, ExitStack() as stack:
            stack.callback(finished.set)
            self._jobs = [pool.submit(self._worker.run, finished)]
            for _ in self._ticks(lambda: bool(self._worker.shards) or stop.is_set()):
                pass
            if not stop.is_set():
                stack.callback(stop.set)
                self._jobs.append(pool.submit(self._feed.run, stop, seconds, self._most_events))
                yield from self._watch(seconds)

    def _watch(self, seconds: float) -> Iterator[Status]:
        started = time.monotonic()
        marks = deque([(started, 0)], _TICKS_IN_A_RATE)
        for _ in self._ticks(lambda: self._jobs[-1].done() and self._has_caught_up()):
            now, report = time.monotonic(), self.metrics.report()
            if report:
                predicted, (then, before) = report.counts["events_predicted"], marks[0]
                marks.append((now, predicted))
                latency = self.metrics.event_latency.histogram().mean
                rate = (predicted - before) / (now - then)
                yield Status(min(now - started, seconds), rate, latency, report)

    def _ticks(self, is_done: Callable[[], bool]) -> Iterator[None]:
        """Until one tick after `is_done`. What fails on another thread is raised here."""
        done = False
        while not done:
            done = is_done()
            time.sleep(_TICK)
            for job in self._jobs:
                if job.done():
                    job.result()
            if self._worker.halted:
                raise StreamprocError(self._worker.problem())
            yield

    def _has_caught_up(self) -> bool:
        return self._read("events") + self._read("labels") >= self._feed.events + self._feed.labels

    def _most_events(self) -> int:
        return self._read("events") + _MOST_AHEAD

    def _read(self, kind: str) -> int:
        shard = self._worker.shards.get(0)
        counts = shard.ledger.counts if shard else {}
        return counts.get(f"{kind}_read", 0) + counts.get(f"{kind}_lost", 0)


def demo_settings(given: Settings) -> Settings:
    """The user's choice of models and of the metrics' address, and otherwise the defaults."""
    kept = {name: getattr(given, name) for name in _KEPT & given.model_fields_set}
    # Unlike the constructor, this does not read the environment.
    return Settings.model_construct(app="demo", shards=1, **kept)


@contextmanager
def staged(settings: Settings) -> Iterator[Demo]:
    """A demo that is ready to run, with its broker up and its metrics served."""
    inputs = *settings.features_topic, settings.labels_topic
    outputs = settings.predictions_topic, settings.dead_letters_topic, settings.incidents_topic
    with (
        serve(settings) as metrics,
        builtin_broker([*inputs, *outputs, settings.state_topic]) as address,
    ):
        yield Demo(settings.model_copy(update={"brokers": address}), metrics)
