"""Full decision trees (CART, by Gini impurity), each fitted at once on a few hundred rows."""

from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Bools, Float64s, Int32s, Int64s
from streamproc.axes import By, Scratch
from streamproc.compiled import kernel
from streamproc.learners.boosting.splits import (
    AT_MOST,
    AT_MOST_OR_MISSING,
    EQUAL,
    Split,
    Splits,
    between,
    partition,
    passes,
    sort_present,
    store,
)

_NO_SPLIT = -1.0


class Trees(NamedTuple):
    """Many trees. A link is the number of an inner node, or `~label` for a leaf.

    A tree that is fitted on `n` rows needs `n` nodes.
    """

    root: Annotated[Int32s, By("tree")]
    splits: Splits
    links: Annotated[Int32s, By("tree", "node", 2)]
    """To the right child, then to the left one."""
    spans: Annotated[Int64s, Scratch("node", 2)]
    """Where a node's rows start and end."""
    counts: Annotated[Int32s, Scratch(2, "class")]
    """The rows in a node, and those on its left."""


class Sample(NamedTuple):
    """The rows that a tree may be fitted on."""

    columns: Float64s
    """By feature and row."""
    categorical: Bools
    label: Int32s


@kernel
def classify(trees: Trees, tree: int, x: Float64s) -> int:
    feature, rule, threshold = trees.splits
    link: int = trees.root[tree]
    while link >= 0:
        left = passes(x[feature[tree, link]], rule[tree, link], threshold[tree, link])
        link = trees.links[tree, link, int(left)]
    return ~link


@kernel
def fit_tree(trees: Trees, tree: int, sample: Sample, rows: Int32s) -> None:
    """Split `rows`, which are reordered, until each leaf is pure or its rows are all alike."""
    trees.root[tree] = _open(trees, tree, 0, sample, rows, 0, len(rows))
    node, size = 0, int(trees.root[tree] >= 0)
    while node < size:
        start, end = trees.spans[node, 0], trees.spans[node, 1]
        feature, rule, threshold = trees.splits
        values = sample.columns[feature[tree, node]]
        middle = start + partition(rows[start:end], values, rule[tree, node], threshold[tree, node])
        for side, (first, last) in enumerate(((middle, end), (start, middle))):
            link = _open(trees, tree, size, sample, rows, first, last)
            trees.links[tree, node, side] = link
            size += link >= 0
        node += 1


@kernel
def _open(
    trees: Trees, tree: int, node: int, sample: Sample, rows: Int32s, start: int, end: int
) -> int:
    """Make `node` split `rows[start:end]`, or else make a leaf of them. Return the link."""
    rows, total = rows[start:end], trees.counts[0]
    total[:] = 0
    majority: int = sample.label[rows[0]]
    for row in rows:
        total[sample.label[row]] += 1
        if total[sample.label[row]] > total[majority]:
            majority = sample.label[row]
    best = Split(_NO_SPLIT, 0, AT_MOST, 0.0)
    for feature in range(len(sample.columns) if total[majority] < len(rows) else 0):
        best = _improve(best, sample, feature, rows, trees.counts)
    if best.gain == _NO_SPLIT:
        return ~majority
    store(trees.splits, tree, node, best)
    trees.spans[node, 0], trees.spans[node, 1] = start, end
    return node


@kernel
def _improve(best: Split, sample: Sample, feature: int, rows: Int32s, counts: Int32s) -> Split:
    """The best split on one feature, or `best` if there is none better."""
    values, categorical = sample.columns[feature], sample.categorical[feature]
    total, left = counts[0], counts[1]
    present = sort_present(rows, values)
    any_missing = present < len(rows) and not categorical
    for missing_left in range(1 + any_missing):
        left[:] = 0
        for row in rows[present : len(rows) if missing_left else present]:
            left[sample.label[row]] += 1
        for place in range(present):
            left[sample.label[rows[place]]] += 1
            value = values[rows[place]]
            following = values[rows[place + 1]] if place + 1 < present else np.inf
            if value == following:
                continue
            purity = _purity(total, left)
            if purity > best.gain and categorical:
                best = Split(purity, feature, EQUAL, value)
            elif purity > best.gain:
                # Where no value was missing, a later one follows the majority.
                takes_missing = missing_left == 1 if any_missing else 2 * (place + 1) > present
                rule = AT_MOST_OR_MISSING if takes_missing else AT_MOST
                best = Split(purity, feature, rule, between(value, following))
            if categorical:
                left[:] = 0
    return best


@kernel
def _purity(total: Int32s, left: Int32s) -> float:
    """The rows, less both sides' Gini impurity weighted by their rows."""
    left_rows, right_rows, left_squares, right_squares = 0, 0, 0, 0
    for label in range(len(total)):
        right = total[label] - left[label]
        left_rows, left_squares = left_rows + left[label], left_squares + left[label] ** 2
        right_rows, right_squares = right_rows + right, right_squares + right**2
    if right_rows == 0:
        return _NO_SPLIT
    return left_squares / left_rows + right_squares / right_rows
