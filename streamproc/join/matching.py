"""What happens when an event or a label arrives."""

import numpy as np

from streamproc.compiled import kernel
from streamproc.join import thinning
from streamproc.join.clock import WINDOW, tick
from streamproc.join.holding import hold, settle, take_held
from streamproc.join.index import NOWHERE, find, insert, remove
from streamproc.join.queues import FREE, JOINED, PASSED, WAITING, move
from streamproc.join.tables import Arrivals, Bounds, History, Joined, Tables
from streamproc.steps import PREDICT


@kernel
def match(tables: Tables, bounds: Bounds, arrivals: Arrivals, out: Joined) -> int:
    """Take the records in order, write their steps to `out`, and return how many those are."""
    steps = events = labels = np.int64(0)
    for is_label in arrivals.is_label:
        if is_label:
            steps = _on_label(tables, bounds, arrivals, labels, out, steps)
            labels += 1
        else:
            steps = _on_event(tables, bounds, arrivals, events, out, steps)
            events += 1
    if arrivals.caught_up:
        settle(tables, bounds)
    return int(steps)


@kernel
def enforce(tables: Tables, bounds: Bounds) -> None:
    """Let go of what exceeds bounds that have become tighter."""
    _thin(tables, bounds)
    for queue in (JOINED, PASSED):
        while tables.queues.length[queue] > bounds.remembered:
            _forget(tables, tables.queues.oldest[queue])


@kernel
def _on_event(
    tables: Tables, bounds: Bounds, arrivals: Arrivals, row: np.int64, out: Joined, step: np.int64
) -> np.int64:
    counts = tables.counts[0]
    high, low = arrivals.event_keys[row, 0], arrivals.event_keys[row, 1]
    content = high ^ arrivals.fingerprints[row]
    past = tables.history.by_content
    if find(tables.by_content, content, low) != NOWHERE or find(past, content, content) != NOWHERE:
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

    entry, label = take_held(tables, bounds, high, low)
    if entry == NOWHERE:
        move(tables.queues, slot, WAITING)
        _thin(tables, bounds)
        return step + 1
    held = tables.held.labels[entry]
    counts["labels_early"] += 1
    counts["labels_duplicate"] += held["repeats"]
    counts["labels_corrected"] += held["changes"]
    _join(tables, bounds, slot, label, held["time"], out, step + 1)
    return step + 2


@kernel
def _on_label(
    tables: Tables, bounds: Bounds, arrivals: Arrivals, row: np.int64, out: Joined, step: np.int64
) -> np.int64:
    counts = tables.counts[0]
    label = arrivals.labels[row]
    high, history = arrivals.label_keys[row, 0], tables.history
    slot = find(tables.by_id, high, arrivals.label_keys[row, 1])
    if slot == NOWHERE:
        entry = find(history.by_id, high, high)
        if entry != NOWHERE and history.label[entry] == label:
            counts["labels_duplicate"] += 1
        else:
            hold(tables, bounds, arrivals, row)
        return step

    event, queue = tables.events[slot], tables.queues.links[slot]["queue"]
    event["owed"] = max(event["owed"] - 1, 0)
    if event["ambiguous"]:
        counts["labels_ambiguous"] += 1
        if queue == WAITING and event["owed"] == 0:
            counts["events_ambiguous"] += 1
            _retire(tables, bounds, slot, PASSED)
    elif queue == WAITING:
        thinning.note_age(tables.thinning, counts["events_predicted"] - event["arrival"])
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
    event["owed"], event["label"] = 1, NOWHERE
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
def _thin(tables: Tables, bounds: Bounds) -> None:
    queues, arrivals = tables.queues, tables.counts[0]["events_predicted"]
    if queues.length[WAITING] <= bounds.max_pending:
        return
    thinning.begin(tables.thinning)
    for is_decided in (False, True):
        slot = queues.oldest[WAITING]
        while slot != NOWHERE:
            after, arrival = queues.links[slot]["after"], tables.events[slot]["arrival"]
            if not is_decided:
                thinning.tally(tables.thinning, arrival, arrivals - arrival)
            elif thinning.is_dropped(tables.thinning, arrival, arrivals - arrival):
                tables.counts[0]["events_dropped"] += 1
                _retire(tables, bounds, slot, PASSED)
            slot = after
        if not is_decided:
            thinning.set_cutoffs(tables.thinning, bounds.max_pending)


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
    keys = tables.by_id.keys[slot, 0], tables.by_content.keys[slot, 0]
    remember(tables.history, keys[0], keys[1], tables.events[slot]["label"])
    remove(tables.by_id, slot)
    remove(tables.by_content, slot)
    move(tables.queues, slot, FREE)


@kernel
def remember(history: History, key: np.uint64, content: np.uint64, label: int) -> None:
    entry = history.total[0] % len(history.label)
    if history.total[0] >= len(history.label):
        remove(history.by_id, entry)
        remove(history.by_content, entry)
    insert(history.by_id, entry, key, key)
    insert(history.by_content, entry, content, content)
    history.label[entry] = label
    history.total[0] += 1
