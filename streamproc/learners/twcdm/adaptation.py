"""Per-stream adaptation (Algorithm 1), on top of any base model's probabilities.

Call `adapt` at each predict step and `learn` at each learn step. Labels come in *rounds* of one
chunk for each active stream. At the end of one, each stream with enough new rows is due for a new
tree, which is fitted at that stream's next step, so that no step fits more than one.
"""

from typing import Annotated, NamedTuple

from streamproc.arrays import Bools, Float32s, Float64s, Int32s, Int64s
from streamproc.axes import GONE, By, Scratch, Sizes, reindexed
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
    tree: Annotated[Int32s, By("seat")]
    """`NO_TREE`, `FITTED`, or what the next one is due on."""
    augmented: Annotated[Bools, By("seat")]
    """Whether its stream is served the augmented score."""
    reviewed: Annotated[Int64s, By("seat")]
    """How many rows it had seen at its last review."""
    accuracy: Annotated[Float64s, By("seat")]
    """At its last review."""
    reference: Annotated[Float32s, By("seat", "point")]
    """The mean of the other streams' curves, to be warped against."""


class Counts(NamedTuple):
    chunks: Annotated[Int64s, By(1)]
    degraded: Annotated[Int64s, By(1)]
    region_rows: Annotated[Int64s, By(1)]


class Workspace(NamedTuple):
    curve: Annotated[Float32s, Scratch("point")]
    total: Annotated[Float64s, Scratch("point")]
    """Of the curves. In double precision, taking one away leaves exactly the others' sum."""
    rows: Annotated[Int32s, Scratch("point")]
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
    scratch: Workspace
    categorical: Annotated[Bools, Scratch("column")]
    predicted: Annotated[Int32s, By("slot", 3, holds="class")]
    """Each kind of prediction."""

    def sizes(self, shape: Shape, most: int) -> Sizes:
        """Its axes, where at `most` so many streams have a seat."""
        seats, chunk = min(shape.streams, most), self.rules.chunk
        return {"seat": seats, "point": chunk, "trees": {"tree": seats, "node": chunk}}

    def reseated(self, seats: Int64s) -> "Adapter":
        """With only these of the seats that are taken."""
        adapter = reindexed(self, {"seat": seats, "trees": {"tree": seats}})
        current = adapter.round
        heard = current.seats[: current.size[0]]
        heard = heard[heard != GONE]
        current.seats[: len(heard)], current.size[0] = heard, len(heard)
        adapter.roster.offers[0] = len(seats)
        return adapter

    def fit_again(self) -> None:
        """After columns or classes were dropped. A chunk that had such a class starts afresh."""
        chunks, seats = self.chunks, self.seats
        seats.tree[seats.tree == FITTED] = DUE_ON_CHUNK
        spoiled = (chunks.label == GONE).any(axis=1)
        chunks.label[spoiled] = chunks.seen[spoiled] = seats.reviewed[spoiled] = 0
        seats.tree[spoiled] = NO_TREE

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
