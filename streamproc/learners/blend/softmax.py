"""From scores to probabilities."""

import math

import numpy as np

from streamproc.arrays import Float32s
from streamproc.compiled import inline_kernel

# Smaller probabilities would lead to subnormal numbers, which are slow.
_LEAST_SCORE = np.float32(-25)


@inline_kernel
def softmax(scores: Float32s) -> None:
    """Replace the scores, of which there is at least one, by probabilities."""
    top, total = scores[0], np.float32(0)
    for label in range(len(scores)):
        top = max(top, scores[label])
    for label in range(len(scores)):
        scores[label] = math.exp(max(scores[label] - top, _LEAST_SCORE))
        total += scores[label]
    for label in range(len(scores)):
        scores[label] /= total
