"""The worker's tables. docs/speed.md says how to read each."""

import math

import numpy as np

from benchmarks import streams
from benchmarks.worker import jobs, live
from benchmarks.worker.bench import RIVALS, Bench, Rows, thousands
from benchmarks.worker.traffic import Size, backlog, new_app, recorded

USUAL = Size()
ALL_WAITING = Size(events=300_000, delay=300_000)
MANY_SHARDS = Size(shards=48, events=150_000)
SIZES = {
    "Usual": USUAL,
    "10 times as long": Size(events=10 * USUAL.events),
    "Every label after the last event": ALL_WAITING,
    "2 features": Size(features=2),
    "80 features": Size(features=80, events=20_000),
    "1,000 features": Size(features=1000, events=3000),
    "20 classes": Size(classes=20, events=20_000),
    "100 classes": Size(classes=100, events=10_000),
    "1 stream": Size(streams=1),
    "100,000 streams": Size(streams=100_000, events=120_000),
    "10 shards": Size(shards=10, events=100_000),
    "48 shards": MANY_SHARDS,
}
PROJECTED_RATE = 1_000_000
PROJECTED_LOAD = 0.7
"""The share of its core that a worker is planned to use. The rest is for catching up."""


def quix(bench: Bench) -> Rows:
    """Against Quix Streams with River, in CPU µs an event with its label."""
    inputs = {"generated": bench.traffic(Size(events=120_000))}
    if bench.data:
        stream = streams.load(bench.data, "electricity")
        inputs[stream.name] = recorded(stream.x, stream.y)
    yield "Data", "Events", "Model", "Worker", "River's model", "Quix Streams", "Times as fast"
    for name, traffic in inputs.items():
        with backlog(bench.brokers, traffic) as app:
            for model in bench.headliners:
                ours = jobs.worker(app, traffic, model).total
                theirs = jobs.quix(app, traffic, RIVALS[model]).total
                yield name, traffic.size.events, model, ours, RIVALS[model], theirs, theirs / ours


def stages(bench: Bench) -> Rows:
    """Where the worker's time goes, in CPU µs an event with its label."""
    traffic = bench.traffic(Size(events=120_000))
    with backlog(bench.brokers, traffic) as app:
        bare = jobs.bare_client(app, traffic)
        costs = [jobs.worker(app, traffic, model, stages=True) for model in bench.models]
    yield "Stage", *bench.models
    for stage in costs[0].stages:
        yield stage, *(cost.stages[stage] for cost in costs)
    yield "**Total**", *(cost.total for cost in costs)
    yield "Events a CPU-second", *(thousands(1e6 / cost.total) for cost in costs)
    yield "The bare client, for comparison", *[bare.total] * len(costs)


def sizes(bench: Bench) -> Rows:
    """One axis at a time, in CPU µs an event and peak memory."""
    # `wait` is `miplosc` with two of its steps left out.
    models = [model for model in bench.models if model != "wait"]
    yield "Size", "Events", *(f"`{model}`, {unit}" for model in models for unit in ("µs", "MB"))
    for name, size in SIZES.items():
        cells = [(cost.total, round(cost.peak_megabytes)) for cost in bench.costs(size, models)]
        yield name, bench.scaled(size).events, *(cell for pair in cells for cell in pair)


def pair(bench: Bench) -> Rows:
    """One worker against two, on a backlog in 2 shards. The broker shares their cores."""
    traffic = bench.traffic(Size(events=200_000, shards=2))
    events = traffic.size.events
    yield "Model", "Workers", "Events a second", "CPU µs an event"
    for model in bench.headliners:
        for count in (1, 2):
            with new_app(bench.brokers, 2) as app, live.workers(app, model, count) as pids:
                wall, cpu = live.drain(app, traffic, pids)
            yield model, count, thousands(events / wall), 1e6 * cpu / events


def latency(bench: Bench) -> Rows:
    """From producing an event to reading its committed prediction, in ms."""
    loads = {10_000: Size(events=150_000), 50: Size(events=250, delay=50)}
    times = "Median", "99th percentile", "Most"
    yield "Model", "Events a second", *times, "Took a snapshot", "CPU, % of a core"
    for model in bench.headliners:
        for rate, size in loads.items():
            traffic = bench.traffic(size)
            with new_app(bench.brokers) as app, live.workers(app, model) as pids:
                cpu, start = live.cpu_seconds(pids), live.state_start(app)
                times = np.percentile(1000 * live.latencies(app, traffic, rate), [50, 99, 100])
                share = (live.cpu_seconds(pids) - cpu) * rate / traffic.size.events
                snapshot = "yes" if live.state_start(app) > start else "no"
                yield model, rate, *times, snapshot, 100 * share
                if rate == min(loads):
                    yield model, "idle", *"----", 100 * live.idle_share(pids, seconds=4)


def sizing(bench: Bench) -> Rows:
    """Unit costs, and a projection from them to a million events a second."""
    columns = [_sizing(bench, model) for model in bench.headliners]
    yield "", *bench.headliners
    for name in columns[0] if columns else ():
        yield name, *(column[name] for column in columns)


def _sizing(bench: Bench, model: str) -> dict[str, float]:
    """Each unit cost is the difference between two backlogs that differ in that one respect."""
    crowded, apart = Size(strangers=5), MANY_SHARDS._replace(copartitioned=True)
    usual, with_strangers, shared, copartitioned, waiting = (
        bench.costs(size, [model])[0] for size in (USUAL, crowded, MANY_SHARDS, apart, ALL_WAITING)
    )
    more_shards = MANY_SHARDS.shards - 1
    stranger = (with_strangers.total - usual.total) / crowded.strangers
    shard_megabytes = (copartitioned.peak_megabytes - usual.peak_megabytes) / more_shards
    waiting_megabytes = waiting.peak_megabytes - usual.peak_megabytes
    waiting_bytes = 2**20 * waiting_megabytes / bench.scaled(ALL_WAITING).delay
    workers = math.ceil(PROJECTED_RATE * usual.total / 1e6 / PROJECTED_LOAD)
    return {
        "Measured: an event with its label, µs": usual.total,
        "Measured: a label for another worker's event, µs": stranger,
        "Measured: a label offered to one more shard, µs": (shared.total - copartitioned.total)
        / more_shards,
        "Measured: an event with its label in 48 copartitioned shards, µs": copartitioned.total,
        "Measured: a worker with one shard, MB": round(usual.peak_megabytes),
        "Measured: one more shard, MB": shard_megabytes,
        "Measured: a waiting event, in peak memory, bytes": round(waiting_bytes),
        "**Projected**: copartitioned workers, each with a core and a shard": workers,
        "**Projected**: their memory with no event waiting, GB": (
            workers * usual.peak_megabytes / 2**10
        ),
        "**Projected**: more memory for each minute of label delay, GB": (
            60 * PROJECTED_RATE * waiting_bytes / 2**30
        ),
        "**Projected**: the most events a second without `copartitioned`": thousands(
            1e6 * PROJECTED_LOAD / stranger
        ),
    }


PARTS = {part.__name__: part for part in (quix, stages, sizes, latency, pair, sizing)}
