"""Scores that are added up as rows go by, in memory that does not grow with them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamproc.arrays import Float32s, Float64s, Int32s, Int64s, grown

_BINS = 10
_PERIODS = 80


@dataclass(frozen=True)
class ClassScores:
    events: int
    recall: float | None
    """`None` if no scored row had this class."""
    precision: float | None
    """`None` if it was never predicted."""


class Scores:
    """How one predictor did. A null prediction, which is negative, is scored as wrong."""

    def __init__(self) -> None:
        self.events = 0
        self.period = 10
        """Rows in each point of `over_time`. It doubles whenever the points run out."""
        self._confusion: Int64s = np.zeros((0, 1), np.int64)
        self._hits = np.zeros(_PERIODS)
        self._overconfidence = np.zeros(_BINS)
        self._confident = 0

    def add(self, truth: Int32s, predicted: Int32s, confidence: Float32s | None = None) -> None:
        if not len(truth):
            return
        classes = max(truth.max(), predicted.max()) + 1
        self._confusion = grown(self._confusion, classes, classes + 1)
        np.add.at(self._confusion, (truth, predicted + 1), 1)

        right = truth == predicted
        while self.events + len(truth) > self.period * _PERIODS:
            self._hits = np.pad(self._hits.reshape(-1, 2).sum(axis=1), (0, _PERIODS // 2))
            self.period *= 2
        periods = (self.events + np.arange(len(truth))) // self.period
        self._hits += np.bincount(periods, right, _PERIODS)
        self.events += len(truth)

        if confidence is not None:
            made = predicted >= 0
            bins = np.minimum(confidence[made] * _BINS, _BINS - 1).astype(np.int64)
            self._overconfidence += np.bincount(bins, confidence[made] - right[made], _BINS)
            self._confident += int(made.sum())

    def confusion(self, classes: int) -> Int64s:
        """A row for each true class, and a column for each predicted one. Nulls come last."""
        return np.roll(grown(self._confusion, classes, classes + 1), -1, axis=1)

    def by_class(self, names: Sequence[str]) -> dict[str, ClassScores]:
        confusion = self.confusion(len(names))
        counts = zip(confusion.diagonal(), confusion.sum(1), confusion.sum(0), strict=False)
        return {
            name: ClassScores(int(true), _ratio(right, true), _ratio(right, predicted))
            for name, (right, true, predicted) in zip(names, counts, strict=True)
        }

    @property
    def accuracy(self) -> float | None:
        return _ratio(self._hits.sum(), self.events)

    @property
    def balanced_accuracy(self) -> float | None:
        """The mean recall of the classes that occur."""
        right, true = self._confusion.diagonal(1), self._confusion.sum(axis=1)
        return _mean_ratio(right, true)

    @property
    def macro_f1(self) -> float | None:
        """The mean F1 of the classes that occur or are predicted."""
        right, true = self._confusion.diagonal(1), self._confusion.sum(axis=1)
        return _mean_ratio(2 * right, true + self._confusion.sum(axis=0)[1:])

    @property
    def calibration_error(self) -> float | None:
        """The mean gap between confidence and accuracy, over ten bins of confidence."""
        return _ratio(np.abs(self._overconfidence).sum(), self._confident)

    def variance(self, balanced: bool) -> float:
        """How much accuracy, or balanced accuracy, would vary over samples of this size."""
        right, true = self._confusion.diagonal(1), self._confusion.sum(axis=1)
        if not balanced:
            right, true = right.sum(keepdims=True), true.sum(keepdims=True)
        shares, sizes = right[true > 0] / true[true > 0], true[true > 0]
        return _ratio((shares * (1 - shares) / sizes).sum(), len(sizes) ** 2) or 0.0

    def over_time(self) -> tuple[Int64s, Float64s]:
        """Where each period ends, in scored rows, and its accuracy. A short last one is merged."""
        points = max(round(self.events / self.period), min(self.events, 1))
        starts = np.arange(points) * self.period
        ends = np.append(starts[1:], self.events)[:points]
        return ends, np.add.reduceat(self._hits, np.arange(points)) / (ends - starts)


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _mean_ratio(parts: Int64s, wholes: Int64s) -> float | None:
    some = wholes > 0
    return _ratio((parts[some] / wholes[some]).sum(), some.sum())
