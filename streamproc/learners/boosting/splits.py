"""The tests at the inner nodes of trees, shared by the booster and the single tree."""

from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Bytes, Float64s, Int32s
from streamproc.axes import By
from streamproc.compiled import kernel

AT_MOST, AT_MOST_OR_MISSING, EQUAL = 0, 1, 2
"""The rules by which a value goes left of a threshold. `EQUAL` singles out one category."""

_GAPS = (701, 301, 132, 57, 23, 10, 4, 1)


class Split(NamedTuple):
    """One test, and how much it improves on a leaf."""

    gain: float
    feature: int
    rule: int
    threshold: float


class Splits(NamedTuple):
    """The tests of many trees."""

    feature: Annotated[Int32s, By("tree", "node")]
    rule: Annotated[Bytes, By("tree", "node")]
    threshold: Annotated[Float64s, By("tree", "node")]


@kernel
def store(splits: Splits, tree: int, node: int, split: Split) -> None:
    splits.feature[tree, node] = split.feature
    splits.rule[tree, node] = split.rule
    splits.threshold[tree, node] = split.threshold


@kernel
def passes(value: float, rule: int, threshold: float) -> bool:
    """Whether `value` goes left. It has no branch, which a processor would guess wrong."""
    below = (value < threshold) & (rule != EQUAL)
    missing = (value != value) & (rule == AT_MOST_OR_MISSING)
    return below | missing | (value == threshold)


@kernel
def partition(rows: Int32s, values: Float64s, rule: int, threshold: float) -> int:
    """Move the `rows` whose value goes left to the front, and count them."""
    left = 0
    for place in range(len(rows)):
        row = rows[place]
        rows[place] = rows[left]
        rows[left] = row
        left += passes(values[np.uint32(row)], rule, threshold)
    return left


@kernel
def between(low: float, high: float) -> float:
    """A threshold that `low` passes and `high` does not, even if they are huge or adjacent."""
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@kernel
def sort_present(rows: Int32s, values: Float64s) -> int:
    """Order `rows` by their value, the missing ones last, and count those that have one.

    This is Shell's sort, as NumPy's sorts allocate. It suits up to a few thousand rows.
    """
    present = partition(rows, values, AT_MOST, np.inf)
    for gap in _GAPS:
        for end in range(gap, present):
            row, place = rows[end], end
            while place >= gap and values[rows[place - gap]] > values[row]:
                rows[place] = rows[place - gap]
                place -= gap
            rows[place] = row
    return present
