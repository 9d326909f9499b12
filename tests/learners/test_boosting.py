import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.tree import DecisionTreeClassifier

from streamproc.arrays import copied
from streamproc.axes import blank, resized, restored, stored
from streamproc.learners.boosting.booster import Booster, advance, begin_refit, predict
from streamproc.learners.boosting.growth import Plan
from streamproc.learners.boosting.tree import Sample, Trees, classify, fit_tree

PLAN = Plan(rounds=10, depth=3, bins=64, l2=1.0)
UNWEIGHTED = np.zeros(0)
CELLS = st.sampled_from([np.nan, 0.0, 1.0, np.nextafter(1, 2), 2.0, 1e308, -1e308, 5e-324])


def new_booster(rows, categorical, classes):
    booster = blank(Booster, plan=PLAN)
    booster = resized(booster, booster.sizes(rows, len(categorical), classes))
    booster.refit.table.categorical[:] = categorical
    return booster


def problem(classes, rows=600, missing=0.0, seed=0):
    """Features with so few values that every booster gives each value a bin."""
    random = np.random.default_rng(seed)
    x = random.integers(0, 8, (rows, 4)).astype(float)
    score = x[:, 0] + x[:, 1] * (x[:, 2] > 3) + random.normal(0, 2, rows)
    y = np.searchsorted(np.quantile(score, np.arange(1, classes) / classes), score)
    x[random.random(x.shape) < missing] = np.nan
    return x, y.astype(np.int32)


def fitted(x, y, weights=UNWEIGHTED, categorical=None, classes=None):
    flags = np.zeros(x.shape[1], bool) if categorical is None else np.array(categorical)
    booster = new_booster(len(y), flags, classes or y.max() + 1)
    begin_refit(booster, x, y, weights, 1)
    advance(booster)
    return booster


def probabilities(booster, x):
    out = np.zeros((len(x), booster.forests.prior.shape[1]), np.float32)
    for row, answer in zip(x, out, strict=True):
        predict(booster.forests, row, answer)
    return out


def tree_answers(x, y, queries, categorical=None):
    flags = np.zeros(x.shape[1], bool) if categorical is None else np.array(categorical)
    trees = blank(Trees, {"tree": 2, "node": len(y), "class": y.max() + 1})
    fit_tree(trees, 1, Sample(x.T.copy(), flags, y), np.arange(len(y), dtype=np.int32))
    return np.array([classify(trees, 1, row) for row in queries])


@pytest.mark.parametrize(
    ("classes", "missing", "weighted"),
    [(2, 0, False), (4, 0, False), (3, 0.1, False), (2, 0, True)],
)
def test_booster_gives_scikit_learns_probabilities(classes, missing, weighted):
    x, y = problem(classes, missing=missing)
    weights = np.random.default_rng(1).uniform(0.5, 3, len(y)) if weighted else None
    reference = HistGradientBoostingClassifier(
        max_iter=10, max_depth=3, min_samples_leaf=1, l2_regularization=1.0
    ).fit(x, y, sample_weight=weights)
    ours = probabilities(fitted(x, y, weights if weighted else UNWEIGHTED), x)
    np.testing.assert_allclose(ours, reference.predict_proba(x), atol=1e-4)


def test_booster_singles_out_common_categories_among_more_than_it_has_bins():
    random = np.random.default_rng(0)
    codes = np.where(random.random(2000) < 0.5, 700, random.integers(0, 1000, 2000))
    x, y = codes[:, None].astype(float), (codes == 700).astype(np.int32)
    answers = probabilities(fitted(x, y, categorical=[True]), np.array([[699.0], [700], [np.nan]]))
    assert answers.argmax(axis=1).tolist() == [0, 1, 0]


def test_class_without_rows_gets_no_probability():
    x, y = problem(2)
    answers = probabilities(fitted(x, 2 * y + 1, classes=5), x)
    np.testing.assert_allclose(answers[:, [1, 3]], probabilities(fitted(x, y), x), atol=1e-6)
    assert not answers[:, [0, 2, 4]].any()


def test_refit_is_spread_evenly_and_takes_over_at_its_last_step():
    x, y = problem(3)
    booster = fitted(x, y)
    old = probabilities(booster, x)
    begin_refit(booster, x, 2 - y, UNWEIGHTED, 17)
    for step in range(1, 18):
        np.testing.assert_array_equal(probabilities(booster, x), old)
        advance(booster)
        assert booster.refit.units_done[0] == pytest.approx(2 * step, abs=1)
    np.testing.assert_allclose(probabilities(booster, x), old[:, ::-1], atol=1e-5)


@pytest.mark.parametrize("stop", [0, 1, 9])
def test_half_done_refit_survives_a_restore_and_a_new_feature_and_class(stop):
    x, y = problem(3)
    booster = new_booster(len(y), np.zeros(4, bool), 3)
    begin_refit(booster, x, y, UNWEIGHTED, 20)
    for _ in range(stop):
        advance(booster)
    booster = restored(blank(Booster, plan=PLAN), copied(stored(booster)))
    booster = resized(booster, booster.sizes(len(y), 5, 4))
    for _ in range(20 - stop):
        advance(booster)
    np.testing.assert_array_equal(probabilities(booster, x)[:, :3], probabilities(fitted(x, y), x))


@settings(max_examples=60)
@given(st.data(), st.integers(1, 30), st.lists(st.booleans(), max_size=3))
def test_any_rows_give_probabilities_and_a_tree_that_recalls_them(data, rows, categorical):
    x = data.draw(arrays(float, (rows, len(categorical)), elements=CELLS))
    y = data.draw(arrays(np.int32, rows, elements=st.integers(0, 3)))
    flags = np.array(categorical, bool)
    answers = probabilities(fitted(x, y, categorical=flags), x)
    np.testing.assert_allclose(answers.sum(axis=1), 1, atol=1e-5)
    for row, answer in zip(x, tree_answers(x, y, x, flags), strict=True):
        alike = [np.array_equal(row, other, equal_nan=True) for other in x]
        votes = np.bincount(y[alike], minlength=4)
        assert votes[answer] == votes.max()


def test_tree_gives_scikit_learns_answers_where_no_splits_tie():
    random = np.random.default_rng(0)
    x, queries = random.normal(size=(100, 1)), random.normal(size=(500, 1))
    y = random.integers(0, 3, 100).astype(np.int32)
    expected = DecisionTreeClassifier().fit(x, y).predict(queries)
    np.testing.assert_array_equal(tree_answers(x, y, queries), expected)


@pytest.mark.parametrize("seed", range(5))
def test_tree_first_splits_where_scikit_learn_does(seed):
    x, y = problem(3, rows=150, missing=0.1, seed=seed)
    trees = blank(Trees, {"tree": 1, "node": 150, "class": 3})
    fit_tree(trees, 0, Sample(x.T.copy(), np.zeros(4, bool), y), np.arange(150, dtype=np.int32))
    reference = DecisionTreeClassifier(max_depth=1).fit(x, y).tree_
    assert trees.splits.feature[0, 0] == reference.feature[0]
    assert trees.splits.threshold[0, 0] == reference.threshold[0]
    assert trees.splits.rule[0, 0] == reference.missing_go_to_left[0]
