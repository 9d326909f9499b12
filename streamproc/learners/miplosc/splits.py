"""When and where a leaf splits: by Gini impurity, once the Hoeffding bound allows it."""

import math
from typing import NamedTuple

from streamproc.arrays import Float64s
from streamproc.compiled import inline_kernel
from streamproc.learners.miplosc.leaves import LEVELS, Leaves
from streamproc.learners.scaling import FENCE

CANDIDATES = 10
"""Thresholds tried in a numeric column, evenly spaced over the range that the leaf has seen."""
SMALLEST_BRANCH = 0.01
DELTA = 1e-7
TIE = 0.05


class Split(NamedTuple):
    """A test on a row. Numeric columns count from 0 up, and categorical ones from -1 down."""

    column: int
    value: float
    """A number goes left if it is at most this, and a category if this is its level."""
    merit: float
    """One less the Gini impurity that remains, or 0 if there is no split to make."""


@inline_kernel
def choose_split(leaves: Leaves, leaf: int, left: Float64s) -> Split:
    """The best split, if it is surely better than any on another column, or as good as tied."""
    best, runner_up = Split(0, 0.0, 0.0), 0.0
    total, classes = 0.0, 0
    for label in range(len(left)):
        total += leaves.weight[leaf, label]
        classes += leaves.seen[leaf, label] > 0
    if classes < 2:
        return best
    for column in range(-leaves.levels.shape[2], leaves.mean.shape[2]):
        split = _best_in_column(leaves, leaf, column, left)
        runner_up = max(runner_up, min(split.merit, best.merit))
        if split.merit > best.merit:
            best = split
    bound = math.sqrt(math.log(1 / DELTA) / (2 * total))
    return best if best.merit - runner_up > bound or bound < TIE else Split(0, 0.0, 0.0)


@inline_kernel
def weigh_left(leaves: Leaves, leaf: int, column: int, value: float, left: Float64s) -> None:
    """Write how much of each class's weight a split would send left."""
    for label in range(len(left)):
        seen = leaves.seen[leaf, label]
        if column < 0:
            left[label] = leaves.levels[leaf, label, ~column, int(value)]
        elif seen == 0 or value < leaves.low[leaf, label, column]:
            left[label] = 0
        elif value >= leaves.high[leaf, label, column]:
            left[label] = seen
        else:
            spread = math.sqrt(2 * leaves.variance[leaf, label, column] + 1e-30)
            above = (leaves.mean[leaf, label, column] - value) / spread
            left[label] = seen * 0.5 * math.erfc(above)


@inline_kernel
def _best_in_column(leaves: Leaves, leaf: int, column: int, left: Float64s) -> Split:
    first, stride, count = 0.0, 1.0, LEVELS
    if column >= 0:
        low, high = FENCE, -FENCE
        for label in range(len(left)):
            if leaves.seen[leaf, label] > 0:
                low = min(low, leaves.low[leaf, label, column])
                high = max(high, leaves.high[leaf, label, column])
        stride = (high - low) / (CANDIDATES + 1)
        first, count = low + stride, CANDIDATES
    best = Split(column, 0.0, 0.0)
    for candidate in range(count):
        value = first + candidate * stride
        weigh_left(leaves, leaf, column, value, left)
        merit = _purity(leaves.seen[leaf], left)
        if merit > best.merit:
            best = Split(column, value, merit)
    return best


@inline_kernel
def _purity(seen: Float64s, left: Float64s) -> float:
    """One less the branches' weighted Gini impurity, or 0 if either is too small."""
    on_left = on_right = left_squares = right_squares = 0.0
    for label in range(len(left)):
        right = seen[label] - left[label]
        on_left += left[label]
        on_right += right
        left_squares += left[label] ** 2
        right_squares += right**2
    total = on_left + on_right
    if min(on_left, on_right) <= SMALLEST_BRANCH * total:
        return 0.0
    return (left_squares / on_left + right_squares / on_right) / total
