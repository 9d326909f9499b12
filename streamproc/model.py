"""One named model in a shard: a learner, and how its probabilities become a prediction."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamproc import learners
from streamproc.arrays import Array, Float32s, Int32s, Int64s, State, prefixed, section
from streamproc.join.tables import Joined
from streamproc.learners.balance import Balancer
from streamproc.records.predictions import NO_CLASS, Predictions
from streamproc.steps import PREDICT, Shape, Steps


class Answers(NamedTuple):
    """One row a predict step."""

    label: Int32s
    probabilities: Float32s
    """As published: under `balance`, reweighted by class."""
    unbalanced: Float32s
    learned: Int64s


class Model:
    def __init__(self, name: str, options: Mapping[str, Any], seed: int) -> None:
        self.learner = learners.create(name, options, seed)
        self.balancer = Balancer()
        self.learned = 0
        self.predicted = 0
        """The join's count of events when this model last ran."""

    @property
    def options(self) -> dict[str, Any]:
        return self.learner.options.model_dump(mode="json")

    def grow(self, shape: Shape) -> None:
        self.learner.grow(shape)
        self.balancer.grow(shape)

    def run(self, joined: Joined, *, balance: bool, learn: bool) -> Answers:
        predicts = joined.steps.label == PREDICT
        steps = joined.steps if learn else Steps(*(column[predicts] for column in joined.steps))
        unbalanced = self.learner.run(steps)
        balanced = self.balancer.run(steps, self.learner.for_balance(unbalanced))
        probabilities = balanced if balance else unbalanced
        count, classes = probabilities.shape
        label = probabilities.argmax(axis=1) if classes else np.full(count, NO_CLASS)

        learns_before = predicts.nonzero()[0] - np.arange(count) if learn else np.zeros_like(label)
        learned = self.learned + learns_before
        self.learned += len(steps.label) - count
        return Answers(label.astype(np.int32), probabilities, unbalanced, learned)

    def state(self) -> State:
        return {
            "progress": np.array([self.learned, self.predicted]),
            **prefixed("learner", self.learner.state()),
            **prefixed("balancer", self.balancer.state()),
        }

    def restore(self, state: Mapping[str, Array]) -> None:
        self.learned, self.predicted = state["progress"].tolist()
        self.learner.restore(section("learner", state))
        self.balancer.restore(section("balancer", state))


def gathered(name: str, classes: Sequence[str], event: Array, parts: list[Answers]) -> Predictions:
    """A model's answers to the parts of a batch, between which classes may have been added."""
    if len(parts) == 1:
        label, probabilities, _, learned = parts[0]
        known = np.full(len(event), len(classes), np.int32)
        return Predictions(name, classes, event, label, probabilities, known, learned)
    sizes, widths = np.array([part.probabilities.shape for part in parts], np.int32).T
    padded = [
        np.pad(part.probabilities, ((0, 0), (0, len(classes) - width)))
        for part, width in zip(parts, widths, strict=True)
    ]
    label = np.concatenate([part.label for part in parts])
    learned = np.concatenate([part.learned for part in parts])
    known = np.repeat(widths, sizes)
    return Predictions(name, classes, event, label, np.concatenate(padded), known, learned)
