"""The compiled Hoeffding trees, beside River's on the same generated streams."""

from itertools import islice

import numpy as np
import pytest
from river import ensemble, tree
from river.datasets import synth
from sklearn.naive_bayes import GaussianNB

from streamproc.learners.miplosc import trees
from streamproc.learners.miplosc.lessons import Lessons
from streamproc.learners.miplosc.trees import BaggedTrees
from streamproc.steps import PREDICT, Shape
from tests.learners.steps import blobs

ROWS = 12_000
STREAMS = {
    "sea": lambda: synth.SEA(noise=0.05, seed=1),
    "sine": lambda: synth.Sine(classification_function=2, seed=1),
    "hyperplane": lambda: synth.Hyperplane(seed=1, n_features=6, n_drift_features=0),
    "rbf": lambda: synth.RandomRBF(1, 1, n_classes=4, n_features=5, n_centroids=20),
    "agrawal": lambda: synth.Agrawal(classification_function=1, seed=1),
}


def generated(name):
    rows, labels = zip(*islice(STREAMS[name](), ROWS), strict=True)
    x = np.array([list(row.values()) for row in rows], float)
    return ((x - x.mean(axis=0)) / x.std(axis=0)).astype(np.float32), np.array(labels, int)


def ours(x, y, count=1, categorical=None):
    """Test, then train. Gives the forest and its probabilities."""
    flags = np.zeros(x.shape[1], np.bool_) if categorical is None else np.array(categorical)
    forest = BaggedTrees(count, seed=0)
    forest.grow(Shape(flags, int(y.max()) + 1, 1, 1))
    labels = np.column_stack([np.full_like(y, PREDICT), y]).ravel().astype(np.int32)
    points = np.repeat(x, 2, axis=0).astype(np.float32)
    probabilities = np.zeros((len(y), y.max() + 1), np.float32)
    forest.run(Lessons(labels, points, points[:, flags].astype(np.int32, "C")), probabilities)
    return forest, probabilities


def rivers(model, x, y):
    answers = []
    for row, label in zip(x.tolist(), y.tolist(), strict=True):
        answers.append(model.predict_one(dict(enumerate(row))))
        model.learn_one(dict(enumerate(row)), label)
    return np.array(answers)


def river_tree(**options):
    return tree.HoeffdingTreeClassifier(split_criterion="gini", **options)


def checkerboard(rows):
    x = np.random.default_rng(0).random((rows, 2))
    return x, (x.sum(axis=1) * 4).astype(int) % 2


@pytest.mark.parametrize("name", STREAMS)
def test_one_tree_grows_and_predicts_as_rivers_does(name):
    x, y = generated(name)
    forest, probabilities = ours(x, y)
    model = river_tree()
    mine, theirs = probabilities.argmax(axis=1), rivers(model, x, y)
    assert np.mean(mine == theirs) > 0.96
    assert np.mean(mine == y) == pytest.approx(np.mean(theirs == y), abs=0.01)
    assert forest.leaf_count == model.n_leaves > 1


def test_ten_trees_are_as_accurate_as_rivers_bagging():
    x, y = generated("sine")
    theirs = rivers(ensemble.BaggingClassifier(river_tree(), n_models=10, seed=1), x, y)
    mine = ours(x, y, count=10)[1].argmax(axis=1)
    assert np.mean(mine == y) == pytest.approx(np.mean(theirs == y), abs=0.01)


@pytest.mark.parametrize(("width", "classes"), [(2, 2), (9, 3), (70, 5)])
def test_a_leaf_gives_the_probabilities_of_gaussian_naive_bayes(width, classes):
    x, y = blobs(190, width, classes, spread=width**0.5)
    x /= x.std()
    probabilities = ours(x, y)[1]
    expected = [GaussianNB().fit(x[:row], y[:row]).predict_proba(x[[row]]) for row in (170, 189)]
    np.testing.assert_allclose(probabilities[[170, 189]], np.vstack(expected), atol=0.002)


def test_a_tree_splits_on_categories_and_numbers_together():
    random = np.random.default_rng(0)
    x = np.column_stack([random.integers(4, size=20_000), random.normal(size=20_000)])
    y = ((x[:, 0] == 2) ^ (x[:, 1] > 0.5)).astype(int)
    probabilities = ours(x, y, categorical=[True, False])[1]
    assert np.mean((probabilities.argmax(axis=1) == y)[-2000:]) > 0.96


@pytest.mark.parametrize(("bound", "value"), [("MAX_LEAVES", 4), ("MAX_BYTES", 12 * 80)])
def test_a_forest_stops_splitting_at_its_bound(monkeypatch, bound, value):
    x, y = checkerboard(30_000)
    assert ours(x, y, count=3)[0].leaf_count > 12
    monkeypatch.setattr(trees, bound, value)
    assert ours(x, y, count=3)[0].leaf_count == 12
