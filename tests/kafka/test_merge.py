import heapq
from itertools import accumulate

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamproc.kafka.reading import merge
from streamproc.kafka.reading.merge import NOT_READ, ROW, Lane

STAMPS = st.lists(st.tuples(st.integers(0, 9), st.integers(0, 3)), max_size=12)
PARTITIONS = st.lists(STAMPS, min_size=1, max_size=7)


def lane(partitions, is_exhausted=True, positions=None):
    rows = [
        (offset, time, sequence, 0, 1, source)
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
    keyed = [
        [(*stamp, is_label, source, offset) for offset, stamp in enumerate(stamps)]
        for is_label, partitions in enumerate((features, labels))
        for source, stamps in enumerate(partitions)
    ]
    assert order(lane(features), lane(labels)) == [key[2:] for key in heapq.merge(*keyed)]


@given(PARTITIONS, PARTITIONS, st.randoms(use_true_random=False))
def test_order_does_not_depend_on_how_records_trickle_in(features, labels, random):
    whole = order(lane(features), lane(labels))
    assert len(whole) == sum(map(len, features + labels))
    released, positions = [], [None, None]
    arrived = [[[] for _ in partitions] for partitions in (features, labels)]
    while len(released) < len(whole):
        lanes = []
        for so_far, partitions, at in zip(arrived, (features, labels), positions, strict=True):
            for part, stamps in zip(so_far, partitions, strict=True):
                part += stamps[len(part) : len(part) + random.randint(1, 4) % 4 + (not part)]
            is_whole = [part == stamps for part, stamps in zip(so_far, partitions, strict=True)]
            lanes.append(lane(so_far, is_whole, at))
        released += order(*lanes, limit=random.randint(1, 5))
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


def test_labels_from_one_message_are_released_together():
    labels = lane([times(1, 1, 1, 2)])
    labels.rows["offset"][labels.order] = [0, 0, 0, 1]
    assert order(lane([[]]), labels, limit=1) == [(True, 0, 0)] * 3
