"""A network of one hidden layer that learns each label once, and replays a few earlier ones.

With *curves*, each number also feeds the two nearest knots of a grid. The network then learns a
piecewise linear function of it, and finds thresholds nearly as well as trees do.
"""

from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Float32s, Int32s, UInt64s, blocks
from streamproc.axes import GONE, By, Places, Scratch, Sizes, blank, renumbered
from streamproc.compiled import inline_kernel, vector_kernel
from streamproc.learners.blend import lanes
from streamproc.learners.blend.lanes import WIDTH, Lanes, Table, load, spread, store, where_positive
from streamproc.learners.blend.page import ROWS, Page
from streamproc.learners.blend.rows import Cells, Layout, between_knots, level, number_in
from streamproc.learners.blend.softmax import softmax
from streamproc.learners.random import generator, uniform
from streamproc.steps import PREDICT

KNOTS, REACH = 17, 2.0
SETTLE_EVERY = 16
DAMPING = 0.02
"""Steps shrink with the inputs' squared length, so one rate suits narrow rows and wide ones."""
MOST_ACTIVITY = 32.0
"""With activity capped, the layers cannot drive each other's weights to infinity."""
LEAST_ERROR = 0.003
"""A row that is predicted this well is not worth a step."""
YOUTH = 1000
"""In labels."""


class Habits(NamedTuple):
    """How one network learns."""

    span: int
    """It replays rows from this many of the latest."""
    recency: int
    """A replayed row's age is `span` times a uniform number to this power."""
    replays: int
    young_replays: int
    """In its `YOUTH`, when labels are few."""
    rate: float
    hidden_boost: float
    """The hidden layer's rate, over the output layer's."""
    decay: float
    averaging: int
    """It predicts with its weights averaged over about this many labels."""
    scale: float
    """Of the hidden layer's first weights. Smaller ones make a smoother function."""
    context: bool = False
    curves: bool = False


class Weights(NamedTuple):
    hidden: Annotated[Table, By("source", WIDTH)]
    """The bias, then for each number its own row and those of its knots."""
    output: Annotated[Table, By("class", WIDTH)]
    bias: Annotated[Float32s, By("class")]


class Network(NamedTuple):
    habits: Habits
    seed: Annotated[UInt64s, By(1)]
    random: Annotated[UInt64s, By(1)]
    start: Annotated[Table, By("number", WIDTH)]
    """The first weights of the bias and of each number. Decay leads back to them: at 0, where a
    long spell of noise would take them, a network can never learn again."""
    live: Weights
    averaged: Weights
    embeddings: Annotated[Table, By("level", WIDTH)]
    sources: Annotated[Int32s, Scratch("input")]
    """Each input's row of `hidden`."""
    inputs: Annotated[Float32s, Scratch("input", fill=1)]
    error: Annotated[Float32s, Scratch("class")]

    @classmethod
    def empty(cls, habits: Habits, seed: int, purpose: int) -> "Network":
        return blank(
            cls, habits=habits, seed=generator(seed, purpose), random=generator(seed, purpose)
        )

    def sizes(self, layout: Layout, classes: int) -> Sizes:
        numbers, curves = len(self._cells(layout)), self.habits.curves
        return {
            "number": 1 + numbers,
            "source": 1 + numbers * (1 + KNOTS * curves),
            "input": 1 + numbers * (3 if curves else 1),
        }

    def places(self, layout: Layout, narrower: Layout, places: Places) -> Places:
        numbers = renumbered(places["cell"][self._cells(narrower)], self._cells(layout))
        sources = blocks(numbers, 1 + KNOTS * self.habits.curves)
        return {
            axis: np.append(0, np.where(index < 0, GONE, 1 + index))
            for axis, index in (("number", numbers), ("source", sources))
        }

    def draw_new_weights(self, numbers: int, classes: int) -> None:
        """Start the weights that were added since it had so many numbers and classes."""
        start, scale = self.start, self.habits.scale
        self._draw(start[:1], min(numbers, 1), scale / 2)
        self._draw(start, max(numbers, 1), scale / len(start) ** 0.5)
        for weights in (self.live, self.averaged):
            for each in range(numbers, len(start)):
                weights.hidden[_own_row(each, 1 + KNOTS * self.habits.curves)] = start[each]
            self._draw(weights.output, classes, 0.5 / WIDTH**0.5, purpose=1)

    def _draw(self, table: Table, first: int, scale: float, purpose: int = 0) -> None:
        if first < len(table):
            random = np.random.default_rng([int(self.seed[0]), purpose, first])
            table[first:] = random.normal(scale=scale, size=table[first:].shape)

    def _cells(self, layout: Layout) -> Int32s:
        return layout.numbers if self.habits.context else layout.values

    def vote(self, page: Page, votes: Float32s) -> None:
        _vote(self, page, votes)


@vector_kernel
def _vote(network: Network, page: Page, votes: Float32s) -> None:
    habits, answered, learned = network.habits, 0, page.learned
    cells = page.layout.numbers if habits.context else page.layout.values
    categories = page.layout.categories
    for label in page.label:
        if label == PREDICT:
            _read(network, cells, page.asked[answered])
            _forward(network, network.averaged, categories, page.asked[answered], votes[answered])
            answered += 1
            continue
        learned += 1
        for lesson in range(1 + (habits.young_replays if learned < YOUTH else habits.replays)):
            age = _draw_age(habits, network.random, learned) if lesson else 0
            place = (learned - 1 - age) % ROWS
            _learn(network, cells, categories, page.rows[place], page.labels[place])
        if learned % SETTLE_EVERY == 0 or learned < 4 * SETTLE_EVERY:
            _settle(network, learned)


@inline_kernel
def _own_row(each: int, stride: int) -> int:
    """The row of `hidden` for a row of `start`."""
    return max(1 + (each - 1) * stride, 0)


@inline_kernel
def _draw_age(habits: Habits, random: UInt64s, learned: int) -> int:
    return int(uniform(random) ** habits.recency * min(habits.span, learned))


@inline_kernel
def _read(network: Network, cells: Int32s, row: Cells) -> float:
    """Fill the inputs, and return about their squared length. The first is the bias's."""
    sources, inputs, length = network.sources, network.inputs, np.float32(0)
    stride = 1 + KNOTS * network.habits.curves
    for number in range(len(cells)):
        value = number_in(row, cells[number])
        sources[1 + number], inputs[1 + number] = 1 + number * stride, value
        length += value * value
    if not network.habits.curves:
        return float(length)
    for number in range(len(cells)):
        knot, past = between_knots(inputs[1 + number], KNOTS, REACH)
        first, source = 1 + len(cells) + 2 * number, 2 + number * stride + knot
        sources[first], inputs[first] = source, np.float32(1) - past
        sources[first + 1], inputs[first + 1] = source + 1, past
    return float(length) + len(cells) * 2 / 3


@inline_kernel
def _forward(
    network: Network, weights: Weights, categories: Int32s, row: Cells, out: Float32s
) -> Lanes:
    """Write the probabilities for the inputs, and return the hidden layer's activity."""
    inflow = spread(0)
    for category in range(len(categories)):
        inflow += load(network.embeddings, level(category, row[categories[category]]))
    for each in range(len(network.inputs)):
        inflow += spread(network.inputs[each]) * load(weights.hidden, network.sources[each])
    activity: Lanes = where_positive(inflow, lanes.smaller(inflow, spread(MOST_ACTIVITY)))
    for label in range(len(out)):
        out[label] = weights.bias[label] + lanes.total(activity * load(weights.output, label))
    softmax(out)
    return activity


@inline_kernel
def _learn(network: Network, cells: Int32s, categories: Int32s, row: Cells, truth: int) -> None:
    """Take one step down the gradient of the row's log loss."""
    hidden, output, bias = network.live
    rate = np.float32(network.habits.rate / (1 + DAMPING * _read(network, cells, row)))
    activity = _forward(network, network.live, categories, row, network.error)
    network.error[truth] -= np.float32(1)
    if network.error[truth] > -LEAST_ERROR:
        return
    blame = spread(0)
    for label in range(len(bias)):
        step = -rate * network.error[label]
        blame += spread(step) * load(output, label)
        _add(output, label, spread(step) * activity)
        bias[label] += step
    blame = where_positive(activity, blame * spread(network.habits.hidden_boost))
    for category in range(len(categories)):
        _add(network.embeddings, level(category, row[categories[category]]), blame)
    for each in range(len(network.inputs)):
        _add(hidden, network.sources[each], spread(network.inputs[each]) * blame)


@inline_kernel
def _add(table: Table, row: int, change: Lanes) -> None:
    store(table, row, load(table, row) + change)


@inline_kernel
def _settle(network: Network, learned: int) -> None:
    """Decay the weights, and move their average towards them."""
    habits, live, averaged = network.habits, network.live, network.averaged
    keep = 1 - habits.decay * habits.rate * (1 + habits.replays) * SETTLE_EVERY
    pace = min(1, max(SETTLE_EVERY / habits.averaging, 4 * SETTLE_EVERY / learned))
    for each in range(len(network.start)):
        row = _own_row(each, 1 + KNOTS * habits.curves)
        _add(live.hidden, row, spread(1 / keep - 1) * load(network.start, each))
    for layer, mean in ((live.hidden, averaged.hidden), (live.output, averaged.output)):
        for row in range(len(layer)):
            # The small term stops an unused weight from decaying into a slow, subnormal number.
            weights = spread(keep) * load(layer, row) + spread(1e-15)
            store(layer, row, weights)
            _add(mean, row, spread(pace) * (weights - load(mean, row)))
    for label in range(len(live.bias)):
        averaged.bias[label] += pace * (live.bias[label] - averaged.bias[label])
