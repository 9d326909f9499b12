"""The leaves of Hoeffding trees: what they count, and how they predict.

A leaf answers with naive Bayes or with its class shares, whichever has been right more often there.
"""

from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Float32s, Float64s, Int32s, Int64s
from streamproc.axes import By
from streamproc.compiled import inline_kernel
from streamproc.learners.miplosc.approximations import Single, exp, f32, log
from streamproc.learners.miplosc.branches import Indices
from streamproc.learners.scaling import FENCE

LEVELS = 64
"""A leaf tells this many levels of a category apart. Codes beyond it wrap around."""
VARIANCE_PRIOR = 1e-3
"""Added to a class's sum of squares, so that its first few rows do not make it a needle."""
VARIANCE_FLOOR = 1e-6
SLOWEST_RATE = 1e-5
"""Smaller moves of a mean would be lost in float32."""
SPIKE_REACH = 2.0
"""A value on the fence counts as at most this far from its class's mean, so as not to blur it."""
IMPOSSIBLE = f32(-1e30)


class Leaves(NamedTuple):
    """The statistics of all the leaves in a forest."""

    bayes_lead: Annotated[Float64s, By("leaf")]
    """How much more weight naive Bayes has got right than the majority class has."""
    untried: Annotated[Float64s, By("leaf")]
    """The weight learned since the last attempt to split."""
    weight: Annotated[Float64s, By("leaf", "class")]
    """With the share that the leaf inherited from its parent."""
    seen: Annotated[Float64s, By("leaf", "class")]
    """Without that share."""
    log_peak: Annotated[Float32s, By("leaf", "class", fill=float(IMPOSSIBLE))]
    """The terms of a class's naive Bayes score that do not depend on the row."""
    mean: Annotated[Float32s, By("leaf", "class", "number")]
    variance: Annotated[Float32s, By("leaf", "class", "number")]
    precision: Annotated[Float32s, By("leaf", "class", "number")]
    low: Annotated[Float32s, By("leaf", "class", "number")]
    high: Annotated[Float32s, By("leaf", "class", "number")]
    levels: Annotated[Float32s, By("leaf", "class", "category", LEVELS)]
    """Each level's weight."""

    def leave_out_all_but(self, numbers: Int64s) -> None:
        """Take the other numeric columns' terms out of `log_peak`."""
        for column in np.setdiff1d(np.arange(self.mean.shape[2]), numbers):
            precision = self.precision[:, :, column]
            self.log_peak[:] -= np.log(np.where(precision > 0, precision, 1)) / 2


class Ballot(NamedTuple):
    """Scratch space for the leaves that answer with naive Bayes. The last axis is the tree."""

    score: Float32s
    """By class."""
    top: Float32s
    total: Float32s

    @classmethod
    def blank(cls, classes: int, trees: int) -> "Ballot":
        lanes = -(-trees // 16) * 16
        top = np.full(lanes, IMPOSSIBLE)
        return cls(np.tile(top, (classes, 1)), top, np.zeros_like(top))


@inline_kernel
def vote(
    leaves: Leaves,
    voters: Indices,
    numbers: Float32s,
    codes: Int32s,
    ballot: Ballot,
    votes: Float32s,
) -> None:
    """Add the class probabilities of each of the leaves `voters` to `votes`."""
    score, top, total = ballot
    for tree in range(len(voters)):
        leaf, best = voters[tree], IMPOSSIBLE
        if leaves.bayes_lead[leaf] >= 0:
            for label in range(len(votes)):
                score[label, tree] = each = _naive_bayes(leaves, leaf, label, numbers, codes)
                best = max(best, each)
        top[tree] = best
        if best <= IMPOSSIBLE:
            _add_shares(leaves.weight[leaf], votes)
    total[:] = 0
    for label in range(len(votes)):
        for tree in range(len(top)):
            score[label, tree] = exp(min(score[label, tree] - top[tree], f32(0)))
            total[tree] += score[label, tree]
    for tree in range(len(top)):
        total[tree] = f32(top[tree] > IMPOSSIBLE) / total[tree]
    for label in range(len(votes)):
        share = f32(0)
        for tree in range(len(top)):
            share += score[label, tree] * total[tree]
        votes[label] += share


@inline_kernel
def learn(
    leaves: Leaves, leaf: int, numbers: Float32s, codes: Int32s, label: int, weight: int
) -> None:
    """Score both ways of predicting on the row, then count it."""
    majority, most, bayes, top = 0, 0.0, -1, IMPOSSIBLE
    for other in range(leaves.weight.shape[1]):
        heavy, score = leaves.weight[leaf, other], _naive_bayes(leaves, leaf, other, numbers, codes)
        majority, most = other if heavy > most else majority, max(most, heavy)
        bayes, top = other if score > top else bayes, max(top, score)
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


@inline_kernel
def clear(leaves: Leaves, leaf: int, label: int, inherited: float) -> None:
    """Start a class in a new leaf, which knows only its `inherited` weight."""
    leaves.bayes_lead[leaf] = leaves.seen[leaf, label] = 0
    leaves.weight[leaf, label] = inherited
    leaves.log_peak[leaf, label] = IMPOSSIBLE
    for column in range(leaves.levels.shape[2]):
        for level in range(LEVELS):
            leaves.levels[leaf, label, column, level] = 0


@inline_kernel
def _add_shares(weights: Float64s, votes: Float32s) -> None:
    total = 1e-30
    for label in range(len(votes)):
        total += weights[label]
    for label in range(len(votes)):
        votes[label] += weights[label] / total


@inline_kernel
def _naive_bayes(leaves: Leaves, leaf: int, label: int, numbers: Float32s, codes: Int32s) -> Single:
    """A class's log score: `IMPOSSIBLE` if the leaf has seen no row of it."""
    squares = f32(0)
    for column in range(len(numbers)):
        deviation = numbers[column] - leaves.mean[leaf, label, column]
        squares += deviation * deviation * leaves.precision[leaf, label, column]
    score = leaves.log_peak[leaf, label] - f32(0.5) * squares
    for column in range(len(codes)):
        count = leaves.levels[leaf, label, column, codes[column] % LEVELS]
        score += log((count + f32(1)) / f32(leaves.seen[leaf, label] + LEVELS))
    return score


@inline_kernel
def _fit_gaussians(leaves: Leaves, leaf: int, label: int, numbers: Float32s, weight: int) -> None:
    step = f32(1) / f32(leaves.seen[leaf, label])
    rate = max(f32(weight) * step, f32(SLOWEST_RATE))
    padding = f32(VARIANCE_FLOOR) + f32(VARIANCE_PRIOR) * step
    mean, variance = leaves.mean[leaf, label], leaves.variance[leaf, label]
    precision = leaves.precision[leaf, label]
    logs, reach = f32(0), f32(SPIKE_REACH if rate < 1 else 2 * FENCE)
    for column in range(len(numbers)):
        deviation = _tamed(numbers[column], mean[column], reach) - mean[column]
        spread = (f32(1) - rate) * (variance[column] + rate * deviation * deviation)
        mean[column] += rate * deviation
        variance[column], precision[column] = spread, f32(1) / (spread + padding)
        logs += log(spread + padding)
    leaves.log_peak[leaf, label] = log(f32(leaves.weight[leaf, label])) - f32(0.5) * logs
    low, high = leaves.low[leaf, label], leaves.high[leaf, label]
    for column in range(len(numbers)):
        value = _tamed(numbers[column], mean[column], reach)
        low[column], high[column] = min(low[column], value), max(high[column], value)


@inline_kernel
def _tamed(value: Single, mean: Single, reach: Single) -> Single:
    return min(max(value, mean - reach), mean + reach) if abs(value) >= f32(FENCE) else value
