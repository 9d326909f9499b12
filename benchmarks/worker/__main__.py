"""The worker on Apache Kafka: exactly once, with the journal and monitoring on.

A whole run takes about 7 minutes on Linux, once the kernels are compiled. The broker is the one in
TEST_KAFKA_BROKERS, or else a new one; its own CPU time is not counted for anyone.
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from benchmarks import streams
from benchmarks.worker import jobs, live
from benchmarks.worker.traffic import Size, backlog, generated, new_app, recorded
from testbed.broker import any_broker

RIVALS = {"miplosc": "bagging", "blend": "forest"}
"""The River model that each of ours is measured against."""
MODELS = ("wait", "miplosc", "twcdm", "blend")
SIZES = {
    "Usual": Size(),
    "1,000,000 events": Size(events=1_000_000),
    "Labels 100,000 events late": Size(events=200_000, delay=100_000),
    "2 features": Size(features=2),
    "80 features": Size(features=80, events=30_000),
    "1,000 features": Size(features=1000, events=5000),
    "20 classes": Size(classes=20, events=50_000),
    "100 classes": Size(classes=100, events=20_000),
    "1 stream": Size(streams=1),
    "1,000 streams": Size(streams=1000),
    "100,000 streams": Size(streams=100_000, events=200_000),
    "10 shards": Size(shards=10, events=200_000),
    "48 shards": Size(shards=48, events=200_000),
}
Rows = Iterator[Iterable[object]]


def quix(brokers: str, options: argparse.Namespace) -> Rows:
    """Against Quix Streams (at least once) with River, in CPU µs an event"""
    inputs = {"generated": generated(Size(events=60_000))}
    if options.data:
        stream = streams.load(options.data, "electricity")
        inputs[stream.name] = recorded(stream.x, stream.y)
    yield "Data", "Model", "Worker", "River's model", "Quix", "Quix, join alone", "Times as fast"
    for name, traffic in inputs.items():
        with backlog(brokers, traffic) as app:
            join = jobs.quix(app, traffic, "none").total
            for model in options.model:
                ours = jobs.worker(app, traffic, model).total
                theirs = jobs.quix(app, traffic, RIVALS[model]).total
                yield name, model, ours, RIVALS[model], theirs, join, theirs / ours


def stages(brokers: str, options: argparse.Namespace) -> Rows:
    """Where the worker's time goes, in CPU µs an event with its label"""
    traffic = generated(Size(events=200_000))
    models = [model for model in MODELS if model in options.model or model not in RIVALS]
    with backlog(brokers, traffic) as app:
        bare = jobs.bare_client(app, traffic)
        costs = [jobs.worker(app, traffic, model, stages=True) for model in models]
    yield "Stage", *models
    for stage in costs[0].stages:
        yield stage, *(cost.stages[stage] for cost in costs)
    yield "**Total**", *(cost.total for cost in costs)
    yield "Events a CPU-second", *(int(round(1e6 / cost.total, -3)) for cost in costs)
    yield "A bare client loop, for comparison", *[bare.total] * len(costs)


def sizes(brokers: str, options: argparse.Namespace) -> Rows:
    """One axis at a time, from 8 features, 2 classes, 4 streams, 1 shard and a delay of 1,000"""
    units = "µs an event", "peak MB"
    yield "Size", "Events", *(f"{model}, {unit}" for model in options.model for unit in units)
    for name, size in SIZES.items():
        traffic = generated(size)
        with backlog(brokers, traffic) as app:
            costs = [jobs.worker(app, traffic, model) for model in options.model]
        cells = [cell for cost in costs for cell in (cost.total, round(cost.peak_megabytes))]
        yield name, size.events, *cells


def pair(brokers: str, options: argparse.Namespace) -> Rows:
    """One worker against two, on a backlog in 2 shards; the broker shares their cores"""
    traffic = generated(Size(events=400_000, shards=2))
    yield "Model", "Workers", "Events a second", "CPU µs an event"
    for model in options.model:
        for count in (1, 2):
            with new_app(brokers, 2) as app, live.workers(app, model, count) as pids:
                wall, cpu = live.drain(app, traffic, pids)
            events = traffic.size.events
            yield model, count, int(round(events / wall, -3)), 1e6 * cpu / events


def latency(brokers: str, options: argparse.Namespace) -> Rows:
    """From producing an event to reading its committed prediction, in ms"""
    loads = {10_000: Size(events=200_000), 50: Size(events=400, delay=50)}
    yield "Model", "Events a second", "Median", "99th percentile", "Most", "CPU, % of a core"
    for model in options.model:
        for rate, size in loads.items():
            with new_app(brokers) as app, live.workers(app, model) as pids:
                before = live.cpu_seconds(pids)
                seconds = live.latencies(app, generated(size), rate)
                share = (live.cpu_seconds(pids) - before) * rate / size.events
                yield model, rate, *np.percentile(1000 * seconds, [50, 99, 100]), 100 * share
                if rate == min(loads):
                    yield model, "idle", "", "", "", 100 * live.idle_share(pids, seconds=5)


SECTIONS = {section.__name__: section for section in (quix, stages, sizes, pair, latency)}


def print_table(rows: Rows) -> None:
    for number, row in enumerate(rows):
        cells = [f"{cell:{_format(cell)}}" for cell in row]
        print(f"| {' | '.join(cells)} |", flush=True)
        if not number:
            print("|---" * len(cells) + "|")


def _format(cell: object) -> str:
    return ",.1f" if isinstance(cell, float) else "," if isinstance(cell, int) else ""


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.worker", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--model", nargs="+", choices=RIVALS, default=RIVALS)
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help="also race Quix on DIR/streams/electricity.csv"
    )
    options = parser.parse_args()
    with any_broker() as brokers:
        for name in options.only:
            print(f"\n{SECTIONS[name].__doc__}\n")
            print_table(SECTIONS[name](brokers, options))


if __name__ == "__main__":
    main()
