"""River classifiers as plug-ins: a row a call."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from river.base import Classifier, MultiLabelClassifier

from streamproc.arrays import Array, Int64s
from streamproc.errors import StreamprocError
from streamproc.learners.miplosc.lessons import NO_CODE, Lessons
from streamproc.learners.plugin.adapter import ONE_HOT_LEVELS, Adapter
from streamproc.steps import PREDICT, Shape


class RiverAdapter(Adapter):
    def __init__(self, name: str, model: Any) -> None:
        super().__init__(name, model)
        self.levels: dict[int, int] = {}
        """How many columns each category has so far."""
        self.known_as: list[list[int]] = [[], [], []]
        """The model's own numbers for the numeric columns, the categories and the classes."""
        self.unused = [0, 0, 0]
        """The next of each. A River model cannot forget one, so none is given out twice."""

    @staticmethod
    def suits(model: Any) -> bool:
        last = getattr(model, "_last_step", model)  # Of a pipeline.
        return isinstance(last, Classifier) and not isinstance(last, MultiLabelClassifier)

    def grow(self, shape: Shape) -> None:
        if shape.classes > 2 and not self.model._multiclass:
            raise StreamprocError(
                f"the plug-in {self.name} tells only two classes apart, and a third has come; "
                "nest it in river.multiclass.OneVsRestClassifier"
            )
        super().grow(shape)
        categories = int(np.count_nonzero(shape.categorical))
        for kind, size in enumerate((shape.width - categories, categories, shape.classes)):
            first = self.unused[kind]
            self.unused[kind] += size - len(self.known_as[kind])
            self.known_as[kind] += range(first, self.unused[kind])

    def _keep(self, numbers: Int64s, categories: Int64s, classes: Int64s) -> None:
        pairs = zip(self.known_as, (numbers, categories, classes), strict=True)
        self.known_as = [[own[each] for each in kept] for own, kept in pairs]

    def _teach(self, lessons: Lessons) -> Array:
        rows, classes = [], self.known_as[2]
        for label, numbers, codes in zip(*(column.tolist() for column in lessons), strict=True):
            x = self._features(numbers, codes)
            if label == PREDICT:
                votes = self._votes(x)
                rows.append([votes.get(each, 0.0) for each in classes])
            else:
                self.model.learn_one(x, classes[label] if self.model._multiclass else bool(label))
        return np.array(rows, float).reshape(len(rows), len(self.seen))

    def _features(self, numbers: list[float], codes: list[int]) -> dict[str, float]:
        """The levels that a row lacks are written as 0: a tree would take them for gaps."""
        x = {f"x{column}": value for column, value in zip(self.known_as[0], numbers, strict=True)}
        for column, code in zip(self.known_as[1], codes, strict=True):
            hot = NO_CODE if code == NO_CODE else code % ONE_HOT_LEVELS
            levels = self.levels[column] = max(self.levels.get(column, 0), hot + 1)
            x |= {f"c{column}={level}": float(level == hot) for level in range(levels)}
        return x

    def _votes(self, x: dict[str, float]) -> Mapping[Any, float]:
        try:
            return dict(self.model.predict_proba_one(x))
        except NotImplementedError:
            return {self.model.predict_one(x): 1.0}
