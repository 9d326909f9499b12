"""Per-stream adaptation (Algorithm 1), on top of any base model's probabilities.

Call `adapt` at each predict step and `learn` at each learn step. Labels come in *rounds* of one
chunk for each active stream. At the end of one, each stream with enough new rows is due for a new
tree, which is fitted at that stream's next step, so that no step fits more than one.
"""

from typing import NamedTuple

import numpy as np

from streamproc.arrays import Bools, Float32s, Float64s, Int32s, Int64s, grown, roomy
from streamproc.compiled import kernel
from streamproc.learners.base import Figure
from streamproc.learners.boosting.tree import Sample, Trees, classify, fit_tree
from streamproc.learners.twcdm.chunks import (
    AUGMENTED,
    BASE,
    SERVED,
    Chunks,
    append,
    augmenting_paid,
    degraded,
    running_accuracy,
)
from streamproc.learners.twcdm.roster import NO_SEAT, Roster, active, hear, take_seat
from streamproc.learners.twcdm.rounds import LONGEST_ROUND, Round, attend, close, handicap
from streamproc.learners.twcdm.warping import Warping, drift_region
from streamproc.steps import Shape

NO_TREE, FITTED, DUE_ON_REGION, DUE_ON_CHUNK = 0, 1, 2, 3


class Rules(NamedTuple):
    """See `TwcdmOptions`."""

    chunk: int = 100
    tree_weight: float = 0.5
    selective: bool = True
    warping: bool = True


class Seats(NamedTuple):
    """By seat."""

    tree: Int32s
    """`NO_TREE`, `FITTED`, or what the next one is due on."""
    augmented: Bools
    """Whether its stream is served the augmented score."""
    reviewed: Int64s
    """How many rows it had seen at its last review."""
    accuracy: Float64s
    """At its last review."""
    reference: Float32s
    """The mean of the other streams' curves, to be warped against."""


class Counts(NamedTuple):
    chunks: Int64s
    degraded: Int64s
    region_rows: Int64s


class Scratch(NamedTuple):
    curve: Float32s
    total: Float64s
    """Of the curves. In double precision, taking one away leaves exactly the others' sum."""
    rows: Int32s
    warping: Warping


class Adapter(NamedTuple):
    """The whole state of the adaptation."""

    rules: Rules
    roster: Roster
    chunks: Chunks
    seats: Seats
    trees: Trees
    round: Round
    counts: Counts
    scratch: Scratch
    categorical: Bools
    predicted: Int32s
    """By slot and kind of prediction."""

    @classmethod
    def empty(cls, rules: Rules, max_streams: int) -> "Adapter":
        chunk = rules.chunk
        seats = Seats(
            tree=np.zeros(0, np.int32),
            augmented=np.zeros(0, np.bool_),
            reviewed=np.zeros(0, np.int64),
            accuracy=np.zeros(0),
            reference=np.zeros((0, chunk), np.float32),
        )
        curve, rows = np.zeros(chunk, np.float32), np.zeros(chunk, np.int32)
        return cls(
            rules=rules,
            roster=Roster.empty(max_streams),
            chunks=Chunks.empty(chunk),
            seats=seats,
            trees=Trees.empty(chunk),
            round=Round.empty(),
            counts=Counts(*(np.zeros(1, np.int64) for _ in Counts._fields)),
            scratch=Scratch(curve, np.zeros(chunk), rows, Warping.empty(chunk)),
            categorical=np.zeros(0, np.bool_),
            predicted=np.zeros((0, 3), np.int32),
        )

    def grown(self, shape: Shape) -> "Adapter":
        roster = self.roster.grown(shape.streams, self.chunks.most_seats(shape.width))
        seats = len(roster.holder)
        return self._replace(
            roster=roster,
            chunks=self.chunks.grown(seats, shape.width),
            seats=Seats._make(grown(array, seats) for array in self.seats),
            round=self.round.grown(seats),
            trees=self.trees.grown(seats, shape.classes),
            categorical=shape.categorical.copy(),
            predicted=grown(self.predicted, roomy(shape.slots, len(self.predicted))),
        )

    def figures(self) -> list[Figure]:
        streams, seated, counts = self.roster.streams, self.roster.taken, self.counts
        augmented = (self.seats.augmented & (self.seats.tree != NO_TREE) & (streams > 1))[:seated]
        figures = [
            ("streams", "Streams with a recent label; 1 means plain retraining.", streams),
            ("seated_streams", "Streams that keep a chunk, up to max_streams.", seated),
            ("augmented_streams", "Streams served with their own tree's help.", augmented.sum()),
            ("chunks_total", "Streams' chunks that were reviewed.", counts.chunks[0]),
            ("degraded_chunks_total", "Chunks whose accuracy fell markedly.", counts.degraded[0]),
            ("region_rows_total", "Rows found in drift regions.", counts.region_rows[0]),
        ]
        return [Figure(f"twcdm_{name}", text, float(value)) for name, text, value in figures]


@kernel
def adapt(adapter: Adapter, slot: int, stream: int, x: Float64s, scores: Float32s) -> None:
    """Turn the base model's `scores` into the ones to serve (equations 8 and 9)."""
    predicted, seat = adapter.predicted[slot], adapter.roster.seat[stream]
    base = scores.argmax() if len(scores) else -1
    predicted[:] = base
    if seat == NO_SEAT or active(adapter.roster) == 1:
        return
    if adapter.seats.tree[seat] > FITTED:
        _refit(adapter, seat)
    if adapter.seats.tree[seat] == NO_TREE:
        return
    vote = classify(adapter.trees, seat, x)
    weight = adapter.rules.tree_weight + handicap(adapter.round, seat)
    predicted[AUGMENTED] = vote if scores[vote] + weight > scores[base] else predicted[BASE]
    if adapter.seats.augmented[seat]:
        predicted[SERVED] = predicted[AUGMENTED]
        for label in range(len(scores)):
            scores[label] = (scores[label] + weight * (label == vote)) / (1 + weight)


@kernel
def learn(adapter: Adapter, slot: int, stream: int, x: Float64s, label: int) -> bool:
    """Take in a label, and say whether it ends a round."""
    roster, seats, current = adapter.roster, adapter.seats, adapter.round
    hear(roster, stream)
    newly_seated = roster.seat[stream] == NO_SEAT and take_seat(roster, stream)
    seat = roster.seat[stream]
    if newly_seated:
        adapter.chunks.seen[seat] = seats.reviewed[seat] = seats.accuracy[seat] = 0
        seats.tree[seat] = NO_TREE
    if seat != NO_SEAT:
        if seats.tree[seat] > FITTED:
            _refit(adapter, seat)
        append(adapter.chunks, seat, x, label, adapter.predicted[slot])
        if adapter.chunks.seen[seat] >= adapter.rules.chunk:
            attend(current, seat)
    current.labels[0] += 1
    if current.labels[0] < min(adapter.rules.chunk * active(roster), LONGEST_ROUND):
        return False
    _end_round(adapter, current.seats[: current.size[0]])
    close(current)
    return True


@kernel
def _end_round(adapter: Adapter, heard: Int32s) -> None:
    """Review the streams. One sum of curves serves them all, so the cost is linear."""
    chunks, seats, scratch = adapter.chunks, adapter.seats, adapter.scratch
    chunk, curves = adapter.rules.chunk, 0
    scratch.total[:] = 0
    for seat in heard:
        if chunks.seen[seat] >= chunk:  # It may have changed hands since.
            running_accuracy(chunks, seat, scratch.curve)
            for row in range(chunk):
                scratch.total[row] += scratch.curve[row]
            curves += 1
    for seat in heard:
        # Half a chunk will do, or a stream that is a few rows late would wait a whole round.
        if chunks.seen[seat] >= max(chunk, seats.reviewed[seat] + chunk // 2):
            _review(adapter, seat, curves - 1)


@kernel
def _review(adapter: Adapter, seat: int, others: int) -> None:
    """Choose what a stream is served next, and what its next tree is to be fitted on."""
    rules, chunks, seats = adapter.rules, adapter.chunks, adapter.seats
    curve = adapter.scratch.curve
    running_accuracy(chunks, seat, curve)
    adapter.counts.chunks[0] += 1
    adapter.counts.degraded[0] += degraded(seats.accuracy[seat], curve[-1], rules.chunk)
    seats.accuracy[seat], seats.reviewed[seat] = curve[-1], chunks.seen[seat]
    seats.augmented[seat] = augmenting_paid(chunks, seat) or not rules.selective
    if active(adapter.roster) == 1 or rules.tree_weight == 0:
        seats.tree[seat] = NO_TREE
    elif others == 0 or not rules.warping:
        seats.tree[seat] = DUE_ON_CHUNK
    else:
        seats.tree[seat] = DUE_ON_REGION
        for row in range(rules.chunk):
            seats.reference[seat, row] = (adapter.scratch.total[row] - curve[row]) / others


@kernel
def _refit(adapter: Adapter, seat: int) -> None:
    """Fit the tree that a stream is due."""
    chunks, seats, scratch = adapter.chunks, adapter.seats, adapter.scratch
    chunk, rows, size = adapter.rules.chunk, scratch.rows, 0
    if seats.tree[seat] == DUE_ON_REGION:
        running_accuracy(chunks, seat, scratch.curve)
        size = drift_region(scratch.warping, scratch.curve, seats.reference[seat], rows)
        adapter.counts.region_rows[0] += size
    # A curve that lies far below the others throughout is not warped, yet needs a tree the most.
    whole = size < chunk // 2
    rows = rows[: chunk if whole else size]
    for place in range(len(rows)):
        rows[place] = (chunks.seen[seat] + (place if whole else rows[place])) % chunk
    sample = Sample(chunks.columns[seat], adapter.categorical, chunks.label[seat])
    fit_tree(adapter.trees, seat, sample, rows)
    seats.tree[seat] = FITTED
