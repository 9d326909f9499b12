import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamproc.arrays import copied
from streamproc.learners.balance import Balancer
from streamproc.steps import PREDICT, Shape
from tests.learners.steps import delayed, take


def rare_failures(rows):
    """Steps with 3% failures, the true probabilities of their classes, and the labels."""
    random = np.random.default_rng(0)
    y = (random.random(rows) < 0.03).astype(int)
    x = random.normal(size=rows) + 2 * y
    odds = 0.03 / 0.97 * np.exp(2 * x - 2)
    truth = np.stack([1 / (1 + odds), odds / (1 + odds)], axis=1).astype(np.float32)
    return delayed(x[:, None], y), truth, y


def balancer(classes=2):
    made = Balancer()
    made.grow(Shape(np.zeros(1, np.bool_), classes, 1, 1))
    return made


def balanced_accuracy(probabilities, y):
    return np.mean([np.mean(probabilities[y == each].argmax(axis=1) == each) for each in (0, 1)])


def test_balancing_reaches_the_best_possible_balanced_accuracy():
    steps, truth, y = rare_failures(20_000)
    balanced = balancer().run(steps, truth)
    np.testing.assert_allclose(balanced.sum(axis=1), 1, atol=1e-6)
    assert balanced_accuracy(truth, y) < 0.65
    assert balanced_accuracy(balanced, y) > 0.82  # Two Gaussians this far apart allow 0.84.


@given(cut=st.integers(0, 1000))
def test_a_cut_and_a_restore_change_nothing(cut):
    steps, truth, _ = rare_failures(500)
    rows = np.sum(steps.label[:cut] == PREDICT)
    first, second = balancer(), Balancer()
    before = first.run(take(steps, slice(cut)), truth[:rows])
    second.restore(copied(first.state()), first.shape)
    after = second.run(take(steps, slice(cut, None)), truth[rows:])
    np.testing.assert_array_equal(np.concatenate([before, after]), balancer().run(steps, truth))


def test_it_runs_before_any_class_is_known():
    steps, _, _ = rare_failures(5)
    unlabelled = take(steps, steps.label == PREDICT)
    assert balancer(0).run(unlabelled, np.zeros((5, 0), np.float32)).shape == (5, 0)
