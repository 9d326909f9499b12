"""Each seated stream's latest labelled rows, and how well they were predicted."""

import math
from typing import NamedTuple

import numpy as np

from streamproc.arrays import Bools, Float32s, Float64s, Int32s, Int64s, grown
from streamproc.compiled import kernel

BASE, AUGMENTED, SERVED = 0, 1, 2
"""The three predictions that are kept for each event."""

_MOST_CELLS = 2**23
"""In all the chunks together: 64 MiB."""


class Chunks(NamedTuple):
    """A ring of rows for each seat."""

    columns: Float64s
    """By seat, feature and place in the ring."""
    label: Int32s
    hit: Bools
    """By seat, kind of prediction and place."""
    seen: Int64s
    """By seat: all the rows since its stream took it."""

    @classmethod
    def empty(cls, length: int) -> "Chunks":
        return cls(
            columns=np.zeros((0, 0, length)),
            label=np.zeros((0, length), np.int32),
            hit=np.zeros((0, 3, length), np.bool_),
            seen=np.zeros(0, np.int64),
        )

    def most_seats(self, width: int) -> int:
        length: int = self.label.shape[1]
        return _MOST_CELLS // (max(width, 1) * length)

    def grown(self, seats: int, width: int) -> "Chunks":
        """Wider rows may leave room for fewer `seats` than there were."""
        return Chunks(
            grown(self.columns[:seats], seats, width, fill=np.nan),
            grown(self.label, seats),
            grown(self.hit, seats),
            grown(self.seen, seats),
        )


@kernel
def append(chunks: Chunks, seat: int, x: Float64s, label: int, predicted: Int32s) -> None:
    place = chunks.seen[seat] % chunks.label.shape[1]
    for feature in range(len(x)):
        chunks.columns[seat, feature, place] = x[feature]
    chunks.label[seat, place] = label
    for kind in range(len(predicted)):
        chunks.hit[seat, kind, place] = predicted[kind] == label
    chunks.seen[seat] += 1


@kernel
def running_accuracy(chunks: Chunks, seat: int, curve: Float32s) -> None:
    """Equation 3: the accuracy of the served predictions over a full chunk, up to each row."""
    hits = 0
    for row in range(len(curve)):
        hits += chunks.hit[seat, SERVED, (chunks.seen[seat] + row) % len(curve)]
        curve[row] = hits / (row + 1)


@kernel
def augmenting_paid(chunks: Chunks, seat: int) -> bool:
    """Equation 10, on the last labelled chunk."""
    return bool(chunks.hit[seat, AUGMENTED].sum() > chunks.hit[seat, BASE].sum())


@kernel
def degraded(before: float, after: float, rows: int) -> bool:
    """Whether accuracy fell from one chunk to the next by more than two standard errors."""
    mean = (before + after) / 2
    return before - after > 2 * math.sqrt(2 * mean * (1 - mean) / rows)
