"""Steps as the MIPLOSC stage and its classifiers take them: filled and standardised."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Float32s, Float64s, Int32s, Int64s
from streamproc.axes import By, blank
from streamproc.compiled import kernel
from streamproc.learners.scaling import Scaler, observe, standardise
from streamproc.steps import PREDICT, Shape, Stateful, Steps

NO_CODE = -1


class Lessons(NamedTuple):
    label: Int32s
    """A class, or `PREDICT`."""
    point: Float32s
    """Every column, standardised and finite."""
    codes: Int32s
    """The categorical columns again, as codes. `NO_CODE` if the stream has had no value yet."""

    @classmethod
    def empty(cls, rows: int, width: int, categories: int) -> "Lessons":
        return cls(
            np.empty(rows, np.int32),
            np.empty((rows, width), np.float32),
            np.empty((rows, categories), np.int32),
        )

    def take(self, rows: slice) -> "Lessons":
        return Lessons(self.label[rows], self.point[rows], self.codes[rows])

    def without_categories(self, numeric: Int64s) -> "Lessons":
        """With only the `numeric` columns in `point`."""
        if len(numeric) == self.point.shape[1]:
            return self
        return self._replace(point=self.point.take(numeric, axis=1))


class Past(NamedTuple):
    scaler: Scaler
    filled: Annotated[Float32s, By("slot", "column", fill=np.nan)]
    """The row as it was predicted, so that it is learned with the same gaps filled.

    A category is its code. A number is standardised, since float32 would blur one like 1e9 + 3.
    """


class Preparer(Stateful[Past]):
    """Turns steps into lessons, one for one."""

    def __init__(self) -> None:
        self.arrays = blank(Past)

    def grow(self, shape: Shape) -> None:
        super().grow(shape)
        self._categorical = np.flatnonzero(shape.categorical)
        self._row = np.zeros(shape.width)

    def run(self, steps: Steps) -> Lessons:
        lessons = Lessons.empty(len(steps.label), len(self._row), len(self._categorical))
        _prepare(self.arrays, steps, self._categorical, self._row, lessons)
        return lessons


@kernel
def _prepare(past: Past, steps: Steps, categorical: Int64s, row: Float64s, out: Lessons) -> None:
    for step, label in enumerate(steps.label):
        x, kept, point = steps.x[step], past.filled[steps.slot[step]], out.point[step]
        out.label[step] = label
        if label == PREDICT:
            observe(past.scaler, steps.stream[step], x, row)
            standardise(past.scaler, row, point)
            for column in range(len(row)):
                kept[column] = point[column]
            for column in categorical:
                kept[column] = row[column]
        else:
            for column in range(len(row)):
                row[column] = x[column]
            for column in categorical:
                row[column] = kept[column] if math.isnan(x[column]) else x[column]
            standardise(past.scaler, row, point)
            for column in range(len(row)):
                if math.isnan(row[column]) and not math.isnan(kept[column]):
                    point[column] = kept[column]
        for index, column in enumerate(categorical):
            out.codes[step, index] = NO_CODE if math.isnan(row[column]) else int(row[column])
