"""Naive Bayes on histograms. It is crude, but it needs few examples of a class."""

from typing import Annotated, NamedTuple

from streamproc.arrays import Float32s, Float64s, Int32s, blocks
from streamproc.axes import By, Places, Scratch, Sizes
from streamproc.compiled import inline_kernel, vector_kernel
from streamproc.learners.blend.page import ROWS, Page
from streamproc.learners.blend.rows import Cells, Layout, between_knots, level, number_in
from streamproc.steps import PREDICT

KNOTS, REACH = 33, 2.5
BORROWED = 50
"""A class's histogram gets this many rows spread like those of all classes."""
HORIZON, FADE_EVERY = 8000, 512
_RESCALE_EVERY = 16
_NEGLIGIBLE = 1e-20


class Bayes(NamedTuple):
    """Faded counts of labelled rows. A value is shared between the two nearest knots."""

    by_knot: Annotated[Float32s, By("knot", "class")]
    """Each numeric column has `KNOTS` rows."""
    by_level: Annotated[Float32s, By("level", "class")]
    by_class: Annotated[Float32s, By(1, "class")]
    matches: Annotated[Float64s, Scratch("class")]
    """A class's rows that are like the event in one column."""
    odds: Annotated[Float64s, Scratch("class")]

    def sizes(self, layout: Layout, classes: int) -> Sizes:
        return {"knot": KNOTS * len(layout.values)}

    def places(self, layout: Layout, narrower: Layout, places: Places) -> Places:
        return {"knot": blocks(places["value"], KNOTS)}

    def vote(self, page: Page, votes: Float32s) -> None:
        _vote(self, page, votes)


@vector_kernel
def _vote(bayes: Bayes, page: Page, votes: Float32s) -> None:
    answered, learned = 0, page.learned
    values, categories = page.layout.values, page.layout.categories
    for label in page.label:
        if label == PREDICT:
            _predict(bayes, values, categories, page.asked[answered], votes[answered])
            answered += 1
        else:
            _count(bayes, values, categories, page.rows[learned % ROWS], label)
            learned += 1
            if learned % FADE_EVERY == 0:
                _fade(bayes)


@inline_kernel
def _count(bayes: Bayes, values: Int32s, categories: Int32s, row: Cells, label: int) -> None:
    bayes.by_class[0, label] += 1
    for number, cell in enumerate(values):
        knot, past = between_knots(number_in(row, cell), KNOTS, REACH)
        bayes.by_knot[number * KNOTS + knot, label] += 1 - past
        bayes.by_knot[number * KNOTS + knot + 1, label] += past
    for category, cell in enumerate(categories):
        bayes.by_level[level(category, row[cell]), label] += 1


@inline_kernel
def _fade(bayes: Bayes) -> None:
    for counts in (bayes.by_knot, bayes.by_level, bayes.by_class):
        for row in range(counts.shape[0]):
            for label in range(counts.shape[1]):
                faded = counts[row, label] * (1 - FADE_EVERY / HORIZON)
                counts[row, label] = faded if faded > _NEGLIGIBLE else 0


@inline_kernel
def _predict(bayes: Bayes, values: Int32s, categories: Int32s, row: Cells, out: Float32s) -> None:
    odds, matches, rows = bayes.odds, bayes.matches, 0.0
    for label in range(len(out)):
        odds[label] = bayes.by_class[0, label] + 1e-3
        rows += bayes.by_class[0, label]
    for column in range(len(values) + len(categories)):
        if column < len(values):
            knot, past = between_knots(number_in(row, values[column]), KNOTS, REACH)
            low, high = (
                bayes.by_knot[column * KNOTS + knot],
                bayes.by_knot[column * KNOTS + knot + 1],
            )
            for label in range(len(out)):
                matches[label] = low[label] + past * (high[label] - low[label])
        else:
            category = column - len(values)
            for label in range(len(out)):
                matches[label] = bayes.by_level[level(category, row[categories[category]]), label]
        _weigh(bayes, rows)
        if column % _RESCALE_EVERY == _RESCALE_EVERY - 1:
            _rescale(odds)
    _rescale(odds)
    for label in range(len(out)):
        out[label] = odds[label]


@inline_kernel
def _weigh(bayes: Bayes, rows: float) -> None:
    """Multiply the odds by the share of each class's rows that match."""
    matches, usual = bayes.matches, 1.0
    for label in range(len(matches)):
        usual += matches[label]
    borrowed = BORROWED * usual / (rows + 1)
    for label in range(len(matches)):
        bayes.odds[label] *= (matches[label] + borrowed) / (bayes.by_class[0, label] + BORROWED)


@inline_kernel
def _rescale(odds: Float64s) -> None:
    total = 0.0
    for label in range(len(odds)):
        total += odds[label]
    for label in range(len(odds)):
        odds[label] = max(odds[label] / total, _NEGLIGIBLE)
