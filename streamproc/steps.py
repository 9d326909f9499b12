"""What the join hands to learners and monitors."""

from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from streamproc import axes
from streamproc.arrays import Array, Bools, Float64s, Int32s, Int64s, State

_AXES = ("column", "class", "stream", "slot")
PREDICT = -1
"""The label of a predict step. A learn step's label is its class, counted from 0."""


class Steps(NamedTuple):
    """Predict and learn steps, in order. Every array is C-contiguous, with one row a step.

    An event has one predict step. Later it may have a learn step, and more if its label is
    corrected; they carry the same slot, stream and row. A slot is reused once its event is gone.
    """

    label: Int32s
    slot: Int32s
    stream: Int32s
    x: Float64s
    """Raw values: finite, or NaN if missing. A category is a code below `limits.CATEGORIES`."""


class Shape(NamedTuple):
    """The size of the steps to come. It shrinks only by `Stateful.narrow`."""

    categorical: Bools
    """One flag a column. A column is added just before the first step that has a value in it."""
    classes: int
    """Exact as well: a class is added just before its first learn step. It starts at 0."""
    streams: int
    """Room to reserve. It depends on how batches were cut, so no result may depend on it."""
    slots: int
    """Room to reserve, like `streams`."""

    @property
    def width(self) -> int:
        return len(self.categorical)

    @property
    def sizes(self) -> dict[str, Any]:
        """The axes that any state may have."""
        return dict(zip(_AXES, (self.width, *self[1:]), strict=True))


NOTHING = Shape(np.zeros(0, np.bool_), classes=0, streams=0, slots=0)


class Kept(NamedTuple):
    """The numbers that stay, rising. Afterwards each is known by its position here."""

    columns: Int64s
    classes: Int64s
    streams: Int64s
    slots: Int64s

    @classmethod
    def all_of(cls, shape: Shape) -> "Kept":
        return cls._make(map(np.arange, shape.sizes.values()))

    def within(self, shape: Shape) -> "Kept":
        pairs = zip(self, shape.sizes.values(), strict=True)
        return Kept._make(numbers[numbers < size] for numbers, size in pairs)

    def of(self, shape: Shape) -> Shape:
        return Shape(shape.categorical[self.columns], *map(len, self[1:]))

    def places(self, shape: Shape) -> dict[str, Any]:
        """The axes that change."""
        pairs = zip(shape.sizes.items(), self, strict=True)
        return {axis: numbers for (axis, size), numbers in pairs if len(numbers) < size}


Arrays = TypeVar("Arrays", bound=tuple[object, ...])


class Stateful(Generic[Arrays]):
    """Something whose whole state is `arrays`, a named tuple that declares its arrays' axes."""

    arrays: Arrays
    shape = NOTHING

    def sizes(self, shape: Shape) -> axes.Sizes:
        """Extend this to give axes of one's own."""
        return shape.sizes

    def places(self, kept: Kept) -> axes.Places:
        """Extend this where one's own axes follow the columns, classes or streams."""
        return kept.places(self.shape)

    def grow(self, shape: Shape) -> None:
        self.arrays = axes.resized(self.arrays, self.sizes(shape))
        self.shape = shape

    def narrow(self, kept: Kept) -> None:
        self.arrays = axes.reindexed(self.arrays, self.places(kept))
        self.grow(kept.of(self.shape))

    def footprint(self, shape: Shape) -> int:
        return axes.footprint(self.arrays, self.sizes(shape))

    def state(self) -> State:
        """The live arrays, by name. Copy them to keep them past the next step."""
        return axes.stored(self.arrays)

    def restore(self, state: Mapping[str, Array], shape: Shape) -> None:
        """Take over the arrays of an earlier `state()`, in an object made with the same options."""
        self.arrays = axes.restored(self.arrays, state)
        axes.check(self.arrays, self.sizes(shape))
        self.shape = shape
        self.grow(shape)
