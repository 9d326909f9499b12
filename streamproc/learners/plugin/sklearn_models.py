"""scikit-learn classifiers as plug-ins: small batches to `partial_fit`."""

from collections import deque
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from streamproc.arrays import Array, Int64s, grown
from streamproc.learners.miplosc.lessons import NO_CODE, Lessons
from streamproc.learners.plugin.adapter import ONE_HOT_LEVELS, Adapter
from streamproc.steps import PREDICT

MINI_BATCH = 32
"""Rows to a `partial_fit`, whose cost is nearly all in the call."""
WINDOW = 2000
"""Rows kept to rebuild a scikit-learn model, which cannot take a new class or column."""


class ScikitLearnAdapter(Adapter):
    def __init__(self, name: str, model: Any) -> None:
        super().__init__(name, model)
        self.window: deque[tuple[int, Array, Array]] = deque(maxlen=WINDOW)
        self.unfitted = 0
        """How many of the window's newest rows the model has not seen."""
        self.fitted_for = (0, 0)
        """The classes and the columns that the model has."""

    @staticmethod
    def suits(model: Any) -> bool:
        return bool(is_classifier(model))

    def _teach(self, lessons: Lessons) -> Array:
        votes, asked = [], []
        for row, label in enumerate(lessons.label.tolist()):
            if label == PREDICT:
                asked.append(row)
                continue
            self.window.append((label, lessons.point[row].copy(), lessons.codes[row].copy()))
            self.unfitted += 1
            if self.unfitted == MINI_BATCH:
                votes.append(self._votes(lessons.point[asked], lessons.codes[asked]))
                asked = []
                self._fit()
        return np.concatenate([*votes, self._votes(lessons.point[asked], lessons.codes[asked])])

    def _keep(self, numbers: Int64s, categories: Int64s, classes: Int64s) -> None:
        now = {label: position for position, label in enumerate(classes.tolist())}
        rows = [
            (now[label], x[numbers[numbers < len(x)]], codes[categories[categories < len(codes)]])
            for label, x, codes in self.window
            if label in now
        ]
        self.window, self.fitted_for = deque(rows, WINDOW), (0, 0)
        if rows:
            self._fit()

    def _fit(self) -> None:
        size = classes, width = len(self.seen), len(self.categorical)
        rows, self.unfitted = list(self.window), 0
        if classes < 2 or width == 0:
            return
        if size == self.fitted_for:
            rows = rows[-MINI_BATCH:]
        else:
            self.model, self.fitted_for = clone(self.model), size
        x = np.vstack([self._matrix(numbers[None], codes[None]) for _, numbers, codes in rows])
        self.model.partial_fit(x, [label for label, _, _ in rows], classes=np.arange(classes))

    def _votes(self, numbers: Array, codes: Array) -> Array:
        votes = np.zeros((len(numbers), len(self.seen)))
        classes = self.fitted_for[0]
        if classes and len(votes):
            x = self._matrix(numbers, codes)
            if hasattr(self.model, "predict_proba"):
                with np.errstate(all="ignore"):  # Rows that are not finite are replaced.
                    votes[:, :classes] = self.model.predict_proba(x)
            else:
                votes[np.arange(len(x)), self.model.predict(x)] = 1
        return votes

    def _matrix(self, numbers: Array, codes: Array) -> Array:
        """Rows of any age, in the model's columns."""
        width = self.fitted_for[1]
        categories = int(np.count_nonzero(self.categorical[:width]))
        numbers = grown(numbers, 0, width - categories)[:, : width - categories]
        codes = grown(codes, 0, categories, fill=NO_CODE)[:, :categories, None]
        one_hot = (codes % ONE_HOT_LEVELS == np.arange(ONE_HOT_LEVELS)) & (codes != NO_CODE)
        return np.hstack([numbers, one_hot.reshape(len(codes), -1)], dtype=float)
