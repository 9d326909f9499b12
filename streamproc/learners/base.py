"""The interface that every learner implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from pydantic import BaseModel, ConfigDict

from streamproc.arrays import Array, Float32s, State
from streamproc.steps import Kept, Shape, Steps


class Options(BaseModel):
    """A learner's hyperparameters: the settings under `[models.<name>]`."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Figure(NamedTuple):
    """Something that a learner counts or measures about itself, exported as a metric."""

    name: str
    """Without the `streamproc_` prefix. A name that ends in `_total` is a counter."""
    help: str
    value: float
    labels: tuple[tuple[str, str], ...] = ()


class Learner(ABC):
    """A classifier driven by steps, made by `Learner(options, seed)`.

    Its results depend on the steps alone, not on how they are cut into batches. Its memory is
    bounded for a given shape. Implementing this is all it takes to be journaled and recovered.
    """

    options: Options
    shape: Shape
    part: ClassVar[str]
    """The name under which the layout of its state has a version."""

    @abstractmethod
    def grow(self, shape: Shape) -> None:
        """Make room. Called before the first step, and when the shape grows."""

    @abstractmethod
    def narrow(self, kept: Kept) -> None:
        """Forget the columns, classes, streams and slots that are not `kept`, and nothing else."""

    @abstractmethod
    def footprint(self, shape: Shape) -> int:
        """The bytes that it would take at that shape."""

    @abstractmethod
    def run(self, steps: Steps) -> Float32s:
        """Take the steps in order. Return one row a predict step and one column a class.

        Each row sums to 1. There may be no classes yet, or no features.
        """

    @abstractmethod
    def state(self) -> State:
        """Everything that later results depend on, the random generator included."""

    @abstractmethod
    def restore(self, state: Mapping[str, Array], shape: Shape) -> None:
        """Take over the arrays of an earlier `state()`, in a new learner with the same options."""

    def for_balance(self, probabilities: Float32s) -> Float32s:
        """The rows for `balance` to reweight, given those that `run` has just returned."""
        return probabilities

    def figures(self) -> list[Figure]:
        """What an operator may want to watch."""
        return []
