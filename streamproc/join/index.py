"""A hash index from 128-bit keys to numbered entries: open addressing, linear probing."""

from typing import NamedTuple

import numpy as np

from streamproc.arrays import Int32s, UInt64s, grown
from streamproc.compiled import kernel

NOWHERE = -1


class Index(NamedTuple):
    keys: UInt64s
    """Each entry's key, as two words. The first is a hash already."""
    buckets: Int32s
    """An entry or `NOWHERE`. Their number is a power of two, and at most half are in use."""


def new_index() -> Index:
    return Index(np.zeros((0, 2), np.uint64), np.full(1, NOWHERE, np.int32))


def grown_index(index: Index, entries: int) -> Index:
    if entries <= len(index.keys):
        return index
    buckets = np.full(1 << (2 * entries - 1).bit_length(), NOWHERE, np.int32)
    larger = Index(grown(index.keys, entries), buckets)
    _rehash(index.buckets, larger)
    return larger


@kernel
def find(index: Index, high: np.uint64, low: np.uint64) -> int:
    """The entry with this key, or `NOWHERE`."""
    return int(index.buckets[_bucket(index, high, low)])


@kernel
def insert(index: Index, entry: int, high: np.uint64, low: np.uint64) -> None:
    """Give `entry` this key, in place of any entry that has it."""
    index.keys[entry, 0], index.keys[entry, 1] = high, low
    index.buckets[_bucket(index, high, low)] = entry


@kernel
def remove(index: Index, entry: int) -> None:
    """Take `entry` out, unless another has taken its place."""
    hole = _bucket(index, index.keys[entry, 0], index.keys[entry, 1])
    if index.buckets[hole] != entry:
        return
    # Close the hole with the later entries whose search passes through it.
    mask = len(index.buckets) - 1
    bucket = (hole + 1) & mask
    while index.buckets[bucket] != NOWHERE:
        home = np.int64(index.keys[index.buckets[bucket], 0]) & mask
        if (bucket - home) & mask >= (bucket - hole) & mask:
            index.buckets[hole] = index.buckets[bucket]
            hole = bucket
        bucket = (bucket + 1) & mask
    index.buckets[hole] = NOWHERE


@kernel
def _bucket(index: Index, high: np.uint64, low: np.uint64) -> int:
    """Where this key is, or would go."""
    mask = len(index.buckets) - 1
    bucket = int(np.int64(high) & mask)
    while True:
        entry = index.buckets[bucket]
        if entry == NOWHERE or (index.keys[entry, 0] == high and index.keys[entry, 1] == low):
            return bucket
        bucket = (bucket + 1) & mask


@kernel
def _rehash(old_buckets: Int32s, index: Index) -> None:
    for entry in old_buckets:
        if entry != NOWHERE:
            index.buckets[_bucket(index, index.keys[entry, 0], index.keys[entry, 1])] = entry
