"""Every 250 events: guesses at the accuracy of the 1,000 that wait, against what it is."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import streams
from streamproc.config import Settings
from streamproc.monitoring.report import PUBLISHED
from streamproc.pipeline import Pipeline
from streamproc.records.batch import Batch, Coded, Events, Labels, keys_of

MODELS = ("blend", "miplosc")
GUESSES = ("estimate", "recent accuracy", "mean confidence")


def tables(data: Path) -> Iterator[list]:
    """Mean absolute errors, in points."""
    errors = {
        name: np.concatenate([_errors(streams.load(data, name), model) for model in MODELS])
        for name in streams.NAMES
    }
    errors["Mean"] = np.mean([*errors.values()], axis=0)
    head = ["Stream", *(f"`{model}`: {guess}" for model in MODELS for guess in GUESSES)]
    yield [head, *([name, *(f"{each:.1f}" for each in row)] for name, row in errors.items())]


def _errors(stream: streams.Stream, model: str) -> np.ndarray:
    pipeline, batch = Pipeline(Settings(model=model)), _batch(stream)
    right, confidence, errors = [], [], []
    for start in range(0, len(batch.is_label), 500):
        made = pipeline.process(batch.take(slice(start, start + 500))).predictions[0]
        said = np.array([*made.classes, ""])[made.label]
        right += (said == stream.y[len(right) :][: len(said)].astype(str)).tolist()
        confidence += made.probabilities.max(axis=1, initial=0).tolist()
        if len(right) >= streams.WARMUP + 2 * streams.DELAY:
            report, waiting = pipeline.report(), slice(-streams.DELAY, None)
            guesses = [
                report.estimates["waiting"].accuracy,
                report.recent[PUBLISHED].accuracy,
                np.mean(confidence[waiting]),
            ]
            errors.append(np.abs(guesses - np.mean(right[waiting])))
    return 100 * np.mean(errors, axis=0)


def _batch(stream: streams.Stream) -> Batch:
    """The rows under the protocol of `streamproc evaluate`."""
    size = len(stream.y)
    is_label = np.array([is_label for _, is_label in streams.schedule(size)])
    keys, zeros = keys_of([str(row) for row in range(size)]), np.zeros(size, np.int64)
    fields = [f"x{column:04}" for column in range(stream.x.shape[1])]
    texts = {
        fields[column]: Coded.of([f"level {code}" for code in stream.x[:, column]])
        for column in np.flatnonzero(stream.categorical)
    }
    numbers = np.where(stream.categorical, np.nan, stream.x)
    events = Events(keys, zeros, zeros, Coded.of(["0"] * size), fields, numbers, texts)
    labels = Labels(keys, zeros, Coded.of([str(label) for label in stream.y]))
    return Batch(is_label, events, labels.take(slice(is_label.sum())))
