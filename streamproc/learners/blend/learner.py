"""The learner: each step, taken to the members and the combiner."""

from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field, field_validator

from streamproc.arrays import Bools, Float32s, Int32s, grown, roomy
from streamproc.compiled import kernel
from streamproc.learners import base
from streamproc.learners.blend import combiner, linear, neighbours, network, trees
from streamproc.learners.blend.network import Habits, Network
from streamproc.learners.blend.rows import Cells, Encoder, Layout, encode, encode_values
from streamproc.learners.blend.window import ROWS, Window, append
from streamproc.learners.boosting import booster
from streamproc.steps import PREDICT, Shape, Stateful, Steps

HABITS = {
    "context_network": Habits(
        span=ROWS, rate=0.03, recency=2, context=True, averaging=300, decay=0.001, init=0.3
    ),
    "recent_network": Habits(span=2000, rate=0.02, recency=4, averaging=100, hidden_boost=4.0),
    "quick_network": Habits(span=300, rate=0.012),
    "rare_network": Habits(span=ROWS, rate=0.012, averaging=300, evenness=0.5, jitter=0.3),
}
MEMBERS = (*HABITS, "linear", "neighbours", "trees")
_LINEAR, _NEIGHBOURS, _TREES = range(len(HABITS), len(MEMBERS))
PARTS = (*MEMBERS, "context", "trend", "corrections")


class Options(base.Options):
    without: tuple[Literal[PARTS], ...] = Field(  # type: ignore[valid-type]
        (), description="Parts to switch off, to save time or to measure what they add."
    )

    @field_validator("without")
    @classmethod
    def _leaves_a_member(cls, without: tuple[str, ...]) -> tuple[str, ...]:
        if set(without) >= set(MEMBERS):
            raise ValueError("it names every member; leave at least one")
        return tuple(sorted(set(without)))


class Networks(NamedTuple):
    context: Network
    recent: Network
    quick: Network
    rare: Network


class Members(NamedTuple):
    in_use: Int32s
    """Places in `MEMBERS`."""
    networks: Networks
    linear: linear.Linear
    neighbours: neighbours.Neighbours
    trees: trees.Trees


class Waiting(NamedTuple):
    """What an event keeps until its label comes, by slot."""

    predicted: Bools
    """False for an event that is older than this model."""
    rows: Cells
    ballots: Cells


class Arrays(NamedTuple):
    layout: Layout
    encoder: Encoder
    window: Window
    members: Members
    combiner: combiner.Combiner
    waiting: Waiting


class Blend(Stateful[Arrays], base.Learner):
    """Networks, a linear model, nearest neighbours and boosted trees, joined by their record."""

    options: Options

    def __init__(self, options: Options, seed: int) -> None:
        self.options = options
        in_use = np.flatnonzero([name not in options.without for name in MEMBERS])
        networks = (Network.empty(habits, seed, n) for n, habits in enumerate(HABITS.values()))
        joiner = combiner.Combiner.empty(len(in_use))
        self.arrays = Arrays(
            Layout.of(np.zeros(0, np.bool_), 0),
            Encoder.empty(context="context" not in options.without),
            Window.empty(),
            Members(
                in_use.astype(np.int32),
                Networks(*networks),
                linear.Linear.empty(),
                neighbours.Neighbours.empty(),
                trees.Trees.empty(),
            ),
            joiner,
            Waiting(
                np.zeros(0, np.bool_),
                np.zeros((0, 0), np.int16),
                np.zeros((0, len(in_use) + 1, 0), np.int16),
            ),
        )

    def grow(self, shape: Shape) -> None:
        _, encoder, window, members, joiner, waiting = self.arrays
        layout = Layout.of(shape.categorical, encoder.context_columns)
        cells, slots = len(layout.categorical), roomy(shape.slots, len(waiting.rows))
        self.arrays = Arrays(
            layout,
            encoder.grown(shape, layout),
            window.grown(cells, shape.classes),
            Members(
                members.in_use,
                Networks(*(each.grown(layout, shape.classes) for each in members.networks)),
                members.linear.grown(layout, shape.classes),
                members.neighbours.grown(layout),
                members.trees.grown(layout, shape.classes),
            ),
            joiner.grown(shape),
            Waiting(
                grown(waiting.predicted, slots),
                grown(waiting.rows, slots, cells),
                grown(waiting.ballots, slots, 0, shape.classes),
            ),
        )

    def run(self, steps: Steps) -> Float32s:
        classes = len(self.arrays.window.share)
        out = np.empty((np.count_nonzero(steps.label == PREDICT), classes), np.float32)
        votes = np.empty((len(self.arrays.members.in_use), classes), np.float32)
        _run(self.arrays, steps, votes, out)
        return out

    def figures(self) -> list[base.Figure]:
        members = self.arrays.members
        names = (MEMBERS[member] for member in members.in_use)
        weights = [
            base.Figure(
                "blend_member_weight",
                "A member's share of the blend, earned by its past predictions.",
                float(weight),
                (("member", name),),
            )
            for name, weight in zip(names, self.arrays.combiner.weight, strict=True)
        ]
        refits = float(members.trees.refits[0])
        return [*weights, base.Figure("blend_refits_total", "Refits of the trees begun.", refits)]


@kernel
def _run(arrays: Arrays, steps: Steps, votes: Float32s, out: Float32s) -> None:
    layout, encoder, window, members, joiner, waiting = arrays
    answered = 0
    for step, label in enumerate(steps.label):
        slot, stream = steps.slot[step], steps.stream[step]
        row, ballot = waiting.rows[slot], waiting.ballots[slot]
        if label == PREDICT:
            encode(encoder, layout, stream, steps.x[step], row)
            waiting.predicted[slot] = True
            if out.shape[1]:
                _vote(members, layout, window, row, votes)
                combiner.predict(joiner, stream, votes, ballot, out[answered])
            answered += 1
        else:
            if waiting.predicted[slot]:
                combiner.learn(joiner, ballot, label)
            else:
                encode_values(encoder, layout, stream, steps.x[step], row)
            append(window, row, label)
            _teach(members, layout, window, row, label, joiner.weight[-1])


@kernel
def _vote(members: Members, layout: Layout, window: Window, row: Cells, votes: Float32s) -> None:
    for place, member in enumerate(members.in_use):
        if member == _LINEAR:
            linear.predict(members.linear, layout, row, votes[place])
        elif member == _NEIGHBOURS:
            neighbours.predict(members.neighbours, layout, row, votes[place])
        elif member == _TREES:
            booster.predict(members.trees.booster.forests, row, votes[place])
        else:
            network.predict(members.networks[member], layout, window, row, votes[place])


@kernel
def _teach(
    members: Members, layout: Layout, window: Window, row: Cells, label: int, tree_weight: float
) -> None:
    for member in members.in_use:
        if member == _LINEAR:
            linear.learn(members.linear, layout, row, label)
        elif member == _NEIGHBOURS:
            neighbours.learn(members.neighbours, layout, row, label)
        elif member == _TREES:
            trees.learn(members.trees, window, tree_weight)
        else:
            network.learn(members.networks[member], layout, window)
