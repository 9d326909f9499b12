"""CPU time of the learners beside River's, in the pipeline and through the library.

A full run takes about three minutes. Each stream is cut to its first `--rows` rows.
"""

import os
import subprocess
import sys
import tempfile
import time
from statistics import geometric_mean

import numpy as np

import streamproc
from benchmarks import peers, streams
from benchmarks.streams import Stream
from streamproc.config import Settings
from streamproc.pipeline import Pipeline, warm_up
from streamproc.records.batch import Batch, Coded, Events, Labels, keys_of

BATCH = 4096
BAGGING, FOREST = "River bagging", "River ARF 10"
COMPARISONS = (
    ("wait", "pipeline", BAGGING),
    ("miplosc", "pipeline", BAGGING),
    ("blend", "pipeline", FOREST),
    ("miplosc", "library", BAGGING),
)
_COMPILE = """
import sys, time
from streamproc.config import Settings
from streamproc.pipeline import warm_up
start = time.process_time()
warm_up(Settings(model=sys.argv[1]))
print(time.process_time() - start)
"""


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


def in_pipeline(model: str, stream: Stream) -> float:
    """CPU seconds for the join, the learner and the scores."""
    pipeline, work = Pipeline(Settings(model=model)), batches(stream)
    start = time.process_time()
    for batch in work:
        pipeline.process(batch)
    return time.process_time() - start


def in_library(model: str, stream: Stream) -> float:
    """CPU seconds for a row a call, on the same rows and in the same loop as River's models."""
    classifier = getattr(streamproc, f"{model.title()}Classifier")
    peer = peers.Peer(model, "streamproc", lambda rows: peers.RiverModel(classifier(), rows))
    return in_loop(peer, stream)


def in_loop(peer: peers.Peer, stream: Stream) -> float:
    return peers.run(peer, stream, "raw").cpu_us_per_event * len(stream.y) / 1e6


def compile_seconds(model: str) -> float:
    """CPU seconds until the pipeline is ready, in a new process with an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        command = [sys.executable, "-c", _COMPILE, model]
        return float(subprocess.check_output(command, env=environment))


def main() -> None:
    parser = streams.parser(__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--model", action="append", choices=["wait", "miplosc", "blend"])
    arguments = parser.parse_args()
    chosen = [each for each in COMPARISONS if each[0] in (arguments.model or each)]
    rivals = [peer for peer in peers.PEERS if peer.name in {each[2] for each in chosen}]
    for model, _, _ in chosen:
        warm_up(Settings(model=model))

    columns = [f"`{model}`, {path}" for model, path, _ in chosen] + [peer.name for peer in rivals]
    print(f"| CPU, µs an event | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    measure = {"pipeline": in_pipeline, "library": in_library}
    table = []
    for name in streams.NAMES:
        stream = streams.load(arguments.data, name)
        stream = stream._replace(x=stream.x[: arguments.rows], y=stream.y[: arguments.rows])
        seconds = [measure[path](model, stream) for model, path, _ in chosen]
        seconds += [in_loop(peer, stream) for peer in rivals]
        table.append([1e6 * each / len(stream.y) for each in seconds])
        print(f"| {name} | {' | '.join(f'{each:.1f}' for each in table[-1])} |", flush=True)
    means = dict(zip(columns, map(geometric_mean, zip(*table, strict=True)), strict=True))
    print(f"| **Geometric mean** | {' | '.join(f'{each:.1f}' for each in means.values())} |\n")

    compiling = {model: compile_seconds(model) for model in {each[0] for each in chosen}}
    print("| Path | Against | Times as fast | Compiling once, CPU seconds |\n|---|---|---|---|")
    for column, (model, _, rival) in zip(columns, chosen, strict=False):
        ratio = means[rival] / means[column]
        print(f"| {column} | {rival} | {ratio:.1f} | {compiling[model]:.0f} |")


if __name__ == "__main__":
    main()
