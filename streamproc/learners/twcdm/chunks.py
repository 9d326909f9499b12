"""Each seated stream's latest labelled rows, and how well they were predicted."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Bools, Float32s, Float64s, Int32s, Int64s
from streamproc.axes import By
from streamproc.compiled import kernel

BASE, AUGMENTED, SERVED = 0, 1, 2
"""The three predictions that are kept for each event."""

_MOST_CELLS = 2**23
"""In all the chunks together: 64 MiB."""


class Chunks(NamedTuple):
    """A ring of rows for each seat."""

    columns: Annotated[Float64s, By("seat", "column", "point", fill=np.nan)]
    label: Annotated[Int32s, By("seat", "point", holds="class")]
    hit: Annotated[Bools, By("seat", 3, "point")]
    """For each kind of prediction."""
    seen: Annotated[Int64s, By("seat")]
    """All the rows since its stream took it."""


def most_seats(chunk: int, width: int) -> int:
    return _MOST_CELLS // (max(width, 1) * chunk)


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
