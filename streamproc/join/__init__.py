"""The join: events that wait for labels, and labels that wait for events."""

from collections.abc import Iterator

import numpy as np

from streamproc.arrays import Float64s, Int32s, Int64s, UInt64s, grown, roomy
from streamproc.join.index import NOWHERE, grown_index
from streamproc.join.matching import match
from streamproc.join.queues import FREE, JOINED, WAITING
from streamproc.join.tables import COUNTS, Arrivals, Bounds, Joined, Tables, new_tables
from streamproc.steps import PREDICT, Stateful, Steps

_CELLS = 2**20
_LARGE_BATCH = 20_000


class Join(Stateful[Tables]):
    """Turns events and labels into predict and learn steps. Memory is taken as it is needed."""

    def __init__(self, bounds: Bounds) -> None:
        self.bounds = bounds
        self.arrays = new_tables()

    def run(self, arrivals: Arrivals) -> Joined:
        events, width = arrivals.x.shape
        self._reserve(events, len(arrivals.labels), width)
        out = _blank(len(arrivals.is_label) + events, width)
        return out.take(slice(match(self.arrays, self.bounds, arrivals, out)))

    @property
    def slots(self) -> int:
        """Every step's slot is below this."""
        return len(self.arrays.events)

    @property
    def arrivals(self) -> int:
        """How many events have been predicted."""
        return int(self.arrays.counts["events_predicted"][0])

    @property
    def waiting(self) -> int:
        return int(self.arrays.queues.length[WAITING])

    def label_room(self) -> int:
        """How many more labels can be held before one is given up whose event may be unread."""
        return self.bounds.max_held

    def counts(self) -> dict[str, int]:
        return dict(zip(COUNTS.names or (), self.arrays.counts[0].tolist(), strict=True))

    def waiting_slots(self) -> Int64s:
        return np.flatnonzero(self.arrays.queues.links["queue"] == WAITING)

    def waiting_events(self) -> tuple[UInt64s, Int64s, Int32s, Float64s]:
        """The keys, times, streams and rows of the events that a label can teach, oldest first."""
        slots = self._by_arrival(self.waiting_slots())
        slots = slots[~self.arrays.events["ambiguous"][slots]]
        events = self.arrays.events[slots]
        times = events["time"].copy()
        return self.arrays.by_id.keys[slots], times, events["stream"], self.arrays.rows[slots]

    def recall(self, first_arrival: int) -> Iterator[Joined]:
        """Predict steps for the events since then that may yet be learned, oldest first."""
        events, rows = self.arrays.events, self.arrays.rows
        learnable = np.isin(self.arrays.queues.links["queue"], (WAITING, JOINED))
        slots = self._by_arrival(np.flatnonzero(learnable & (events["arrival"] >= first_arrival)))
        size = _CELLS // max(rows.shape[1], 256)
        for start in range(0, len(slots), size):
            chosen = slots[start : start + size].astype(np.int32)
            steps = Steps(
                np.full_like(chosen, PREDICT), chosen, events["stream"][chosen], rows[chosen]
            )
            yield _blank(len(chosen), 0)._replace(steps=steps)

    def emptied(self) -> "Join":
        """A new join with as many slots, because the shape that learners see never shrinks."""
        join = Join(self.bounds)
        join._reserve(self.slots, 0, self.arrays.rows.shape[1])
        return join

    def handed_back(self, events: int) -> "Join":
        """A join with these counts and held labels, that is to take `waiting_events` again."""
        join, tables = Join(self.bounds), self.arrays
        join.arrays = join.arrays._replace(
            held=tables.held, held_by_id=tables.held_by_id, counts=tables.counts
        )
        tables.counts["events_predicted"] -= events
        tables.counts["events_ambiguous"] += self.waiting - events
        return join

    def forget_labels(self) -> None:
        """Drop the held labels and the remembered ones, when their classes lose their meaning."""
        self.arrays.held_by_id.buckets[:] = NOWHERE
        self.arrays.events["label"] = NOWHERE

    def _by_arrival(self, slots: Int64s) -> Int64s:
        return slots[np.argsort(self.arrays.events["arrival"][slots])]

    def _capacity(self, needed: int) -> int:
        """The sizes lead up to that of a full join, so that a full one has no slots to spare."""
        slots = self.bounds.max_pending + 2 * self.bounds.remembered + _LARGE_BATCH
        if needed > slots:
            return roomy(needed, self.slots)
        # Each step is a little larger than those of `roomy`, so that learners follow it exactly.
        while (smaller := slots * 13 // 20) >= needed:
            slots = smaller
        return slots

    def _reserve(self, events: int, labels: int, width: int) -> None:
        tables, bounds = self.arrays, self.bounds
        lengths = tables.queues.length.tolist()
        needed = sum(lengths) - lengths[FREE] + events
        slots = self.slots if needed <= self.slots else self._capacity(needed)
        if slots > self.slots or width > tables.rows.shape[1]:
            rows = grown(tables.rows, slots, width)
            rows[: sum(lengths), tables.rows.shape[1] :] = np.nan
            tables = tables._replace(
                events=grown(tables.events, slots),
                rows=rows,
                queues=tables.queues._replace(links=grown(tables.queues.links, slots)),
                by_id=grown_index(tables.by_id, slots),
                by_content=grown_index(tables.by_content, slots),
            )
        held = int(tables.counts["labels_held"][0]) + labels
        if len(tables.held) < min(held, bounds.max_held):
            held = min(roomy(held, len(tables.held)), bounds.max_held)
            tables = tables._replace(
                held=grown(tables.held, held), held_by_id=grown_index(tables.held_by_id, held)
            )
        self.arrays = tables


def _blank(size: int, width: int) -> Joined:
    label, slot, stream = np.empty((3, size), np.int32)
    event, delay = np.zeros((2, size), np.int64)
    steps = Steps(label, slot, stream, np.empty((size, width)))
    return Joined(steps, event, delay, np.zeros(size, np.bool_))
