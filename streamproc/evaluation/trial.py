"""One model, under one schedule, driven as the workers would drive it."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamproc.arrays import Bools, Float32s, Int32s, Int64s, UInt64s
from streamproc.config import Settings
from streamproc.evaluation.scores import Scores
from streamproc.files.options import DataOptions
from streamproc.files.release import Release, Schedule
from streamproc.files.rows import Labelled
from streamproc.pipeline import Pipeline
from streamproc.records.batch import Batch, Coded, Events, Labels
from streamproc.records.predictions import NO_CLASS, Predictions

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class Predicted(NamedTuple):
    """One model's predictions for consecutive rows. Labels are indices into `classes`."""

    classes: Sequence[str]
    row: Int64s
    streams: Coded
    truth: Int32s
    """Negative where the row has no label."""
    label: Int32s
    """Negative for a null prediction."""
    probabilities: Float32s
    scored: Bools

    def confidence(self) -> Float32s:
        """The probability of each predicted label, or 0 for null."""
        confidence: Float32s = self.probabilities.max(axis=1, initial=0)
        return confidence


class Trial:
    """Has a pipeline for each shard, and scores what they predict."""

    def __init__(self, model: str, settings: Settings, options: DataOptions) -> None:
        self.model = model
        self.options = options
        self.settings = settings.model_copy(update={"model": model, "shadow_models": ()})
        self.shards = settings.shards or 1
        self.pipelines = [Pipeline(self.settings) for _ in range(self.shards)]
        self.notices: dict[str, None] = {}
        """What a worker would have logged for its operator, in order and once each."""
        self.scores = Scores()
        self.rows = 0
        self.labels_in_time = self.labels_after_the_end = 0
        self.cpu_seconds = 0.0
        """Spent in the pipelines alone."""
        self._schedule = Schedule(options)

    def feed(self, rows: Labelled) -> Predicted:
        release = self._schedule.release(rows)
        self.labels_in_time += len(release.labels)
        predicted = self._process(release)
        scored = predicted.scored
        confidence = predicted.confidence()[scored]
        self.scores.add(predicted.truth[scored], predicted.label[scored], confidence)
        self.rows += rows.size
        return predicted

    def finish(self) -> None:
        for release in self._schedule.rest():
            self.labels_after_the_end += len(release.labels)
            self._process(release)

    @property
    def cpu_us(self) -> float:
        """Microseconds a row, its label included."""
        return self.cpu_seconds / self.rows * 1e6

    def state_bytes(self) -> int:
        """The size of every shard's state: the model, the waiting events and the names."""
        return sum(array.nbytes for each in self.pipelines for array in each.state().values())

    def _process(self, release: Release) -> Predicted:
        batch, truth = _batch(release, self.settings), release.rows.labels
        label = np.full(len(truth.codes), NO_CLASS, np.int32)
        probabilities = np.zeros((len(label), len(truth.values)), np.float32)
        shards = release.record_partitions() % self.shards
        for shard in np.unique(shards).tolist():
            own = shards == shard
            rows = np.flatnonzero(own[~batch.is_label])
            part = batch if own.all() else batch.take(own)
            answer = self._predict(self.pipelines[shard], part)
            codes = np.array([*map(truth.values.index, answer.classes), NO_CLASS])
            label[rows[answer.event]] = codes[answer.label]
            probabilities[rows[answer.event, None], codes[:-1]] = answer.probabilities
        return Predicted(
            tuple(truth.values),
            release.numbers,
            batch.events.streams,
            truth.codes,
            label,
            probabilities,
            release.scored,
        )

    def _predict(self, pipeline: Pipeline, batch: Batch) -> Predictions:
        started = time.process_time()
        outcome = pipeline.process(batch)
        self.cpu_seconds += time.process_time() - started
        self.notices |= dict.fromkeys(outcome.notices)
        return outcome.predictions[0]


def _batch(release: Release, settings: Settings) -> Batch:
    """Every time is 0, so that nothing times out."""
    rows, labels = release.rows, release.labels
    times = np.zeros(rows.size, np.int64)
    keys, streams = _keys(release.numbers), release.streams(settings)
    classes = Coded(labels["label"].copy(), tuple(rows.labels.values))
    return Batch(
        release.is_label,
        Events(keys, times, times, streams, rows.fields, rows.numbers, rows.texts),
        Labels(_keys(labels["row"]), np.zeros(len(labels), np.int64), classes),
    )


def _keys(rows: Int64s) -> UInt64s:
    """Distinct keys whose low bits are well spread, as the join needs them."""
    spread = (rows.astype(np.uint64) * _GOLDEN_RATIO).byteswap()
    return np.stack([spread, spread], axis=1)
