"""A network of one hidden layer that learns each label once, and replays a few earlier ones."""

from typing import NamedTuple

import numpy as np

from streamproc.arrays import Float32s, Float64s, UInt64s, grown
from streamproc.compiled import kernel, vector_kernel
from streamproc.learners.blend.rows import UNIT, Cells, Layout, level
from streamproc.learners.blend.softmax import softmax
from streamproc.learners.blend.window import (
    Window,
    count_label,
    draw_any_class,
    draw_recent,
    latest,
)
from streamproc.learners.random import generator, integer, uniform

HIDDEN = 32
_SETTLE_EVERY = 16
_DAMPING = 0.02
"""Steps shrink with the inputs' squared length, so one rate suits narrow rows and wide ones."""
_ZERO = np.float32(0)
_JITTERS = 1024
# Fixed noise, read from a random offset, costs far less than drawing it afresh.
_JITTER = np.random.RandomState(0).standard_normal(_JITTERS).astype(np.float32)


class Habits(NamedTuple):
    """How one network learns."""

    span: int
    """It replays rows from this many of the latest."""
    rate: float
    recency: int = 1
    replays: int = 3
    context: bool = False
    """Whether it reads context as well as values."""
    averaging: int = 1
    """It predicts with its weights averaged over about this many labels."""
    hidden_boost: float = 1.0
    """The hidden layer's rate, over the output layer's."""
    decay: float = 0.0
    evenness: float = 0.0
    """The share of replays that pick a class first, so that rare classes come up often."""
    jitter: float = 0.0
    """Noise added to what it learns, in standard deviations."""
    init: float = 1.0


class Weights(NamedTuple):
    """Two layers. Their biases are `hidden[0]` and `output[:, HIDDEN]`."""

    hidden: Float32s
    """By input and hidden unit."""
    output: Float32s
    """By class and hidden unit."""


class Network(NamedTuple):
    habits: Habits
    seed: UInt64s
    random: UInt64s
    live: Weights
    averaged: Weights
    embeddings: Float32s
    """By category level and hidden unit."""
    taught: Float64s
    """By class: its faded share of the rows learned, replays included."""
    inputs: Float32s
    activity: Float32s
    blame: Float32s
    error: Float32s

    @classmethod
    def empty(cls, habits: Habits, seed: int, purpose: int) -> "Network":
        weights = Weights(np.zeros((0, HIDDEN), np.float32), np.zeros((0, HIDDEN + 1), np.float32))
        return cls(
            habits,
            seed=generator(seed, purpose),
            random=generator(seed, purpose),
            live=weights,
            averaged=weights,
            embeddings=np.zeros((0, HIDDEN), np.float32),
            taught=np.zeros(0),
            inputs=np.zeros(0, np.float32),
            activity=np.zeros(HIDDEN, np.float32),
            blame=np.zeros(HIDDEN, np.float32),
            error=np.zeros(0, np.float32),
        )

    def grown(self, layout: Layout, classes: int) -> "Network":
        inputs = 1 + len(layout.numbers if self.habits.context else layout.values)
        return self._replace(
            live=self._widened(self.live, inputs, classes),
            averaged=self._widened(self.averaged, inputs, classes),
            embeddings=grown(self.embeddings, layout.levels),
            taught=grown(self.taught, classes),
            inputs=np.ones(inputs, np.float32),
            error=np.zeros(classes, np.float32),
        )

    def _widened(self, weights: Weights, inputs: int, classes: int) -> Weights:
        def extended(layer: Float32s, rows: int, scale: float) -> Float32s:
            if rows == len(layer):
                return layer
            random = np.random.default_rng([self.seed[0], *layer.shape])
            fresh = random.normal(scale=scale, size=(rows - len(layer), layer.shape[1]))
            return np.concatenate([layer, fresh], dtype=np.float32)

        biases = extended(weights.hidden, max(len(weights.hidden), 1), 0.5 * self.habits.init)
        return Weights(
            extended(biases, inputs, self.habits.init / inputs**0.5),
            extended(weights.output, classes, 0.5 / HIDDEN**0.5),
        )


@kernel
def predict(network: Network, layout: Layout, window: Window, row: Cells, out: Float32s) -> None:
    _read(network, layout, row, 0.0)
    _forward(network, network.averaged, layout, row, out)
    if network.habits.evenness > 0:
        # Undo the favour that replay showed to rare classes.
        total = 0.0
        for label in range(len(out)):
            out[label] *= (window.share[label] + 1e-4) / (network.taught[label] + 1e-4)
            total += out[label]
        for label in range(len(out)):
            out[label] /= total


@kernel
def learn(network: Network, layout: Layout, window: Window) -> None:
    """Learn the window's latest row, and replay some others."""
    habits, place = network.habits, latest(window)
    for lesson in range(1 + habits.replays):
        if lesson and habits.evenness > 0 and uniform(network.random) < habits.evenness:
            place = draw_any_class(window, network.random)
        elif lesson:
            place = draw_recent(window, network.random, habits.span, habits.recency)
        row, label = window.rows[place], window.labels[place]
        length = _read(network, layout, row, habits.jitter)
        _forward(network, network.live, layout, row, network.error)
        network.error[label] -= 1
        _descend(network, layout, row, habits.rate / (1 + _DAMPING * length))
        if habits.evenness > 0:
            count_label(network.taught, label, window.count[0])
    if window.count[0] % _SETTLE_EVERY == 0 or window.count[0] < 4 * _SETTLE_EVERY:
        keep = 1 - habits.decay * habits.rate * (1 + habits.replays) * _SETTLE_EVERY
        pace = min(1, max(_SETTLE_EVERY / habits.averaging, 4 * _SETTLE_EVERY / window.count[0]))
        _settle(network.live.hidden, network.averaged.hidden, keep, pace)
        _settle(network.live.output, network.averaged.output, keep, pace)


@vector_kernel
def _read(network: Network, layout: Layout, row: Cells, jitter: float) -> float:
    """Fill the inputs, and return their squared length."""
    cells = layout.numbers if network.habits.context else layout.values
    offset = integer(network.random, _JITTERS) if jitter > 0 else 0
    length = _ZERO
    for index, cell in enumerate(cells):
        value = np.float32(row[np.uint32(cell)]) * UNIT
        if jitter > 0:
            value += np.float32(jitter) * _JITTER[(offset + index) % _JITTERS]
        network.inputs[1 + index] = value
        length += value * value
    return float(length)


@vector_kernel
def _forward(network: Network, weights: Weights, layout: Layout, row: Cells, out: Float32s) -> None:
    activity = network.activity
    activity[:] = 0
    for category, cell in enumerate(layout.categories):
        _add(activity, network.embeddings[level(category, row[cell])], np.float32(1))
    for index, value in enumerate(network.inputs):
        _add(activity, weights.hidden[index], value)
    for unit in range(HIDDEN):
        activity[unit] = max(activity[unit], _ZERO)
    for label in range(len(out)):
        score = weights.output[label, HIDDEN]
        for unit in range(HIDDEN):
            score += activity[unit] * weights.output[label, unit]
        out[label] = score
    softmax(out)


@vector_kernel
def _descend(network: Network, layout: Layout, row: Cells, rate: float) -> None:
    """Take one step down the gradient of the log loss, given `error` and the forward pass."""
    hidden, output = network.live
    activity, blame = network.activity, network.blame
    blame[:] = 0
    for label, error in enumerate(network.error):
        step = np.float32(-rate) * error
        _add(blame, output[label], step)
        _add(output[label], activity, step)
        output[label, HIDDEN] += step
    boost = np.float32(network.habits.hidden_boost)
    for unit in range(HIDDEN):
        blame[unit] *= boost if activity[unit] > 0 else _ZERO
    for category, cell in enumerate(layout.categories):
        _add(network.embeddings[level(category, row[cell])], blame, np.float32(1))
    for index, value in enumerate(network.inputs):
        _add(hidden[index], blame, value)


@vector_kernel
def _add(total: Float32s, term: Float32s, factor: np.float32) -> None:
    for unit in range(HIDDEN):
        total[unit] += factor * term[unit]


@vector_kernel
def _settle(live: Float32s, averaged: Float32s, keep: float, pace: float) -> None:
    """Decay one layer's weights, and move their average towards them."""
    for index in range(live.shape[0]):
        for unit in range(live.shape[1]):
            # The small term stops an unused weight from decaying into a slow, subnormal number.
            live[index, unit] = np.float32(keep) * live[index, unit] + np.float32(1e-15)
            averaged[index, unit] += np.float32(pace) * (live[index, unit] - averaged[index, unit])
