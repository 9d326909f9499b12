"""The whole learner: lessons, the MIPLOSC stage, then a classifier."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np
from pydantic import Field

from streamproc.arrays import Array, Float32s, State, prefixed, section
from streamproc.learners.base import Figure, Learner
from streamproc.learners.miplosc.lessons import Lessons, Preparer
from streamproc.learners.miplosc.stage import Stage, StageOptions
from streamproc.learners.miplosc.trees import BaggedTrees
from streamproc.steps import NOTHING, Kept, Shape, Steps


class Classifier(Protocol):
    """What can stand behind the stage."""

    def grow(self, shape: Shape) -> None: ...

    def narrow(self, kept: Kept) -> None: ...

    def footprint(self, shape: Shape) -> int: ...

    def run(self, lessons: Lessons, probabilities: Float32s) -> int:
        """Write predictions into the first rows of `probabilities`, all 0, and say how many."""

    def state(self) -> State: ...

    def restore(self, state: Mapping[str, Array], shape: Shape) -> None: ...


class Staged(Learner):
    """A classifier behind the stage. With both mechanisms off, it just waits for its labels."""

    def __init__(self, options: StageOptions, seed: int, classifier: Classifier) -> None:
        self.options, self.shape = options, NOTHING
        self.preparer = Preparer()
        self.stage = Stage(options, seed)
        self.classifier = classifier

    def grow(self, shape: Shape) -> None:
        for part in self._parts().values():
            part.grow(shape)
        self.shape = shape

    def narrow(self, kept: Kept) -> None:
        for part in self._parts().values():
            part.narrow(kept)
        self.shape = kept.of(self.shape)

    def footprint(self, shape: Shape) -> int:
        return sum(part.footprint(shape) for part in self._parts().values())

    def run(self, steps: Steps) -> Float32s:
        probabilities = np.zeros((len(steps.label), self.shape.classes), np.float32)
        answered = 0
        for lessons in self.stage.rewrite(self.preparer.run(steps), steps.slot):
            answered += self.classifier.run(lessons, probabilities[answered:])
        return probabilities[:answered]

    def state(self) -> State:
        state: State = {}
        for name, part in self._parts().items():
            state |= prefixed(name, part.state())
        return state

    def restore(self, state: Mapping[str, Array], shape: Shape) -> None:
        self.shape = shape
        for name, part in self._parts().items():
            part.restore(section(name, state), shape)

    def figures(self) -> list[Figure]:
        return self.stage.figures()

    def _parts(self) -> dict[str, Preparer | Stage | Classifier]:
        return {"preparer": self.preparer, "stage": self.stage, "classifier": self.classifier}


class MiploscOptions(StageOptions):
    trees: int = Field(10, ge=1, le=100, description="Hoeffding trees in the bag.")


class Miplosc(Staged):
    """The paper's method: the stage in front of bagged Hoeffding trees."""

    options: MiploscOptions
    part = "miplosc"

    def __init__(self, options: MiploscOptions, seed: int) -> None:
        super().__init__(options, seed, BaggedTrees(options.trees, seed))
