"""CPU time of the learners beside River's and MOA's, in the pipeline and through the library.

A full run takes about two minutes. MOA needs a JDK, and its jar is fetched into .cache/ with pip.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from benchmarks import moa, peers, streams
from benchmarks.markdown import table
from benchmarks.streams import Stream
from benchmarks.worker.traffic import Size, generated
from streamproc import MiploscClassifier
from streamproc.config import Settings
from streamproc.pipeline import Pipeline
from streamproc.records.batch import Batch, Coded, Events, Labels, keys_of
from streamproc.warming import warm_up

BATCH = 4096
MODELS = ("wait", "miplosc", "blend")
BAGGING, FOREST, MOA = "River bagging", "River ARF 10", "MOA bagging"
LIBRARY = "`miplosc`, a row a call"
COMPARISONS = (
    ("`wait`", BAGGING),
    ("`wait`", MOA),
    ("`miplosc`", BAGGING),
    ("`blend`", FOREST),
    (LIBRARY, BAGGING),
)
SIZES = ((2, 2), (10, 2), (100, 2), (1000, 2), (10, 10), (10, 100))
"""Features and classes."""
SIZED_ROWS = 6000
_COMPILE = """
import sys, time
from streamproc.config import Settings
from streamproc.warming import warm_up
start = time.process_time()
warm_up(Settings(model=sys.argv[1]))
print(time.process_time() - start)
"""


class Cost(NamedTuple):
    cpu_us_per_event: float
    megabytes: float
    """Of the model's state at the end."""


def batches(stream: Stream) -> list[Batch]:
    """The stream's records in the order of `streams.schedule`."""
    rows, is_label = map(np.array, zip(*streams.schedule(len(stream.y)), strict=True))
    keys, times = keys_of([str(row) for row in range(len(stream.y))]), np.zeros_like(stream.y)
    names = np.array([f"x{column:04}" for column in range(stream.x.shape[1])])
    texts = {
        str(names[column]): Coded.of([f"level {code:.0f}" for code in stream.x[:, column]])
        for column in np.flatnonzero(stream.categorical)
    }
    numeric = ~stream.categorical
    numbers = np.ascontiguousarray(stream.x[:, numeric])
    one_stream = Coded.of([stream.name] * len(keys))
    events = Events(keys, times, times, one_stream, names[numeric].tolist(), numbers, texts)
    labels = Labels(keys, times, Coded.of([str(label) for label in stream.y]))
    whole = Batch(is_label, events, labels.take(rows[is_label]))
    return [whole.take(slice(start, start + BATCH)) for start in range(0, len(rows), BATCH)]


def in_pipeline(model: str, stream: Stream) -> Cost:
    """The join, the learner and the scores."""
    pipeline, work = Pipeline(Settings(model=model)), batches(stream)
    start = time.process_time()
    for batch in work:
        pipeline.process(batch)
    seconds = time.process_time() - start
    size = sum(array.nbytes for array in pipeline.models[model].state().values())
    return Cost(1e6 * seconds / len(stream.y), size / 1e6)


def in_loop(name: str, stream: Stream) -> float:
    """CPU µs an event, a row a call. The library gets the same rows and loop as River's models."""
    ours = peers.Peer(LIBRARY, "", lambda rows: peers.RiverModel(MiploscClassifier(), rows))
    peer = next(each for each in (ours, *peers.PEERS) if each.name == name)
    return peers.run(peer, stream, "raw").cpu_us_per_event


def compile_seconds(model: str) -> float:
    """CPU seconds until the pipeline is ready, in a new process with an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        command = [sys.executable, "-c", _COMPILE, model]
        return float(subprocess.check_output(command, env=environment))


def on_streams(loaded: Sequence[Stream], models: Sequence[str]) -> str:
    times: dict[str, list[float]] = {}
    for stream in loaded:
        print(stream.name, file=sys.stderr)
        for model in models:
            times.setdefault(f"`{model}`", []).append(in_pipeline(model, stream).cpu_us_per_event)
        for name in (LIBRARY, BAGGING, FOREST):
            times.setdefault(name, []).append(in_loop(name, stream))
    if moa.can_run():
        times[MOA] = moa.cpu_us_per_event(loaded)
    else:
        print(f"{MOA} is left out, since there is no `javac` on the PATH", file=sys.stderr)
    means = {name: geometric_mean(column) for name, column in times.items()}
    names = [*(stream.name for stream in loaded), "**Geometric mean**"]
    columns = ([f"{each:.1f}" for each in (*times[name], means[name])] for name in times)
    ratios = [
        [ours, rival, f"{means[rival] / means[ours]:.1f}"]
        for ours, rival in COMPARISONS
        if {ours, rival} <= means.keys()
    ]
    by_stream = table(["CPU, µs an event", *times], zip(names, *columns, strict=True))
    return f"{table(['Ours', 'Against', 'Times as fast'], ratios)}\n\n{by_stream}"


def by_size(models: Sequence[str]) -> str:
    rows = []
    for features, classes in SIZES:
        print(f"{features} features, {classes} classes", file=sys.stderr)
        _, x, y = generated(Size(SIZED_ROWS, features, classes))
        stream = Stream("generated", x, y, np.zeros(features, np.bool_))
        costs = [in_pipeline(model, stream) for model in models]
        cells = [f"{cost.cpu_us_per_event:.1f} ({cost.megabytes:.2f} MB)" for cost in costs]
        rows.append([f"{features:,}", str(classes), *cells, f"{in_loop(BAGGING, stream):.0f}"])
    head = ["Features", "Classes", *(f"`{model}`" for model in models), BAGGING]
    title = f"CPU, µs an event, on {SIZED_ROWS:,} generated rows, and the model's size at the end:"
    return f"{title}\n\n{table(head, rows)}"


def compiling(models: Sequence[str]) -> str:
    rows = [[f"`{model}`", f"{compile_seconds(model):.0f}"] for model in models if model != "wait"]
    return table(["Pipeline with", "Compiling once, CPU seconds"], rows)


def main() -> None:
    parser = streams.parser(__doc__, streams.FILES)
    parser.add_argument("--rows", type=int, default=50_000, help="the most from each stream")
    parser.add_argument("--model", action="append", choices=MODELS, help="default: all")
    parser.add_argument("--part", action="append", choices=["streams", "sizes", "compiling"])
    arguments = parser.parse_args()
    models, rows = arguments.model or MODELS, slice(arguments.rows)
    whole = [streams.load(arguments.data, name) for name in streams.NAMES]
    loaded = [stream._replace(x=stream.x[rows], y=stream.y[rows]) for stream in whole]
    for model in {*models, "miplosc"}:
        warm_up(Settings(model=model))
    parts = {
        "streams": lambda: on_streams(loaded, models),
        "sizes": lambda: by_size(models),
        "compiling": lambda: compiling(models),
    }
    for part in arguments.part or parts:
        print(parts[part](), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
