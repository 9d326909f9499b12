"""A hash index from 128-bit keys to numbered entries: open addressing, linear probing."""

from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Array, Int32s, UInt64s
from streamproc.axes import By, Scratch
from streamproc.compiled import kernel

NOWHERE = -1


class Index(NamedTuple):
    keys: Annotated[UInt64s, By("entry", 2)]
    """Each entry's key, as two words. The first is a hash already."""
    buckets: Annotated[Int32s, By("bucket", fill=NOWHERE, holds="entry")]
    """An entry or `NOWHERE`. Their number is a power of two, and at most half are in use."""


class ShortIndex(NamedTuple):
    """An `Index` whose keys are one word, which stands for both. Its buckets are not stored."""

    keys: Annotated[UInt64s, By("entry", 1)]
    buckets: Annotated[Int32s, Scratch("bucket", fill=NOWHERE)]


def index_sizes(entries: int) -> dict[str, int]:
    return {"entry": entries, "bucket": 1 << max(2 * entries - 1, 0).bit_length()}


def refill(index: Index | ShortIndex, entries: Array) -> None:
    """Index just these entries. Of those with one key, the last counts."""
    index.buckets[:] = NOWHERE
    _insert_all(index, entries.astype(np.int32))


@kernel
def find(index: Index | ShortIndex, high: np.uint64, low: np.uint64) -> int:
    """The entry with this key, or `NOWHERE`."""
    return int(index.buckets[_bucket(index, high, low)])


@kernel
def insert(index: Index | ShortIndex, entry: int, high: np.uint64, low: np.uint64) -> None:
    """Give `entry` this key, in place of any entry that has it."""
    index.keys[entry, 0], index.keys[entry, -1] = high, low
    index.buckets[_bucket(index, high, low)] = entry


@kernel
def remove(index: Index | ShortIndex, entry: int) -> None:
    """Take `entry` out, unless another has taken its place."""
    hole = _bucket(index, index.keys[entry, 0], index.keys[entry, -1])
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
def _bucket(index: Index | ShortIndex, high: np.uint64, low: np.uint64) -> int:
    """Where this key is, or would go."""
    mask = len(index.buckets) - 1
    bucket = int(np.int64(high) & mask)
    while True:
        entry = index.buckets[bucket]
        if entry == NOWHERE or (index.keys[entry, 0] == high and index.keys[entry, -1] == low):
            return bucket
        bucket = (bucket + 1) & mask


@kernel
def _insert_all(index: Index | ShortIndex, entries: Int32s) -> None:
    for entry in entries:
        if entry != NOWHERE:
            index.buckets[_bucket(index, index.keys[entry, 0], index.keys[entry, -1])] = entry
