"""The leaves of Hoeffding trees: what they count, and how they predict.

A leaf answers with naive Bayes or with its class shares, whichever has been right more often there.
"""

import math
from typing import NamedTuple

import numpy as np

from streamproc.arrays import Array, Float32s, Float64s, Int32s, grown
from streamproc.compiled import inline_kernel

LEVELS = 64
"""A leaf tells this many levels of a category apart. Codes beyond it wrap around."""
VARIANCE_PRIOR = 1e-3
"""Added to a class's sum of squares, so that its first few rows do not make it a needle."""
VARIANCE_FLOOR = 1e-6
SLOWEST_RATE = 1e-5
"""Smaller moves of a mean would be lost in float32."""
IMPOSSIBLE = -1e30


class Leaves(NamedTuple):
    """The statistics of all the leaves in a forest. The first axis is the leaf."""

    bayes_lead: Float64s
    """How much more weight naive Bayes has got right than the majority class has."""
    untried: Float64s
    """The weight learned since the last attempt to split."""
    weight: Float64s
    """By class, with the share that the leaf inherited from its parent."""
    seen: Float64s
    """By class, without that share."""
    log_peak: Float64s
    """By class: the terms of its naive Bayes score that do not depend on the row."""
    mean: Float32s
    """By class and numeric column, like the next four."""
    variance: Float32s
    precision: Float32s
    low: Float32s
    high: Float32s
    levels: Float32s
    """Weight by class, categorical column and level."""

    @classmethod
    def empty(cls) -> "Leaves":
        arrays: list[Array] = [np.zeros((0,) * axes) for axes in (1, 1, 2, 2, 2)]
        arrays += [np.zeros((0, 0, 0), np.float32) for _ in range(5)]
        arrays.append(np.zeros((0, 0, 0, LEVELS), np.float32))
        return cls(*arrays)

    def grown(self, leaves: int, classes: int, numbers: int, codes: int) -> "Leaves":
        shape = (leaves, classes, numbers)
        arrays: list[Array] = [grown(array, *shape[: array.ndim]) for array in self[:-1]]
        arrays.append(grown(self.levels, leaves, classes, codes))
        return Leaves(*arrays)


@inline_kernel
def add_vote(
    leaves: Leaves, leaf: int, numbers: Float32s, codes: Int32s, scores: Float64s, votes: Float32s
) -> None:
    """Add the leaf's class probabilities to `votes`. `scores` is scratch space."""
    best = -1
    if leaves.bayes_lead[leaf] >= 0:
        best = _naive_bayes(leaves, leaf, numbers, codes, scores)
    if best >= 0:
        top = scores[best]
        for label in range(len(scores)):
            gap = scores[label] - top
            scores[label] = 1.0 if gap == 0 else math.exp(np.float32(gap)) if gap > -16 else 0.0
    else:
        for label in range(len(scores)):
            scores[label] = leaves.weight[leaf, label]
    total = 0.0
    for score in scores:
        total += score
    if total > 0:
        for label in range(len(scores)):
            votes[label] += scores[label] / total


@inline_kernel
def learn(
    leaves: Leaves,
    leaf: int,
    numbers: Float32s,
    codes: Int32s,
    label: int,
    weight: int,
    scores: Float64s,
) -> None:
    """Score both ways of predicting on the row, then count it."""
    majority = 0
    for other in range(1, len(scores)):
        if leaves.weight[leaf, other] > leaves.weight[leaf, majority]:
            majority = other
    bayes = _naive_bayes(leaves, leaf, numbers, codes, scores)
    leaves.bayes_lead[leaf] += weight * (int(bayes == label) - int(majority == label))

    if leaves.seen[leaf, label] == 0:
        for column in range(len(numbers)):
            leaves.low[leaf, label, column] = leaves.high[leaf, label, column] = numbers[column]
    leaves.untried[leaf] += weight
    leaves.weight[leaf, label] += weight
    leaves.seen[leaf, label] += weight
    for column in range(len(codes)):
        leaves.levels[leaf, label, column, codes[column] % LEVELS] += weight
    _fit_gaussians(leaves, leaf, label, numbers, weight)
    _cache_log_peak(leaves, leaf, label)


@inline_kernel
def clear(leaves: Leaves, leaf: int, inherited: Float64s) -> None:
    """Start a leaf that knows only its `inherited` class weights."""
    leaves.bayes_lead[leaf] = leaves.untried[leaf] = 0
    for label in range(len(inherited)):
        leaves.weight[leaf, label] = inherited[label]
        leaves.seen[leaf, label] = 0
        for column in range(leaves.levels.shape[2]):
            for level in range(LEVELS):
                leaves.levels[leaf, label, column, level] = 0


@inline_kernel
def _naive_bayes(
    leaves: Leaves, leaf: int, numbers: Float32s, codes: Int32s, scores: Float64s
) -> int:
    """Write each class's log score. Gives the best class, or -1 if the leaf has seen no row."""
    best, top = -1, IMPOSSIBLE
    for label in range(len(scores)):
        score = IMPOSSIBLE
        if leaves.seen[leaf, label] > 0:
            squares = np.float32(0)
            for column in range(len(numbers)):
                deviation = numbers[column] - leaves.mean[leaf, label, column]
                squares += deviation * deviation * leaves.precision[leaf, label, column]
            score = leaves.log_peak[leaf, label] - 0.5 * squares
            for column in range(len(codes)):
                count = leaves.levels[leaf, label, column, codes[column] % LEVELS]
                score += math.log((count + 1) / (leaves.seen[leaf, label] + LEVELS))
        scores[label] = score
        if score > top:
            best, top = label, score
    return best


@inline_kernel
def _fit_gaussians(leaves: Leaves, leaf: int, label: int, numbers: Float32s, weight: int) -> None:
    seen = leaves.seen[leaf, label]
    rate = np.float32(max(weight / seen, SLOWEST_RATE))
    keep = np.float32(1) - rate
    padding = np.float32(VARIANCE_FLOOR + VARIANCE_PRIOR / seen)
    mean, variance = leaves.mean[leaf, label], leaves.variance[leaf, label]
    precision = leaves.precision[leaf, label]
    for column in range(len(numbers)):
        deviation = numbers[column] - mean[column]
        mean[column] += rate * deviation
        variance[column] = keep * (variance[column] + rate * deviation * deviation)
        precision[column] = np.float32(1) / (variance[column] + padding)
    low, high = leaves.low[leaf, label], leaves.high[leaf, label]
    for column in range(len(numbers)):
        low[column] = min(low[column], numbers[column])
        high[column] = max(high[column], numbers[column])


@inline_kernel
def _cache_log_peak(leaves: Leaves, leaf: int, label: int) -> None:
    """Logarithms are dear, so take one of as long a product as cannot overflow."""
    precision = leaves.precision[leaf, label]
    product, logs = leaves.weight[leaf, label] ** 2, 0.0
    for column in range(len(precision)):
        product *= precision[column]
        if column % 32 == 31:
            product, logs = 1.0, logs + math.log(product)
    leaves.log_peak[leaf, label] = 0.5 * (logs + math.log(product))
