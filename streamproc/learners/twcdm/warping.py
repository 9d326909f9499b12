"""Dynamic time warping, and the drift region that it marks (equations 4 and 5).

It is a kernel, and not a call to dtaidistance, because it runs inside the compiled loop over steps.
"""

from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Bytes, Float32s, Float64s, Int32s
from streamproc.axes import Scratch
from streamproc.compiled import kernel

_BOTH, _OWN, _OTHER = 0, 1, 2


class Warping(NamedTuple):
    """Scratch space for two curves of one length."""

    cost: Annotated[Float64s, Scratch("point")]
    """One row of the least summed squared distances."""
    move: Annotated[Bytes, Scratch("point", "point")]
    """By pair of points: which curves advanced to reach it."""


@kernel
def drift_region(warping: Warping, own: Float32s, other: Float32s, region: Int32s) -> int:
    """List, last first, the points of `own` that share a point of `other`, and count them."""
    _warp(warping, own, other)
    point, match, size = len(own) - 1, len(other) - 1, 0
    while point > 0:
        move = warping.move[point, match]
        if move == _OWN:
            if size == 0 or region[size - 1] != point:
                region[size] = point
                size += 1
            region[size] = point - 1
            size += 1
        point -= move != _OTHER
        match -= move != _OWN
    return size


@kernel
def _warp(warping: Warping, own: Float32s, other: Float32s) -> None:
    cost = warping.cost
    cost[:] = np.inf
    for point in range(len(own)):
        diagonal, beside = (0.0 if point == 0 else np.inf), np.inf
        for match in range(len(other)):
            above = cost[match]
            least = min(min(diagonal, above), beside)
            move = _BOTH if diagonal == least else _OWN if above == least else _OTHER
            warping.move[point, match] = move
            diagonal, beside = above, least + (np.float64(own[point]) - other[match]) ** 2
            cost[match] = beside
