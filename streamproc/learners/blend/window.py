"""The latest labelled rows, from which members replay and refit."""

from typing import NamedTuple

import numpy as np

from streamproc.arrays import Float64s, Int32s, Int64s, UInt64s, grown
from streamproc.compiled import kernel
from streamproc.learners.blend.rows import Cells
from streamproc.learners.random import integer, uniform

ROWS = 8000
_ROWS_A_CLASS = 512


class Window(NamedTuple):
    """A ring of rows: the one that came `n`th is at `n % ROWS`."""

    count: Int64s
    rows: Cells
    labels: Int32s
    share: Float64s
    """By class: its faded share of the labels."""
    class_count: Int64s
    class_rows: Int32s
    """By class: a ring of the places of its latest rows."""

    @classmethod
    def empty(cls) -> "Window":
        return cls(
            count=np.zeros(1, np.int64),
            rows=np.zeros((ROWS, 0), np.int16),
            labels=np.zeros(ROWS, np.int32),
            share=np.zeros(0),
            class_count=np.zeros(0, np.int64),
            class_rows=np.zeros((0, _ROWS_A_CLASS), np.int32),
        )

    def grown(self, cells: int, classes: int) -> "Window":
        return self._replace(
            rows=grown(self.rows, ROWS, cells),
            share=grown(self.share, classes),
            class_count=grown(self.class_count, classes),
            class_rows=grown(self.class_rows, classes),
        )


@kernel
def append(window: Window, row: Cells, label: int) -> None:
    place = window.count[0] % ROWS
    for cell in range(len(row)):
        window.rows[place, cell] = row[cell]
    window.labels[place] = label
    window.class_rows[label, window.class_count[label] % _ROWS_A_CLASS] = place
    window.class_count[label] += 1
    window.count[0] += 1
    count_label(window.share, label, window.count[0])


@kernel
def count_label(share: Float64s, label: int, count: int) -> None:
    """Take the `count`th label into each class's faded `share`."""
    rate = 1 / min(count, ROWS // 2)
    for each in range(len(share)):
        share[each] += rate * ((each == label) - share[each])


@kernel
def latest(window: Window) -> int:
    return int((window.count[0] - 1) % ROWS)


@kernel
def draw_recent(window: Window, random: UInt64s, span: int, recency: int) -> int:
    """The place of one of the last `span` rows. A `recency` above 1 favours the later ones."""
    chance = fraction = uniform(random)
    for _ in range(1, recency):
        fraction *= chance
    return int((window.count[0] - 1 - int(fraction * min(span, window.count[0]))) % ROWS)


@kernel
def draw_any_class(window: Window, random: UInt64s) -> int:
    """The place of a row, with rare classes as likely as common ones while they have rows here."""
    label = integer(random, len(window.class_count))
    place = window.class_rows[label, integer(random, min(window.class_count[label], _ROWS_A_CLASS))]
    return int(place)
