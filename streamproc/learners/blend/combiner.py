"""Joins the members' votes, by how the votes they gave earlier scored once the labels came.

The *pool* is a weighted mean of the members' log-probabilities, in which a low Brier loss earns a
high weight. It needs few labels and is hard to upset, but cannot see what members add to each
other. So a logistic regression, fitted by a Kalman filter, corrects it. Its terms are each member,
the pool itself (a temperature), and the *trend*: how the stream's latest predictions lean.
"""

import math
from typing import NamedTuple

import numpy as np

from streamproc.arrays import Float32s, Float64s, grown, roomy
from streamproc.compiled import kernel
from streamproc.learners.blend.rows import ONE, UNIT, Cells
from streamproc.learners.blend.softmax import softmax
from streamproc.steps import Shape

_TREND, _POOL = -2, -1
"""The terms that follow the members'."""
_FLOOR = np.float32(0.005)
"""Added to a member's probabilities, so that no member has a veto."""
_LOSS_HORIZON = 1500
_SHARPNESS = 10
_MEMBER_VARIANCE, _OTHER_VARIANCE = 0.002, 0.03
"""How far corrections are expected to stray from 0."""
_FADE = 2e-4
_TREND_RATE, _USUAL_RATE, _TREND_FLOOR = 0.1, 1 / 2000, 0.02


class Combiner(NamedTuple):
    loss: Float64s
    """By member: its faded Brier loss."""
    weight: Float64s
    """By member: its share of the pool."""
    correction: Float64s
    """By term."""
    covariance: Float64s
    variance: Float64s
    """By term: where the covariance starts, and returns to without evidence."""
    usual: Float64s
    """By class: the pool's probabilities, summed with slow fading."""
    lean: Float32s
    """By stream and class: how far the latest probabilities are above the usual."""
    terms: Float32s
    """By term and class."""
    slope: Float64s
    gain: Float64s
    chances: Float32s

    @classmethod
    def empty(cls, members: int) -> "Combiner":
        variance = np.array([_MEMBER_VARIANCE] * members + [_OTHER_VARIANCE] * 2)
        return cls(
            loss=np.full(members, 0.01),
            weight=np.full(members, 1 / members),
            correction=np.zeros_like(variance),
            covariance=np.diag(variance),
            variance=variance,
            usual=np.zeros(0),
            lean=np.zeros((0, 0), np.float32),
            terms=np.zeros((len(variance), 0), np.float32),
            slope=np.zeros_like(variance),
            gain=np.zeros_like(variance),
            chances=np.zeros(0, np.float32),
        )

    def grown(self, shape: Shape) -> "Combiner":
        return self._replace(
            usual=grown(self.usual, shape.classes),
            lean=grown(self.lean, roomy(shape.streams, len(self.lean)), shape.classes),
            terms=grown(self.terms, 0, shape.classes),
            chances=grown(self.chances, shape.classes),
        )


@kernel
def predict(combiner: Combiner, stream: int, votes: Float32s, ballot: Cells, out: Float32s) -> None:
    """Join `votes`, by member and class. `ballot` takes what `learn` will need: one row more."""
    terms = combiner.terms
    for member in range(len(votes)):
        for label in range(len(out)):
            terms[member, label] = math.log(np.float32(1) + votes[member, label] / _FLOOR)
    _pool(combiner)
    _follow_trend(combiner, stream)
    _correct(combiner, out)
    for term in range(len(ballot)):
        for label in range(len(out)):
            ballot[term, label] = int(ONE * terms[term, label])


@kernel
def learn(combiner: Combiner, ballot: Cells, truth: int) -> None:
    for term in range(len(ballot)):
        for label in range(ballot.shape[1]):
            combiner.terms[term, label] = ballot[term, label] * UNIT
    _pool(combiner)
    _correct(combiner, combiner.chances)
    _filter(combiner, truth)
    _reweigh(combiner, truth)


@kernel
def _pool(combiner: Combiner) -> None:
    terms = combiner.terms
    for label in range(terms.shape[1]):
        score = 0.0
        for member, weight in enumerate(combiner.weight):
            score += weight * terms[member, label]
        terms[_POOL, label] = score


@kernel
def _follow_trend(combiner: Combiner, stream: int) -> None:
    """Write the trend's term, then let this event's pool move the trend."""
    terms, chances, lean = combiner.terms, combiner.chances, combiner.lean[stream]
    total = 1e-9
    for label in range(len(chances)):
        chances[label] = terms[_POOL, label]
        total += combiner.usual[label]
    softmax(chances)
    for label, chance in enumerate(chances):
        usual = combiner.usual[label] / total
        lately = max(usual + lean[label], 0)
        terms[_TREND, label] = math.log((lately + _TREND_FLOOR) / (usual + _TREND_FLOOR))
        lean[label] += _TREND_RATE * (chance - usual - lean[label])
        combiner.usual[label] += chance - _USUAL_RATE * combiner.usual[label]


@kernel
def _correct(combiner: Combiner, out: Float32s) -> None:
    for label in range(len(out)):
        score = float(combiner.terms[_POOL, label])
        for term, correction in enumerate(combiner.correction):
            score += correction * combiner.terms[term, label]
        out[label] = score
    softmax(out)


@kernel
def _filter(combiner: Combiner, truth: int) -> None:
    """One step of the extended Kalman filter, on the odds of the true class against the rest."""
    terms, chances, covariance = combiner.terms, combiner.chances, combiner.covariance
    slope, gain, size = combiner.slope, combiner.gain, len(combiner.slope)
    right, wrong = float(chances[truth]), 0.0
    chances[truth] = 0
    for chance in chances:
        wrong += chance
    if wrong == 0:
        return
    for term in range(size):
        rivals = 0.0
        for label, chance in enumerate(chances):
            rivals += chance * terms[term, label]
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
        combiner.correction[term] += shrink * wrong * gain[term] - _FADE * combiner.correction[term]
        for other in range(size):
            explained = shrink * curvature * (gain[term] * gain[other])
            covariance[term, other] = (1 - 2 * _FADE) * (covariance[term, other] - explained)
        covariance[term, term] += 2 * _FADE * combiner.variance[term]


@kernel
def _reweigh(combiner: Combiner, truth: int) -> None:
    loss, weight = combiner.loss, combiner.weight
    least, total = np.inf, 0.0
    for member in range(len(loss)):
        brier = 1e-4
        for label, term in enumerate(combiner.terms[member]):
            brier += (_FLOOR * (math.exp(term) - 1) - (label == truth)) ** 2
        loss[member] += (brier - loss[member]) / _LOSS_HORIZON
        least = min(least, loss[member])
    for member in range(len(loss)):
        weight[member] = (least / loss[member]) ** _SHARPNESS
        total += weight[member]
    for member in range(len(loss)):
        weight[member] /= total
