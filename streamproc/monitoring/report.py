"""A shard's figures as plain values. They are counts, so that those of shards add up."""

from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any, NamedTuple

PUBLISHED = "published"
MAJORITY = "baseline:majority"
LAST_LABEL = "baseline:last-label"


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


class Score(NamedTuple):
    """How one predictor did. A ratio is `None` where there is nothing to divide by."""

    classes: dict[str, Tally]

    @property
    def scored(self) -> float:
        return sum(tally.actual for tally in self.classes.values())

    @property
    def correct(self) -> float:
        return sum(tally.correct for tally in self.classes.values())

    @property
    def accuracy(self) -> float | None:
        return _ratio(self.correct, self.scored)

    @property
    def balanced_accuracy(self) -> float | None:
        """The mean recall of the classes that have had a label."""
        recalls = [tally.recall for tally in self.classes.values() if tally.recall is not None]
        return fmean(recalls) if recalls else None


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
    if isinstance(first, Mapping):
        keys = dict.fromkeys(key for part in parts for key in part)
        return {key: _added([part[key] for part in parts if key in part]) for key in keys}
    if isinstance(first, tuple):
        return type(first)(*(_added(list(field)) for field in zip(*parts, strict=True)))
    return sum(parts[1:], first)
