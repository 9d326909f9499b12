"""Turns an event into the row that every member reads: its values, and their context.

A number's context is its distance from its own running means in the event's stream. That takes no
label, so it is a whole label delay fresher than anything learned.

A row's cells are 16-bit integers, because each waiting event keeps one. A number is in fixed point.
A category is its code plus one, and the stream is the first category. In both, 0 means missing.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamproc import limits
from streamproc.arrays import Bools, Float32s, Float64s, Int32s, Int64s, grown, roomy
from streamproc.compiled import inline_kernel, kernel
from streamproc.learners.scaling import FENCE, Scaler, observe, standardise
from streamproc.steps import Shape

Cells: TypeAlias = NDArray[np.int16]

ONE = 4096
"""The number 1, in a cell."""
UNIT = np.float32(1 / ONE)
LEVELS = limits.CATEGORIES + 1
STREAM = 0
"""The stream's cell."""

RATES = (1.0, 1 / 25, 1 / 300)
"""Of the running means. The first is simply the previous value."""
CONTEXT_COLUMNS = 64
"""Only the first numeric columns get context: more would cost time and add mostly noise."""
_SPREAD_HORIZON = 5000
_LEVEL_ROWS = 16_381
_SQUASH = 0.5


class Layout(NamedTuple):
    """Which cell holds what. A new column adds cells at the end, so older rows stay valid."""

    categorical: Bools
    """By cell."""
    value_columns: Int32s
    values: Int32s
    """The cells of the numeric columns' values. A value's context follows it."""
    numbers: Int32s
    """The cells of values and of context."""
    category_columns: Int32s
    categories: Int32s
    """The stream's cell, then those of the text columns."""

    @classmethod
    def of(cls, categorical: Bools, context_columns: int) -> "Layout":
        has_context = ~categorical & (np.cumsum(~categorical) <= context_columns)
        sizes = 1 + len(RATES) * has_context
        first = 1 + np.cumsum(sizes) - sizes
        flags = np.append(True, np.repeat(categorical, sizes))
        indexes = (
            np.flatnonzero(~categorical),
            first[~categorical],
            np.flatnonzero(~flags),
            np.flatnonzero(categorical),
            np.flatnonzero(flags),
        )
        return cls(flags, *(each.astype(np.int32) for each in indexes))

    def levels(self, streams: int) -> int:
        """The length of a table that `level` indexes."""
        if len(self.categories) == 1:
            return min(1 + streams, LEVELS)
        return min(LEVELS * len(self.categories), _LEVEL_ROWS)


@inline_kernel
def level(category: int, cell: int) -> int:
    """Where a table keeps this value of this category. Past 15 categories, places are shared."""
    return (category * LEVELS + cell) % _LEVEL_ROWS


@inline_kernel
def number_in(row: Cells, cell: int) -> np.float32:
    return np.float32(row[np.uint32(cell)]) * UNIT


@inline_kernel
def between_knots(value: np.float32, knots: int, reach: float) -> tuple[int, np.float32]:
    """On an even grid from `-reach` to `reach`: the knot below `value`, and how far past it is."""
    place = value * np.float32((knots - 1) / (2 * reach)) + np.float32((knots - 1) / 2)
    place = min(max(place, np.float32(0)), np.float32(knots - 1.001))
    return int(place), place - np.float32(int(place))


class Encoder(NamedTuple):
    """What it takes to make rows."""

    context_columns: int
    scaler: Scaler
    events: Int64s
    stream_events: Int64s
    means: Float32s
    """By stream, numeric column and rate."""
    spread: Float32s
    """By numeric column and rate: the mean squared distance from the running mean."""
    filled: Float64s
    z: Float32s

    @classmethod
    def empty(cls, context: bool) -> "Encoder":
        return cls(
            context_columns=CONTEXT_COLUMNS if context else 0,
            scaler=Scaler.empty(),
            events=np.zeros(1, np.int64),
            stream_events=np.zeros(0, np.int64),
            means=np.zeros((0, 0, len(RATES)), np.float32),
            spread=np.zeros((0, len(RATES)), np.float32),
            filled=np.zeros(0),
            z=np.zeros(0, np.float32),
        )

    def grown(self, shape: Shape, layout: Layout) -> "Encoder":
        streams = roomy(shape.streams, len(self.stream_events))
        columns = min(len(layout.values), self.context_columns)
        return self._replace(
            scaler=self.scaler.grown(shape),
            stream_events=grown(self.stream_events, streams),
            means=grown(self.means, streams, columns),
            spread=grown(self.spread, columns),
            filled=np.zeros(shape.width),
            z=np.zeros(shape.width, np.float32),
        )


@kernel
def encode(encoder: Encoder, layout: Layout, stream: int, x: Float64s, row: Cells) -> None:
    """Take in a new event, and write its row."""
    observe(encoder.scaler, stream, x, encoder.filled)
    encode_values(encoder, layout, stream, encoder.filled, row)
    encoder.events[0] += 1
    encoder.stream_events[stream] += 1
    least_rate = 1 / encoder.stream_events[stream]
    spread_rate = 1 / min(encoder.events[0], _SPREAD_HORIZON)
    means, spread = encoder.means[stream], encoder.spread
    for number in range(len(spread)):
        value = encoder.z[layout.value_columns[number]]
        for pace, rate in enumerate(RATES):
            distance = value - means[number, pace]
            means[number, pace] += max(rate, least_rate) * distance
            if least_rate < 1:
                spread[number, pace] += spread_rate * (distance**2 - spread[number, pace])
                score = distance / math.sqrt(spread[number, pace] + 1e-12)
                row[layout.values[number] + 1 + pace] = _squashed(score)


@kernel
def encode_values(encoder: Encoder, layout: Layout, stream: int, x: Float64s, row: Cells) -> None:
    """Write a row without context."""
    standardise(encoder.scaler, x, encoder.z)
    row[:] = 0
    row[STREAM] = 1 + min(stream, limits.CATEGORIES - 1)
    for number, column in enumerate(layout.value_columns):
        row[layout.values[number]] = _squashed(encoder.z[column])
    for text, column in enumerate(layout.category_columns):
        if not math.isnan(x[column]):
            row[layout.categories[1 + text]] = 1 + int(x[column])


@kernel
def _squashed(score: float) -> int:
    """A standard score as a cell, with its tails drawn in so that outliers rule nothing."""
    size = (math.sqrt(1 + 2 * _SQUASH * min(abs(score), FENCE)) - 1) / _SQUASH
    return int(math.copysign(ONE * size, score))
