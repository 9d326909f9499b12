"""Labelled rows that a learner keeps, to learn from again."""

import numpy as np

from streamproc.arrays import Array, Int32s
from streamproc.axes import GONE


def replace_gone(labels: Int32s, rows: Array, count: int) -> None:
    """Among the first `count`, overwrite each row whose class is gone with one whose is not."""
    is_gone = labels[:count] == GONE
    if len(good := np.flatnonzero(~is_gone)):
        gone = np.flatnonzero(is_gone)
        stand_ins = np.resize(good[::-1], len(gone))
        labels[gone], rows[gone] = labels[stand_ins], rows[stand_ins]
    labels[labels == GONE] = 0
