"""The learner: it cuts steps into pages, and takes each to the members and the combiner."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pydantic import Field, field_validator

from streamproc.arrays import Float32s
from streamproc.errors import unknown
from streamproc.learners import base
from streamproc.learners.blend.combiner import Combiner, combine
from streamproc.learners.blend.fallback import Fallback, choose
from streamproc.learners.blend.members import Members
from streamproc.learners.blend.page import Waiting, Window, last_label, turn
from streamproc.learners.blend.rows import Encoder, Layout
from streamproc.steps import PREDICT, Shape, Stateful, Steps

MEMBERS = Members._fields
PARTS = (*MEMBERS, "context_features", "trend", "corrections", "fallback")
_MOST_STEPS = 4096
"""On a page. It bounds the memory that the votes take."""


class Options(base.Options):
    without: tuple[str, ...] = Field(
        (), description="Parts to switch off, to save time or to measure what they add."
    )

    @field_validator("without")
    @classmethod
    def _leaves_a_member(cls, without: tuple[str, ...]) -> tuple[str, ...]:
        for name in without:
            if name not in PARTS:
                raise ValueError(unknown("part", name, PARTS))
        if set(without) >= set(MEMBERS):
            raise ValueError("it names every member; leave at least one")
        return tuple(sorted(set(without)))


class Arrays(NamedTuple):
    layout: Layout
    encoder: Encoder
    window: Window
    waiting: Waiting
    members: Members
    combiner: Combiner
    fallback: Fallback


class Blend(Stateful[Arrays], base.Learner):
    """Networks, nearest neighbours, naive Bayes and boosted trees, joined by their record."""

    options: Options

    def __init__(self, options: Options, seed: int) -> None:
        self.options = options
        uses = {part: part not in options.without for part in PARTS}
        self._in_use = [name for name in MEMBERS if uses[name]]
        self._falls_back = uses["fallback"] and uses["bayes"]
        self._for_balance: Float32s = np.zeros((0, 0), np.float32)
        self.arrays = Arrays(
            Layout.of(np.zeros(0, np.bool_), 0),
            Encoder.empty(context=uses["context_features"]),
            Window.empty(),
            Waiting.empty(),
            Members.empty(seed),
            Combiner.empty(len(self._in_use), uses["trend"], uses["corrections"]),
            Fallback.empty(),
        )

    def grow(self, shape: Shape) -> None:
        layout, encoder, window, waiting, members, combiner, fallback = self.arrays
        if len(layout.value_columns) + len(layout.category_columns) != shape.width:
            layout = Layout.of(shape.categorical, encoder.context_columns)
        wider = {name: getattr(members, name).grown(layout, shape) for name in self._in_use}
        self.arrays = Arrays(
            layout,
            encoder.grown(shape, layout),
            window.grown(layout),
            waiting.grown(layout, shape.slots),
            members._replace(**wider),
            combiner.grown(shape),
            fallback.grown(shape),
        )

    def run(self, steps: Steps) -> Float32s:
        shape = np.count_nonzero(steps.label == PREDICT), len(self.arrays.fallback.labels)
        out, answered = np.empty(shape, np.float32), 0
        self._for_balance = np.empty_like(out) if self._falls_back else out
        for part in self._pages(steps):
            answered += self._take(part, out[answered:], self._for_balance[answered:])
        return out

    def for_balance(self, probabilities: Float32s) -> Float32s:
        return self._for_balance

    def _pages(self, steps: Steps) -> Iterator[Steps]:
        """Cut at fixed counts of labels and review the trees there, so batches change nothing."""
        start = 0
        while start < len(steps.label):
            learned = int(self.arrays.window.learned[0])
            room, stop = last_label(learned) - learned, start + _MOST_STEPS
            learns = (steps.label[start:stop] != PREDICT).nonzero()[0]
            if is_full := len(learns) >= room:
                stop = start + int(learns[room - 1]) + 1
            yield Steps._make(column[start:stop] for column in steps)
            if is_full and "trees" in self._in_use:
                self.arrays.members.trees.review(self.arrays.window, self._weights()["trees"])
            start = stop

    def _take(self, steps: Steps, out: Float32s, for_balance: Float32s) -> int:
        """Run one page, and count its predictions."""
        layout, encoder, window, waiting, members, combiner, fallback = self.arrays
        page, scored = turn(encoder, layout, window, waiting, steps)
        if out.shape[1]:
            votes = np.empty((len(self._in_use), len(page.asked), out.shape[1]), np.float32)
            for name, own in zip(self._in_use, votes, strict=True):
                getattr(members, name).vote(page, own)
            combine(combiner, steps, scored, votes, out)
            if self._falls_back:
                choose(
                    fallback, steps, scored, out, votes[self._in_use.index("bayes")], for_balance
                )
        return len(page.asked)

    def _weights(self) -> dict[str, float]:
        return dict(zip(self._in_use, self.arrays.combiner.record.weight.tolist(), strict=True))

    def figures(self) -> list[base.Figure]:
        about = "A member's share of the blend, earned by its past predictions."
        weights = [
            base.Figure("blend_member_weight", about, weight, (("member", name),))
            for name, weight in self._weights().items()
        ]
        refits = float(self.arrays.members.trees.refits[0])
        return [*weights, base.Figure("blend_refits_total", "Refits of the trees begun.", refits)]
