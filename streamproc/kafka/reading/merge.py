"""The order in which a shard takes its inputs: by timestamp, then sequence, then features first."""

from typing import NamedTuple

import numpy as np

from streamproc.arrays import Array, Bools, Int64s
from streamproc.compiled import kernel

ROW = np.dtype(
    [
        ("offset", "i8"),
        ("time", "i8"),
        ("sequence", "i8"),
        ("read_at", "f8"),
        ("size", "i4"),
        ("source", "i4"),
    ]
)
NOT_READ = -1
"""The position in a partition that another shard reads."""

# Why a merge stopped.
FULL, NEEDS_FEATURES, NEEDS_LABELS, CAUGHT_UP = range(4)

_MOST_BYTES = 8 * 2**20
_STARVED, _DONE = -2, -1
_NEVER = np.iinfo(np.int64).max


class Lane(NamedTuple):
    """The buffered records of the features or of the labels, as one shard sees them."""

    rows: Array
    """`ROW`s. Those from one message share an offset."""
    order: Int64s
    """The rows to merge, by partition and then by offset."""
    bounds: Int64s
    """Partition `p` has the part of `order` from `bounds[p]` to `bounds[p + 1]`."""
    is_exhausted: Bools
    """By partition: no more is to be waited for."""
    positions: Int64s
    """By partition: the shard's next offset. The merge moves it on."""


class _Heads(NamedTuple):
    """By partition: the places in `order` of its next message, and when that is due."""

    start: Int64s
    stop: Int64s
    time: Int64s
    sequence: Int64s
    winners: Int64s
    """A tournament of partitions: node `n` holds the earlier of nodes `2n` and `2n + 1`."""


class Merged(NamedTuple):
    is_label: Bools
    rows: Int64s
    """Each record's row in its lane."""
    stopped: int


def merge(features: Lane, labels: Lane, limit: int) -> Merged:
    """Up to about `limit` records, as far as no partition may yet bring an earlier one."""
    size = len(features.order) + len(labels.order)
    is_label, rows = np.empty(size, np.bool_), np.empty(size, np.int64)
    heads = [
        _Heads(*np.empty((5, 2 * len(lane.positions)), np.int64)) for lane in (features, labels)
    ]
    count, stopped = _merge(features, labels, heads[0], heads[1], limit, is_label, rows)
    return Merged(is_label[:count], rows[:count], stopped)


def warm_up() -> None:
    """Compile the merge, or load it from numba's cache."""
    none = np.zeros(0, np.int64)
    nothing = Lane(np.zeros(0, ROW), none, np.zeros(1, np.int64), np.zeros(0, bool), none)
    merge(nothing, nothing, limit=1)


@kernel
def _merge(
    features: Lane,
    labels: Lane,
    feature_heads: _Heads,
    label_heads: _Heads,
    limit: int,
    is_label: Bools,
    rows: Int64s,
) -> tuple[int, int]:
    feature, label = _start(features, feature_heads), _start(labels, label_heads)
    count = size = 0
    while count < limit and size < _MOST_BYTES:
        if feature == _STARVED or label == _STARVED:
            return count, NEEDS_FEATURES if feature == _STARVED else NEEDS_LABELS
        if feature == _DONE and label == _DONE:
            return count, CAUGHT_UP
        label_first = _due(label_heads, label) < _due(feature_heads, feature)
        lane, heads = (labels, label_heads) if label_first else (features, feature_heads)
        source = label if label_first else feature
        for place in range(heads.start[source], heads.stop[source]):
            row = lane.order[place]
            is_label[count], rows[count] = label_first, row
            count += 1
            size += lane.rows[row]["size"]
            lane.positions[source] = lane.rows[row]["offset"] + 1
        has_next = _advance(lane, heads, source, heads.stop[source])
        earliest = _replay(heads, source) if has_next else _STARVED
        feature, label = (feature, earliest) if label_first else (earliest, label)
    return count, FULL


@kernel
def _start(lane: Lane, heads: _Heads) -> int:
    for source in range(len(lane.positions)):
        low, high = lane.bounds[source], lane.bounds[source + 1]
        while low < high:
            middle = (low + high) // 2
            if _offset(lane, middle) < lane.positions[source]:
                low = middle + 1
            else:
                high = middle
        if not _advance(lane, heads, source, low):
            return _STARVED
    count = len(lane.positions)
    for node in range(2 * count - 1, 0, -1):
        heads.winners[node] = node - count if node >= count else _earlier(heads, node)
    return _earliest(heads) if count else _DONE


@kernel
def _advance(lane: Lane, heads: _Heads, source: int, start: int) -> bool:
    """Make the message at `start` the partition's head. False if more must be read first."""
    end = lane.bounds[source + 1]
    heads.time[source] = heads.sequence[source] = _NEVER
    if lane.positions[source] == NOT_READ:
        return True
    # A message is due no later than the one after it, so one wrong timestamp blocks nothing.
    stop = start
    while stop < end and _offset(lane, stop) == _offset(lane, start):
        stop += 1
    if stop == end and not lane.is_exhausted[source]:
        return False
    for place in range(start, min(stop + 1, end)):
        row = lane.rows[lane.order[place]]
        due = row["time"], row["sequence"]
        if due < (heads.time[source], heads.sequence[source]):
            heads.time[source], heads.sequence[source] = due
    heads.start[source], heads.stop[source] = start, stop
    return True


@kernel
def _offset(lane: Lane, place: int) -> int:
    return int(lane.rows[lane.order[place]]["offset"])


@kernel
def _replay(heads: _Heads, source: int) -> int:
    """The earliest partition, after the head of `source` has changed."""
    node = (len(heads.winners) // 2 + source) // 2
    while node:
        heads.winners[node] = _earlier(heads, node)
        node //= 2
    return _earliest(heads)


@kernel
def _earlier(heads: _Heads, node: int) -> int:
    left, right = heads.winners[2 * node], heads.winners[2 * node + 1]
    is_left = heads.time[left] < heads.time[right]
    if heads.time[left] == heads.time[right]:
        is_left = (heads.sequence[left], left) < (heads.sequence[right], right)
    return int(left if is_left else right)


@kernel
def _earliest(heads: _Heads) -> int:
    first = int(heads.winners[1])
    return _DONE if heads.time[first] == _NEVER else first


@kernel
def _due(heads: _Heads, source: int) -> tuple[int, int]:
    return (_NEVER, _NEVER) if source == _DONE else (heads.time[source], heads.sequence[source])
