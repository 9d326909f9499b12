"""River's interface."""

from collections.abc import Hashable, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np
from river import base

from streamproc import limits
from streamproc.arrays import roomy
from streamproc.errors import StreamprocError, unknown
from streamproc.library.columns import Columns, Features, Row
from streamproc.library.runner import Runner
from streamproc.library.waiting import Waiting
from streamproc.steps import PREDICT, Shape

Name = TypeVar("Name", bound=Hashable)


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
        self._columns = Columns(stream)
        self._streams: dict[Hashable, int] = {}
        self._classes: dict[Any, int] = {}
        self._waiting = Waiting(max_pending)
        self._runner = Runner(self._name, options, seed, balance)

    @property
    def _multiclass(self) -> bool:
        return True

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[Any, float]:
        """Each known class's probability. The row counts as an event, and waits for its label."""
        event = self._event(x)
        self._defer(PREDICT, self._waiting.add(event), *event)
        votes = self._runner.run()[-1].tolist()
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

    def _event(self, x: Features) -> tuple[int, Row]:
        if self.stream is not None and not self._streams and self.stream not in x:
            raise StreamprocError(
                f"`stream` names an {unknown('field', str(self.stream), map(str, x))}. "
                "The first row must have it, if only as None"
            )
        stream = _number(self._streams, x.get(self.stream), limits.STREAMS, "streams")
        return stream, self._columns.encode(x)

    def _defer(self, label: int, slot: int, stream: int, row: Row) -> None:
        runner = self._runner
        if not runner.fits(label, slot, stream, row):
            flags = np.array(self._columns.categorical, np.bool_)
            room = roomy(stream + 1, runner.shape.streams), roomy(slot + 1, runner.shape.slots)
            runner.reshape(Shape(flags, len(self._classes), *room))
        runner.defer(label, slot, stream, row)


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


def _number(numbers: dict[Name, int], name: Name, limit: int, what: str) -> int:
    if name not in numbers and len(numbers) == limit:
        raise StreamprocError(
            f"{name!r} is past the limit of {limit:,} {what}; "
            "check that it is not an ID or a measurement"
        )
    return numbers.setdefault(name, len(numbers))
