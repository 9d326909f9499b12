"""Filling in missing values and standardising, from the past alone.

At a predict step a learner calls `observe` and then `standardise`. At a learn step it calls
`standardise` on the row that `observe` filled, if it kept that, or else on the raw row.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Float32s, Float64s, Int64s
from streamproc.axes import By
from streamproc.compiled import kernel

FENCE = 10.0
"""No value counts as more than this many standard deviations from the mean."""
OPENING = 16
"""A column's first values are kept, because a spike among them shows only in hindsight."""
HORIZON = 50_000
"""The statistics forget at the rate of one over this, so that they can still move after years."""
LARGEST = 1e100
"""Values are cut to this, so that their squares stay finite."""


class Scaler(NamedTuple):
    """Statistics by column, over all streams. A category's code is scaled like any number."""

    seen: Annotated[Int64s, By("column")]
    mean: Annotated[Float64s, By("column")]
    variance: Annotated[Float64s, By("column")]
    gain: Annotated[Float64s, By("column")]
    """One over the standard deviation, or 0 while the column is constant."""
    stray: Annotated[Float64s, By("column")]
    """How far a constant column's one odd value was. It takes a second to set the scale."""
    opening: Annotated[Float64s, By("column", OPENING)]
    """Its first values, sorted."""
    last: Annotated[Float64s, By("stream", "column", fill=np.nan)]
    """The latest value, or NaN."""


@kernel
def observe(scaler: Scaler, stream: int, x: Float64s, filled: Float64s) -> None:
    """Take in a new event, and `fill` its gaps."""
    for column in range(len(x)):
        if not math.isnan(x[column]):
            value = min(max(x[column], -LARGEST), LARGEST)
            scaler.last[stream, column] = value
            scaler.seen[column] += 1
            if scaler.seen[column] <= OPENING:
                _reopen(scaler, column, value)
            else:
                _update(scaler, column, value)
    for column in range(len(x)):
        variance = scaler.variance[column]
        scaler.gain[column] = 1 / math.sqrt(variance) if variance > 0 else 0.0
    fill(scaler, stream, x, filled)


@kernel
def fill(scaler: Scaler, stream: int, x: Float64s, filled: Float64s) -> None:
    """Copy `x`, with the stream's last value in each gap. Without one, the gap stays NaN."""
    for column in range(len(x)):
        filled[column] = scaler.last[stream, column] if math.isnan(x[column]) else x[column]


@kernel
def standardise(scaler: Scaler, x: Float64s, z: Float32s) -> None:
    """Write `x` in standard deviations from the mean: within the fence, and 0 for a gap."""
    for column in range(len(x)):
        score = (x[column] - scaler.mean[column]) * scaler.gain[column]
        z[column] = 0.0 if math.isnan(score) else min(max(score, -FENCE), FENCE)


@kernel
def _update(scaler: Scaler, column: int, value: float) -> None:
    """Move the running mean and variance, by no more than a value on the fence would."""
    deviation = value - scaler.mean[column]
    if scaler.gain[column] == 0:
        reach = scaler.stray[column]
        scaler.stray[column] = max(reach, abs(deviation))
        deviation = min(max(deviation, -reach), reach)
    elif abs(deviation) * scaler.gain[column] > FENCE:
        deviation = math.copysign(FENCE / scaler.gain[column], deviation)
    rate = 1 / min(scaler.seen[column], HORIZON)
    scaler.mean[column] += rate * deviation
    scaler.variance[column] = (1 - rate) * (scaler.variance[column] + rate * deviation**2)


@kernel
def _reopen(scaler: Scaler, column: int, value: float) -> None:
    """Work out the statistics afresh from the opening values, with the extremes pulled in."""
    count = scaler.seen[column]
    values = scaler.opening[column, :count]
    place = count - 1
    while place > 0 and values[place - 1] > value:
        values[place] = values[place - 1]
        place -= 1
    values[place] = value

    extremes = (count + 5) // 8
    low, high = values[extremes], values[count - 1 - extremes]
    total = squares = 0.0
    for each in values:
        above = min(max(each, low), high) - low
        total += above
        squares += above**2
    scaler.mean[column] = low + total / count
    scaler.variance[column] = max(squares / count - (total / count) ** 2, 0.0)
