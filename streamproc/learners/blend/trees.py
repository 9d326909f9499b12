"""Boosted trees on values and context. They cost the most, so they rest unless they earn weight."""

from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Float32s, Int32s, Int64s
from streamproc.axes import By, Places, Sizes, blank
from streamproc.compiled import kernel
from streamproc.learners.blend.page import ROWS, Page, Window
from streamproc.learners.blend.rows import Cells, Layout
from streamproc.learners.boosting.booster import Booster, advance, begin_refit, predict
from streamproc.learners.boosting.growth import Plan
from streamproc.steps import PREDICT

PLAN = Plan(rounds=20, depth=4, rate=0.35, bins=32, l2=1.0, least_hessian=0.1)
FIRST_FIT = 128
INTERVAL = 2048
"""Labels between refits, once there have been twice as many."""
USEFUL_WEIGHT = 0.15
USUAL_REST, LONGEST_REST = ROWS // INTERVAL, 6
"""In intervals. Once the window is full, refitting before it is all new gains nothing."""
WORK_A_LABEL = 100_000
"""Rows times cells times trees. A larger refit stretches its interval to keep to this."""
MOST_CLASSES = 24
"""Each class takes its own trees. With more, they cost more than the rest and earn no weight."""
_CELLS = 256
"""The trees read only the start of a wider row."""
_TABLE = 2**20
"""Rows times cells in a refit. It bounds the time that any one step takes."""


class Trees(NamedTuple):
    booster: Booster
    due: Annotated[Int64s, By(1, fill=FIRST_FIT)]
    """The count of labels at which a refit is next considered."""
    rested: Annotated[Int64s, By(1)]
    """Refits skipped since the last."""
    refits: Annotated[Int64s, By(1)]

    @classmethod
    def empty(cls) -> "Trees":
        return blank(cls, booster=blank(Booster, plan=PLAN))

    def sizes(self, layout: Layout, classes: int) -> Sizes:
        return self.booster.sizes(ROWS, min(len(layout.categorical), _CELLS), classes)

    def places(self, layout: Layout, narrower: Layout, places: Places) -> Places:
        return {"feature": places["cell"][:_CELLS]}

    def describe(self, layout: Layout) -> None:
        self.booster.refit.table.categorical[:] = layout.categorical[:_CELLS]

    def vote(self, page: Page, votes: Float32s) -> None:
        _vote(self.booster, page.label, page.asked, votes)

    def review(self, window: Window, weight: float) -> None:
        """Between pages: begin a refit if one is due, and the trees' `weight` is worth it."""
        learned = int(window.learned[0])
        if learned < self.due[0] or len(self.booster.refit.probability) > MOST_CLASSES:
            return
        interval = min(learned // 2, INTERVAL)
        self.rested[0] += 1
        rest = LONGEST_REST if weight < USEFUL_WEIGHT else USUAL_REST if learned > ROWS else 1
        # Early forests are cheap, and the labels that will judge them are still to come.
        if self.rested[0] >= rest or interval < INTERVAL:
            self.rested[0] = 0
            self.refits[0] += 1
            interval = max(interval, self._refit(window, min(learned, ROWS), interval))
        self.due[0] = learned + interval

    def _refit(self, window: Window, count: int, interval: int) -> int:
        """Returns the fewest labels that pay for the work."""
        cells = min(window.rows.shape[1], _CELLS)
        # At random, since a stride could fall in step with streams that take turns.
        chosen = np.sort(np.random.default_rng(self.refits).permutation(count)[: _TABLE // cells])
        rows, labels = window.rows[chosen, :cells].copy(), window.labels[chosen]
        classes = len(np.unique(labels))
        price = rows.size * PLAN.rounds * (classes if classes > 2 else 1) // WORK_A_LABEL
        begin_refit(self.booster, rows, labels, np.zeros(0), max(interval // 4, price // 2))
        return int(price)


@kernel
def _vote(booster: Booster, labels: Int32s, asked: Cells, votes: Float32s) -> None:
    answered = 0
    for label in labels:
        if label == PREDICT:
            predict(booster.forests, asked[answered], votes[answered])
            answered += 1
        else:
            advance(booster)
