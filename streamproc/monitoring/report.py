"""A shard's figures as plain values. They are counts, so that those of shards add up."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from streamproc.arrays import Float64s

PUBLISHED = "published"
MAJORITY = "baseline:majority"
LAST_LABEL = "baseline:last-label"
OTHER_CLASSES = "(other)"
"""The class under which labels are scored whose own was never learned, or has been retired."""


def model_predictor(name: str) -> str:
    return f"model:{name}"


def _ratio(part: float, whole: float) -> float | None:
    return min(part / whole, 1.0) if whole > 0 else None


class Tally(NamedTuple):
    """Of one class: its labels, the labelled predictions of it, and those that were both."""

    actual: float
    predicted: float
    correct: float

    @property
    def recall(self) -> float | None:
        return _ratio(self.correct, self.actual)

    @property
    def precision(self) -> float | None:
        return _ratio(self.correct, self.predicted)


@dataclass(frozen=True, eq=False)
class Score:
    """How one predictor did. A ratio is `None` where there is nothing to divide by."""

    names: Sequence[str] = ()
    tallies: Float64s = field(default_factory=lambda: np.zeros((0, 3)))
    """A `Tally` for each of those classes, in an array so that a scrape of many costs little."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Score) and self.classes == other.classes

    @property
    def classes(self) -> dict[str, Tally]:
        """Those that have been predicted or labelled."""
        rows = zip(self.names, self.tallies.tolist(), strict=True)
        return {name: Tally(*row) for name, row in rows if any(row)}

    @property
    def scored(self) -> float:
        return float(self.tallies[:, 0].sum())

    @property
    def correct(self) -> float:
        return float(self.tallies[:, 2].sum())

    @property
    def accuracy(self) -> float | None:
        return _ratio(self.correct, self.scored)

    @property
    def balanced_accuracy(self) -> float | None:
        """The mean recall of the classes that have had a label."""
        actual, _, correct = self.tallies[self.tallies[:, 0] > 0].T
        return _ratio(float((correct / actual).sum()), len(actual))


def pooled(scores: Iterable[Score]) -> Score:
    """One predictor's scores in several shards, which each number the classes their own way."""
    parts = list(scores)
    names = [*dict.fromkeys(name for part in parts for name in part.names)]
    rows, tallies = {name: row for row, name in enumerate(names)}, np.zeros((len(names), 3))
    for part in parts:
        tallies[[rows[name] for name in part.names]] += part.tallies
    return Score(names, tallies)


class Estimate(NamedTuple):
    """How many of some published predictions were expected to be right, when they were made."""

    predictions: float
    expected: float

    @property
    def accuracy(self) -> float | None:
        return _ratio(self.expected, self.predictions)


class Histogram(NamedTuple):
    counts: dict[float, int]
    """By upper bound in seconds, rising to infinity. They are not cumulative."""
    seconds: float
    """The sum."""

    @property
    def mean(self) -> float | None:
        count = sum(self.counts.values())
        return self.seconds / count if count else None


class Report(NamedTuple):
    counts: dict[str, int]
    """The join's outcomes, and `events_waiting`."""
    overall: dict[str, Score]
    """By predictor."""
    recent: dict[str, Score]
    """The same, with each label weighing 0.999 of the next."""
    estimates: dict[str, Estimate]
    """Of the `waiting` events, the `recent` ones, and those recently `labelled`."""
    label_delay: Histogram
    conditions: dict[str, int]
    """How many features are shifted, stuck or missing, and how much is less accurate."""
    incidents: int
    """How many have been opened."""
    open_incidents: list[dict[str, Any]]

    @property
    def coverage(self) -> float | None:
        """The share of predictions that have been given a label."""
        return _ratio(self.counts["events_labelled"], self.counts["events_predicted"])


def combined(reports: Iterable[Report]) -> Report | None:
    """Several shards as one, if there are any."""
    parts = list(reports)
    return _added(parts) if parts else None


def _added(parts: list[Any]) -> Any:
    first = parts[0]
    if isinstance(first, Score):
        return pooled(parts)
    if isinstance(first, Mapping):
        keys = dict.fromkeys(key for part in parts for key in part)
        return {key: _added([part[key] for part in parts if key in part]) for key in keys}
    if isinstance(first, tuple):
        return type(first)(*(_added(list(column)) for column in zip(*parts, strict=True)))
    return sum(parts[1:], first)
