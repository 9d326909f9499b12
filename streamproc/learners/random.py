"""Random numbers for kernels: SplitMix64 (Steele, Lea and Flood, 2014).

The generator's state is an array, so it is saved and restored with the rest of a learner.
"""

import math

import numpy as np

from streamproc.arrays import UInt64s
from streamproc.compiled import kernel


def generator(seed: int, purpose: int = 0) -> UInt64s:
    """A new generator. Those with one seed and different purposes are independent."""
    return np.random.SeedSequence([seed, purpose]).generate_state(1, np.uint64).astype(np.uint64)


@kernel
def uniform(random: UInt64s) -> float:
    """A number from 0 up to, but not including, 1."""
    random[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = random[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@kernel
def integer(random: UInt64s, stop: int) -> int:
    """A whole number from 0 up to, but not including, `stop`."""
    return int(uniform(random) * stop)


@kernel
def poisson(random: UInt64s, mean: float) -> int:
    """A Poisson count, by inversion. It suits a small `mean`: the time taken grows with it."""
    chance = math.exp(-mean)
    left = uniform(random) - chance
    count = 0
    while left > 0 and chance > 0:
        count += 1
        chance *= mean / count
        left -= chance
    return count
