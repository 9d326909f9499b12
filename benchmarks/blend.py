"""Prints the tables of docs/blend.md: what each part adds, other streams, and rare classes.

A full run takes about five minutes, four of them for the ablation.
"""

from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
from river import datasets
from river.datasets import synth

from benchmarks import peers, streams, unseen
from benchmarks.markdown import table
from benchmarks.streams import Stream
from streamproc.config import Settings
from streamproc.evaluation.frames import Result, evaluate
from streamproc.learners.blend.learner import PARTS

RARE_SHARE = 0.035
_THINNED = ("electricity", "weather", "insects_gradual", "hyperplane", "rbf", "sea", "sine")


def protocol(stream: Stream) -> dict[str, int]:
    """The usual warm-up and delay, or a tenth of the rows each on a short stream."""
    if len(stream.y) < 5000:
        return {"warmup": len(stream.y) // 10, "delay": len(stream.y) // 10}
    return {"warmup": streams.WARMUP, "delay": streams.DELAY}


def run(stream: Stream, model: str = "blend", without: Sequence[str] = (), **options) -> Result:
    frame = pd.DataFrame(stream.x).add_prefix("x")
    for column in frame.columns[stream.categorical]:
        frame[column] = frame[column].map("level {:.0f}".format)
    if stream.name.startswith(unseen.DEVICES):
        options["stream"] = "x0"
    settings = Settings(models={"blend": {"without": without}})
    options = protocol(stream) | options
    return evaluate(frame.assign(label=stream.y), model, settings=settings, **options)


def steady_streams() -> list[Stream]:
    """Intricate rules that do not drift, which the twelve streams hardly have."""
    rules = synth.RandomTree(
        3, 1, n_classes=4, n_num_features=5, n_cat_features=3, max_tree_depth=6, first_leaf_level=3
    )
    tree = unseen.from_river("random tree", rules)._replace(categorical=np.arange(8) >= 5)
    return [tree, unseen.from_river("image segments", datasets.ImageSegments())]


def ablation(data: Path, seeds: int) -> str:
    loaded = [streams.load(data, name) for name in streams.NAMES]
    pair = [data / "twcdm" / f"{name}.arff" for name in ("s1", "s3")]
    steady = steady_streams()

    def measure(without: Sequence[str]) -> tuple[np.ndarray, np.ndarray, float]:
        settings = Settings(models={"blend": {"without": without}})
        each = [[run(s, without=without, seed=seed) for seed in range(seeds)] for s in loaded]
        two = evaluate(pair, settings=settings, warmup=200, delay=0).accuracy
        still = np.mean([run(stream, without=without).accuracy for stream in steady])
        accuracy = np.array([[100 * result.accuracy for result in row] for row in each])
        cost = geometric_mean(min(result.cpu_us_per_event for result in row) for row in each)
        return accuracy.mean(axis=1), 100 * np.array([two, still]), cost

    whole, whole_others, whole_cost = measure(())
    rows = [["Nothing", whole.mean(), "", *whole_others, f"{whole_cost:.1f}"]]
    for part in (part for part in PARTS if part != "fallback"):
        accuracy, others, cost = measure((part,))
        change = accuracy - whole
        worst = f"{change.min():+.2f}, {streams.NAMES[change.argmin()]}"
        changes = f"{change.mean():+.2f}", worst, *map("{:+.2f}".format, others - whole_others)
        rows.append([f"`{part}`", *changes, f"{cost - whole_cost:+.1f}"])
    head = ["Without", "Mean of 12 streams", "Largest loss", "s1-s3", "Steady rules", "µs an event"]
    return table(head, rows)


def _peer_accuracy(peer: peers.Peer, stream: Stream) -> float:
    model, hits = peer.make(stream._replace(x=peers.standardised(stream.x))), []
    for row, labelled in streams.schedule(len(stream.y), **protocol(stream)):
        if labelled:
            model.learn(row)
        else:
            hits.append(model.predict(row)[0] == stream.y[row])
    return 100 * np.mean(hits[protocol(stream)["warmup"] :])


def other_streams(data: Path, _: int) -> str:
    rivals = [peer for peer in peers.PEERS if peer.library == "river"]
    reordered = (unseen.shuffled(streams.load(data, name)) for name in ("electricity", "rialto"))
    rows = []
    for stream in (*unseen.streams(), *reordered):
        ours, theirs = run(stream), {peer.name: _peer_accuracy(peer, stream) for peer in rivals}
        best = max(theirs, key=theirs.get)
        figures = ours.accuracy, ours.calibration_error, run(stream, "miplosc").accuracy
        shown = (f"{100 * figure:.1f}" for figure in figures)
        rival = f"{theirs[best]:.1f} ({best.removeprefix('River ')})"
        rows.append([stream.name, f"{len(stream.y):,}", *shown, rival])
    head = ["Stream", "Rows", "`blend`", "Its calibration error", "`miplosc`", "Best of River"]
    return table(head, rows)


def _thinned(stream: Stream) -> Stream:
    """The commonest class against the rest, of which only enough rows stay to be rare."""
    rare = stream.y != np.bincount(stream.y).argmax()
    chance = RARE_SHARE * np.mean(~rare) / np.mean(rare)
    kept = ~rare | (np.random.default_rng(0).random(len(rare)) < chance)
    return Stream(f"{stream.name}, thinned", stream.x[kept], 1 * rare[kept], stream.categorical)


def rare_classes(data: Path, seeds: int) -> str:
    thinned = [_thinned(streams.load(data, name)) for name in _THINNED]
    setups = {}, {"balance": True}, {"balance": True, "without": ["fallback"]}
    rows = []
    for stream in (streams.load(data, "machine_failure"), *thinned):
        results = ([run(stream, seed=seed, **setup) for seed in range(seeds)] for setup in setups)
        means = (np.mean([result.balanced_accuracy for result in each]) for each in results)
        rows.append([stream.name, *(f"{100 * mean:.1f}" for mean in means)])
    return table(["Stream", "Default", "`--balance`", "`--balance`, without `fallback`"], rows)


TABLES = {"ablation": ablation, "other-streams": other_streams, "rare-classes": rare_classes}


def main() -> None:
    parser = streams.parser(__doc__, needs=("streams", "twcdm"))
    parser.add_argument("--table", action="append", choices=TABLES, help="default: all")
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    for name in arguments.table or TABLES:
        print(TABLES[name](arguments.data, arguments.seeds), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
