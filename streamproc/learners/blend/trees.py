"""Boosted trees on values and context. They cost the most, so they rest unless they earn weight."""

from typing import NamedTuple

import numpy as np

from streamproc.arrays import Float64s, Int64s
from streamproc.compiled import kernel
from streamproc.learners.blend.rows import Layout
from streamproc.learners.blend.window import ROWS, Window
from streamproc.learners.boosting.booster import Booster, advance, begin_refit
from streamproc.learners.boosting.growth import Plan

_PLAN = Plan(rounds=30, depth=4, rate=0.25, bins=32, l2=1.0, least_hessian=0.1)
_FIRST_FIT = 64
_INTERVAL = 2000
"""Labels between refits, once there have been twice as many."""
_USEFUL_WEIGHT = 0.15
_LONGEST_REST = 4
"""In intervals."""
_CELLS = 256
"""The trees read only the start of a wider row."""
_TABLE = 2**20
"""Rows times cells in a refit. It bounds the time that any one step takes."""


class Trees(NamedTuple):
    booster: Booster
    due: Int64s
    """The count of labels at which a refit is next considered."""
    rested: Int64s
    """Refits skipped since the last."""
    refits: Int64s
    no_weights: Float64s

    @classmethod
    def empty(cls) -> "Trees":
        due, rested, refits = (np.array([start], np.int64) for start in (_FIRST_FIT, 0, 0))
        return cls(Booster.empty(_PLAN, ROWS), due, rested, refits, np.zeros(0))

    def grown(self, layout: Layout, classes: int) -> "Trees":
        return self._replace(booster=self.booster.grown(layout.categorical[:_CELLS], classes))


@kernel
def learn(trees: Trees, window: Window, weight: float) -> None:
    """Do one label's share of the work, given the trees' weight in the blend."""
    count = window.count[0]
    if count >= trees.due[0]:
        interval = min(count // 2, _INTERVAL)
        trees.due[0] = count + interval
        trees.rested[0] += 1
        if weight >= _USEFUL_WEIGHT or trees.rested[0] >= _LONGEST_REST:
            trees.rested[0] = 0
            trees.refits[0] += 1
            _refit(trees, window, interval)
    advance(trees.booster)


@kernel
def _refit(trees: Trees, window: Window, interval: int) -> None:
    count = min(window.count[0], ROWS)
    stride = 1 + count * min(window.rows.shape[1], _CELLS) // _TABLE
    rows, labels = window.rows[:count:stride], window.labels[:count:stride]
    steps = min(max(interval // 8, _PLAN.rounds * len(window.share)), interval)
    begin_refit(trees.booster, rows, labels, trees.no_weights, steps)
