"""Joins the members' votes, by how the votes they gave earlier scored once the labels came.

The *pool* is a weighted mean of the members' probabilities, in which a low log loss earns a high
weight. It needs few labels and is hard to upset, but cannot see what members add to each other. So
a logistic regression, fitted by a Kalman filter, corrects it. Its terms are each member, the pool
itself (a temperature), and the *trend*: how the stream's latest predictions lean.

Every term is the logarithm of a probability over its class's share of the labels. So a blend that
loses confidence moves towards those shares, and a rare class stays rare.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Bools, Float32s, Float64s
from streamproc.axes import By, Scratch, blank
from streamproc.compiled import inline_kernel, vector_kernel
from streamproc.learners.balance import count_label
from streamproc.learners.blend.rows import Cells
from streamproc.learners.blend.softmax import softmax
from streamproc.steps import PREDICT, Steps

FLOOR = 0.05
"""This much of each class's share is added to every vote, so that no member has a veto."""
LOSS_HORIZON = 2500
SHARPNESS = 6
LEAST_LOSS = 0.02
"""Added to every loss, so that chance does not decide between members that are nearly perfect."""
MEMBER_VARIANCE, TREND_VARIANCE, POOL_VARIANCE = 0.003, 0.2, 0.01
"""How far corrections are expected to stray from 0."""
FADE = 2e-4
_TREND_RATE, _USUAL_RATE, _TREND_FLOOR = 0.1, 1 / 2000, 0.02
_TREND, _POOL = -2, -1
"""The terms that follow the members'."""
_ONE = 1024
"""The number 1, in a ballot."""


class Record(NamedTuple):
    """What the labels have shown."""

    labels: Annotated[Float64s, By("class")]
    """A faded count."""
    loss: Annotated[Float64s, By("member", fill=0.01)]
    """Faded log loss."""
    weight: Annotated[Float64s, By("member")]
    """Its share of the pool."""
    correction: Annotated[Float64s, By("term")]
    covariance: Annotated[Float64s, By("term", "term")]


class Combiner(NamedTuple):
    record: Record
    variance: Annotated[Float64s, Scratch("term")]
    """Where the covariance starts, and returns to without evidence."""
    usual: Annotated[Float64s, By("class")]
    """The pool's probabilities, summed with slow fading."""
    lean: Annotated[Float32s, By("stream", "class")]
    """How far the latest probabilities are above the usual."""
    ballots: Annotated[Cells, By("slot", "kept_term", "class")]
    """An event's terms but the pool's, kept until its label comes."""
    terms: Annotated[Float32s, Scratch("term", "class")]
    share: Annotated[Float32s, Scratch("class")]
    chances: Annotated[Float32s, Scratch("class")]
    slope: Annotated[Float64s, Scratch("term")]
    gain: Annotated[Float64s, Scratch("term")]

    @classmethod
    def empty(cls, members: int, trend: bool = True, corrections: bool = True) -> "Combiner":
        variance = np.array([*[MEMBER_VARIANCE] * members, TREND_VARIANCE * trend, POOL_VARIANCE])
        variance *= corrections
        combiner = blank(cls, cls.sizes(members), variance=variance)
        combiner.record.weight[:] = 1 / members
        np.fill_diagonal(combiner.record.covariance, variance)
        return combiner

    @staticmethod
    def sizes(members: int) -> dict[str, int]:
        return {"member": members, "term": members + 2, "kept_term": members + 1}


@vector_kernel
def combine(
    combiner: Combiner, steps: Steps, scored: Bools, votes: Float32s, out: Float32s
) -> None:
    """Join `votes`, by member, prediction and class. Only `scored` steps have a ballot."""
    terms, answered = combiner.terms, 0
    for step, label in enumerate(steps.label):
        ballot = combiner.ballots[steps.slot[step]]
        _find_shares(combiner)
        if label == PREDICT:
            for member in range(len(votes)):
                for each in range(terms.shape[1]):
                    floor = np.float32(FLOOR) * combiner.share[each]
                    terms[member, each] = math.log(
                        np.float32(1) + votes[member, answered, each] / floor
                    )
            _pool(combiner)
            _follow_trend(combiner, steps.stream[step])
            _correct(combiner, out[answered])
            for term in range(len(ballot)):
                for each in range(terms.shape[1]):
                    ballot[term, each] = round(_ONE * terms[term, each])
            answered += 1
            continue
        if scored[step]:
            for term in range(len(ballot)):
                for each in range(terms.shape[1]):
                    terms[term, each] = ballot[term, each] / _ONE
            _pool(combiner)
            _correct(combiner, combiner.chances)
            _filter(combiner, label)
            _reweigh(combiner, label)
        count_label(combiner.record.labels, label)


@inline_kernel
def _find_shares(combiner: Combiner) -> None:
    labels, total = combiner.record.labels, 0.0
    for label in range(len(labels)):
        total += labels[label] + 1
    for label in range(len(labels)):
        combiner.share[label] = (labels[label] + 1) / total


@inline_kernel
def _pool(combiner: Combiner) -> None:
    terms, weight = combiner.terms, combiner.record.weight
    for label in range(terms.shape[1]):
        mean = 0.0
        for member in range(len(weight)):
            mean += weight[member] * math.exp(terms[member, label])
        terms[_POOL, label] = math.log(mean)


@inline_kernel
def _follow_trend(combiner: Combiner, stream: int) -> None:
    """Write the trend's term, then let this event's pool move the trend."""
    terms, chances, lean = combiner.terms, combiner.chances, combiner.lean[stream]
    total = 1e-9
    for label in range(len(chances)):
        chances[label] = terms[_POOL, label] + math.log(combiner.share[label])
        total += combiner.usual[label]
    softmax(chances)
    for label in range(len(chances)):
        usual = combiner.usual[label] / total
        lately = max(usual + lean[label], 0)
        terms[_TREND, label] = math.log((lately + _TREND_FLOOR) / (usual + _TREND_FLOOR))
        lean[label] += _TREND_RATE * (chances[label] - usual - lean[label])
        combiner.usual[label] += chances[label] - _USUAL_RATE * combiner.usual[label]


@inline_kernel
def _correct(combiner: Combiner, out: Float32s) -> None:
    correction = combiner.record.correction
    for label in range(len(out)):
        score = float(combiner.terms[_POOL, label] + math.log(combiner.share[label]))
        for term in range(len(correction)):
            score += correction[term] * combiner.terms[term, label]
        out[label] = score
    softmax(out)


@inline_kernel
def _filter(combiner: Combiner, truth: int) -> None:
    """One step of the extended Kalman filter, on the odds of the true class against the rest."""
    terms, chances, slope, gain = combiner.terms, combiner.chances, combiner.slope, combiner.gain
    correction, covariance = combiner.record.correction, combiner.record.covariance
    right, wrong, size = float(chances[truth]), 0.0, len(slope)
    chances[truth] = 0
    for label in range(len(chances)):
        wrong += chances[label]
    if wrong == 0:
        return
    for term in range(size):
        rivals = 0.0
        for label in range(len(chances)):
            rivals += chances[label] * terms[term, label]
        slope[term] = terms[term, truth] - rivals / wrong
    # The true curvature, right * wrong, vanishes at a confident mistake, which would cause a leap.
    curvature, doubt = max(right, wrong) * wrong, 0.0
    for term in range(size):
        total = 0.0
        for other in range(size):
            total += covariance[term, other] * slope[other]
        gain[term] = total
        doubt += total * slope[term]
    shrink = 1 / (1 + curvature * doubt)
    for term in range(size):
        correction[term] += shrink * wrong * gain[term] - FADE * correction[term]
        for other in range(size):
            explained = shrink * curvature * gain[term] * gain[other]
            covariance[term, other] = (1 - 2 * FADE) * (covariance[term, other] - explained)
        covariance[term, term] += 2 * FADE * combiner.variance[term]


@inline_kernel
def _reweigh(combiner: Combiner, truth: int) -> None:
    loss, weight = combiner.record.loss, combiner.record.weight
    certain = math.log(1 + 1 / (FLOOR * combiner.share[truth]))
    least, total = 1e9, 0.0
    for member in range(len(loss)):
        missed = max(certain - combiner.terms[member, truth], 0) + LEAST_LOSS
        loss[member] += (missed - loss[member]) / LOSS_HORIZON
        least = min(least, loss[member])
    for member in range(len(loss)):
        weight[member] = (least / loss[member]) ** SHARPNESS
        total += weight[member]
    for member in range(len(loss)):
        weight[member] /= total
