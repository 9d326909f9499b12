"""The learner: a booster on the pooled chunks, under the per-stream adaptation."""

import logging
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from streamproc import limits
from streamproc.arrays import Float32s, Float64s, Int32s
from streamproc.axes import By, Places, Sizes, blank
from streamproc.compiled import kernel
from streamproc.learners.base import Figure, Learner, Options
from streamproc.learners.boosting.booster import Booster, advance, begin_refit, predict
from streamproc.learners.boosting.growth import Plan
from streamproc.learners.replay import replace_gone
from streamproc.learners.twcdm.adaptation import Adapter, Rules, adapt, learn
from streamproc.learners.twcdm.chunks import most_seats
from streamproc.learners.twcdm.roster import Roster
from streamproc.learners.twcdm.rounds import LONGEST_ROUND
from streamproc.steps import PREDICT, Kept, Shape, Stateful, Steps

log = logging.getLogger(__name__)

BASE_MODEL = Plan(rounds=100, depth=3, rate=0.1, bins=64, l2=3.0)
"""Without the penalty it is so sure of a small pool that a stream's tree seldom outvotes it."""
ROWS_A_STEP = 20
"""A refit takes one step for so many rows. A slower one would keep a stale model in service."""
_ROUNDS_BEFORE_WARNING = 10
"""Time for a second stream to show up."""


class TwcdmOptions(Options):
    chunk: int = Field(100, ge=10, le=1000, description="Labelled rows in a stream's chunk.")
    tree_weight: float = Field(
        0.5, gt=0, le=100, description="The paper's lambda: the weight of a stream's own tree."
    )
    variant: Literal["selective", "augmented", "retrain", "baseline"] = Field(
        "selective", description="The paper's TW-CDM, AL, Retrain or Baseline."
    )
    warping: bool = Field(True, description="Fit a stream's tree on its drift region, or chunk.")
    max_streams: int = Field(
        2000, ge=1, le=limits.STREAMS, description="The most streams with a tree of their own."
    )


class Pool(NamedTuple):
    """This round's labelled rows, from all streams (equation 6)."""

    x: Annotated[Float64s, By(LONGEST_ROUND, "column", fill=np.nan)]
    label: Annotated[Int32s, By(LONGEST_ROUND, holds="class")]


class Model(NamedTuple):
    retrains: bool
    pool: Pool
    booster: Booster
    adapter: Adapter


class Twcdm(Stateful[Model], Learner):
    """TW-CDM, read causally. It makes no random choice, so the seed has no effect."""

    options: TwcdmOptions
    part = "twcdm"

    def __init__(self, options: TwcdmOptions, seed: int = 0) -> None:
        self.options = options
        self._has_warned = False
        has_trees = options.variant in ("selective", "augmented")
        rules = Rules(
            chunk=options.chunk,
            tree_weight=options.tree_weight if has_trees else 0.0,
            selective=options.variant == "selective",
            warping=options.warping,
        )
        self.arrays = blank(
            Model,
            retrains=options.variant != "baseline",
            booster=blank(Booster, plan=BASE_MODEL),
            adapter=blank(Adapter, rules=rules, roster=blank(Roster, seats=options.max_streams)),
        )
        self.grow(self.shape)

    def sizes(self, shape: Shape) -> Sizes:
        return shape.sizes | {
            "booster": self.arrays.booster.sizes(LONGEST_ROUND, shape.width, shape.classes),
            "adapter": self.arrays.adapter.sizes(shape, self._seats(shape)),
        }

    def places(self, kept: Kept) -> Places:
        return kept.places(self.shape) | {"feature": kept.columns}

    def grow(self, shape: Shape) -> None:
        adapter, seats = self.arrays.adapter, self._seats(shape)
        if seats < min(adapter.roster.taken, len(adapter.roster.holder)):  # Rows are wider now.
            adapter = adapter.reseated(np.arange(seats))
        adapter = adapter._replace(roster=adapter.roster._replace(seats=seats))
        self.arrays = self.arrays._replace(adapter=adapter)
        super().grow(shape)
        self.arrays.booster.refit.table.categorical[:] = shape.categorical
        self.arrays.adapter.categorical[:] = shape.categorical

    def narrow(self, kept: Kept) -> None:
        changed, adapter = kept.places(self.shape).keys(), self.arrays.adapter
        if changed & {"stream", "column"}:
            holders = adapter.roster.holder[: adapter.roster.taken]
            seats = np.flatnonzero(np.isin(holders, kept.streams))
            self.arrays = self.arrays._replace(adapter=adapter.reseated(seats))
        super().narrow(kept)
        if changed & {"column", "class"}:
            _, pool, booster, adapter = self.arrays
            replace_gone(pool.label, pool.x, int(adapter.round.labels[0]))
            booster.fit_again(np.float64)
            adapter.fit_again()

    def _seats(self, shape: Shape) -> int:
        return min(self.options.max_streams, most_seats(self.options.chunk, shape.width))

    def run(self, steps: Steps) -> Float32s:
        classes = self.arrays.booster.forests.prior.shape[1]
        scores = np.empty((np.count_nonzero(steps.label == PREDICT), classes), np.float32)
        _run(self.arrays, steps, scores)
        self._warn_of_one_stream()
        return scores

    def figures(self) -> list[Figure]:
        return self.arrays.adapter.figures()

    def _warn_of_one_stream(self) -> None:
        adapter = self.arrays.adapter
        if self._has_warned or adapter.round.ended[0] < _ROUNDS_BEFORE_WARNING:
            return
        if adapter.roster.streams == 1:
            self._has_warned = True
            log.warning(
                "twcdm has labels from only one stream in a shard, so there it is plain "
                "retraining. Name each record's stream, use one shard, or choose another model"
            )


@kernel
def _run(model: Model, steps: Steps, scores: Float32s) -> None:
    retrains, pool, booster, adapter = model
    served = 0
    for step, label in enumerate(steps.label):
        slot, stream, x = steps.slot[step], steps.stream[step], steps.x[step]
        if label == PREDICT:
            predict(booster.forests, x, scores[served])
            adapt(adapter, slot, stream, x, scores[served])
            served += 1
        else:
            rows = _pool(pool, adapter.round.labels[0], x, label)
            first = adapter.round.ended[0] == 0
            ended = learn(adapter, slot, stream, x, label)
            # The first round may last days, so it also fits whenever its rows have doubled.
            if (ended and (first or retrains)) or (first and rows & (rows - 1) == 0):
                no_weights = x[:0]
                begin_refit(booster, pool.x, pool.label[:rows], no_weights, rows // ROWS_A_STEP)
        advance(booster)


@kernel
def _pool(pool: Pool, row: int, x: Float64s, label: int) -> int:
    """Add a row, and count the rows."""
    for feature in range(len(x)):
        pool.x[row, feature] = x[feature]
    pool.label[row] = label
    return row + 1
