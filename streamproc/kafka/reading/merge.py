"""The order in which a shard takes its inputs: by timestamp, then sequence, then features first.

When a message is due depends on it and on a fixed stretch of those after it, never on how much has
been read. So the order of a backlog does not depend on how it is cut into rounds.
"""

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
        ("key", "i8"),
    ]
)
NOT_READ = -1
"""The position in a partition that another shard reads."""

# Why a merge stopped.
FULL, NEEDS_FEATURES, NEEDS_LABELS, CAUGHT_UP, NO_ROOM = range(5)

LOOKAHEAD = 128
"""The rows after a message that are consulted. A shorter run of wrong timestamps blocks nothing."""
LOOKAHEAD_BYTES = 2**20
"""Fewer are consulted if they are this large, but always one."""
UNLIMITED = 2**62

_MOST_BYTES = 8 * 2**20
_RISING = 5
"""Keys that rise so many times in a row are taken for a counter's."""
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
    room: int = UNLIMITED
    """The most labels that may be released while events are left."""

    def unread(self) -> "Lane":
        """The lane of a shard that reads none of its partitions."""
        return self._replace(positions=np.full_like(self.positions, NOT_READ))

    def heads(self) -> Array:
        """The next row of each of the shard's partitions that has one."""
        places = np.empty(len(self.positions), np.int64)
        _next_places(self, places)
        is_left = (places < self.bounds[1:]) & (self.positions != NOT_READ)
        heads: Array = self.rows.take(self.order[places[is_left]])
        return heads


class _Heads(NamedTuple):
    """By partition: the places in `order` of its next message, and when that is due."""

    start: Int64s
    stop: Int64s
    far: Int64s
    """Where the rows that are consulted end."""
    size: Int64s
    """Their bytes, from `stop` on."""
    time: Int64s
    sequence: Int64s
    key: Int64s
    """Its key as a number if the keys count up, or else 0."""
    tied: Int64s
    """How many of them are due at the same moment."""
    offset: Int64s
    winners: Int64s
    """A tournament of partitions: node `n` holds the earlier of nodes `2n` and `2n + 1`."""


class Merged(NamedTuple):
    is_label: Bools
    rows: Int64s
    """Each record's row in its lane."""
    stopped: int

    def followed_by(self, more: "Merged") -> "Merged":
        is_label = np.append(self.is_label, more.is_label)
        return Merged(is_label, np.append(self.rows, more.rows), self.stopped)


def merge(features: Lane, labels: Lane, limit: int) -> Merged:
    """Up to about `limit` records, as far as no partition may yet bring an earlier one."""
    size = len(features.order) + len(labels.order)
    is_label, rows = np.empty(size, np.bool_), np.empty(size, np.int64)
    heads = [
        _Heads(*np.empty((len(_Heads._fields), 2 * len(lane.positions)), np.int64))
        for lane in (features, labels)
    ]
    count, stopped = _merge(features, labels, heads[0], heads[1], limit, is_label, rows)
    return Merged(is_label[:count], rows[:count], stopped)


def warm_up() -> None:
    """Compile the merge, or load it from numba's cache."""
    none = np.zeros(0, np.int64)
    nothing = Lane(np.zeros(0, ROW), none, np.zeros(1, np.int64), np.zeros(0, bool), none)
    merge(nothing, nothing, limit=1)
    nothing.heads()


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
    count = size = offered = 0
    while count < limit and size < _MOST_BYTES:
        if feature == _STARVED or label == _STARVED:
            return count, NEEDS_FEATURES if feature == _STARVED else NEEDS_LABELS
        if feature == _DONE and label == _DONE:
            return count, CAUGHT_UP
        label_first = _due(label_heads, label) < _due(feature_heads, feature)
        lane, heads = (labels, label_heads) if label_first else (features, feature_heads)
        source = label if label_first else feature
        if label_first:
            offered += heads.stop[source] - heads.start[source]
            if offered > labels.room and feature != _DONE:
                return count, NO_ROOM
        for place in range(heads.start[source], heads.stop[source]):
            row = lane.order[place]
            is_label[count], rows[count] = label_first, row
            count += 1
            size += lane.rows[row]["size"]
            lane.positions[source] = lane.rows[row]["offset"] + 1
        has_next = _advance(lane, heads, source)
        earliest = _replay(heads, source) if has_next else _STARVED
        feature, label = (feature, earliest) if label_first else (earliest, label)
    return count, FULL


@kernel
def _next_places(lane: Lane, places: Int64s) -> None:
    """By partition: where in `order` the shard stands."""
    for source in range(len(lane.positions)):
        low, high = lane.bounds[source], lane.bounds[source + 1]
        while low < high:
            middle = (low + high) // 2
            if _offset(lane, middle) < lane.positions[source]:
                low = middle + 1
            else:
                high = middle
        places[source] = low


@kernel
def _start(lane: Lane, heads: _Heads) -> int:
    _next_places(lane, heads.stop)
    for source in range(len(lane.positions)):
        heads.far[source], heads.size[source] = heads.stop[source], 0
        if not _advance(lane, heads, source):
            return _STARVED
    count = len(lane.positions)
    for node in range(2 * count - 1, 0, -1):
        heads.winners[node] = node - count if node >= count else _earlier(heads, node)
    return _earliest(heads) if count else _DONE


@kernel
def _advance(lane: Lane, heads: _Heads, source: int) -> bool:
    """Make the next message the partition's head. False if more must be read first."""
    start, end = heads.stop[source], lane.bounds[source + 1]
    heads.time[source] = heads.sequence[source] = _NEVER
    heads.key[source] = heads.tied[source] = heads.offset[source] = 0
    if lane.positions[source] == NOT_READ:
        return True
    if start == end:
        return bool(lane.is_exhausted[source])
    stop, far, size = start, heads.far[source], heads.size[source]
    while stop < end and _offset(lane, stop) == _offset(lane, start):
        size -= _size(lane, stop) if stop < far else 0
        stop += 1
    far = max(far, stop)
    while far - stop < LOOKAHEAD and size < LOOKAHEAD_BYTES:
        if far == end:
            if not lane.is_exhausted[source]:
                return False
            break
        size += _size(lane, far)
        far += 1

    # A message is due no later than the one after it. If it is also later than the last that is
    # consulted, it is in a run of wrong timestamps, and is due with the earliest of them.
    due = _earliest_stamp(lane, start, min(stop + 1, far))
    if _stamp(lane, far - 1) < due:
        due = _earliest_stamp(lane, stop, far)
    heads.start[source], heads.stop[source] = start, stop
    heads.far[source], heads.size[source] = far, size
    heads.time[source], heads.sequence[source] = due
    heads.key[source] = _counted_key(lane, start, min(start + 1 + _RISING, far))
    heads.tied[source], heads.offset[source] = _tied(lane, stop, far, due), _offset(lane, start)
    return True


@kernel
def _counted_key(lane: Lane, start: int, stop: int) -> int:
    for place in range(start + 1, stop):
        if lane.rows[lane.order[place]]["key"] <= lane.rows[lane.order[place - 1]]["key"]:
            return 0
    return int(lane.rows[lane.order[start]]["key"])


@kernel
def _tied(lane: Lane, start: int, stop: int, due: tuple[int, int]) -> int:
    """How many rows from `start` on are no later than `due`."""
    low, high = start, stop if start < stop and _stamp(lane, start) <= due else start
    while low < high:
        middle = (low + high) // 2
        if _stamp(lane, middle) <= due:
            low = middle + 1
        else:
            high = middle
    return low - start


@kernel
def _earliest_stamp(lane: Lane, start: int, stop: int) -> tuple[int, int]:
    earliest = _stamp(lane, start)
    for place in range(start + 1, stop):
        if _stamp(lane, place) < earliest:
            earliest = _stamp(lane, place)
    return earliest


@kernel
def _stamp(lane: Lane, place: int) -> tuple[int, int]:
    row = lane.rows[lane.order[place]]
    return row["time"], row["sequence"]


@kernel
def _size(lane: Lane, place: int) -> int:
    return int(lane.rows[lane.order[place]]["size"])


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
        is_left = _tiebreak(heads, left) < _tiebreak(heads, right)
    return int(left if is_left else right)


@kernel
def _tiebreak(heads: _Heads, source: int) -> tuple[int, int, int, int, int]:
    """A producer stamps many records with one millisecond, and spreads them over the partitions.

    Keys that count up give their order exactly. Otherwise, taking from the partition that has most
    of them left interleaves them much as they were sent.
    """
    return (
        heads.sequence[source],
        heads.key[source],
        -heads.tied[source],
        heads.offset[source],
        source,
    )


@kernel
def _earliest(heads: _Heads) -> int:
    first = int(heads.winners[1])
    return _DONE if heads.time[first] == _NEVER else first


@kernel
def _due(heads: _Heads, source: int) -> tuple[int, int]:
    return (_NEVER, _NEVER) if source == _DONE else (heads.time[source], heads.sequence[source])
