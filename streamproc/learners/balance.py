"""`--balance`: turning a model's probabilities towards balanced accuracy.

Balanced accuracy counts each class equally, so the best answer is the class whose probability is
the largest multiple of its share of the labels (Menon and others, 2013).
"""

from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Float32s, Float64s, Int32s
from streamproc.axes import By, blank
from streamproc.compiled import kernel
from streamproc.steps import PREDICT, Stateful, Steps

HORIZON = 20_000
"""Labels fade at one over this. It is long, so that a rare class's share is still well known."""


class Shares(NamedTuple):
    labels: Annotated[Float64s, By("class")]
    """A faded count."""


class Balancer(Stateful[Shares]):
    """Reweights any model's probabilities as if every class were equally common."""

    def __init__(self) -> None:
        self.arrays = blank(Shares)

    def run(self, steps: Steps, probabilities: Float32s) -> Float32s:
        """The reweighted rows, given those that a model returned for `steps`."""
        balanced = np.empty_like(probabilities)
        _reweight(self.arrays.labels, steps.label, probabilities, balanced)
        return balanced


@kernel
def _reweight(counts: Float64s, labels: Int32s, given: Float32s, balanced: Float32s) -> None:
    row = 0
    for label in labels:
        if label == PREDICT:
            total = 0.0
            for each in range(len(counts)):
                balanced[row, each] = given[row, each] / (counts[each] + 1)
                total += balanced[row, each]
            for each in range(len(counts)):
                balanced[row, each] /= total
            row += 1
        else:
            count_label(counts, label)


@kernel
def count_label(counts: Float64s, label: int) -> None:
    """Add a label to the faded counts by class."""
    for each in range(len(counts)):
        counts[each] *= 1 - 1 / HORIZON
    counts[label] += 1
