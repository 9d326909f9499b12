"""Which of a worker's shards took each recent event, so that the others can pass its label by.

Every shard is offered every label, and holds those that it cannot join in case their events are
yet to come. That would cost each label as much again for every shard in the worker.
"""

from collections.abc import Sequence

import numpy as np

from streamproc.arrays import Array, Bools, Int64s, UInt64s
from streamproc.kafka.reading.buffer import Buffer

_CELLS = np.uint64(2**22)
_SHARD_MASK = np.uint64(2**13 - 1)
_ANYWHERE = 0


class Homes:
    """A cache, in 32 MB. A label whose event it has forgotten is simply offered to every shard.

    A cell holds the top of an ID's hash, and its shard's number plus one.
    """

    def __init__(self) -> None:
        self._cells = np.zeros(int(_CELLS), np.uint64)

    def add(self, shard: int, keys: UInt64s, is_old: Bools | bool = False) -> None:
        """An ID that `is_old` may have come before a resharding, and wait in another shard."""
        cells, found = self._find(keys)
        # An ID that has turned up in two shards is at home in both.
        is_shared = (found <= _SHARD_MASK) & (found != shard + 1) | is_old
        home = np.where(is_shared, _ANYWHERE, shard + 1).astype(np.uint64)
        self._cells[cells] = keys[:, 0] & ~_SHARD_MASK | home

    def of(self, labels: Buffer, offers: Sequence[Int64s]) -> "Addresses":
        """Look up, once, the rows of `labels` that any shard is offered."""
        is_offered = np.zeros(len(labels.rows), np.bool_)
        for rows in offers:
            is_offered[rows] = True
        rows = np.flatnonzero(is_offered)
        _, found = self._find(labels.keys.take(rows, axis=0))
        homes = np.zeros(len(labels.rows), np.int16)
        homes[rows] = np.where(found <= _SHARD_MASK, found, _ANYWHERE)
        return Addresses(homes)

    def _find(self, keys: UInt64s) -> tuple[Int64s, UInt64s]:
        """Each key's cell, and a value that is within `_SHARD_MASK` only if the cell is its own."""
        cells = (keys[:, 1] % _CELLS).astype(np.int64)
        return cells, self._cells[cells] ^ keys[:, 0] & ~_SHARD_MASK


class Addresses:
    """The homes of one round's labels."""

    def __init__(self, homes: Array) -> None:
        self._homes = homes

    def elsewhere(self, shard: int, rows: Int64s) -> Bools:
        """Which of `rows` the shard may pass by."""
        homes = self._homes[rows]
        is_elsewhere: Bools = (homes != _ANYWHERE) & (homes != shard + 1)
        return is_elsewhere
