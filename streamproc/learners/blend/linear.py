"""Softmax regression on the values, with weights for all streams and a departure for each."""

from typing import NamedTuple

import numpy as np

from streamproc.arrays import Float32s, grown
from streamproc.compiled import vector_kernel
from streamproc.learners.blend.rows import STREAM, UNIT, Cells, Layout, level
from streamproc.learners.blend.softmax import softmax


class Linear(NamedTuple):
    rate: float
    weights: Float32s
    """By class and value."""
    offsets: Float32s
    """By category level and class."""
    error: Float32s

    @classmethod
    def empty(cls) -> "Linear":
        nothing = np.zeros((0, 0), np.float32)
        return cls(0.01, nothing, nothing, np.zeros(0, np.float32))

    def grown(self, layout: Layout, classes: int) -> "Linear":
        return self._replace(
            weights=grown(self.weights, classes, len(layout.values)),
            offsets=grown(self.offsets, layout.levels, classes),
            error=np.zeros(classes, np.float32),
        )


@vector_kernel
def predict(linear: Linear, layout: Layout, row: Cells, out: Float32s) -> None:
    for label in range(len(out)):
        score = np.float32(0)
        for number, cell in enumerate(layout.values):
            score += linear.weights[label, number] * np.float32(row[np.uint32(cell)]) * UNIT
        for category, cell in enumerate(layout.categories):
            score += linear.offsets[level(category, row[cell]), label]
        out[label] = score
    softmax(out)


@vector_kernel
def learn(linear: Linear, layout: Layout, row: Cells, truth: int) -> None:
    predict(linear, layout, row, linear.error)
    linear.error[truth] -= 1
    for label, error in enumerate(linear.error):
        step = np.float32(linear.rate) * error
        for number, cell in enumerate(layout.values):
            linear.weights[label, number] -= step * np.float32(row[np.uint32(cell)]) * UNIT
        for category, cell in enumerate(layout.categories):
            linear.offsets[level(category, row[cell]), label] -= step
