"""Recognising the numbers that sensors send for "no reading", and taking them as missing.

A code is one exact value, far outside the range of the others. A new level or unit brings many
values, so the range follows it: it runs from the third lowest distinct value to the third highest.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Array, Float64s, Int32s, Int64s
from streamproc.axes import By, Scratch, blank
from streamproc.compiled import kernel
from streamproc.steps import PREDICT, Stateful, Steps

REPEATS = 3
"""Sightings that make a far value a code, and after which a code is reported."""
_FAR, _FAR_IF_CUSTOMARY = 10, 3
"""In widths of the range."""
_OPENING = 16
"""Until a column has had so many values, it has no range to judge a customary code by."""
_SETTLED = 512
"""Until then, the range may have yet to show its ends."""
_VARIED = 24
"""About so many distinct values tell a measurement from a setting, whose rare values are real."""
_BLOCK = 2048
"""The range covers the last one or two blocks of so many values."""
_EXTREMES, _CODES = 3, 4

_COLUMN = np.dtype(
    [
        ("count", "i8"),
        ("hashes", "u8"),  # One bit for each value seen, until it is known to be varied.
        ("distinct", "i8"),
        ("low", "f8"),  # The range of the block before.
        ("high", "f8"),
    ]
)


class Codes(NamedTuple):
    columns: Annotated[Array, By("column", dtype=_COLUMN)]
    extremes: Annotated[Float64s, By("column", 2, _EXTREMES, fill=math.inf)]
    """In this block: the lowest distinct values, and those of the negated ones."""
    repeats: Annotated[Int64s, By("column", 2, _EXTREMES)]
    codes: Annotated[Float64s, By("column", _CODES, fill=math.nan)]
    counts: Annotated[Int64s, By("column", _CODES)]
    reported: Annotated[Float64s, Scratch("column", _CODES, fill=math.nan)]
    masked: Annotated[Int64s, By("column")]


class ErrorCodes(Stateful[Codes]):
    """Its ranges are by column, over all streams."""

    def __init__(self) -> None:
        self.arrays = blank(Codes)

    def mask(self, steps: Steps, *, observe: bool = True) -> bool:
        """Replace the codes in `steps` by NaN. Say if there is news to take."""
        return _mask(self.arrays, self.shape.categorical, steps.label, steps.x, observe)

    def take_news(self) -> list[tuple[int, float]]:
        """Each column and code that has been seen `REPEATS` times, and not been given before."""
        codes = self.arrays
        is_news = (codes.counts >= REPEATS) & (codes.reported != codes.codes)
        codes.reported[is_news] = codes.codes[is_news]
        return list(zip(is_news.nonzero()[0].tolist(), codes.codes[is_news].tolist(), strict=True))


@kernel
def _mask(codes: Codes, categorical: Array, labels: Int32s, x: Float64s, observe: bool) -> bool:
    is_news = False
    for step, label in enumerate(labels):
        for column in range(x.shape[1]):
            value, own, extremes = x[step, column], codes.columns[column], codes.extremes[column]
            if categorical[column] or math.isnan(value):
                continue
            if label != PREDICT or not observe:
                if codes.masked[column] and _is_known(codes, column, value):
                    x[step, column] = math.nan
            elif own["distinct"] >= _VARIED and extremes[0, -1] < value < -extremes[1, -1]:
                _count(codes, column)
            elif _is_code(codes, column, value):
                x[step, column] = math.nan
                is_news |= _note_code(codes, column, value)
            else:
                _observe(codes, column, value)
    return is_news


@kernel
def _is_code(codes: Codes, column: int, value: float) -> bool:
    own, distance = codes.columns[column], _distance(codes, column, value)
    if own["count"] < _OPENING:
        least = codes.extremes[column, 0, 0]
        return _is_customary(value) and not abs(value - least) <= abs(least) < math.inf
    if distance <= _FAR_IF_CUSTOMARY:
        return False
    if _is_customary(value) or _is_known(codes, column, value):
        return True
    low, high = _usual_range(codes, column)
    factor = abs(value) / max(abs(low), abs(high))
    is_round = abs(10 * value - np.rint(10 * value)) < 1e-3
    is_odd = factor > 100 or (is_round and (factor > 10 or own["count"] >= _SETTLED))
    if is_odd and own["distinct"] >= _VARIED and distance > _FAR:
        for side in range(2):
            for place in range(_EXTREMES):
                if codes.extremes[column, side, place] == (-value if side else value):
                    return bool(codes.repeats[column, side, place] >= REPEATS - 1)
    return False


@kernel
def _is_known(codes: Codes, column: int, value: float) -> bool:
    for code in codes.codes[column]:
        if code == value:
            is_opening = codes.columns[column]["count"] < _OPENING
            return bool(is_opening or _distance(codes, column, value) > _FAR_IF_CUSTOMARY)
    return False


@kernel
def _is_customary(value: float) -> bool:
    """All nines, an integer type's bound or a float's, perhaps with one or two decimals."""
    if abs(value) >= 1e30 or -99 < value < 327:
        return abs(value) >= 1e30
    for scale in (1, 10, 100):
        size = abs(value) * scale
        if size < 2.0**62 and abs(size - round(size)) < 1e-2:
            after = round(size) + 1
            if 10.0 ** round(math.log10(after)) == after:
                return True
            for bound in (after, after - 1 if value < 0 else after + 1):
                if bound >= 2**15 and bound & (bound - 1) == 0:
                    return True
    return False


@kernel
def _distance(codes: Codes, column: int, value: float) -> float:
    """How far outside the range, in its widths. From there to 0 a machine may really be idle."""
    low, high = _usual_range(codes, column)
    if not low < high or min(low, 0) <= value <= max(high, 0):
        return 0.0
    return max(low - value, value - high) / (high - low)


@kernel
def _usual_range(codes: Codes, column: int) -> tuple[float, float]:
    own = codes.columns[column]
    low, high = _range(codes, column)
    if own["count"] >= _BLOCK:
        low, high = min(low, own["low"]), max(high, own["high"])
    return low, high


@kernel
def _range(codes: Codes, column: int) -> tuple[float, float]:
    """Of this block. A column with few distinct values has none to spare."""
    place = min(max(codes.columns[column]["distinct"] - 1, 0) // 3, _EXTREMES - 1)
    return codes.extremes[column, 0, place], -codes.extremes[column, 1, place]


@kernel
def _observe(codes: Codes, column: int, value: float) -> None:
    own = codes.columns[column]
    mixed = np.float64(value).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bit = np.uint64(1) << ((mixed ^ mixed << np.uint64(29)) >> np.uint64(58))
    own["distinct"] += own["hashes"] & bit == 0
    own["hashes"] |= bit
    for side in range(2):
        extremes, repeats = codes.extremes[column, side], codes.repeats[column, side]
        newcomer, count = -value if side else value, 1
        for place in range(_EXTREMES):
            if newcomer == extremes[place]:
                repeats[place] += count
                break
            if newcomer < extremes[place]:
                extremes[place], newcomer = newcomer, extremes[place]
                repeats[place], count = count, repeats[place]
    _count(codes, column)


@kernel
def _count(codes: Codes, column: int) -> None:
    own = codes.columns[column]
    own["count"] += 1
    if own["count"] % _BLOCK == 0:
        low, high = _range(codes, column)
        if low < high or own["count"] == _BLOCK:
            own["low"], own["high"] = low, high
            codes.extremes[column, :, :] = math.inf


@kernel
def _note_code(codes: Codes, column: int, value: float) -> bool:
    """Count it, in place of the rarest if it is new. Say if it is due to be reported."""
    known, counts, place = codes.codes[column], codes.counts[column], 0
    for each in range(_CODES):
        if known[place] != value and (known[each] == value or counts[each] < counts[place]):
            place = each
    counts[place] = counts[place] + 1 if known[place] == value else 1
    known[place] = value
    codes.masked[column] += 1
    return bool(counts[place] >= REPEATS and codes.reported[column, place] != value)
