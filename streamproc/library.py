"""The learners as River classifiers.

River's calls carry no event ID and come a row at a time, and a pipeline's fixed cost for a batch
is three times River's for a row. So this layer hands steps straight to the learner. A test holds
it to the pipeline's predictions.
"""

from collections import OrderedDict
from collections.abc import Hashable, Mapping
from math import isfinite
from typing import Any, ClassVar, TypeVar

import numpy as np
from river import base

from streamproc import learners, limits
from streamproc.arrays import Float32s, roomy
from streamproc.errors import StreamprocError
from streamproc.learners.balance import Balancer
from streamproc.records.values import cell
from streamproc.steps import PREDICT, Shape, Steps

Features = Mapping[Any, Any]
Row = tuple[float | None, ...]
"""By column, without the trailing gaps, so that it stays equal to itself as columns are added."""
Name = TypeVar("Name", bound=Hashable)

_MOST_DEFERRED = 256


class _Columns:
    """Gives fields their columns, by the rules of `Vocabulary`."""

    def __init__(self, stream_field: Hashable) -> None:
        self.stream_field = stream_field
        self.categorical: list[bool] = []
        self.numeric: dict[Hashable, int] = {}
        self.text: dict[Hashable, tuple[int, dict[str, int]]] = {}

    def encode(self, x: Features) -> Row:
        row: list[float | None] = [None] * len(self.categorical)
        numeric, others = self.numeric, []
        for field, value in x.items():
            if type(value) is float and field in numeric and isfinite(value):
                row[numeric[field]] = value
            elif value is not None and field != self.stream_field:
                others.append(field)
        for field in sorted(others, key=str):
            self._place(row, field, _cell(field, x[field]))
        while row and row[-1] is None:
            row.pop()
        return tuple(row)

    def _place(self, row: list[float | None], field: Hashable, value: float | str) -> None:
        if isinstance(value, str):
            if field not in self.text and field not in self.numeric:
                self.text[field] = self._add(row, field, categorical=True), {}
            if field in self.text:
                column, levels = self.text[field]
                if len(levels) < limits.CATEGORIES - 1:
                    levels.setdefault(value, len(levels))
                row[column] = levels.get(value, limits.CATEGORIES - 1)
        elif isfinite(value):
            if field not in self.numeric:
                self.numeric[field] = self._add(row, field, categorical=False)
            row[self.numeric[field]] = value

    def _add(self, row: list[float | None], field: Hashable, categorical: bool) -> int:
        if len(row) == limits.FEATURES:
            raise StreamprocError(
                f"field {field!r} is past the limit of {limits.FEATURES} features; pass fewer"
            )
        self.categorical.append(categorical)
        row.append(None)
        return len(row) - 1


class _Waiting:
    """The slots of the rows that were predicted and have no label yet."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.slots: dict[Hashable, list[int]] = {}
        self.events: OrderedDict[int, Hashable] = OrderedDict()
        self.free: list[int] = []

    def add(self, event: Hashable) -> int:
        if len(self.events) >= self.limit:
            self.take(next(iter(self.events.values())))
        slot = self.free.pop() if self.free else len(self.events)
        self.events[slot] = event
        self.slots.setdefault(event, []).append(slot)
        return slot

    def take(self, event: Hashable) -> int:
        """Free the slot of the oldest such event."""
        slots = self.slots[event]
        slot = slots.pop(0)
        if not slots:
            del self.slots[event]
        del self.events[slot]
        self.free.append(slot)
        return slot


class _Runner:
    """Puts steps off until an answer is needed, since a call costs more than a step does."""

    def __init__(self, name: str, options: Mapping[str, Any] | None, seed: int) -> None:
        self.recipe = name, options, seed
        self.learner = learners.create(*self.recipe)
        self.balancer = Balancer()
        self.steps: list[tuple[int, int, int]] = []
        self.rows: list[Row] = []
        self.reshape(Shape(np.zeros(0, np.bool_), classes=0, streams=1, slots=16))

    def reshape(self, shape: Shape) -> None:
        self.shape = shape
        self.learner.grow(shape)
        self.balancer.grow(shape)

    def run(self, balance: bool) -> Float32s:
        width = self.shape.width
        label, slot, stream = np.array(self.steps, np.int32).T.copy()
        x = np.array([row + (None,) * (width - len(row)) for row in self.rows], float)
        steps, self.steps, self.rows = Steps(label, slot, stream, x), [], []
        probabilities = self.learner.run(steps)
        return self.balancer.run(steps, probabilities) if balance else probabilities

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"learner": self.learner.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, learner=learners.create(*state["recipe"]))
        self.learner.restore(state["learner"])
        self.reshape(self.shape)


class _Classifier(base.Classifier):
    _name: ClassVar[str]

    def __init__(
        self,
        seed: int = 0,
        balance: bool = False,
        stream: str | None = None,
        max_pending: int = 100_000,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        """
        Parameters
        ----------
        seed
            Seeds the model's random choices.
        balance
            Maximise balanced accuracy instead of accuracy.
        stream
            The field that names each row's stream, such as its device. It is not a feature.
        max_pending
            The most rows that are remembered between their prediction and their label.
        options
            The model's hyperparameters, as under `[models.<name>]` in the settings.
        """
        for name, value, least in (("seed", seed, 0), ("max_pending", max_pending, 1)):
            if not isinstance(value, int) or value < least:
                raise StreamprocError(f"`{name}` must be a whole number, {least} or more")
        self.seed = seed
        self.balance = balance
        self.stream = stream
        self.max_pending = max_pending
        self.options = options
        self._columns = _Columns(stream)
        self._streams: dict[Hashable, int] = {}
        self._classes: dict[Any, int] = {}
        self._waiting = _Waiting(max_pending)
        self._runner = _Runner(self._name, options, seed)

    @property
    def _multiclass(self) -> bool:
        return True

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[Any, float]:
        """Each known class's probability. The row counts as an event, and waits for its label."""
        event = self._event(x)
        self._defer(PREDICT, self._waiting.add(event), *event)
        votes = self._runner.run(self.balance)[-1].tolist()
        total = sum(votes)
        return {label: vote / total for label, vote in zip(self._classes, votes, strict=True)}

    def learn_one(self, x: Features, y: Any) -> None:
        """Label the oldest waiting row that equals `x`, or else a new one."""
        if y is None or y != y:
            raise StreamprocError("the label is missing; call `learn_one` once it is known")
        event = self._event(x)
        if event not in self._waiting.slots:
            self._defer(PREDICT, self._waiting.add(event), *event)
        label = _number(self._classes, y, limits.CLASSES, "classes")
        self._defer(label, self._waiting.take(event), *event)
        if len(self._runner.steps) >= _MOST_DEFERRED:
            self._runner.run(self.balance)

    def _event(self, x: Features) -> tuple[int, Row]:
        stream = _number(self._streams, x.get(self.stream), limits.STREAMS, "streams")
        return stream, self._columns.encode(x)

    def _defer(self, label: int, slot: int, stream: int, row: Row) -> None:
        runner = self._runner
        flags, classes, streams, slots = runner.shape
        if len(row) > len(flags) or label >= classes or stream >= streams or slot >= slots:
            if runner.steps:
                runner.run(self.balance)
            flags = np.array(self._columns.categorical, np.bool_)
            room = roomy(stream + 1, streams), roomy(slot + 1, slots)
            runner.reshape(Shape(flags, len(self._classes), *room))
        runner.steps.append((label, slot, stream))
        runner.rows.append(row)


class BlendClassifier(_Classifier):
    """Several learners, weighed by how their own past predictions scored. The most accurate."""

    _name = "blend"


class MiploscClassifier(_Classifier):
    """Bagged Hoeffding trees that also learn from rows whose labels have not come yet."""

    _name = "miplosc"


class TwcdmClassifier(_Classifier):
    """Boosted trees that adapt to each of several streams. Name the streams with `stream`."""

    _name = "twcdm"


class WaitClassifier(_Classifier):
    """Bagged Hoeffding trees that learn from true labels alone."""

    _name = "wait"


def _cell(field: Hashable, value: object) -> float | str:
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, str | int | float):
        raise StreamprocError(
            f"field {field!r} holds a {type(value).__name__}; pass a number, text or None"
        )
    return cell(value)


def _number(numbers: dict[Name, int], name: Name, limit: int, what: str) -> int:
    if name not in numbers and len(numbers) == limit:
        raise StreamprocError(
            f"{name!r} is past the limit of {limit:,} {what}; "
            "check that it is not an ID or a measurement"
        )
    return numbers.setdefault(name, len(numbers))
