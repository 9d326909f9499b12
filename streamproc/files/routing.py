"""Which partition a key goes to, as Java's producers decide it."""

from collections.abc import Sequence

import numpy as np

from streamproc.arrays import Array, Int32s

_SEED = 0x9747B28C
_MULTIPLIER = np.uint32(0x5BD1E995)


def partitions_of(keys: Sequence[str], partitions: int) -> Int32s:
    """The partition of each key: its murmur2 hash, made positive, modulo `partitions`."""
    chosen = np.zeros(len(keys), np.int32)
    if partitions == 1:
        return chosen
    encoded = list(map(str.encode, keys))
    lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
    starts = np.cumsum(lengths) - lengths
    joined = np.frombuffer(b"".join(encoded), np.uint8)
    for length in np.unique(lengths):
        alike = lengths == length
        hashes = _murmur2(joined[starts[alike, None] + np.arange(length)])
        chosen[alike] = (hashes & 0x7FFFFFFF) % partitions
    return chosen


def _murmur2(keys: Array) -> Array:
    """The hash of each row of bytes. Keys of one length can be hashed all at once."""
    count, length = keys.shape
    words = np.pad(keys, ((0, 0), (0, -length % 4))).view("<u4")
    hashes = np.full(count, _SEED ^ length, np.uint32)
    for word in words.T[: length // 4]:
        mixed = word * _MULTIPLIER
        hashes = (hashes * _MULTIPLIER) ^ ((mixed ^ (mixed >> 24)) * _MULTIPLIER)
    if length % 4:
        hashes = (hashes ^ words[:, -1]) * _MULTIPLIER
    hashes = (hashes ^ (hashes >> 13)) * _MULTIPLIER
    return hashes ^ (hashes >> 15)
