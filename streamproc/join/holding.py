"""Labels that wait for their events.

Clocks differ, so on a backlog a label may be read hours before its event. Its age therefore counts
only as of the moments at which every event had been read.
"""

import numpy as np

from streamproc.compiled import kernel
from streamproc.join.index import NOWHERE, find, insert, remove
from streamproc.join.tables import Arrivals, Bounds, Tables


@kernel
def hold(tables: Tables, bounds: Bounds, arrivals: Arrivals, row: np.int64) -> None:
    held, counts = tables.held, tables.counts[0]
    high, low = arrivals.label_keys[row, 0], arrivals.label_keys[row, 1]
    entry = find(held.by_id, high, low)
    if entry == NOWHERE:
        _make_room(tables, bounds, 1)
        entry = counts["labels_held"] % len(held.labels)
        counts["labels_held"] += 1
        insert(held.by_id, entry, high, low)
        held.labels[entry]["arrival"] = counts["events_predicted"]
        held.labels[entry]["repeats"] = held.labels[entry]["changes"] = 0
    elif held.labels[entry]["label"] == arrivals.labels[row]:
        held.labels[entry]["repeats"] += 1
    else:
        held.labels[entry]["changes"] += 1
    label = held.labels[entry]
    label["label"], label["time"] = arrivals.labels[row], arrivals.label_times[row]
    label["since"] = max(label["time"], tables.clock.now[0])


@kernel
def take_held(tables: Tables, bounds: Bounds, high: np.uint64, low: np.uint64) -> tuple[int, int]:
    """The entry that held a label for this ID, and that label; or `NOWHERE`."""
    entry = find(tables.held.by_id, high, low)
    if entry == NOWHERE:
        return NOWHERE, NOWHERE
    label = int(tables.held.labels[entry]["label"])
    remove(tables.held.by_id, entry)
    tables.held.labels[entry]["label"] = NOWHERE
    is_stale = _is_stale(tables, bounds, entry)
    tables.counts[0]["labels_discarded"] += is_stale
    _make_room(tables, bounds, 0)
    return NOWHERE if is_stale else entry, label


@kernel
def settle(tables: Tables, bounds: Bounds) -> None:
    """Every event that has been sent has been read."""
    tables.held.settled[0] = tables.counts[0]["labels_held"]
    tables.held.settled_at[0] = tables.clock.now[0]
    _make_room(tables, bounds, 0)


@kernel
def _make_room(tables: Tables, bounds: Bounds, labels: int) -> None:
    """Let go of the oldest entries that are spent or stale, or in the way of so many `labels`."""
    held, counts = tables.held, tables.counts[0]
    while held.oldest[0] < counts["labels_held"]:
        entry, size = held.oldest[0] % len(held.labels), counts["labels_held"] - held.oldest[0]
        if held.labels[entry]["label"] != NOWHERE:
            most = bounds.max_held if held.oldest[0] < held.settled[0] else bounds.max_ahead
            if size + labels <= most and not _is_stale(tables, bounds, entry):
                return
            remove(held.by_id, entry)
            held.labels[entry]["label"] = NOWHERE
            counts["labels_discarded"] += 1
        held.oldest[0] += 1


@kernel
def _is_stale(tables: Tables, bounds: Bounds, entry: int) -> bool:
    return bool(tables.held.settled_at[0] - tables.held.labels[entry]["since"] > bounds.hold_time)
