"""The estimate of accuracy, for a made-up model whose true chance of being right is known."""

import numpy as np
import pytest

from streamproc.monitoring.scores import Scores
from streamproc.monitoring.scoring import FIRST_MODEL, Said
from streamproc.records.predictions import NO_CLASS
from streamproc.steps import PREDICT, Shape, Steps

EVENTS, DELAY = 10_000, 1000


def scored(scores, confidence, is_right, delay):
    """Score a model that always says class 0, with labels that come `delay` events later."""
    size = len(confidence)
    turns = np.concatenate([np.arange(size), np.arange(size - delay) + delay + 0.5])
    order = np.argsort(turns)
    slots = np.concatenate([np.arange(size), np.arange(size - delay)])[order].astype(np.int32)
    labels = np.concatenate([np.full(size, PREDICT), ~is_right[: size - delay]])[order]
    steps = Steps(labels.astype(np.int32), slots, 0 * slots, np.zeros((len(slots), 0)))
    said = Said(
        labels=np.zeros((1, size), np.int32),
        probabilities=np.column_stack([confidence, 1 - confidence]).astype(np.float32),
        times=np.arange(size),
        predictors=np.array([FIRST_MODEL]),
        codes=np.array([0, 1, NO_CLASS], np.int32),
    )
    scores.labels, scores.models = 2, 1
    scores.grow(Shape(np.zeros(0, bool), 2, 1, size))
    scores.run(steps, np.zeros(len(slots), np.int64), np.zeros(len(slots), bool), said)


def estimate_of_waiting(claimed, chance):
    scores = Scores()
    scored(scores, claimed, np.random.default_rng(0).random(EVENTS) < chance, DELAY)
    return scores.estimates(np.arange(EVENTS - DELAY, EVENTS))["waiting"].accuracy


@pytest.mark.parametrize("claim", [lambda p: p, lambda p: p**0.1, lambda p: 0.25 + p / 2])
def test_estimate_follows_harder_events_before_their_labels_come(claim):
    chance = np.random.default_rng(1).uniform(0.55, 0.99, EVENTS)
    chance[-DELAY:] = np.random.default_rng(2).uniform(0.55, 0.7, DELAY)
    assert estimate_of_waiting(claim(chance), chance) == pytest.approx(0.625, abs=0.05)


def test_spell_of_mistakes_that_has_passed_does_not_mislead_a_calibrated_model():
    claimed = np.full(EVENTS, 0.9)
    chance = claimed.copy()
    chance[7000:7500] = 0.3
    assert estimate_of_waiting(claimed, chance) == pytest.approx(0.9, abs=0.02)


def test_probabilities_that_are_not_numbers_do_not_spoil_later_estimates():
    claimed = np.where(np.arange(EVENTS) < 100, np.nan, 0.8)
    assert estimate_of_waiting(claimed, 0.8) == pytest.approx(0.8, abs=0.02)
