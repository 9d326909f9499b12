"""River's and CapyMOA's models under the protocol of `streamproc evaluate`.

A full run takes about 17 CPU-minutes, nearly all of it CapyMOA's. Answers are kept in
.cache/peers/, by library version and data, so it is needed once. CapyMOA needs Java. Unless it is
installed, it gets an environment of its own in .cache/, so this module does not import streamproc.
"""

import hashlib
import shutil
import subprocess
import sys
import time
import venv
from collections.abc import Callable
from functools import cache
from importlib import metadata
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import streams
from benchmarks.markdown import table
from benchmarks.streams import Stream

CACHE = streams.CACHE / "peers"
CAPYMOA = "0.15.1"
FAST, SLOW = 1 / 25, 1 / 300
NO_ANSWER = -1


class Answers(NamedTuple):
    """A model's prediction for every row."""

    label: np.ndarray
    confidence: np.ndarray
    cpu_us_per_event: float

    def without_gaps(self) -> "Answers":
        """Where there is no answer, the one before stands.

        CapyMOA's ensembles give none if their votes are not finite, on up to a quarter of a
        stream's rows. To score those as wrong would flatter our models.
        """
        rows = np.where(self.label == NO_ANSWER, 0, np.arange(len(self.label)))
        latest = np.maximum.accumulate(rows)
        return self._replace(label=self.label[latest], confidence=self.confidence[latest])


class RiverModel:
    def __init__(self, model, stream: Stream) -> None:
        self.model = model
        self.rows = [dict(enumerate(row)) for row in stream.x.tolist()]
        self.labels = stream.y.tolist()

    def predict(self, row: int) -> tuple[int, float]:
        votes = self.model.predict_proba_one(self.rows[row])
        return max(votes.items(), key=lambda vote: vote[1], default=(NO_ANSWER, 0.0))

    def learn(self, row: int) -> None:
        self.model.learn_one(self.rows[row], self.labels[row])


class MoaModel:
    def __init__(self, kind: str, stream: Stream, **options: int) -> None:
        from capymoa import classifier
        from capymoa.core import Instance, LabeledInstance
        from capymoa.stream import Schema

        names = [f"x{column}" for column in range(stream.x.shape[1])]
        classes = {"y": [str(label) for label in range(stream.classes)]}
        schema = Schema.from_custom([*names, "y"], "y", classes)
        self.model = getattr(classifier, kind)(schema, random_seed=1, **options)
        self.unlabelled = lambda row: Instance.from_array(schema, stream.x[row])
        self.labelled = lambda row: LabeledInstance.from_array(
            schema, stream.x[row], int(stream.y[row])
        )

    def predict(self, row: int) -> tuple[int, float]:
        votes = self.model.predict_proba(self.unlabelled(row))
        return (NO_ANSWER, 0.0) if votes is None else (votes.argmax(), votes.max())

    def learn(self, row: int) -> None:
        self.model.train(self.labelled(row))


def hoeffding_tree():
    """River's tree, set up like those of `wait`."""
    from river import tree

    return tree.HoeffdingTreeClassifier(split_criterion="gini")


def _river(kind: str) -> Callable[[Stream], RiverModel]:
    def make(stream: Stream) -> RiverModel:
        from river import ensemble, forest, linear_model

        models = {
            "tree": hoeffding_tree(),
            "softmax": linear_model.SoftmaxRegression(),
            "bagging": ensemble.BaggingClassifier(hoeffding_tree(), n_models=10, seed=1),
            "forest": forest.ARFClassifier(n_models=10, seed=1),
        }
        if kind == "softmax":  # It has no intercept of its own.
            stream = stream._replace(x=np.column_stack([stream.x, np.ones(len(stream.x))]))
        return RiverModel(models[kind], stream)

    return make


def _moa(kind: str, **options: int) -> Callable[[Stream], MoaModel]:
    return lambda stream: MoaModel(kind, stream, **options)


class Peer(NamedTuple):
    name: str
    library: str
    make: Callable[[Stream], RiverModel | MoaModel]
    inputs: tuple[str, ...] = ("raw", "context")


TREE = Peer("River tree", "river", _river("tree"), ("raw",))
PEERS = (
    Peer("River softmax", "river", _river("softmax")),
    Peer("River bagging", "river", _river("bagging")),
    Peer("River ARF 10", "river", _river("forest")),
    Peer("CapyMOA kNN", "capymoa", _moa("KNN", k=5, window_size=1000)),
    Peer("CapyMOA SRP 10", "capymoa", _moa("StreamingRandomPatches", ensemble_size=10)),
    Peer("CapyMOA ARF 10", "capymoa", _moa("AdaptiveRandomForestClassifier", ensemble_size=10)),
    Peer("CapyMOA ARF 100", "capymoa", _moa("AdaptiveRandomForestClassifier"), ("raw",)),
)


def standardised(x: np.ndarray) -> np.ndarray:
    """Each row in standard deviations from the mean of the rows up to it."""
    x, count = x - x[0], np.arange(1, len(x) + 1)[:, None]
    mean = x.cumsum(axis=0) / count
    deviation = np.sqrt(np.maximum((x**2).cumsum(axis=0) / count - mean**2, 0))
    return np.divide(x - mean, deviation, out=np.zeros_like(x), where=deviation > 0)


def with_context(x: np.ndarray) -> np.ndarray:
    """Each row, then its distances from the fast and the slow running mean of earlier rows."""
    rates, means = np.array([[FAST], [SLOW]]), np.array([x[0], x[0]])
    distances = np.zeros((len(x), *means.shape))
    for row, values in enumerate(x):
        distances[row] = values - means
        means += rates * distances[row]
    return np.hstack([x, distances.reshape(len(x), -1)])


def run(peer: Peer, stream: Stream, inputs: str) -> Answers:
    x = standardised(with_context(stream.x) if inputs == "context" else stream.x)
    model = peer.make(stream._replace(x=x))
    label, confidence = np.zeros(len(x), np.int16), np.zeros(len(x), np.float32)
    start = time.process_time()
    for row, labelled in streams.schedule(len(x)):
        if labelled:
            model.learn(row)
        else:
            label[row], confidence[row] = model.predict(row)
    return Answers(label, confidence, (time.process_time() - start) / len(x) * 1e6)


@cache
def installed(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None


def version(library: str) -> str:
    """The version whose answers count."""
    return installed(library) or {"capymoa": CAPYMOA}[library]


def answers(peer: Peer, data: Path, stream: Stream, inputs: str) -> Answers:
    """From the cache, or else measured now."""
    digest = hashlib.sha256(stream.x.tobytes() + stream.y.tobytes()).hexdigest()[:12]
    name = f"{peer.name} {inputs} {stream.name} {digest}.npz".replace(" ", "-")
    file = CACHE / peer.library / version(peer.library) / name
    if not file.exists():
        print(f"Running {peer.name} on {stream.name} ({inputs})", file=sys.stderr)
        if installed(peer.library):
            streams.save(file, run(peer, stream, inputs))
        else:
            _run_capymoa_elsewhere(data)
    return streams.restore(file, Answers).without_gaps()


def _run_capymoa_elsewhere(data: Path) -> None:
    if not shutil.which("java"):
        sys.exit("CapyMOA needs Java, and there is no `java` on the PATH. Install a JDK")
    python = streams.CACHE / "capymoa" / "bin" / "python"
    if not python.exists():
        venv.create(python.parent.parent, with_pip=True)
    install = ["pip", "install", "--quiet", "--disable-pip-version-check", f"capymoa=={CAPYMOA}"]
    measure = ["benchmarks.peers", "--data", data.resolve(), "--library", "capymoa"]
    for command in (install, measure):
        done = subprocess.run([python, "-m", *command], cwd=streams.CACHE.parent, stdout=sys.stderr)
        if done.returncode:
            sys.exit(f"{command[0]} failed in CapyMOA's environment; its message is above")


def main() -> None:
    parser = streams.parser(__doc__, streams.FILES)
    parser.add_argument("--library", choices=["river", "capymoa"], help="default: both")
    arguments = parser.parse_args()
    loaded = [streams.load(arguments.data, name) for name in streams.NAMES]
    chosen = [peer for peer in (TREE, *PEERS) if arguments.library in (None, peer.library)]
    rows = []
    for peer in chosen:
        for inputs, stream in product(peer.inputs, loaded):
            found = answers(peer, arguments.data, stream, inputs)
            accuracy = 100 * np.mean((found.label == stream.y)[streams.WARMUP :])
            rows.append([peer.name, inputs, stream.name, accuracy, f"{found.cpu_us_per_event:.0f}"])
    print(table(["Peer", "Inputs", "Stream", "Accuracy", "CPU, µs an event"], rows))


if __name__ == "__main__":
    main()
