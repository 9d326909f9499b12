"""Grows one regression tree on a loss's gradients, by Newton's method over histograms."""

from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Bools, Float64s, Int32s
from streamproc.axes import By, Scratch
from streamproc.compiled import kernel
from streamproc.learners.boosting.bins import OTHER, Bins
from streamproc.learners.boosting.splits import (
    AT_MOST,
    AT_MOST_OR_MISSING,
    EQUAL,
    Split,
    Splits,
    partition,
    store,
)

GRADIENT, HESSIAN = 0, 1
_LEAST_GAIN = 1e-9


class Plan(NamedTuple):
    """A booster's hyperparameters."""

    rounds: int = 100
    depth: int = 3
    rate: float = 0.1
    bins: int = 32
    """For each feature, from 3 to 256."""
    l2: float = 0.0
    """Added to a leaf's hessian, which shrinks the values of small leaves."""
    least_hessian: float = 1e-3
    """In a leaf. A row of weight 1 adds p (1 - p), so at most a quarter."""


class Table(NamedTuple):
    """The rows to fit."""

    columns: Annotated[Float64s, By("feature", "row")]
    categorical: Annotated[Bools, Scratch("feature")]
    bins: Bins


class Workspace(NamedTuple):
    """Scratch for one tree. Node `n` has the children `2n + 1` and `2n + 2`."""

    slopes: Annotated[Float64s, Scratch("row", 2)]
    """The gradient and the hessian."""
    rows: Annotated[Int32s, Scratch("sampled")]
    start: Annotated[Int32s, Scratch("span")]
    """By node: where its part of `rows` starts."""
    end: Annotated[Int32s, Scratch("span")]
    histograms: Annotated[Float64s, Scratch("node", "feature", "bin", 2)]
    """The sums of `slopes`."""


@kernel
def grow_tree(
    plan: Plan, table: Table, work: Workspace, count: int, width: int, splits: Splits, tree: int
) -> None:
    """Choose the splits of `tree` for the first `count` rows, and leave its leaves in `work`."""
    for row in range(count):
        work.rows[row] = row
    work.start[0], work.end[0] = 0, count
    _tally(table.bins, work.slopes, work.rows[:count], work.histograms[0, :width])
    for node in range(len(work.histograms)):
        start, end, left, right = work.start[node], work.end[node], 2 * node + 1, 2 * node + 2
        split = Split(_LEAST_GAIN, 0, AT_MOST_OR_MISSING, np.inf)
        for feature in range(width if end - start > 1 else 0):
            histogram = work.histograms[node, feature, : table.bins.size[feature]]
            edges, categorical = table.bins.edge[feature], table.categorical[feature]
            split = _improve(split, plan, histogram, edges, feature, categorical)
        store(splits, tree, node, split)
        values = table.columns[split.feature]
        middle = start + partition(work.rows[start:end], values, split.rule, split.threshold)
        work.start[left], work.end[left] = start, middle
        work.start[right], work.end[right] = middle, end
        if left < len(work.histograms):
            small, large = (left, right) if middle - start < end - middle else (right, left)
            rows = work.rows[work.start[small] : work.end[small]]
            _tally(table.bins, work.slopes, rows, work.histograms[small, :width])
            _subtract(work.histograms, node, small, large)


@kernel
def _tally(bins: Bins, slopes: Float64s, rows: Int32s, histograms: Float64s) -> None:
    histograms[:] = 0
    for place in range(len(rows)):
        row = np.uint32(rows[place])
        gradient, hessian = slopes[row, GRADIENT], slopes[row, HESSIAN]
        for feature in range(len(histograms)):
            code = bins.code[row, feature]
            histograms[feature, code, GRADIENT] += gradient
            histograms[feature, code, HESSIAN] += hessian


@kernel
def _subtract(histograms: Float64s, parent: int, child: int, sibling: int) -> None:
    """Find a node's histograms without reading its rows."""
    whole, part, rest = histograms[parent].flat, histograms[child].flat, histograms[sibling].flat
    for cell in range(len(whole)):
        rest[cell] = whole[cell] - part[cell]


@kernel
def _improve(
    best: Split, plan: Plan, histogram: Float64s, edges: Float64s, feature: int, categorical: bool
) -> Split:
    """The best split on one feature, or `best` if there is none better."""
    gradient, hessian = 0.0, 0.0
    for code in range(len(histogram)):
        gradient += histogram[code, GRADIENT]
        hessian += histogram[code, HESSIAN]
    if hessian < 2 * plan.least_hessian:
        return best
    unsplit = gradient**2 / (hessian + plan.l2)
    any_missing = not categorical and histogram[OTHER, HESSIAN] > _LEAST_GAIN
    for missing_left in range(1 + any_missing):
        left_gradient = missing_left * histogram[OTHER, GRADIENT]
        left_hessian = missing_left * histogram[OTHER, HESSIAN]
        for code in range(1, len(histogram)):
            if categorical:
                left_gradient, left_hessian = 0.0, 0.0
            left_gradient += histogram[code, GRADIENT]
            left_hessian += histogram[code, HESSIAN]
            right_gradient, right_hessian = gradient - left_gradient, hessian - left_hessian
            # The gain is compared as a fraction, since dividing costs more than all the rest.
            left, right = left_hessian + plan.l2, right_hessian + plan.l2
            score = left_gradient**2 * right + right_gradient**2 * left
            better = score > (unsplit + best.gain + _LEAST_GAIN) * left * right
            if better and min(left_hessian, right_hessian) >= plan.least_hessian:
                # Where no value was missing, a later one follows the majority.
                takes_missing = missing_left == 1 if any_missing else left > right
                rule = EQUAL if categorical else AT_MOST_OR_MISSING if takes_missing else AT_MOST
                best = Split(score / (left * right) - unsplit, feature, rule, edges[code])
    return best
