"""When and where a leaf splits: by Gini impurity, once the Hoeffding bound allows it.

Columns count the numeric ones first, then the categorical ones. All are searched side by side.
"""

import math
from typing import NamedTuple

import numpy as np

from streamproc.arrays import Float32s
from streamproc.compiled import inline_kernel
from streamproc.learners.miplosc.approximations import Single, f32, normal_cdf
from streamproc.learners.miplosc.leaves import LEVELS, Leaves
from streamproc.learners.scaling import FENCE

CANDIDATES = 10
"""Thresholds tried in a numeric column, evenly spaced over the range that the leaf has seen."""
SMALLEST_BRANCH = 0.01
DELTA = 1e-7
TIE = 0.05
NO_SPLIT = -1


class Search(NamedTuple):
    """Scratch space, by column."""

    best: Float32s
    """A number goes left if it is at most this, and a category if this is its level."""
    merit: Float32s
    """One less the Gini impurity that `best` leaves, or 0 if there is no split to make."""
    low: Float32s
    high: Float32s
    value: Float32s
    """The candidate on trial."""
    left: Float32s
    """The weight of one class that it sends left."""
    on_left: Float32s
    left_squares: Float32s
    right_squares: Float32s

    @classmethod
    def blank(cls, width: int) -> "Search":
        return cls(*np.zeros((len(cls._fields), width), np.float32))


@inline_kernel
def choose_split(leaves: Leaves, leaf: int, search: Search) -> int:
    """The best column, if it is surely better than any other or as good as tied."""
    total, classes = 0.0, 0
    for label in range(leaves.seen.shape[1]):
        total += leaves.weight[leaf, label]
        classes += leaves.seen[leaf, label] > 0
    if classes < 2:
        return NO_SPLIT
    _search(leaves, leaf, search)
    best, merit, runner_up = NO_SPLIT, 0.0, 0.0
    for column, each in enumerate(search.merit):
        runner_up = max(runner_up, min(each, merit))
        if each > merit:
            best, merit = column, each
    bound = math.sqrt(math.log(1 / DELTA) / (2 * total))
    return best if merit - runner_up > bound or bound < TIE else NO_SPLIT


@inline_kernel
def weigh_left(
    leaves: Leaves, leaf: int, label: int, values: Float32s, numeric: bool, left: Float32s
) -> None:
    """Write how much of a class's weight `values` send left: in `numeric` columns too, or not."""
    seen, numbers = f32(leaves.seen[leaf, label]), leaves.mean.shape[2]
    mean, variance = leaves.mean[leaf, label], leaves.variance[leaf, label]
    low, high = leaves.low[leaf, label], leaves.high[leaf, label]
    for column in range(numbers if numeric else 0):
        value = values[column]
        share = normal_cdf((value - mean[column]) / np.sqrt(variance[column] + f32(1e-20)))
        share = f32(1) if value >= high[column] else share
        left[column] = f32(0) if value < low[column] else seen * share
    for column in range(numbers, len(values)):
        left[column] = leaves.levels[leaf, label, column - numbers, int(values[column])]


@inline_kernel
def _search(leaves: Leaves, leaf: int, search: Search) -> None:
    """Find each column's `best` and `merit`."""
    numbers, width = leaves.mean.shape[2], len(search.best)
    search.merit[:], search.low[:], search.high[:] = 0, FENCE, -FENCE
    for label in range(leaves.seen.shape[1]):
        for column in range(numbers if leaves.seen[leaf, label] > 0 else 0):
            search.low[column] = min(search.low[column], leaves.low[leaf, label, column])
            search.high[column] = max(search.high[column], leaves.high[leaf, label, column])
    for candidate in range(LEVELS if width > numbers else CANDIDATES):
        place = f32((candidate + 1) / (CANDIDATES + 1))
        for column in range(width):
            low, high = search.low[column], search.high[column]
            search.value[column] = (
                low + place * (high - low) if column < numbers else f32(candidate)
            )
        _try(leaves, leaf, candidate < CANDIDATES, search)


@inline_kernel
def _try(leaves: Leaves, leaf: int, numeric: bool, search: Search) -> None:
    """Keep `value` in each column where it does better than `best`."""
    search.on_left[:] = search.left_squares[:] = search.right_squares[:] = 0
    total = f32(0)
    for label in range(leaves.seen.shape[1]):
        seen = f32(leaves.seen[leaf, label])
        if seen > 0:
            total += seen
            weigh_left(leaves, leaf, label, search.value, numeric, search.left)
            for column in range(len(search.left)):
                left = search.left[column]
                search.on_left[column] += left
                search.left_squares[column] += left * left
                search.right_squares[column] += (seen - left) * (seen - left)
    for column in range(0 if numeric else leaves.mean.shape[2], len(search.best)):
        merit = _purity(search, column, total)
        if merit > search.merit[column]:
            search.best[column], search.merit[column] = search.value[column], merit


@inline_kernel
def _purity(search: Search, column: int, total: Single) -> Single:
    """One less the branches' weighted Gini impurity, or 0 if either is too small."""
    on_left, on_right = search.on_left[column], total - search.on_left[column]
    if min(on_left, on_right) <= f32(SMALLEST_BRANCH) * total:
        return f32(0)
    return (search.left_squares[column] / on_left + search.right_squares[column] / on_right) / total
