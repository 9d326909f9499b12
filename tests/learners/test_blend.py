"""What `blend` promises beyond the conformance suite, on generated streams."""

import numpy as np
import pandas as pd
import pytest

import streamproc
from streamproc import learners
from streamproc.errors import StreamprocError
from streamproc.learners.blend.learner import MEMBERS, PARTS
from streamproc.learners.blend.page import ROWS
from streamproc.steps import Shape
from tests.learners.steps import accuracy, blobs, delayed, drive, take


def blend(*without):
    return learners.create("blend", {"without": without})


def only(*members):
    return blend(*(name for name in MEMBERS if name not in members))


def weights(learner):
    figures = (figure for figure in learner.figures() if figure.name == "blend_member_weight")
    return {dict(figure.labels)["member"]: figure.value for figure in figures}


def normal(rows, width):
    return np.random.default_rng(0).normal(size=(rows, width))


def test_context_follows_a_level_that_moves_faster_than_the_labels_come():
    noise, drift = normal(4000, 2).T
    steps, y = delayed((noise + np.cumsum(drift) / 10)[:, None], noise > 0, delay=500), noise > 0
    learner = blend()
    assert accuracy(drive(learner, steps), y, since=2000) > 0.85
    assert accuracy(drive(blend("context_features"), steps), y, since=2000) < 0.8
    assert sum(weights(learner)[name] for name in ("context", "context_curves", "trees")) > 0.8


def test_interleaved_devices_keep_their_own_levels_and_rules():
    x, device = normal(6000, 2), np.arange(6000) % 10
    y = (x[:, 0] > 0) ^ (device % 2 == 0)
    x[:, 0] += 2 * device
    assert accuracy(drive(blend(), delayed(x, y, streams=10)), y, since=4000) > 0.88


def test_it_recovers_soon_after_the_rule_is_reversed():
    x = normal(5000, 3)
    y = (x[:, 0] + x[:, 1] > 0) ^ (np.arange(len(x)) > 4000)
    assert accuracy(drive(blend(), delayed(x, y)), y, since=4500) > 0.9


def test_a_network_learns_again_after_a_long_spell_of_noise():
    x = normal(150_000, 3)
    y = np.where(np.arange(len(x)) < 145_000, np.arange(len(x)) % 2, x[:, 0] * x[:, 1] > 0)
    assert accuracy(drive(only("smooth"), delayed(x, y)), y, since=-1000) > 0.85


def test_text_columns_are_combined():
    codes = np.random.default_rng(0).integers(6, size=(3000, 4))
    y = (codes[:, 0] + codes[:, 1]) % 2
    assert accuracy(drive(blend(), delayed(codes, y), categorical=range(4)), y, since=2000) > 0.98


def test_a_few_dozen_labels_are_enough_for_an_easy_task():
    x, y = blobs(120, spread=0.5)
    assert accuracy(drive(blend(), delayed(x, y, delay=10, warmup=30)), y, since=30) > 0.9


def test_a_hundred_classes_are_learned():
    x, y = blobs(3000, width=12, classes=100)
    assert accuracy(drive(blend(), delayed(x, y)), y, since=2000) > 0.9


def test_probabilities_are_near_the_true_ones():
    x = normal(8000, 4)
    truth = 1 / (1 + np.exp(-2 * x[:, 0] - x[:, 1]))
    y = np.random.default_rng(1).random(len(x)) < truth
    chances = drive(blend(), delayed(x, y, delay=500))[3000:, 1]
    assert np.abs(chances - truth[3000:]).mean() < 0.04
    band = (chances * 10).astype(int)
    assert np.abs(np.bincount(band, chances - y[3000:])).sum() / len(band) < 0.025


def test_the_trend_uses_runs_of_one_class_without_their_labels():
    y = np.repeat(np.random.default_rng(1).integers(2, size=100), 50)
    steps = delayed(normal(len(y), 1) + y[:, None], y, delay=500)
    with_trend, plain = (blend("context_features", *rest) for rest in ((), ("trend",)))
    gain = accuracy(drive(with_trend, steps), y, 2000) - accuracy(drive(plain, steps), y, 2000)
    assert gain > 0.05


def test_batches_change_nothing_once_the_window_has_wrapped():
    steps = delayed(*blobs(ROWS + 2500, spread=3))
    cuts = range(2 * ROWS - 1000, len(steps.label), 37)
    np.testing.assert_array_equal(drive(blend(), steps, cuts=cuts), drive(blend(), steps))


def test_events_older_than_the_model_are_learned_but_not_scored():
    x, y = blobs(800, spread=0.5)
    steps, learner = delayed(x, y, delay=400, warmup=0), blend()
    learner.grow(Shape(np.zeros(4, np.bool_), 3, 1, 401))
    answers = learner.run(take(steps, slice(400, 1200)))
    assert accuracy(answers, y[400:], since=100) > 0.9
    assert set(weights(learner).values()) == {1 / len(MEMBERS)}


def test_a_waiting_event_takes_at_most_180_bytes():
    def size(slots):
        learner = blend()
        learner.grow(Shape(np.zeros(8, np.bool_), 4, 1, slots))
        return sum(array.nbytes for array in learner.state().values())

    assert size(2000) - size(1000) <= 180 * 1000


def test_balance_catches_a_rare_class():
    y = np.random.default_rng(1).random(6000) < 0.03
    frame = pd.DataFrame(normal(len(y), 3) + 1.2 * y[:, None]).add_prefix("x").assign(label=y)
    plain, balanced = (streamproc.evaluate(frame, "blend", balance=each) for each in (False, True))
    assert plain.accuracy > 0.96
    assert balanced.balanced_accuracy > max(0.8, plain.balanced_accuracy + 0.1)


@pytest.mark.parametrize("bayes_can_tell", [True, False])
def test_balance_gets_naive_bayes_unless_the_blend_is_clearly_better(bayes_can_tell):
    x = normal(3000, 2)
    y = x[:, 0] > 1.5 if bayes_can_tell else x[:, 0] * x[:, 1] > 0
    learner = blend()
    learner.grow(Shape(np.zeros(2, np.bool_), 2, 1, 51))
    blended = learner.run(delayed(x, y))
    same = (learner.for_balance(blended) == blended).all(axis=1)
    assert same[1000:].mean() == (not bayes_can_tell)


@pytest.mark.parametrize("member", MEMBERS)
def test_each_member_learns_alone(member):
    x, y = blobs(800, spread=0.5)
    learner = only(member)
    assert accuracy(drive(learner, delayed(x, y)), y, since=400) > 0.9
    assert weights(learner) == {member: 1}


@pytest.mark.parametrize(
    ("without", "message"), [(["tree"], "the nearest is 'trees'"), (PARTS, "leave at least one")]
)
def test_a_wrong_part_is_named(without, message):
    with pytest.raises(StreamprocError, match=message):
        blend(*without)
