"""Steps for a learner, gathered one at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamproc import learners
from streamproc.arrays import Float32s
from streamproc.features.error_codes import ErrorCodes
from streamproc.learners.balance import Balancer
from streamproc.library.columns import GAP, Row
from streamproc.state import version_1
from streamproc.state.migrations import upgraded
from streamproc.steps import Shape, Steps
from streamproc.versions import VERSIONS

MOST_DEFERRED = 256


class Runner:
    """Puts steps off until an answer is needed, since a call costs more than a step does."""

    def __init__(
        self, name: str, options: Mapping[str, Any] | None, seed: int, balance: bool
    ) -> None:
        self.recipe = name, options, seed
        self.learner = learners.create(*self.recipe)
        self.balancer = Balancer() if balance else None
        self.error_codes = ErrorCodes()
        self.deferred = 0
        self.reshape(Shape(np.zeros(0, np.bool_), classes=0, streams=1, slots=16))

    def reshape(self, shape: Shape) -> None:
        if self.deferred:
            self.run()
        self.shape = shape
        self.error_codes.grow(shape)
        self.learner.grow(shape)
        if self.balancer:
            self.balancer.grow(shape)
        self._row_bytes = shape.width * len(GAP)
        label, slot, stream = np.zeros((3, MOST_DEFERRED), np.int32)
        self._steps = Steps(label, slot, stream, np.zeros((MOST_DEFERRED, shape.width)))
        self._cells = self._steps.x.reshape(-1).view(np.uint8).data
        self._firsts: dict[int, Steps] = {}

    def fits(self, label: int, slot: int, stream: int, row: Row) -> bool:
        _, classes, streams, slots = self.shape
        return len(row) <= self._row_bytes and label < classes and stream < streams and slot < slots

    def defer(self, label: int, slot: int, stream: int, row: Row) -> None:
        """Add a step that `fits`."""
        if self.deferred == MOST_DEFERRED:
            self.run()
        step, size, steps = self.deferred, self._row_bytes, self._steps
        steps.label[step], steps.slot[step], steps.stream[step] = label, slot, stream
        self._cells[step * size : (step + 1) * size] = row + GAP * ((size - len(row)) // len(GAP))
        self.deferred += 1

    def run(self) -> Float32s:
        """Take the deferred steps. Gives a row for each that is a prediction."""
        count, self.deferred = self.deferred, 0
        if count not in self._firsts:
            self._firsts[count] = Steps._make(column[:count] for column in self._steps)
        steps = self._firsts[count]
        self.error_codes.mask(steps)
        probabilities = self.learner.run(steps)
        if not self.balancer:
            return probabilities
        return self.balancer.run(steps, self.learner.for_balance(probabilities))

    def __getstate__(self) -> dict[str, Any]:
        if self.deferred:
            self.run()
        kept = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return kept | {
            "learner": self.learner.state(),
            "error_codes": self.error_codes.state(),
            "versions": VERSIONS,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        versions, shape = state.pop("versions", {}), state["shape"]
        learner, codes = learners.create(*state["recipe"]), ErrorCodes()
        if not versions:
            state["learner"] = version_1.used(state["learner"], learner.options.model_dump())
            state["error_codes"] = version_1.error_codes(shape.width)
        for name, part, own in (
            (learner.part, learner, "learner"),
            ("error_codes", codes, "error_codes"),
        ):
            part.restore(upgraded(name, versions.get(name, 1), state[own]), shape)
        vars(self).update(state, learner=learner, error_codes=codes)
        self.reshape(shape)
