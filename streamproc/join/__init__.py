"""The join: events that wait for labels, and labels that wait for events."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping

import numpy as np

from streamproc import axes
from streamproc.arrays import Array, Bools, Float64s, Int32s, Int64s, UInt64s, roomy
from streamproc.axes import GONE, Places, Sizes, blank, reindexed, renumbered, resized
from streamproc.compiled import kernel
from streamproc.join.index import NOWHERE, Index, ShortIndex, find, index_sizes, refill
from streamproc.join.matching import enforce, match, remember
from streamproc.join.queues import FREE, JOINED, NEW, PASSED, WAITING
from streamproc.join.tables import COUNTS, Arrivals, Bounds, History, Joined, Tables
from streamproc.join.thinning import usual_wait
from streamproc.steps import PREDICT, Kept, Shape, Stateful, Steps

_CELLS = 2**20
LARGEST_BATCH = 4096
"""In records. A full join has slots to spare for so many."""


class Join(Stateful[Tables]):
    """Turns events and labels into predict and learn steps. Memory is taken as it is needed."""

    def __init__(self, bounds: Bounds) -> None:
        self.bounds = bounds
        self.arrays = blank(Tables)
        self.grow(self.shape)

    def run(self, arrivals: Arrivals) -> Joined:
        events, width = arrivals.x.shape
        self._reserve(events, len(arrivals.labels), width)
        out = _blank(len(arrivals.is_label) + events, width)
        return out.take(slice(match(self.arrays, self.bounds, arrivals, out)))

    def sizes(self, shape: Shape) -> Sizes:
        held, history = self.arrays.held, self.arrays.history
        return self._sizes(shape, len(held.labels), len(history.label))

    def footprint(self, shape: Shape) -> int:
        """With all the labels that it may come to hold, and a full history."""
        full = self._sizes(shape, self.bounds.max_ahead, self.bounds.history)
        return axes.footprint(self.arrays, full)

    def places(self, kept: Kept) -> Places:
        places = kept.places(self.shape)
        rings = {"held": {"entry": None}, "history": {"entry": None}}
        return places | {"entry": places.get("slot")} | rings

    def grow(self, shape: Shape) -> None:
        old = self.arrays
        super().grow(shape)
        tables = self.arrays
        tables.rows[: old.queues.length.sum(), old.rows.shape[1] :] = np.nan
        for was, now in ((old.by_id, tables.by_id), (old.by_content, tables.by_content)):
            if len(now.buckets) != len(was.buckets):
                refill(now, was.buckets)

    def narrow(self, kept: Kept) -> None:
        """Only free slots may go, and streams that no event is in."""
        tables = self.arrays
        tables.events["stream"] = renumbered(tables.events["stream"], kept.streams)
        if len(kept.slots) < self.slots:
            queues = tables.queues
            queues.oldest[FREE] = queues.newest[FREE] = NOWHERE
            queues.length[FREE] = 0
            for side in ("before", "after"):
                queues.links[side] = renumbered(queues.links[side], kept.slots)
        super().narrow(kept)

    def move_events(self, streams: Int64s, spare: int) -> None:
        """Put the events of all other streams than these in the `spare` one."""
        own = self.arrays.events["stream"]
        own[~np.isin(own, streams)] = spare

    def restore(self, state: Mapping[str, Array], shape: Shape) -> None:
        super().restore(state, shape)
        self._index_history()

    def tighten(self, bounds: Bounds) -> Int64s | None:
        """Go on under these bounds. If there are too many slots now, give those to keep."""
        if bounds != self.bounds:
            self.bounds = bounds
            if self.waiting > bounds.max_pending or self.in_use - self.waiting > bounds.remembered:
                self._reserve_history(self.in_use)
                enforce(self.arrays, bounds)
        if len(self.arrays.held.labels) > 4 * max(self._held, LARGEST_BATCH):
            self._resize_held(self._held)
        if self.slots <= min(1.1 * self._full(), 2 * (self.in_use + LARGEST_BATCH)):
            return None
        return np.flatnonzero(~np.isin(self.arrays.queues.links["queue"], (NEW, FREE)))

    def keep_labels(self, kept: Int64s) -> None:
        """Number the labels by their place in `kept`, and discard the held ones that are not."""
        tables, labels = self.arrays, self.arrays.held.labels["label"]
        were_held = np.count_nonzero(labels != NOWHERE)
        for codes in (tables.events["label"], tables.history.label, labels):
            codes[:] = renumbered(codes, kept)
        refill(tables.held.by_id, still_held := np.flatnonzero(labels != NOWHERE))
        tables.counts["labels_discarded"] += were_held - len(still_held)

    @property
    def in_use(self) -> int:
        """How many slots hold an event."""
        return int(self.arrays.queues.length[:FREE].sum())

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
        held, counts, most = self.arrays.held, self.arrays.counts[0], self.bounds.max_ahead
        ahead = range(max(held.oldest[0], held.settled[0]), counts["labels_held"])
        # Labels that so many events have passed by have none, and must not hold up the rest.
        arrivals, passed = held.labels["arrival"], counts["events_predicted"] - most
        given_up = bisect_left(ahead, passed, key=lambda number: arrivals[number % len(arrivals)])
        return most - len(ahead) + given_up

    def usual_wait(self) -> float:
        """Within how many events labels come. Until one has, no event has waited long enough."""
        return usual_wait(self.arrays.thinning)

    def counts(self) -> dict[str, int]:
        return dict(zip(COUNTS.names or (), self.arrays.counts[0].tolist(), strict=True))

    def recount(self, counts: Mapping[str, int]) -> None:
        """Go on from these counts. Events keep their ages, and held labels their numbers."""
        tables, added = self.arrays, counts["events_predicted"] - self.arrivals
        tables.events["arrival"] += added
        tables.held.labels["arrival"] += added
        for name in counts.keys() - {"labels_held"}:
            tables.counts[name] = counts[name]

    def waiting_slots(self) -> Int64s:
        return np.flatnonzero(self.arrays.queues.links["queue"] == WAITING)

    def teachable_slots(self) -> Int64s:
        """Of the waiting events that a label can teach, oldest first."""
        slots = self._by_arrival(self.waiting_slots())
        return slots.compress(~self.arrays.events["ambiguous"][slots])

    def slots_of(self, keys: UInt64s) -> Int64s:
        """The latest event with each of these IDs, or `NOWHERE`."""
        slots = np.empty(len(keys), np.int64)
        _find_all(self.arrays.by_id, keys, slots)
        return slots

    def has_had(self, keys: UInt64s) -> Bools:
        """Whether an event with each of these IDs is in the history."""
        entries = np.empty(len(keys), np.int64)
        _find_all(self.arrays.history.by_id, np.ascontiguousarray(keys[:, :1]), entries)
        return np.not_equal(entries, NOWHERE)

    def held_labels(self) -> tuple[UInt64s, Int64s, Int32s]:
        """Their keys, times and labels, oldest first."""
        held = self.arrays.held
        entries = self._held_numbers() % max(len(held.labels), 1)
        entries = entries[held.labels["label"][entries] != NOWHERE]
        labels = held.labels[entries]
        return held.by_id.keys[entries], labels["time"].copy(), labels["label"].astype(np.int32)

    def remember_all(self, other: "Join", labels: Int64s) -> None:
        """Know again every event that `other` would. `labels` are the numbers here for its own."""
        past, tables = other.arrays.history, other.arrays
        queues = tables.queues.links["queue"]
        slots = other._by_arrival(np.flatnonzero(np.isin(queues, (WAITING, JOINED, PASSED))))
        entries = other._history_entries()
        keys, contents = (
            np.append(earlier.keys[entries, 0], later.keys[slots, 0])
            for earlier, later in ((past.by_id, tables.by_id), (past.by_content, tables.by_content))
        )
        theirs = np.append(past.label[entries], tables.events["label"][slots])
        self._reserve_history(len(keys))
        _remember_all(self.arrays.history, keys, contents, np.append(labels, NOWHERE)[theirs])

    def events_in(self, slots: Int64s) -> tuple[UInt64s, Int64s, Int32s, Float64s]:
        """Their keys, times, streams and rows."""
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

    def _by_arrival(self, slots: Int64s) -> Int64s:
        return slots[np.argsort(self.arrays.events["arrival"][slots])]

    @property
    def _held(self) -> int:
        return int(self.arrays.counts["labels_held"][0] - self.arrays.held.oldest[0])

    def _held_numbers(self) -> Int64s:
        return int(self.arrays.held.oldest[0]) + np.arange(self._held)

    def _history_entries(self) -> Int64s:
        """Oldest first."""
        count, size = int(self.arrays.history.total[0]), len(self.arrays.history.label)
        return np.arange(max(count - size, 0), count) % max(size, 1)

    def _sizes(self, shape: Shape, held: int, history: int) -> Sizes:
        own = {"held": index_sizes(held), "history": index_sizes(history)}
        return shape.sizes | index_sizes(shape.slots) | own

    def _full(self) -> int:
        return self.bounds.max_pending + 2 * self.bounds.remembered + LARGEST_BATCH

    def _capacity(self, needed: int) -> int:
        """The sizes lead up to that of a full join, so that a full one has no slots to spare."""
        slots = self._full()
        if needed > slots:
            return roomy(needed, self.slots)
        while (smaller := slots * 2 // 3) >= needed:
            slots = smaller
        return slots

    def _reserve(self, events: int, labels: int, width: int) -> None:
        needed = self.in_use + events
        slots = self.slots if needed <= self.slots else self._capacity(needed)
        if slots > self.slots or width > self.shape.width:
            self.grow(self.shape._replace(categorical=np.zeros(width, np.bool_), slots=slots))
        size = len(self.arrays.held.labels)
        if size < min(self._held + labels, self.bounds.max_ahead):
            self._resize_held(min(roomy(self._held + labels, size), self.bounds.max_ahead))
        self._reserve_history(needed)

    def _resize_held(self, size: int) -> None:
        held, numbers = self.arrays.held, self._held_numbers()
        places = np.full(size, GONE)
        places[numbers % max(size, 1)] = numbers % max(len(held.labels), 1)
        held = resized(reindexed(held, {"entry": places}), index_sizes(size))
        held.labels["label"][places == GONE] = NOWHERE
        refill(held.by_id, np.flatnonzero(held.labels["label"] != NOWHERE))
        self.arrays = self.arrays._replace(held=held)

    def _reserve_history(self, more: int) -> None:
        """It must reach its full size before it wraps around."""
        history = self.arrays.history
        size, needed = len(history.label), int(history.total[0]) + more
        if size < min(needed, self.bounds.history):
            size = min(max(needed, 2 * size), self.bounds.history)
            self.arrays = self.arrays._replace(history=resized(history, index_sizes(size)))
            self._index_history()

    def _index_history(self) -> None:
        for index in (self.arrays.history.by_id, self.arrays.history.by_content):
            refill(index, self._history_entries())


@kernel
def _find_all(index: Index | ShortIndex, keys: UInt64s, entries: Int64s) -> None:
    for row in range(len(keys)):
        entries[row] = find(index, keys[row, 0], keys[row, -1])


@kernel
def _remember_all(history: History, keys: UInt64s, contents: UInt64s, labels: Int64s) -> None:
    for row in range(len(keys)):
        remember(history, keys[row], contents[row], labels[row])


def _blank(size: int, width: int) -> Joined:
    label, slot, stream = np.empty((3, size), np.int32)
    event, delay = np.zeros((2, size), np.int64)
    steps = Steps(label, slot, stream, np.empty((size, width)))
    return Joined(steps, event, delay, np.zeros(size, np.bool_))
