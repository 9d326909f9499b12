"""The join's state, input and output, as arrays."""

from typing import NamedTuple

import numpy as np

from streamproc.arrays import Array, Bools, Float64s, Int32s, Int64s, UInt64s
from streamproc.join.clock import Clock, new_clock
from streamproc.join.index import Index, new_index
from streamproc.join.queues import Queues, new_queues
from streamproc.steps import Steps

REFUSED = -1
"""In place of an event's stream or a label's class: the join passes over that record."""

EVENT = np.dtype(
    [
        ("arrival", "i8"),  # How many events were predicted before it.
        ("time", "i8"),
        ("since", "i8"),  # When its wait began.
        ("stream", "i4"),
        ("owed", "i4"),  # Labels still to come for its ID, those of its namesakes included.
        ("label", "i2"),
        ("ambiguous", "?"),
    ]
)
HELD_LABEL = np.dtype(
    [("time", "i8"), ("since", "i8"), ("repeats", "i4"), ("changes", "i4"), ("label", "i2")]
)
COUNTS = np.dtype(
    [
        (name, "i8")
        for name in (
            # An event that the join takes is one of these.
            "events_predicted",
            "events_redelivered",
            # A predicted event that no longer waits is one of these.
            "events_labelled",
            "events_expired",
            "events_dropped",
            "events_ambiguous",
            # A label that finds its event is one of these. The rest are unmatched.
            "labels_joined",
            "labels_duplicate",
            "labels_corrected",
            "labels_ambiguous",
            # These overlap with the others.
            "id_collisions",
            "labels_early",
            "labels_held",
        )
    ]
)


class Bounds(NamedTuple):
    """How much the join keeps, and for how many milliseconds."""

    label_timeout: int
    max_pending: int
    remembered: int = 100_000
    max_held: int = 100_000
    hold_time: int = 600_000


class Tables(NamedTuple):
    events: Array
    """One `EVENT` a slot."""
    rows: Float64s
    queues: Queues
    by_id: Index
    """The latest event with each ID."""
    by_content: Index
    held: Array
    """A ring of the last labels that came before their event: `HELD_LABEL`s."""
    held_by_id: Index
    clock: Clock
    admitted: Float64s
    """The share of events that may wait. It is 1 unless too many do."""
    counts: Array
    """One `COUNTS`."""


def new_tables() -> Tables:
    return Tables(
        events=np.zeros(0, EVENT),
        rows=np.zeros((0, 0)),
        queues=new_queues(),
        by_id=new_index(),
        by_content=new_index(),
        held=np.zeros(0, HELD_LABEL),
        held_by_id=new_index(),
        clock=new_clock(),
        admitted=np.ones(1),
        counts=np.zeros(1, COUNTS),
    )


class Arrivals(NamedTuple):
    """A batch with its names turned into numbers."""

    is_label: Bools
    event_keys: UInt64s
    event_times: Int64s
    fingerprints: UInt64s
    """A hash of everything but the ID that a redelivery repeats."""
    streams: Int32s
    x: Float64s
    label_keys: UInt64s
    label_times: Int64s
    labels: Int32s


class Joined(NamedTuple):
    """Steps, and what only the join knows about each."""

    steps: Steps
    event: Int64s
    """For a predict step, its row among the batch's events."""
    delay: Int64s
    """For an event's first learn step, the label's timestamp less the event's."""
    is_correction: Bools

    def take(self, rows: slice | Array, width: int | None = None) -> "Joined":
        label, slot, stream, x = self.steps
        steps = Steps(label[rows], slot[rows], stream[rows], np.ascontiguousarray(x[rows, :width]))
        return Joined(steps, self.event[rows], self.delay[rows], self.is_correction[rows])
