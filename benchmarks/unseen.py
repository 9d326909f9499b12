"""Streams that had no part in choosing `blend`'s settings. They need no download."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
from river import datasets
from river.datasets import synth
from sklearn.datasets import load_breast_cancer, load_wine

from benchmarks.streams import Stream

ROWS = 10_000
DEVICES = "20 devices"
"""In a stream whose name starts like this, the first column says which device a row is from."""


def streams() -> Iterator[Stream]:
    yield from_river("phishing", datasets.Phishing())
    yield from_river("bananas", datasets.Bananas())
    yield from_river("shuttle", datasets.Shuttle())
    noisy = synth.LEDDrift(seed=1, noise_percentage=0.1, irrelevant_features=True)
    yield from_river("led", noisy)
    moving = synth.RandomRBFDrift(1, 2, n_classes=20, n_centroids=60, change_speed=1e-4)
    yield from_river("rbf, 20 classes", moving)
    before, after = (synth.Agrawal(rule, seed=rule, perturbation=0.05) for rule in (3, 7))
    switch = synth.ConceptDriftStream(before, after, position=ROWS // 2, width=500, seed=1)
    yield from_river("agrawal, drifting", switch)
    rules = synth.RandomTree(7, 8, n_classes=3, n_num_features=0, n_cat_features=8)
    text = from_river("random tree, all text", rules)
    yield text._replace(categorical=~text.categorical)
    for name, load in (("wine", load_wine), ("breast cancer", load_breast_cancer)):
        yield shuffled(_numeric(name, *load(return_X_y=True)))
    yield from _devices()
    random = np.random.default_rng(0)
    logs = random.normal(size=(ROWS, 6))
    y = logs[:, 0] - logs[:, 1] + logs[:, 2] * logs[:, 3] > 0
    yield _numeric("heavy tails", np.exp(2.5 * logs), y)


def shuffled(stream: Stream) -> Stream:
    order = np.random.default_rng(0).permutation(len(stream.y))[:ROWS]
    return stream._replace(name=f"{stream.name}, shuffled", x=stream.x[order], y=stream.y[order])


def _devices(count: int = 20) -> Iterator[Stream]:
    random = np.random.default_rng(1)
    device, x = random.integers(count, size=ROWS), random.normal(size=(ROWS, 5))
    offsets, rules = random.normal(size=(2, count, 5))[:, device]
    for name, values, y in (
        ("own offsets", x + 3 * offsets, x[:, 0] + x[:, 1] * x[:, 2] > 0),
        ("own rules", x, (x * rules).sum(axis=1) > 0),
    ):
        stream = _numeric(f"{DEVICES}, {name}", np.column_stack([device, values]), y)
        yield stream._replace(categorical=np.arange(6) == 0)


def from_river(name: str, source: Iterable[tuple[dict, object]]) -> Stream:
    rows, labels = zip(*islice(source, ROWS), strict=True)
    return _numeric(name, np.array([list(row.values()) for row in rows], float), np.array(labels))


def _numeric(name: str, x: np.ndarray, y: np.ndarray) -> Stream:
    return Stream(name, x, np.unique(y, return_inverse=True)[1], np.zeros(x.shape[1], np.bool_))
