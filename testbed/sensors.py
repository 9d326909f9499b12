"""Sensors that never drift, yet look as if they might, and a way to run the drift watch alone."""

import numpy as np
from scipy.signal import lfilter

from streamproc.monitoring.drift import Drift, Naming
from streamproc.monitoring.scoring import Verdicts
from streamproc.steps import PREDICT, Shape, Steps


def gaussian(generator, size):
    return generator.normal(size=size)


def autocorrelated(correlation):
    def make(generator, size):
        start = generator.normal(size=1) * correlation / np.sqrt(1 - correlation**2)
        return lfilter([1], [1, -correlation], generator.normal(size=size), zi=start)[0]

    return make


def cyclic(generator, size):
    """With a period of 10 to 10,000 readings."""
    turns = np.arange(size) / 10 ** generator.uniform(1, 4) + generator.random()
    return np.sin(2 * np.pi * turns) + generator.normal(scale=0.2, size=size)


def bursty(generator, size):
    volatility = np.exp(0.1 * autocorrelated(0.99)(generator, size))
    return volatility * generator.normal(size=size)


def rarely_changing(generator, size):
    """A setting that is changed once in 30 to 10,000 readings."""
    changes = np.cumsum(generator.random(size) < 10 ** -generator.uniform(1.5, 4))
    return generator.integers(5, size=changes[-1] + 1)[changes].astype(float)


def patchy(generator, size):
    return np.where(generator.random(size) < 0.8, np.nan, generator.normal(size=size))


STATIONARY = {
    "Gaussian": gaussian,
    "autocorrelated, 0.9": autocorrelated(0.9),
    "autocorrelated, 0.999": autocorrelated(0.999),
    "cyclic": cyclic,
    "Cauchy": lambda generator, size: generator.standard_cauchy(size),
    "log-normal": lambda generator, size: generator.lognormal(sigma=2, size=size),
    "bursty": bursty,
    "a rare flag": lambda generator, size: (generator.random(size) < 0.005).astype(float),
    "rarely changing": rarely_changing,
    "constant": lambda generator, size: np.full(size, generator.normal()),
    "80% missing": patchy,
}


def incidents_in(x, streams=1, drift=None):
    """The news from unlabelled rows that `streams` take turns to send. Row `n` has the time `n`."""
    drift, (size, width) = drift or Drift(), x.shape
    drift.labels = 0
    drift.grow(Shape(np.zeros(width, bool), 0, streams, 1))
    rows, zeros = np.arange(size), np.zeros(size, np.int32)
    steps = Steps(
        zeros + PREDICT, zeros, (rows % streams).astype(np.int32), np.ascontiguousarray(x)
    )
    names = Naming([f"s{n}" for n in range(streams)], [], [f"x{n}" for n in range(width)])
    return drift.run(steps, Verdicts(zeros, zeros, zeros, rows), names)
