from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamproc.arrays import copied
from streamproc.axes import blank
from streamproc.join import Join
from streamproc.join.clock import WINDOW, Clock, tick
from streamproc.join.tables import Arrivals, Bounds
from streamproc.records.batch import keys_of
from streamproc.steps import PREDICT

DAY = 86_400_000
NOW = 20_000 * DAY
BOUNDS = Bounds(label_timeout=30 * DAY, max_pending=10**6)


def event(id, value=0, time=NOW):
    return False, id, value, time


def label(id, value=0, time=NOW):
    return True, id, value, time


def feed(join, records, caught_up=False):
    """The steps for `records`, as (class or PREDICT, the event's value)."""

    def columns(chosen):
        values = np.array([record[2:] for record in chosen], np.int64).reshape(-1, 2).T.copy()
        return keys_of([str(record[1]) for record in chosen]), *values

    keys, values, times = columns([record for record in records if not record[0]])
    label_keys, labels, label_times = columns([record for record in records if record[0]])
    arrivals = Arrivals(
        np.array([record[0] for record in records], bool),
        keys,
        times,
        values.astype(np.uint64),
        np.zeros(len(keys), np.int32),
        values.astype(float).reshape(-1, 1),
        label_keys,
        label_times,
        labels.astype(np.int32),
        caught_up,
    )
    steps = join.run(arrivals).steps
    return list(zip(steps.label.tolist(), steps.x[:, 0].tolist(), strict=True))


def reference(records):
    """The join with no bounds and no clock."""
    seen, latest, owed, held, truth, steps = set(), {}, Counter(), {}, {}, []
    for is_label, id, value, _ in records:
        if not is_label and (id, value) not in seen:
            seen.add((id, value))
            steps.append((PREDICT, value))
            latest[id], truth[id] = None if owed[id] else value, None
            owed[id] += 1
            is_label, value = id in held, held.pop(id, None)
        if is_label and id not in latest:
            held[id] = value
        elif is_label:
            owed[id] = max(owed[id] - 1, 0)
            if latest[id] is not None and truth[id] != value:
                steps.append((value, latest[id]))
                truth[id] = value
    return steps


def records(times):
    one = st.tuples(st.booleans(), st.integers(0, 12), st.integers(0, 3), times)
    return st.lists(one, max_size=120)


def assert_events_reconcile(join, given_records):
    counts = join.counts()
    events = sum(not record[0] for record in given_records)
    assert counts["events_predicted"] + counts["events_redelivered"] == events
    fates = sum(
        counts[f"events_{fate}"] for fate in ("labelled", "expired", "dropped", "ambiguous")
    )
    assert counts["events_predicted"] == join.waiting + fates


@given(records(st.just(NOW)))
@settings(max_examples=300)
def test_steps_equal_the_reference(given_records):
    join = Join(BOUNDS)
    assert feed(join, given_records) == reference(given_records)
    assert_events_reconcile(join, given_records)


@given(records(st.just(NOW)))
def test_every_label_of_a_known_event_has_one_outcome(given_records):
    join = Join(BOUNDS)
    feed(join, given_records)
    known = {id for is_label, id, *_ in given_records if not is_label}
    outcomes = ("joined", "duplicate", "corrected", "ambiguous")
    assert sum(join.counts()[f"labels_{outcome}"] for outcome in outcomes) == sum(
        is_label and id in known for is_label, id, *_ in given_records
    )


@given(records(st.integers(0, 50)), st.integers(1, 30), st.builds(Bounds, *[st.integers(1, 9)] * 7))
@settings(max_examples=300)
def test_under_tight_bounds_batching_and_restoring_change_nothing(given_records, size, bounds):
    whole, cut = Join(bounds), Join(bounds)
    steps = []
    for start in range(0, len(given_records), size):
        steps += feed(cut, given_records[start : start + size])
        assert cut.waiting <= bounds.max_pending
        state, shape, cut = copied(cut.state()), cut.shape, Join(bounds)
        cut.restore(state, shape)
    assert steps == feed(whole, given_records)
    assert cut.counts() == whole.counts()
    assert_events_reconcile(cut, given_records)


@given(st.lists(st.integers(0, 20), min_size=3, max_size=150))
def test_the_clock_is_the_highest_running_median(times):
    clock = blank(Clock)
    for time in times:
        tick(clock, time)
    windows = [sorted(times[:stop][-WINDOW:]) for stop in range(3, len(times) + 1)]
    assert clock.now[0] == max(window[(len(window) - 1) // 2] for window in windows)


def test_label_before_its_event_is_learned_once():
    join = Join(BOUNDS)
    early = label("a", 1, NOW - 1)
    assert feed(join, [early, early, event("a", 5), early]) == [(PREDICT, 5), (1, 5)]
    assert join.counts()["labels_duplicate"] == 2


@pytest.mark.parametrize("caught_up", [False, True])
def test_held_label_lapses_after_ten_minutes_but_not_while_its_event_may_be_unread(caught_up):
    join, later = Join(BOUNDS), [event(index, time=NOW + 600_001) for index in range(5)]
    feed(join, [label("a", 1), *later], caught_up)
    assert feed(join, [event("a", 5)]) == [(PREDICT, 5), (1, 5)][: 2 - caught_up]
    assert join.counts()["labels_discarded"] == caught_up


def test_labels_that_are_far_ahead_on_a_backlog_all_join():
    join, count = Join(BOUNDS), 250_000
    feed(join, [label(index, 1, NOW - DAY) for index in range(count)])
    assert join.label_room() == BOUNDS.max_ahead - count
    feed(join, [event(index) for index in range(count)])
    assert (join.counts()["labels_joined"], join.label_room()) == (count, BOUNDS.max_ahead)


def test_only_the_last_100_000_labels_are_held_once_the_events_are_read():
    join = Join(BOUNDS)
    feed(join, [label(index, 1) for index in range(100_001)], caught_up=True)
    assert feed(join, [event(0, 5), event(1, 6)]) == [(PREDICT, 5), (PREDICT, 6), (1, 6)]
    assert join.counts()["labels_discarded"] == 1


def test_labels_without_events_do_not_hold_up_the_others_for_ever():
    join = Join(BOUNDS._replace(max_ahead=100))
    feed(join, [label(f"stray {index}") for index in range(100)])
    assert join.label_room() == 0
    feed(join, [event(index) for index in range(101)])
    assert join.label_room() == 100


def test_150_000_events_and_their_labels_that_come_again_are_known():
    join, numbers = Join(BOUNDS), range(150_000)
    feed(join, [record for index in numbers for record in (event(index, 5), label(index))])
    assert feed(join, [*(event(index, 5) for index in numbers), *map(label, numbers)]) == []
    assert join.counts()["events_redelivered"] == join.counts()["labels_duplicate"] == 150_000
    assert feed(join, [event(0, 6)]) == [(PREDICT, 6)]


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 100))
def test_exactly_the_stated_number_of_events_is_known_again(remembered, history, age):
    join = Join(BOUNDS._replace(remembered=remembered, history=history))
    feed(join, [record for index in range(age + 1) for record in (event(index), label(index))])
    assert (feed(join, [event(0)]) == []) == (age < remembered + history)


def share_joined(join, delays, labelled):
    """Of the labels that come for the last half of the events."""
    due = sorted((index + delays[index], index) for index in np.flatnonzero(labelled).tolist())
    stream = [(index, 0, event(index, index)) for index in range(len(delays))]
    stream += [(time, 1, label(index)) for time, index in due if time < len(delays)]
    learned = {
        value for kind, value in feed(join, [each[2] for each in sorted(stream)]) if kind == 0
    }
    return np.mean(
        [i in learned for time, i in due if len(delays) // 2 <= i and time < len(delays)]
    )


@pytest.mark.parametrize("delay", [100, 1500])
def test_a_full_join_keeps_the_events_that_labels_come_for(delay):
    labelled = np.random.default_rng(0).random(30_000) < 0.02
    join = Join(BOUNDS._replace(max_pending=2000))
    assert share_joined(join, [delay] * 30_000, labelled) >= 0.99


def test_a_full_join_follows_labels_that_begin_to_take_longer():
    labelled = np.random.default_rng(0).random(120_000) < 0.1
    for delay, least in ((1500, 0.99), (10_000, 0.15)):
        join = Join(BOUNDS._replace(max_pending=2000))
        assert share_joined(join, [100] * 30_000 + [delay] * 90_000, labelled) >= least


def test_the_last_100_000_joins_are_remembered():
    join = Join(BOUNDS)
    feed(join, [record for index in range(100_001) for record in (event(index, 5), label(index))])
    assert feed(join, [label(0, 1), label(1, 1), label(2, 0)]) == [(1, 5)]
    assert (join.counts()["labels_corrected"], join.counts()["labels_duplicate"]) == (1, 1)


def test_readings_that_share_an_id_are_all_predicted_and_none_is_learned():
    join = Join(BOUNDS)
    steps = feed(join, [event("a", 1), event("a", 2), event("a", 1), label("a"), label("a")])
    assert steps == [(PREDICT, 1), (PREDICT, 2)]
    counts = join.counts()
    assert (counts["id_collisions"], counts["labels_ambiguous"], join.waiting) == (1, 2, 0)


def test_event_without_a_label_expires():
    join = Join(BOUNDS)
    feed(join, [event("old"), *(event(index, time=NOW + 31 * DAY) for index in range(3))])
    assert feed(join, [label("old")]) == []
    assert (join.counts()["events_expired"], join.waiting) == (1, 3)


def test_events_after_a_long_silence_do_not_expire_when_the_clock_catches_up():
    join = Join(BOUNDS)
    feed(join, [event(index, time=NOW + 40 * DAY * (index >= 50)) for index in range(100)])
    assert (join.counts()["events_expired"], join.waiting) == (50, 50)


@given(st.integers(0, 60), st.sampled_from([-9000 * DAY, 9000 * DAY]))
def test_one_timestamp_years_off_neither_empties_the_join_nor_stops_expiry(place, error):
    join = Join(BOUNDS)
    feed(join, [event(index, time=NOW + error * (index == place)) for index in range(100)])
    assert join.waiting >= 99
    feed(join, [event(index, time=NOW + 31 * DAY) for index in range(100, 200)])
    assert join.counts()["events_expired"] >= 99


def test_labels_still_join_when_far_more_events_wait_than_fit():
    join, delay, total = Join(BOUNDS._replace(max_pending=1000)), 10_000, 60_000
    stream = []
    for index in range(total):
        stream += [event(index, index), *([label(index - delay)] if index >= delay else [])]
    steps = feed(join, stream)
    assert sum(kind == PREDICT for kind, _ in steps) == total
    assert join.counts()["labels_joined"] > 0.07 * (total - delay)
    assert join.waiting <= 1000


def test_every_event_waits_again_once_labels_come_back():
    join = Join(BOUNDS._replace(max_pending=100))
    feed(join, [event(index) for index in range(2000)] + [label(index) for index in range(2000)])
    feed(join, [record for index in range(2000, 3000) for record in (event(index), label(index))])
    before = join.counts()["events_dropped"]
    feed(join, [event(index) for index in range(3000, 3100)])
    assert (join.counts()["events_dropped"], join.waiting) == (before, 100)


def test_memory_stops_growing_when_labels_never_come():
    join = Join(BOUNDS._replace(max_pending=500, remembered=500, history=1000))
    sizes = []
    for start in range(0, 20_000, 200):
        feed(join, [event(index) for index in range(start, start + 200)])
        sizes.append(sum(array.nbytes for array in join.state().values()))
    assert sizes[-1] == sizes[20]
