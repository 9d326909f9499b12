"""The worker's tables. docs/speed.md says how to read each."""

import math
import time
from statistics import geometric_mean, median
from threading import Timer

import numpy as np

from benchmarks import streams
from benchmarks.worker import jobs, live
from benchmarks.worker.bench import RIVALS, Bench, Rows, thousands
from benchmarks.worker.traffic import Size, backlog, generated, new_app, recorded

USUAL = Size()
LONG = Size(events=10 * USUAL.events)
ALL_WAITING = LONG._replace(delay=LONG.events)
MANY_SHARDS = Size(shards=48, events=120_000)
SIZES = {
    "Usual": USUAL,
    "10 times as long": LONG,
    "The same, with every label after the last event": ALL_WAITING,
    "2 features": Size(features=2),
    "80 features": Size(features=80, events=20_000),
    "1,000 features": Size(features=1000, events=2500),
    "20 classes": Size(classes=20, events=20_000),
    "100 classes": Size(classes=100, events=6000),
    "1 stream": Size(streams=1),
    "100,000 streams": Size(streams=100_000, events=100_000),
    "10 shards": Size(shards=10),
    "48 shards": MANY_SHARDS,
}
TRICKLE_RATE = 20
PROJECTED_RATE = 1_000_000
PROJECTED_LOAD = 0.7
"""The share of its core that a worker is planned to use. The rest is for catching up."""


def quix(bench: Bench) -> Rows:
    """Against Quix Streams with River, in CPU µs an event with its label."""
    inputs = {
        "generated": bench.traffic(Size(events=120_000)),
        "generated, long": bench.traffic(Size(events=500_000)),
    }
    if bench.data:
        stream = streams.load(bench.data, "electricity")
        inputs[stream.name] = recorded(stream.x, stream.y)
    yield "Data", "Events", "Model", "Worker", "River's model", "Quix Streams", "Times as fast"
    costs = {model: [] for model in bench.headliners}
    for name, traffic in inputs.items():
        with backlog(bench.brokers, traffic) as app:
            for model in bench.headliners:
                # Our run is so short that one hiccup of the machine would decide it.
                ours = median(jobs.worker(app, traffic, model).total for _ in range(3))
                theirs = jobs.quix(app, traffic, RIVALS[model]).total
                costs[model].append((ours, theirs))
                yield name, traffic.size.events, model, ours, RIVALS[model], theirs, theirs / ours
    for model, pairs in costs.items() if len(inputs) > 1 else ():
        ours, theirs = map(geometric_mean, zip(*pairs, strict=True))
        yield "**Geometric mean**", "", model, ours, RIVALS[model], theirs, theirs / ours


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
    traffic = bench.traffic(Size(events=160_000, shards=2))
    events = traffic.size.events
    yield "Model", "Workers", "Events a second", "CPU µs an event"
    for model in bench.headliners:
        for count in (1, 2):
            with new_app(bench.brokers, 2) as app, live.workers(app, model, count) as pids:
                wall, cpu = live.drain(app, traffic, pids)
            yield model, count, thousands(events / wall), 1e6 * cpu / events


def latency(bench: Bench) -> Rows:
    """From producing an event to reading its committed prediction, in ms."""
    loads = {10_000: Size(events=120_000), 50: Size(events=250, delay=50)}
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


def trickle(bench: Bench) -> Rows:
    """What 20 events a second cost, each with a label."""
    yield (
        *("Model", "Shards", "CPU, % of a core", "Transactions a second"),
        *("99th percentile, ms", "State topic over inputs"),
    )
    for model in bench.headliners:
        for shards in (1, 48):
            traffic = bench.traffic(
                Size(events=600 if shards == 1 else 2400, delay=20, shards=shards)
            )
            seconds = traffic.size.events / TRICKLE_RATE
            with new_app(bench.brokers, shards) as app, live.workers(app, model) as pids:
                time.sleep(2)  # Each new shard writes a first snapshot.
                before, commits = live.written(app), live.transactions(app)
                cpu = live.cpu_seconds(pids)
                latency = np.percentile(1000 * live.latencies(app, traffic, TRICKLE_RATE), 99)
                share = 100 * (live.cpu_seconds(pids) - cpu) / seconds
                inputs, state = np.subtract(live.written(app), before)
                rate = (live.transactions(app) - commits) / seconds
            yield model, shards, share, rate, latency, state / inputs


def flood(bench: Bench) -> Rows:
    """The latency of 20 events a second, in ms, while many labels come at once."""
    yield "Model", "Labels", "Median", "Most"
    labels = round(500_000 * bench.scale)
    for model in bench.headliners:
        traffic = generated(Size(events=300, delay=20))
        with new_app(bench.brokers) as app, live.workers(app, model):
            sender = Timer(2, live.flood, [app, labels])
            sender.start()
            times = np.percentile(1000 * live.latencies(app, traffic, TRICKLE_RATE), [50, 100])
            sender.join()
        yield model, labels, *times


def sizing(bench: Bench) -> Rows:
    """Unit costs, and a projection from them to a million events a second."""
    columns = [_sizing(bench, model) for model in bench.headliners]
    yield "", *bench.headliners
    for name in columns[0] if columns else ():
        yield name, *(column[name] for column in columns)


def _sizing(bench: Bench, model: str) -> dict[str, float]:
    """Each unit cost is the difference between two backlogs that differ in that one respect."""

    def cost(size: Size) -> jobs.Cost:
        return bench.costs(size, [model])[0]

    # Only a long backlog fills the client's buffers, and outlasts a shard's one-time costs.
    event, _, megabytes = cost(LONG)
    crowded = Size(strangers=5)
    stranger = (cost(crowded).total - cost(USUAL).total) / crowded.strangers
    copartitioned = cost(MANY_SHARDS._replace(copartitioned=True)).total
    offer = (cost(MANY_SHARDS).total - copartitioned) / (MANY_SHARDS.shards - 1)
    waiting = (cost(ALL_WAITING).peak_megabytes - megabytes) / bench.scaled(ALL_WAITING).delay
    workers = math.ceil(PROJECTED_RATE * event / 1e6 / PROJECTED_LOAD)
    ceiling = thousands(1e6 * PROJECTED_LOAD / stranger)
    measured = {
        "an event with its label, µs": event,
        "a label for another worker's event, µs": stranger,
        "a label offered to one more shard, µs": offer,
        "an event with its label in 48 copartitioned shards, µs": copartitioned,
        "a worker with one shard, peak MB": round(megabytes),
        "a waiting event, bytes of peak memory": round(2**20 * waiting),
    }
    projected = {
        "copartitioned workers, each with a core and a shard": workers,
        "their memory with few events waiting, GB": workers * megabytes / 2**10,
        "more memory for each minute of label delay, GB": 60 * PROJECTED_RATE * waiting / 2**10,
        "the most events a second without `copartitioned`": ceiling,
    }
    return {f"Measured: {name}": value for name, value in measured.items()} | {
        f"**Projected**: {name}": value for name, value in projected.items()
    }


PARTS = {
    part.__name__: part for part in (quix, stages, sizes, latency, trickle, flood, pair, sizing)
}
