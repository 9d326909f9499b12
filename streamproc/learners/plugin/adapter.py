"""What it takes to run any Python model as the stage's classifier."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from streamproc.arrays import Array, Float32s, Int64s, State, grown
from streamproc.errors import StreamprocError
from streamproc.learners.miplosc.lessons import Lessons
from streamproc.steps import PREDICT, Kept, Shape

ONE_HOT_LEVELS = 64
"""The most columns that a category has. Codes beyond them wrap around."""


class Adapter(ABC):
    """A Python model as a `Classifier`. Until it can answer, the classes' shares do."""

    def __init__(self, name: str, model: Any) -> None:
        self.name = name
        self.model = model
        self.seen = np.zeros(0)
        self.categorical = np.zeros(0, np.bool_)

    @abstractmethod
    def _teach(self, lessons: Lessons) -> Array:
        """Take the lessons in order. Gives a row of votes a prediction, which may be all 0."""

    @abstractmethod
    def _keep(self, numbers: Int64s, categories: Int64s, classes: Int64s) -> None:
        """From now on, lessons have only these of the numeric columns, categories and classes."""

    def grow(self, shape: Shape) -> None:
        self.seen = grown(self.seen, shape.classes)
        self.categorical = shape.categorical.copy()

    def narrow(self, kept: Kept) -> None:
        flags = self.categorical
        numbers, categories = (
            np.isin(np.flatnonzero(kind), kept.columns) for kind in (~flags, flags)
        )
        is_smaller = len(kept.classes) < len(self.seen) or len(kept.columns) < len(flags)
        self.seen, self.categorical = self.seen[kept.classes], flags[kept.columns]
        if is_smaller:
            with self._blamed("failed", "Check its `params`"):
                self._keep(np.flatnonzero(numbers), np.flatnonzero(categories), kept.classes)

    def footprint(self, shape: Shape) -> int:
        """The model's own settings bound its memory."""
        return 0

    def run(self, lessons: Lessons, probabilities: Float32s) -> int:
        advice = "Check its `params`, and whether it needs `standardise = false`"
        with self._blamed("failed", advice):
            votes = self._teach(lessons.without_categories(np.flatnonzero(~self.categorical)))
        learned = lessons.label[:, None] == np.arange(len(self.seen))
        seen = self.seen + learned.cumsum(axis=0)[lessons.label == PREDICT]
        self.seen += learned.sum(axis=0)
        usable = (np.isfinite(votes) & (votes >= 0)).all(axis=1) & (votes.sum(axis=1) > 0)
        votes = np.where(usable[:, None], votes, seen + 1)
        probabilities[: len(votes)] = votes / votes.sum(axis=1, keepdims=True)
        return len(votes)

    def state(self) -> State:
        with self._blamed("cannot be stored", "It must hold only what `pickle` can write"):
            return {"pickle": np.frombuffer(pickle.dumps(vars(self)), np.uint8)}

    def restore(self, state: Mapping[str, Array], shape: Shape) -> None:
        advice = "Install the version of its library that stored it"
        with self._blamed("cannot be loaded", advice):
            # A snapshot hands over an array of this name only once its signature is verified.
            vars(self).update(pickle.loads(state["pickle"].tobytes()))
        self.grow(shape)

    @contextmanager
    def _blamed(self, what: str, advice: str) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:
            raise StreamprocError(
                f"the plug-in {self.name} {what}: {brief(error)}. {advice}"
            ) from error


def brief(error: Exception) -> str:
    """An error of a plug-in's as one line."""
    return f"{type(error).__name__}: {error}".splitlines()[0].rstrip(".: ")
