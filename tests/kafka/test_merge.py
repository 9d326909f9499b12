from itertools import accumulate
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.kafka.reading import merge
from streamproc.kafka.reading.merge import NOT_READ, ROW, Lane

STAMPS = st.lists(st.tuples(st.integers(0, 9), st.integers(0, 3)), max_size=12)
PARTITIONS = st.lists(STAMPS, min_size=1, max_size=7)


def lane(partitions, is_exhausted=True, positions=None, size=1):
    rows = [
        (offset, time, sequence, 0, size * (1 + time % 3), source, 0)
        for source, stamps in enumerate(partitions)
        for offset, (time, sequence) in enumerate(stamps)
    ]
    return Lane(
        np.array(rows[::-1], ROW),
        np.arange(len(rows))[::-1].copy(),
        np.array([0, *accumulate(map(len, partitions))]),
        np.full(len(partitions), is_exhausted),
        np.zeros(len(partitions), np.int64) if positions is None else np.array(positions),
    )


def order(features, labels, limit=10**6):
    """(is label, partition, offset) of what is released."""
    merged = merge.merge(features, labels, limit)
    rows = [
        (labels if is_label else features).rows[row]
        for is_label, row in zip(*merged[:2], strict=True)
    ]
    return [
        (flag, row["source"], row["offset"])
        for flag, row in zip(merged.is_label, rows, strict=True)
    ]


def times(*values):
    return [(value, 0) for value in values]


@given(PARTITIONS, PARTITIONS)
def test_orderly_partitions_merge_by_time_then_sequence_then_features_first(features, labels):
    features, labels = [*map(sorted, features)], [*map(sorted, labels)]
    released = order(lane(features), lane(labels))
    keys = [(*(features, labels)[int(flag)][source][at], flag) for flag, source, at in released]
    assert keys == sorted(keys)
    assert len(set(released)) == sum(map(len, features + labels))


@given(PARTITIONS, PARTITIONS, st.sampled_from([1, 100_000, 400_000]), st.integers(0, 99))
def test_order_does_not_depend_on_how_records_trickle_in(features, labels, size, seed):
    random = Random(seed)
    if size == 1:  # Long enough to be released before their ends are read.
        features, labels = ([stamps * 30 for stamps in each[:2]] for each in (features, labels))
    most = 100 if size == 1 else 4
    lanes, whole = (lane(features, size=size), lane(labels, size=size)), []
    while more := order(*lanes):
        whole += more
    assert len(whole) == sum(map(len, features + labels))
    released, positions = [], [None, None]
    arrived = [[[] for _ in partitions] for partitions in (features, labels)]
    while len(released) < len(whole):
        lanes = []
        for so_far, partitions, at in zip(arrived, (features, labels), positions, strict=True):
            for part, stamps in zip(so_far, partitions, strict=True):
                part += stamps[len(part) : len(part) + random.randrange(most) + (not part)]
            is_whole = [part == stamps for part, stamps in zip(so_far, partitions, strict=True)]
            lanes.append(lane(so_far, is_whole, at, size))
        released += order(*lanes, limit=random.randint(1, most))
        positions = [each.positions for each in lanes]
    assert released == whole


def test_merge_waits_for_labels_that_have_more_to_read():
    merged = merge.merge(lane([times(1, 2)]), lane([[]], is_exhausted=False), 100)
    assert (len(merged.rows), merged.stopped) == (0, merge.NEEDS_LABELS)


def test_silent_labels_topic_delays_no_event():
    assert len(order(lane([times(1, 2)]), lane([[]]))) == 2


def test_partition_of_another_shard_is_neither_read_nor_waited_for():
    features = lane([times(1, 2), times(1)], [True, False], [1, NOT_READ])
    assert order(features, lane([[]])) == [(False, 0, 1)]


def test_timestamp_years_ahead_does_not_let_labels_overtake_their_events():
    released = order(lane([times(1, 10**12, 5, 7)]), lane([times(2, 6, 8)]))
    assert [is_label for is_label, *_ in released] == [0, 1, 0, 0, 1, 0, 1]


@pytest.mark.parametrize("run", [2, 10, 100])
def test_run_of_timestamps_an_hour_ahead_blocks_nothing(run):
    events = [10 * id + 3_600_000 * (500 <= id < 500 + run) for id in range(2000)]
    labels = [10 * id + 1505 for id in range(2000)]
    released = order(lane([times(*events)]), lane([times(*labels)]))
    place = {(is_label, id): index for index, (is_label, _, id) in enumerate(released)}
    assert all(place[False, id] < place[True, id] for id in range(2000))
    assert all(place[False, id + 150] < place[True, id] for id in range(500 + run, 1800))


@pytest.mark.parametrize("a_millisecond", [50, 500, 6000])
def test_records_of_one_millisecond_stay_near_the_order_in_which_they_were_sent(a_millisecond):
    homes = np.random.default_rng(0).integers(12, size=6000)
    sent = [np.flatnonzero(homes == partition) for partition in range(12)]
    released = order(lane([times(*ids // a_millisecond) for ids in sent]), lane([[]]))
    ids = np.array([sent[source][offset] for _, source, offset in released])
    # Draining one partition after another moves a record by a third of its millisecond.
    assert np.abs(ids - np.arange(6000)).mean() < 3 * np.sqrt(a_millisecond)


def test_labels_stop_at_their_room_unless_no_event_is_left():
    labels = [times(1, 2, 3, 4)]
    merged = merge.merge(lane([times(5)]), lane(labels)._replace(room=3), 100)
    assert (len(merged.rows), merged.stopped) == (3, merge.NO_ROOM)
    assert len(order(lane([times(0)]), lane(labels)._replace(room=3))) == 5


def test_labels_from_one_message_are_released_together():
    labels = lane([times(1, 1, 1, 2)])
    labels.rows["offset"][labels.order] = [0, 0, 0, 1]
    assert order(lane([[]]), labels, limit=1) == [(True, 0, 0)] * 3
