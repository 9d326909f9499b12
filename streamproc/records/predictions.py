"""What a pipeline answers."""

from collections.abc import Sequence
from typing import NamedTuple

from streamproc.arrays import Float32s, Int32s, Int64s

NO_CLASS = -1


class Predictions(NamedTuple):
    """One model's predictions for a batch. A redelivered event has none."""

    model: str
    classes: Sequence[str]
    event: Int64s
    """Each prediction's row in the batch's events."""
    label: Int32s
    """An index into `classes`, or `NO_CLASS` before any label has been learned."""
    probabilities: Float32s
    """A column for each of `classes`."""
    listing: Int32s
    """An index into `listings`."""
    learned: Int64s
    """How many labels the model had learned when it predicted."""
    listings: Sequence[Sequence[int]]
    """Choices of `classes`. A prediction lists those that its model had then."""
