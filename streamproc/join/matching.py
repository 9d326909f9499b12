"""What happens when an event or a label arrives."""

import numpy as np

from streamproc.compiled import kernel
from streamproc.join.clock import WINDOW, tick
from streamproc.join.index import NOWHERE, find, insert, remove
from streamproc.join.queues import FREE, JOINED, PASSED, WAITING, move
from streamproc.join.tables import REFUSED, Arrivals, Bounds, Joined, Tables
from streamproc.steps import PREDICT

_GOLDEN_RATIO = 0.6180339887498949
_THINNING = 7 / 8
_ROOMY = 3 / 4


@kernel
def match(tables: Tables, bounds: Bounds, arrivals: Arrivals, out: Joined) -> int:
    """Take the records in order, write their steps to `out`, and return how many those are."""
    steps = events = labels = np.int64(0)
    for is_label in arrivals.is_label:
        if is_label:
            if arrivals.labels[labels] != REFUSED:
                steps = _on_label(tables, bounds, arrivals, labels, out, steps)
            labels += 1
        else:
            if arrivals.streams[events] != REFUSED:
                steps = _on_event(tables, bounds, arrivals, events, out, steps)
            events += 1
    return int(steps)


@kernel
def _on_event(
    tables: Tables, bounds: Bounds, arrivals: Arrivals, row: np.int64, out: Joined, step: np.int64
) -> np.int64:
    counts = tables.counts[0]
    high, low = arrivals.event_keys[row, 0], arrivals.event_keys[row, 1]
    content = high ^ arrivals.fingerprints[row]
    if find(tables.by_content, content, low) != NOWHERE:
        counts["events_redelivered"] += 1
        return step

    tick(tables.clock, arrivals.event_times[row])
    _expire(tables, bounds)
    slot = _store(tables, arrivals, row)
    _note_collision(tables, bounds, slot, find(tables.by_id, high, low))
    insert(tables.by_id, slot, high, low)
    insert(tables.by_content, slot, content, low)
    counts["events_predicted"] += 1
    _emit(tables, slot, PREDICT, out, step)
    out.event[step] = row

    entry = _take_held(tables, bounds, high, low)
    if entry == NOWHERE:
        _admit(tables, bounds, slot)
        return step + 1
    held = tables.held[entry]
    counts["labels_early"] += 1
    counts["labels_duplicate"] += held["repeats"]
    counts["labels_corrected"] += held["changes"]
    _join(tables, bounds, slot, held["label"], held["time"], out, step + 1)
    return step + 2


@kernel
def _on_label(
    tables: Tables, bounds: Bounds, arrivals: Arrivals, row: np.int64, out: Joined, step: np.int64
) -> np.int64:
    counts = tables.counts[0]
    label = arrivals.labels[row]
    slot = find(tables.by_id, arrivals.label_keys[row, 0], arrivals.label_keys[row, 1])
    if slot == NOWHERE:
        _hold(tables, bounds, arrivals, row)
        return step

    event, queue = tables.events[slot], tables.queues.links[slot]["queue"]
    event["owed"] = max(event["owed"] - 1, 0)
    if event["ambiguous"]:
        counts["labels_ambiguous"] += 1
        if queue == WAITING and event["owed"] == 0:
            counts["events_ambiguous"] += 1
            _retire(tables, bounds, slot, PASSED)
    elif queue == WAITING:
        _join(tables, bounds, slot, label, arrivals.label_times[row], out, step)
        return step + 1
    elif queue == JOINED and label == event["label"]:
        counts["labels_duplicate"] += 1
    elif queue == JOINED:
        counts["labels_corrected"] += 1
        event["label"] = label
        _emit(tables, slot, label, out, step)
        out.is_correction[step] = True
        return step + 1
    return step


@kernel
def _store(tables: Tables, arrivals: Arrivals, row: np.int64) -> int:
    """Put an event in a free slot, or else in the next that was never used."""
    queues = tables.queues
    slot = int(queues.oldest[FREE] if queues.length[FREE] else queues.length.sum())
    event = tables.events[slot]
    event["arrival"] = tables.counts[0]["events_predicted"]
    event["time"] = arrivals.event_times[row]
    event["since"] = max(event["time"], tables.clock.now[0])
    event["stream"] = arrivals.streams[row]
    event["owed"] = 1
    event["ambiguous"] = False
    for column in range(arrivals.x.shape[1]):
        tables.rows[slot, column] = arrivals.x[row, column]
    return slot


@kernel
def _note_collision(tables: Tables, bounds: Bounds, slot: int, namesake: int) -> None:
    """If an earlier event with this ID has no label yet, no label can tell the two apart."""
    if namesake == NOWHERE or tables.events[namesake]["owed"] == 0:
        return
    tables.counts[0]["id_collisions"] += 1
    tables.events[slot]["ambiguous"] = True
    tables.events[slot]["owed"] += min(tables.events[namesake]["owed"], 2**30)
    if tables.queues.links[namesake]["queue"] == WAITING:
        tables.counts[0]["events_ambiguous"] += 1
        _retire(tables, bounds, namesake, PASSED)


@kernel
def _emit(tables: Tables, slot: int, label: int, out: Joined, step: np.int64) -> None:
    out.steps.label[step] = label
    out.steps.slot[step] = slot
    out.steps.stream[step] = tables.events[slot]["stream"]
    for column in range(out.steps.x.shape[1]):
        out.steps.x[step, column] = tables.rows[slot, column]


@kernel
def _join(
    tables: Tables, bounds: Bounds, slot: int, label: int, time: int, out: Joined, step: np.int64
) -> None:
    event = tables.events[slot]
    event["label"], event["owed"] = label, 0
    tables.counts[0]["labels_joined"] += 1
    tables.counts[0]["events_labelled"] += 1
    _emit(tables, slot, label, out, step)
    out.delay[step] = time - event["time"]
    _retire(tables, bounds, slot, JOINED)


@kernel
def _hold(tables: Tables, bounds: Bounds, arrivals: Arrivals, row: np.int64) -> None:
    high, low = arrivals.label_keys[row, 0], arrivals.label_keys[row, 1]
    entry = find(tables.held_by_id, high, low)
    if entry == NOWHERE:
        entry = tables.counts[0]["labels_held"] % bounds.max_held
        tables.counts[0]["labels_held"] += 1
        remove(tables.held_by_id, entry)
        insert(tables.held_by_id, entry, high, low)
        tables.held[entry]["repeats"] = tables.held[entry]["changes"] = 0
    elif tables.held[entry]["label"] == arrivals.labels[row]:
        tables.held[entry]["repeats"] += 1
    else:
        tables.held[entry]["changes"] += 1
    held = tables.held[entry]
    held["label"], held["time"] = arrivals.labels[row], arrivals.label_times[row]
    held["since"] = max(held["time"], tables.clock.now[0])


@kernel
def _take_held(tables: Tables, bounds: Bounds, high: np.uint64, low: np.uint64) -> int:
    entry = find(tables.held_by_id, high, low)
    if entry == NOWHERE:
        return NOWHERE
    remove(tables.held_by_id, entry)
    is_stale = tables.clock.now[0] - tables.held[entry]["since"] > bounds.hold_time
    return NOWHERE if is_stale else entry


@kernel
def _admit(tables: Tables, bounds: Bounds, slot: int) -> None:
    """Let an event wait. When too many do, keep an even sample of every age.

    Dropping the oldest instead would drop each event just before its label comes.
    """
    queues = tables.queues
    if queues.length[WAITING] < _ROOMY * bounds.max_pending:
        tables.admitted[0] = min(1.0, tables.admitted[0] * (1 + 8 / bounds.max_pending))
    move(queues, slot, WAITING)
    _drop_unless_sampled(tables, bounds, slot)
    while queues.length[WAITING] > bounds.max_pending:
        tables.admitted[0] *= _THINNING
        waiting = queues.oldest[WAITING]
        while waiting != NOWHERE:
            after = queues.links[waiting]["after"]
            _drop_unless_sampled(tables, bounds, waiting)
            waiting = after


@kernel
def _drop_unless_sampled(tables: Tables, bounds: Bounds, slot: int) -> None:
    # Multiples of the golden ratio spread evenly, and fall in step with no cycle of devices.
    if (tables.events[slot]["arrival"] % 2**32 + 1) * _GOLDEN_RATIO % 1 >= tables.admitted[0]:
        tables.counts[0]["events_dropped"] += 1
        _retire(tables, bounds, slot, PASSED)


@kernel
def _expire(tables: Tables, bounds: Bounds) -> None:
    now, arrivals = tables.clock.now[0], tables.counts[0]["events_predicted"]
    while tables.queues.length[WAITING]:
        slot = tables.queues.oldest[WAITING]
        event = tables.events[slot]
        if now - event["since"] > bounds.label_timeout:
            tables.counts[0]["events_expired"] += 1
            _forget(tables, slot)
        elif event["since"] > now and arrivals - event["arrival"] > WINDOW:
            # The clock has not followed it, so its timestamp is wrong and would block the queue.
            event["since"] = now
            move(tables.queues, slot, WAITING)
        else:
            break


@kernel
def _retire(tables: Tables, bounds: Bounds, slot: int, queue: int) -> None:
    move(tables.queues, slot, queue)
    if tables.queues.length[queue] > bounds.remembered:
        _forget(tables, tables.queues.oldest[queue])


@kernel
def _forget(tables: Tables, slot: int) -> None:
    remove(tables.by_id, slot)
    remove(tables.by_content, slot)
    move(tables.queues, slot, FREE)
