"""The join's state, input and output, as arrays."""

from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Array, Bools, Float64s, Int32s, Int64s, UInt64s
from streamproc.axes import By
from streamproc.join.clock import Clock
from streamproc.join.index import Index, ShortIndex
from streamproc.join.queues import Queues
from streamproc.join.thinning import Thinning
from streamproc.steps import Steps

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
    [
        ("arrival", "i8"),  # How many events were predicted before it.
        ("time", "i8"),
        ("since", "i8"),
        ("repeats", "i4"),
        ("changes", "i4"),
        ("label", "i2"),  # `NOWHERE` once it is no longer held.
    ]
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
            "labels_discarded",
        )
    ]
)


class Bounds(NamedTuple):
    """How much the join keeps, and for how many milliseconds."""

    label_timeout: int
    max_pending: int
    remembered: int = 100_000
    """Events that no longer wait, with their rows. So many labelled ones, and so many others."""
    history: int = 2_000_000
    """Earlier events, as hashes."""
    max_held: int = 100_000
    hold_time: int = 600_000
    """Both apply to a label only once the events that were sent before it have been read."""
    max_ahead: int = 1_000_000
    """The most labels that are held until then."""


class Held(NamedTuple):
    """Labels that came before their event, in a ring. They are numbered by `labels_held`."""

    labels: Annotated[Array, By("entry", dtype=HELD_LABEL)]
    by_id: Index
    oldest: Annotated[Int64s, By(1)]
    settled: Annotated[Int64s, By(1)]
    """Labels below this number came before the events were last read to their end."""
    settled_at: Annotated[Int64s, By(1)]
    """The clock then."""


class History(NamedTuple):
    """A ring of the events that have lost their slots: enough to know them if they come again."""

    by_id: ShortIndex
    by_content: ShortIndex
    label: Annotated[Array, By("entry", holds="label", dtype=np.int16)]
    total: Annotated[Int64s, By(1)]


class Tables(NamedTuple):
    events: Annotated[Array, By("slot", dtype=EVENT)]
    rows: Annotated[Float64s, By("slot", "column")]
    queues: Queues
    by_id: Index
    """The latest event with each ID."""
    by_content: Index
    held: Held
    history: History
    clock: Clock
    thinning: Thinning
    counts: Annotated[Array, By(1, dtype=COUNTS)]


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
    caught_up: bool = False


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
