"""Under `balance`, serves naive Bayes until the blend is clearly better at balanced accuracy.

A rare class has few examples, so the measure is loose, and a flexible model that fits those few
tends to miss a new kind. This is the one-standard-error rule: of two models that the labels cannot
tell apart, take the simpler.
"""

import math
from typing import Annotated, NamedTuple

from streamproc.arrays import Bools, Bytes, Float32s, Float64s
from streamproc.axes import By
from streamproc.compiled import kernel
from streamproc.learners.balance import HORIZON, count_label
from streamproc.steps import PREDICT, Steps

WIDEST_MARGIN = 0.05
"""A class seen once or twice would otherwise excuse any gap."""


class Fallback(NamedTuple):
    labels: Annotated[Float64s, By("class")]
    """A faded count."""
    lead: Annotated[Float64s, By("class")]
    """How many more of those labels the blend got right."""
    guesses: Annotated[Bytes, By("slot", 2)]
    """The blend's balanced prediction, and the simple model's."""


@kernel
def choose(
    fallback: Fallback,
    steps: Steps,
    scored: Bools,
    blend: Float32s,
    simple: Float32s,
    out: Float32s,
) -> None:
    """Copy each prediction's row of `blend` or of `simple`."""
    labels, lead, answered = fallback.labels, fallback.lead, 0
    for step, label in enumerate(steps.label):
        guesses = fallback.guesses[steps.slot[step]]
        if label == PREDICT:
            guesses[0] = _balanced_guess(labels, blend[answered])
            guesses[1] = _balanced_guess(labels, simple[answered])
            chosen = blend if _clearly_ahead(labels, lead) else simple
            for each in range(len(labels)):
                out[answered, each] = chosen[answered, each]
            answered += 1
        else:
            count_label(labels, label)
            for each in range(len(lead)):
                lead[each] *= 1 - 1 / HORIZON
            if scored[step]:
                lead[label] += int(guesses[0] == label) - int(guesses[1] == label)


@kernel
def _balanced_guess(labels: Float64s, chances: Float32s) -> int:
    best = 0
    for label in range(len(labels)):
        if chances[label] * (labels[best] + 1) > chances[best] * (labels[label] + 1):
            best = label
    return best


@kernel
def _clearly_ahead(labels: Float64s, lead: Float64s) -> bool:
    ahead = variance = 0.0
    for label in range(len(labels)):
        ahead += lead[label] / (labels[label] + 1)
        variance += 0.25 / (labels[label] + 1)
    return ahead > min(math.sqrt(variance), WIDEST_MARGIN * len(labels))
