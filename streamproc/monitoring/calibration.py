"""How likely a prediction is to be right, from how others as confident turned out lately.

That record is a label delay old, so it helps an overconfident model and misleads a calibrated one.
It is heeded only as far as it has improved on the model's own probability under the real delay.
"""

import math
from typing import Annotated, NamedTuple

from streamproc.arrays import Float64s
from streamproc.axes import By
from streamproc.compiled import kernel

_BANDS = 16
_LOWEST_LOGIT = -2.4
_BAND_WIDTH = 0.6
_BAND_FADING = 0.999
_TRUST = 10.0
"""The model's own probability counts as much as this many fresh labels."""
_FIT_FADING = 0.9999
_DOUBT = 3.0
"""A ridge that keeps the model's own probability until there is evidence against it."""
_TINY = 1e-12
"""Keeps a band that is out of use from fading into subnormal numbers, which are slow."""


class Calibration(NamedTuple):
    seen: Annotated[Float64s, By(_BANDS)]
    """Labels, by band of confidence."""
    right: Annotated[Float64s, By(_BANDS)]
    fit: Annotated[Float64s, By(2)]
    """The two sums of a least-squares fit of the model's errors to the gaps that were foreseen."""


@kernel
def gap_of(calibration: Calibration, confidence: float) -> float:
    """How much more often than they claimed the predictions as confident have been right."""
    band = _band_of(confidence)
    seen, right = calibration.seen[band], calibration.right[band]
    return float((right - seen * confidence) / (seen + _TRUST))


@kernel
def chance(calibration: Calibration, confidence: float, gap: float) -> float:
    heed = calibration.fit[0] / (calibration.fit[1] + _DOUBT)
    return float(confidence + min(max(heed, 0.0), 1.0) * gap)


@kernel
def note_outcome(calibration: Calibration, confidence: float, gap: float, is_right: bool) -> None:
    """`gap` is the one that held when the prediction was made."""
    seen, right, fit = calibration
    for each in range(_BANDS):
        seen[each] = seen[each] * _BAND_FADING + _TINY
        right[each] = right[each] * _BAND_FADING + _TINY
    band = _band_of(confidence)
    seen[band] += 1
    right[band] += is_right
    fit[0] = fit[0] * _FIT_FADING + gap * (is_right - confidence)
    fit[1] = fit[1] * _FIT_FADING + gap * gap


@kernel
def _band_of(confidence: float) -> int:
    """Bands are even in log odds, which tells 0.99 from 0.999."""
    if not 0 < confidence < 1:
        return _BANDS - 1 if confidence >= 1 else 0
    place = (math.log(confidence / (1 - confidence)) - _LOWEST_LOGIT) / _BAND_WIDTH
    return min(max(int(place), 0), _BANDS - 1)
