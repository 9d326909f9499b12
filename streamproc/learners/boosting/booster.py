"""Gradient-boosted trees for any number of classes, refitted a slice at a time.

`begin_refit` copies the rows. Each `advance` then does its share of the work, in units of one
feature's bins or one tree, and the last one puts the new forest in service. Until then `predict`
answers from the old one. A half-done refit is in the arrays, so it is saved like the rest.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Array, Float32s, Float64s, Int32s, Int64s
from streamproc.axes import GONE, By
from streamproc.compiled import kernel
from streamproc.learners.boosting.bins import SAMPLE, cut
from streamproc.learners.boosting.growth import GRADIENT, HESSIAN, Plan, Table, Workspace, grow_tree
from streamproc.learners.boosting.splits import Splits, passes

# Newton's step has no bound where a leaf's rows are all confidently wrong.
_LONGEST_STEP = 10.0

MOST_WORK = 250_000
"""The bound on rounds times classes times features. Past it a fit has fewer rounds, or one."""


class Forests(NamedTuple):
    """The forest in service and the one being fitted. Tree `t` of forest `f` is row `2t + f`."""

    serving: Annotated[Int64s, By(1)]
    size: Annotated[Int64s, By(2)]
    """By forest: its trees."""
    prior: Annotated[Float64s, By(2, "class")]
    """By forest and class: the class's share of the rows. All 0 before the first fit."""
    target: Annotated[Int32s, By("tree")]
    """The class to whose score it adds."""
    splits: Splits
    leaves: Annotated[Float64s, By("tree", "leaf")]


class Refit(NamedTuple):
    """The rows being fitted, and how far the work is."""

    rows: Annotated[Int64s, By(1)]
    width: Annotated[Int64s, By(1)]
    steps_left: Annotated[Int64s, By(1)]
    units_done: Annotated[Int64s, By(1)]
    credit: Annotated[Float64s, By(1)]
    """Units that are due and not done: less than one, between steps."""
    table: Table
    label: Annotated[Int32s, By("row", holds="class")]
    weight: Annotated[Float64s, By("row")]
    probability: Annotated[Float64s, By("class", "row")]
    """From the trees so far. It is normalised at the start of each round."""


class Booster(NamedTuple):
    """A booster's whole state."""

    plan: Plan
    forests: Forests
    refit: Refit
    work: Workspace

    def sizes(self, rows: int, features: int, classes: int) -> dict[str, int]:
        """Its axes, for up to `rows` rows a fit. A refit under way goes on without new features."""
        plan, inner = self.plan, 2**self.plan.depth - 1
        return {
            "class": classes,
            "feature": features,
            "row": rows,
            "bin": plan.bins,
            "tree": 2 * plan.rounds * classes,
            "node": inner,
            "leaf": inner + 1,
            "span": 2 * inner + 1,
            "sampled": max(rows, SAMPLE),
        }

    def fit_again(self, dtype: type) -> None:
        """After features or classes were dropped: fit what is left of the last rows, at once."""
        refit = self.refit
        rows = np.flatnonzero(refit.label[: refit.rows[0]] != GONE)
        self.forests.prior[:] = refit.steps_left[0] = 0
        if len(rows):
            x: Array = np.ascontiguousarray(refit.table.columns.T[rows], dtype)
            begin_refit(self, x, refit.label[rows], refit.weight[rows], 1)
            advance(self)


@kernel
def is_fitted(forests: Forests) -> bool:
    return bool(forests.prior[forests.serving[0]].any())


@kernel
def predict(forests: Forests, x: Array, out: Float32s) -> None:
    """Write the classes' probabilities. They are equal before the first fit.

    After it, a class that was not among the fitted rows has none.
    """
    if not is_fitted(forests):
        out[:] = 1 / max(len(out), 1)
        return
    serving, inner = forests.serving[0], forests.leaves.shape[1] - 1
    feature, rule, threshold = forests.splits
    out[:] = 0
    for index in range(forests.size[serving]):
        tree, node = np.uint32(2 * index + serving), np.uint32(0)
        while node < inner:
            value = x[np.uint32(feature[tree, node])]
            node = np.uint32(2 * node + 2 - passes(value, rule[tree, node], threshold[tree, node]))
        out[forests.target[tree]] += forests.leaves[tree, node - inner]
    prior, top, total = forests.prior[serving], -np.inf, 0.0
    for label in range(len(out)):
        out[label] += np.log(prior[label])
        top = max(top, out[label])
    for label in range(len(out)):
        out[label] = math.exp(out[label] - top)
        total += out[label]
    for label in range(len(out)):
        out[label] /= total


@kernel
def begin_refit(booster: Booster, x: Array, labels: Int32s, weights: Array, steps: int) -> None:
    """Start to fit the rows `x`, in place of any refit under way, to serve after `steps` steps.

    There is at least one row. `weights` are positive, or empty to weigh all rows alike.
    """
    forests, refit = booster.forests, booster.refit
    spare, rows, width = 1 - forests.serving[0], len(labels), len(refit.table.columns)
    prior, total = forests.prior[spare], 0.0
    prior[:] = 0
    for row in range(rows):
        for feature in range(width):
            refit.table.columns[feature, row] = x[row, feature]
        refit.label[row] = labels[row]
        refit.weight[row] = weights[row] if len(weights) else 1.0
        prior[labels[row]] += refit.weight[row]
        total += refit.weight[row]
    for label in range(len(prior)):
        prior[label] /= total
        refit.probability[label, :rows] = prior[label]
    forests.size[spare] = _assign_trees(forests, spare, booster.plan.rounds, width)
    refit.rows[0], refit.width[0], refit.steps_left[0] = rows, width, max(steps, 1)
    refit.units_done[0], refit.credit[0] = 0, 0


@kernel
def _assign_trees(forests: Forests, forest: int, rounds: int, width: int) -> int:
    """Give each class that has rows one tree a round, and count the trees."""
    prior, present, size = forests.prior[forest], 0, 0
    for share in prior:
        present += share > 0
    for _ in range(min(rounds, max(MOST_WORK // (present * width), 1)) if width else 0):
        # Of two classes, the first needs no trees: only the difference of scores counts.
        skip = present <= 2
        for label in range(len(prior)):
            if prior[label] > 0:
                forests.target[2 * size + forest] = label
                size += not skip
                skip = False
    return size


@kernel
def advance(booster: Booster) -> None:
    """Do one step's share of the refit, if one is under way."""
    forests, refit = booster.forests, booster.refit
    if refit.steps_left[0] == 0:
        return
    spare = 1 - forests.serving[0]
    units = refit.width[0] + forests.size[spare]
    refit.credit[0] += (units - refit.units_done[0] - refit.credit[0]) / refit.steps_left[0]
    refit.steps_left[0] -= 1
    while refit.units_done[0] < units and (refit.credit[0] >= 1 or refit.steps_left[0] == 0):
        unit, table = refit.units_done[0], refit.table
        if unit < refit.width[0]:
            values = table.columns[unit, : refit.rows[0]]
            cut(table.bins, unit, values, table.categorical[unit], booster.work.rows)
        else:
            _add_tree(booster, 2 * (unit - refit.width[0]) + spare)
        refit.units_done[0] += 1
        refit.credit[0] -= 1
    if refit.steps_left[0] == 0:
        forests.serving[0] = spare


@kernel
def _add_tree(booster: Booster, tree: int) -> None:
    plan, forests, refit, work = booster
    rows, target = refit.rows[0], forests.target[tree]
    probability = refit.probability[target]
    for row in range(rows):
        chance, weight = probability[row], refit.weight[row]
        work.slopes[row, GRADIENT] = weight * (chance - (refit.label[row] == target))
        work.slopes[row, HESSIAN] = weight * chance * (1 - chance)
    grow_tree(plan, refit.table, work, rows, refit.width[0], forests.splits, tree)
    leaves = forests.leaves[tree]
    for leaf in range(len(leaves)):
        node = len(leaves) - 1 + leaf
        members = work.rows[work.start[node] : work.end[node]]
        leaves[leaf] = plan.rate * _newton_step(plan, work.slopes, members)
        # Scaling the odds takes one exponential a leaf, where a softmax takes one a row.
        factor = math.exp(leaves[leaf])
        for row in members:
            probability[row] *= factor
    if tree + 2 < len(forests.target) and forests.target[tree + 2] <= target:
        _normalise(refit.probability, rows)


@kernel
def _newton_step(plan: Plan, slopes: Float64s, rows: Int32s) -> float:
    gradient, hessian = 0.0, plan.l2
    for row in rows:
        gradient += slopes[row, GRADIENT]
        hessian += slopes[row, HESSIAN]
    return min(max(-gradient / max(hessian, plan.least_hessian), -_LONGEST_STEP), _LONGEST_STEP)


@kernel
def _normalise(probability: Float64s, rows: int) -> None:
    for row in range(rows):
        total = 0.0
        for label in range(len(probability)):
            total += probability[label, row]
        scale = 1 / total
        for label in range(len(probability)):
            probability[label, row] *= scale
