"""What monitoring takes of a real worker's CPU time, as it works through a backlog."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from unittest.mock import patch

from benchmarks.worker.traffic import Size, backlog, generated
from streamproc.kafka.metrics import Metrics, serve
from streamproc.monitoring.monitor import Monitor
from testbed.app import App, wait_for
from testbed.broker import any_broker
from testbed.prometheus import get

SIZES = {
    "8 features": Size(events=60_000),
    "2,000 features": Size(events=1000, features=2000, delay=200),
    "100,000 streams": Size(events=100_000, streams=100_000),
    "48 shards, 100 classes": Size(events=100_000, shards=48, classes=100, copartitioned=True),
}
SCRAPE_SECONDS = 5
_TIMED = ((Monitor, "run"), (Monitor, "grow"), (Metrics, "committed"), (Metrics, "between_rounds"))


def tables() -> Iterator[list]:
    gc.set_threshold(200_000)  # As in `streamproc run`.
    head = ["`miplosc`", "Worker, µs an event", "Of that, monitoring", "A scrape, ms", "Series"]
    rows = [[*head, f"Monitoring's share, scraped every {SCRAPE_SECONDS} s"]]
    with any_broker() as brokers:
        for name, size in SIZES.items():
            with backlog(brokers, generated(size)) as app:
                whole, ours, scrape, series = _measure(app, size)
            share = ours / whole + scrape / SCRAPE_SECONDS
            costs = 1e6 * whole / size.events, 1e6 * ours / size.events, 1000 * scrape
            rows.append([name, *costs, f"{series:,}", f"{share:.1%}"])
    yield rows


def _measure(app: App, size: Size) -> tuple[float, float, float, int]:
    spent: list[float] = []
    with ExitStack() as stack:
        for owner, name in _TIMED:
            stack.enter_context(patch.object(owner, name, _timed(getattr(owner, name), spent)))
        metrics = stack.enter_context(serve(app.settings(metrics_port=0)))
        first_commit: list[tuple[float, int]] = []
        committed = metrics.committed

        def note_start(shard, output) -> None:
            if not first_commit:  # That of a new shard's snapshot, so compiling is over.
                first_commit.append((time.process_time(), len(spent)))
            committed(shard, output)

        metrics.committed = note_start
        settings = {"model": "miplosc", "copartitioned": size.copartitioned}
        worker = stack.enter_context(app.running(metrics, **settings))
        wait_for(lambda: first_commit and worker.rounds.idle_seconds, seconds=900)
        started, calls = first_commit[0]
        whole, ours = time.process_time() - started, sum(spent[calls:])
        if metrics.report().counts["labels_joined"] != size.events:
            raise RuntimeError("the worker did not join every label")
        started = time.process_time()
        pages = [get(f"{metrics.url}/metrics")[1] for _ in range(3)]
        scrape = (time.process_time() - started) / len(pages)
    return whole, ours, scrape, pages[0].count("\nstreamproc_")


def _timed(function: Callable, spent: list[float]) -> Callable:
    def run(*arguments: object) -> object:
        started = time.thread_time()
        result = function(*arguments)
        spent.append(time.thread_time() - started)
        return result

    return run
