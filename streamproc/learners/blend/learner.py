"""The learner: it cuts steps into pages, and takes each to the members and the combiner."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from pydantic import Field, field_validator

from streamproc.arrays import Array, Float32s, State
from streamproc.axes import Places, Sizes, blank, renumbered
from streamproc.errors import unknown
from streamproc.learners import base
from streamproc.learners.blend.combiner import Combiner, combine
from streamproc.learners.blend.fallback import Fallback, choose
from streamproc.learners.blend.members import Members
from streamproc.learners.blend.network import Network
from streamproc.learners.blend.page import Waiting, Window, last_label, turn
from streamproc.learners.blend.rows import CONTEXT_COLUMNS, STREAM, Encoder, Layout, cells_of
from streamproc.learners.replay import replace_gone
from streamproc.steps import PREDICT, Kept, Shape, Stateful, Steps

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
    encoder: Encoder
    window: Window
    waiting: Waiting
    members: Members
    combiner: Combiner
    fallback: Fallback


class Blend(Stateful[Arrays], base.Learner):
    """Networks, nearest neighbours, naive Bayes and boosted trees, joined by their record."""

    options: Options
    part = "blend"

    def __init__(self, options: Options, seed: int) -> None:
        self.options = options
        uses = {part: part not in options.without for part in PARTS}
        self._in_use = [name for name in MEMBERS if uses[name]]
        self._falls_back = uses["fallback"] and uses["bayes"]
        self._for_balance: Float32s = np.zeros((0, 0), np.float32)
        self._context_columns = CONTEXT_COLUMNS if uses["context_features"] else 0
        self.layout = self._layout(self.shape)
        combiner = Combiner.empty(len(self._in_use), uses["trend"], uses["corrections"])
        self.arrays = blank(Arrays, members=Members.empty(seed), combiner=combiner)
        self.grow(self.shape)

    def sizes(self, shape: Shape) -> Sizes:
        layout, members = self._layout(shape), self.arrays.members
        own = {name: getattr(members, name).sizes(layout, shape.classes) for name in self._in_use}
        sizes = layout.sizes(shape) | Combiner.sizes(len(self._in_use))
        unused = dict.fromkeys(sizes, 0)
        return {**sizes, "members": dict.fromkeys(MEMBERS, unused) | own}

    def places(self, kept: Kept) -> Places:
        layouts = self.layout, self._layout(kept.of(self.shape))
        places = self.layout.places(layouts[1], kept)
        members = self.arrays.members
        own = {name: getattr(members, name).places(*layouts, places) for name in self._in_use}
        if np.array_equal(places["cell"], np.arange(len(self.layout.categorical))):
            del places["cell"]  # That spares a copy of every waiting row.
        return kept.places(self.shape) | places | {"members": own}

    def grow(self, shape: Shape) -> None:
        had = {name: (len(each.start), len(each.live.bias)) for name, each in self._networks()}
        super().grow(shape)
        self.layout = self._layout(shape)
        for name, network in self._networks():
            network.draw_new_weights(*had[name])
        if "trees" in self._in_use:
            self.arrays.members.trees.describe(self.layout)

    def narrow(self, kept: Kept) -> None:
        before = self.shape
        super().narrow(kept)
        _, window, waiting, members, _, fallback = self.arrays
        learned = int(window.learned[0])
        rings: list[tuple[Array, Array]] = [(window.labels, window.rows)]
        if "neighbours" in self._in_use:
            rings.append((members.neighbours.labels, members.neighbours.rows))
        for labels, rows in rings:
            replace_gone(labels, rows, learned)
        fallback.guesses[:] = renumbered(fallback.guesses.astype(np.int16), kept.classes)
        if len(kept.streams) < before.streams:
            cells = np.maximum(
                renumbered(cells_of(np.arange(before.streams)), np.unique(cells_of(kept.streams))),
                0,
            )
            streams = [waiting.rows[:, STREAM], *(rows[:, STREAM] for _, rows in rings)]
            for column in streams + list(members.trees.booster.refit.table.columns[:1]):
                column[:] = cells[column.astype(np.int64)]
        if "trees" in self._in_use and kept.places(before).keys() - {"slot"}:
            members.trees.booster.fit_again(np.int16)

    def state(self) -> State:
        unused = tuple(f"members.{name}." for name in self.options.without)
        return {name: each for name, each in super().state().items() if not name.startswith(unused)}

    def restore(self, state: Mapping[str, Array], shape: Shape) -> None:
        own = self.state()
        unused = {name: each for name, each in super().state().items() if name not in own}
        super().restore({**state, **unused}, shape)

    def _layout(self, shape: Shape) -> Layout:
        return Layout.of(shape.categorical, self._context_columns)

    def _networks(self) -> list[tuple[str, Network]]:
        members = ((name, getattr(self.arrays.members, name)) for name in self._in_use)
        return [(name, member) for name, member in members if isinstance(member, Network)]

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
        encoder, window, waiting, members, combiner, fallback = self.arrays
        page, scored = turn(encoder, self.layout, window, waiting, steps)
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
