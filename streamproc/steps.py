"""What the join hands to learners and monitors."""

from collections.abc import Mapping
from typing import Generic, NamedTuple, TypeVar

from streamproc.arrays import Array, Bools, Float64s, Int32s, State, flatten, unflatten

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
    """The size of the steps to come. No part of it ever shrinks."""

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


Arrays = TypeVar("Arrays", bound=tuple[object, ...])


class Stateful(Generic[Arrays]):
    """Something whose whole state is `arrays`, a named tuple of arrays that kernels can take."""

    arrays: Arrays

    def state(self) -> State:
        """The live arrays, by name. Copy them to keep them past the next step."""
        return flatten(self.arrays)

    def restore(self, state: Mapping[str, Array]) -> None:
        """Take over the arrays of an earlier `state()`, in an object made with the same options."""
        self.arrays = unflatten(self.arrays, state)
