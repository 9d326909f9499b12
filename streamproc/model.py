"""One named model in a shard: a learner, and how its probabilities become a prediction."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from streamproc import learners
from streamproc.arrays import Array, Bools, Float32s, Int32s, Int64s, State, prefixed, section
from streamproc.axes import like
from streamproc.learners.balance import Balancer
from streamproc.records.predictions import NO_CLASS, Predictions
from streamproc.steps import PREDICT, Kept, Shape, Steps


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

    def narrow(self, kept: Kept) -> None:
        """One that is set aside may have a smaller shape than the shard."""
        kept = kept.within(self.learner.shape)
        self.learner.narrow(kept)
        self.balancer.narrow(kept)

    def run(self, steps: Steps, *, balance: bool, learn: bool) -> Answers:
        """A label past the known classes is not learned."""
        is_skipped = steps.label >= (self.learner.shape.classes if learn else 0)
        if is_skipped.any():
            steps = Steps._make(column[~is_skipped] for column in steps)
        predicts = steps.label == PREDICT
        unbalanced = self.learner.run(steps)
        balanced = self.balancer.run(steps, self.learner.for_balance(unbalanced))
        probabilities = balanced if balance else unbalanced
        count, classes = probabilities.shape
        label = probabilities.argmax(axis=1) if classes else np.full(count, NO_CLASS)

        learned = self.learned + predicts.nonzero()[0] - np.arange(count)
        self.learned += len(steps.label) - count
        return Answers(label.astype(np.int32), probabilities, unbalanced, learned)

    def state(self) -> State:
        return {
            "progress": np.array([self.learned, self.predicted]),
            "shape": np.array([*self.learner.shape.sizes.values()]),
            **prefixed("learner", self.learner.state()),
            **prefixed("balancer", self.balancer.state()),
        }

    def restore(self, state: Mapping[str, Array], categorical: Bools) -> None:
        self.learned, self.predicted = like(np.zeros(2, np.int64), state, "progress").tolist()
        width, *sizes = like(np.zeros(4, np.int64), state, "shape").tolist()
        shape = Shape(categorical[:width], *sizes)
        self.learner.restore(section("learner", state), shape)
        self.balancer.restore(section("balancer", state), shape)


def gathered(name: str, event: Array, parts: list[tuple[tuple[str, ...], Answers]]) -> Predictions:
    """A model's answers to the parts of a batch, each with the classes that there were then."""
    if len(parts) == 1:
        classes, (label, probabilities, _, learned) = parts[0]
        listing = np.zeros(len(event), np.int32)
        return Predictions(
            name, classes, event, label, probabilities, listing, learned, [range(len(classes))]
        )
    classes = tuple(dict.fromkeys(each for own, _ in parts for each in own))
    place = {each: index for index, each in enumerate(classes)}
    listings = {own: [place[each] for each in own] for own, _ in parts}
    label, listing = np.empty((2, len(event)), np.int32)
    probabilities, start = np.zeros((len(event), len(classes)), np.float32), 0
    for own, answers in parts:
        rows = slice(start, start := start + len(answers.label))
        label[rows] = np.array([*listings[own], NO_CLASS])[answers.label]
        listing[rows] = [*listings].index(own)
        probabilities[rows, listings[own]] = answers.probabilities
    learned = np.concatenate([answers.learned for _, answers in parts])
    return Predictions(
        name, classes, event, label, probabilities, listing, learned, [*listings.values()]
    )
