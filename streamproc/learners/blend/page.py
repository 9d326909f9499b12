"""A run of steps as the members read it, and the window of labelled rows that they learn from.

Each member goes through a whole page on its own, which keeps its weights in the processor's cache.
So the window already holds the page's later labels. A member counts the labels as it meets them,
and reads only rows whose number is below its count.
"""

from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Bools, Int32s, Int64s
from streamproc.axes import By
from streamproc.compiled import kernel
from streamproc.learners.blend.rows import Cells, Encoder, Layout, encode, encode_values
from streamproc.steps import PREDICT, Steps

ROWS = 8192
MOST_LABELS = 512
"""On a page."""
SPAN = ROWS - MOST_LABELS
"""How far back a member may read, as the page's later rows have replaced the ones before."""


class Window(NamedTuple):
    """The latest labelled rows, in a ring: the row numbered `n` is at `n % ROWS`."""

    learned: Annotated[Int64s, By(1)]
    rows: Annotated[Cells, By(ROWS, "cell")]
    labels: Annotated[Int32s, By(ROWS, holds="class")]


class Waiting(NamedTuple):
    """By slot: the row that an event was predicted from, kept until its label comes."""

    predicted: Annotated[Bools, By("slot")]
    """False for an event that is older than this model."""
    rows: Annotated[Cells, By("slot", "cell")]


class Page(NamedTuple):
    layout: Layout
    label: Int32s
    """By step."""
    asked: Cells
    """The rows of the predict steps."""
    learned: int
    """Labels before this page."""
    rows: Cells
    """The window's."""
    labels: Int32s


def last_label(learned: int) -> int:
    """The count of labels at which the next page must end. Pages are shorter at the start."""
    length = min(1 << max(learned.bit_length() - 2, 5), MOST_LABELS)
    return (learned // length + 1) * length


def turn(
    encoder: Encoder, layout: Layout, window: Window, waiting: Waiting, steps: Steps
) -> tuple[Page, Bools]:
    """The page for `steps`, and by step whether this model has predicted its event."""
    shape = np.count_nonzero(steps.label == PREDICT), len(layout.categorical)
    asked, scored = np.empty(shape, np.int16), np.empty(len(steps.label), np.bool_)
    page = Page(layout, steps.label, asked, int(window.learned[0]), window.rows, window.labels)
    _write(encoder, window, waiting, steps, page, scored)
    return page, scored


@kernel
def _write(
    encoder: Encoder, window: Window, waiting: Waiting, steps: Steps, page: Page, scored: Bools
) -> None:
    layout, asked = page.layout, page.asked
    answered = 0
    for step, label in enumerate(steps.label):
        slot, stream = steps.slot[step], steps.stream[step]
        row = waiting.rows[slot]
        if label == PREDICT:
            encode(encoder, layout, stream, steps.x[step], row)
            waiting.predicted[slot] = True
            copy = asked[answered]
            answered += 1
        else:
            if not waiting.predicted[slot]:
                encode_values(encoder, layout, stream, steps.x[step], row)
            copy = window.rows[window.learned[0] % ROWS]
            window.labels[window.learned[0] % ROWS] = label
            window.learned[0] += 1
        scored[step] = waiting.predicted[slot]
        for cell in range(len(row)):
            copy[cell] = row[cell]
