"""How likely a prediction is to be right, from how others as confident turned out lately.

A model's probabilities need only rank its predictions; they need not be calibrated themselves.
"""

import math

import numpy as np

from streamproc.arrays import Array
from streamproc.compiled import kernel

BAND = np.dtype([("seen", "f8"), ("right", "f8")])
NO_BAND = -1

_BANDS = 16
_LOWEST_LOGIT = -2.4
_BAND_WIDTH = 0.6
_TRUST = 3.0
"""The model's own probability counts as much as this many fresh labels."""


def new_bands() -> Array:
    return np.zeros(_BANDS, BAND)


@kernel
def band_of(confidence: float) -> int:
    """Bands are even in log odds, which tells 0.99 from 0.999."""
    if not 0 < confidence < 1:
        return _BANDS - 1 if confidence >= 1 else 0
    place = (math.log(confidence / (1 - confidence)) - _LOWEST_LOGIT) / _BAND_WIDTH
    return min(max(int(place), 0), _BANDS - 1)


@kernel
def chance(bands: Array, band: int, confidence: float, fresh: float) -> float:
    """`fresh` is the weight that a label gets now."""
    own = confidence if 0 <= confidence <= 1 else 0.0
    trust = _TRUST * fresh
    return float((bands[band]["right"] + trust * own) / (bands[band]["seen"] + trust))
