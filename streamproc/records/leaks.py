"""Features that give the label away."""

from collections.abc import Iterable

import numpy as np

from streamproc import limits
from streamproc.arrays import Array, Float64s

_ENOUGH = 100
"""Rows, below which a pattern may be chance."""
_GIVEAWAY = 0.99
"""The balanced accuracy that no single honest feature is expected to reach."""
_FAR = 1e300


def giveaways(columns: Iterable[tuple[str, Float64s]], labels: Array) -> list[str] | None:
    """The features that alone, fitted on the older half of the rows, tell the newer's labels.

    Rows are oldest first, and text comes as codes. `None` means that they are too few to say.
    """
    names, y = np.unique(labels, return_inverse=True)
    if len(y) < _ENOUGH or len(names) > min(limits.CLASSES, len(y) // 10):
        return None
    older, newer = np.array_split(y, 2)
    counts = np.bincount(newer, minlength=len(names))
    tested = [each for each in np.unique(older) if counts[each] >= 5]
    if len(tested) < 2:
        return None
    found = []
    for name, column in columns:
        x = np.nan_to_num(column.clip(-_FAR, _FAR), nan=2 * _FAR)
        right = _nearest_label(x[: len(older)], older, x[len(older) :]) == newer
        if np.mean(np.bincount(newer, right, len(names))[tested] / counts[tested]) >= _GIVEAWAY:
            found.append(name)
    return found


def _nearest_label(known: Float64s, labels: Array, asked: Float64s) -> Array:
    """For each of `asked`, the most common label of the nearest known value."""
    values, places = np.unique(known, return_inverse=True)
    votes = np.zeros((len(values), labels.max() + 1), np.int32)
    np.add.at(votes, (places, labels), 1)
    nearest: Array = votes.argmax(axis=1)[np.searchsorted((values[1:] + values[:-1]) / 2, asked)]
    return nearest
