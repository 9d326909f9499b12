"""Turns an event into the row that every member reads: its values, and their context.

A number's context is its distance from its own running means in the event's stream. That takes no
label, so it is a whole label delay fresher than anything learned.

A row's cells are 16-bit integers, because each waiting event keeps one. A number is in fixed point.
A category is its code plus one, and the stream is the first category. In both, 0 means missing.
"""

import math
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamproc import limits
from streamproc.arrays import Bools, Float32s, Float64s, Int32s, Int64s
from streamproc.axes import GONE, By, Scratch, renumbered
from streamproc.compiled import inline_kernel, kernel
from streamproc.learners.scaling import FENCE, Scaler, observe, standardise
from streamproc.steps import Kept, Shape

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

    def sizes(self, shape: Shape) -> dict[str, int]:
        contexts = (len(self.numbers) - len(self.values)) // len(RATES)
        own = {"cell": len(self.categorical), "context": contexts}
        return shape.sizes | own | {"level": self.levels(shape.streams)}

    def places(self, narrower: "Layout", kept: Kept) -> dict[str, Int64s]:
        """Where the cells, numeric columns and levels of the `narrower` layout were in this one."""
        columns = np.append(GONE, kept.columns)
        own = self._cell_names(np.arange(-1, len(self.values) + len(self.category_columns)))
        values = renumbered(kept.columns[narrower.value_columns], self.value_columns)
        contexts = (len(narrower.numbers) - len(narrower.values)) // len(RATES)
        return {
            "cell": renumbered(narrower._cell_names(columns), own),
            "value": values,
            "context": values[:contexts],
            "level": self._level_places(narrower, kept),
        }

    def _level_places(self, narrower: "Layout", kept: Kept) -> Int64s:
        texts = renumbered(kept.columns[narrower.category_columns], self.category_columns)
        category, cell = np.divmod(np.arange(narrower.levels(len(kept.streams))), LEVELS)
        places: Int64s = (np.append(0, 1 + texts)[category] * LEVELS + cell) % _LEVEL_ROWS
        streams = cells_of(kept.streams)[:LEVELS]
        if len(self.categories) * LEVELS <= _LEVEL_ROWS:  # Or else categories share these rows.
            places[:LEVELS] = GONE
        places[: len(streams)] = streams[: len(places)]
        return places

    def _cell_names(self, columns: Int64s) -> Int64s:
        """A number for each cell that tells its column and its part, given -1 and the columns."""
        firsts = np.sort(np.append(self.values, self.categories))
        cells = np.arange(len(self.categorical))
        owners = np.searchsorted(firsts, cells, "right") - 1
        names: Int64s = (1 + columns[owners]) * (1 + len(RATES)) + cells - firsts[owners]
        return names

    def levels(self, streams: int) -> int:
        """The length of a table that `level` indexes."""
        if len(self.categories) == 1:
            return min(1 + streams, LEVELS)
        return min(LEVELS * len(self.categories), _LEVEL_ROWS)


def cells_of(streams: Int64s) -> Int64s:
    """The cell of no stream, and then that of each of `streams`."""
    return np.append(0, 1 + np.minimum(streams, limits.CATEGORIES - 1))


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

    scaler: Scaler
    events: Annotated[Int64s, By(1)]
    stream_events: Annotated[Int64s, By("stream")]
    means: Annotated[Float32s, By("stream", "context", len(RATES))]
    spread: Annotated[Float32s, By("context", len(RATES))]
    """The mean squared distance from the running mean."""
    filled: Annotated[Float64s, Scratch("column")]
    z: Annotated[Float32s, Scratch("column")]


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
