"""The promises that every learner keeps."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamproc import learners
from streamproc.arrays import copied
from streamproc.steps import PREDICT, Kept, Shape
from tests.learners.steps import accuracy, blobs, delayed, drive, take

PLUGINS = {
    "river": {"plugin": "river.tree.HoeffdingTreeClassifier", "params": {"grace_period": 50}},
    "river-staged": {
        "plugin": "river.naive_bayes.GaussianNB",
        "pseudo_labels": True,
        "corrections": True,
    },
    "sklearn": {"plugin": "sklearn.linear_model.SGDClassifier", "params": {"loss": "log_loss"}},
}
TEXT = (2,)


@pytest.fixture(scope="module", params=[*learners.BUILT_IN, *PLUGINS])
def name(request):
    return request.param


@pytest.fixture(scope="module", params=learners.BUILT_IN)
def built_in(request):
    return request.param


def new(name):
    return learners.create(name, PLUGINS.get(name), seed=1)


def messy(rows):
    """Three streams with gaps, a text column, a drift, and a column and a class that come late."""
    x, y = blobs(rows, width=5, classes=4)
    random = np.random.default_rng(1)
    y[: rows // 3] %= 3
    y[rows // 2 :] = (y[rows // 2 :] + 1) % 4
    x[:, TEXT[0]] = (y + random.integers(2, size=rows)) % 5
    x[random.random(x.shape) < 0.05] = np.nan
    x[: rows // 4, -1] = np.nan
    return delayed(x, y, streams=3)


@pytest.fixture(scope="module")
def steps(name):
    # Long enough for every built-in learner's refits. Plug-ins run in Python, so they get fewer.
    return messy(600 if name in PLUGINS else 5000)


@pytest.fixture(scope="module")
def expected(name, steps):
    return drive(new(name), steps, categorical=TEXT)


def size(learner):
    return sum(array.nbytes for array in learner.state().values())


def test_probabilities_sum_to_one(expected):
    assert expected.min() >= 0
    np.testing.assert_allclose(expected[1:].sum(axis=1), 1, atol=1e-4)


@settings(max_examples=3)
@given(seed=st.integers(0, 2**32), reserve=st.integers(1, 300))
def test_batch_cuts_and_reserves_change_nothing(name, steps, expected, seed, reserve):
    cuts = np.random.default_rng(seed).integers(len(steps.label), size=60)
    answers = drive(new(name), steps, cuts=[*cuts, *cuts + 1], reserve=reserve, categorical=TEXT)
    np.testing.assert_array_equal(answers, expected)


def test_restored_state_goes_on_bit_for_bit(name, steps, expected):
    edges = [0, 1, 7, *np.linspace(150, len(steps.label), 9).astype(int)]
    learner, answers = new(name), []
    for start, stop in pairwise(edges):
        state, shape = copied(learner.state()), learner.shape
        learner = learners.create(name, PLUGINS.get(name), seed=2)
        learner.restore(state, shape)
        answers.append(drive(learner, steps, start=start, stop=stop, categorical=TEXT))
    np.testing.assert_array_equal(np.concatenate(answers), expected)


def test_later_rows_and_unreleased_labels_change_no_earlier_prediction(name, steps, expected):
    cut = len(steps.label) * 3 // 4
    label, x = steps.label.copy(), steps.x.copy()
    label[cut:] = np.where(label[cut:] == PREDICT, PREDICT, 0)
    x[cut:, :2] += 100
    answers = drive(new(name), steps._replace(label=label, x=x), categorical=TEXT)
    earlier = np.sum(label[:cut] == PREDICT)
    np.testing.assert_array_equal(answers[:earlier], expected[:earlier])
    assert not np.array_equal(answers[earlier:], expected[earlier:])


def test_narrowing_forgets_junk_and_keeps_what_was_learned(name):
    """Junk columns, classes, streams and slots lie between the real ones."""
    rows = 600 if name in PLUGINS else 2500
    x, y = blobs(rows + 200, width=3, classes=3, spread=0.7)
    x[:, 2] = y % 2
    wide, junk = np.full((rows, 7), np.nan), np.arange(rows) % 50 == 20
    wide[:, [1, 3, 6]] = x[:rows]
    wide[np.ix_(junk, [0, 2, 4, 5])] = 1
    steps = delayed(
        wide, np.where(junk, 1 + np.arange(rows) // 50 % 2 * 2, 2 * y[:rows]), streams=2
    )
    learner = new(name)
    learner.grow(Shape(np.isin(np.arange(7), (2, 6)), 5, 4, 102))
    learner.run(steps._replace(stream=1 + 2 * steps.stream, slot=2 * steps.slot))
    learner.narrow(Kept(*map(np.array, ([1, 3, 6], [0, 2, 4], [1, 3], range(0, 102, 2)))))

    state, shape, learner = copied(learner.state()), learner.shape, new(name)
    learner.restore(state, shape)
    assert shape[1:] == (3, 2, 51)
    later = delayed(x[rows:], y[rows:], warmup=0, streams=2)
    clean = new(name)
    drive(clean, delayed(x[:rows], y[:rows], streams=2), categorical=TEXT)
    narrowed, expected = (
        accuracy(each.run(later)[:50], y[rows:][:50]) for each in (learner, clean)
    )
    assert narrowed > max(expected - 0.05, 0.8)


def test_footprint_is_no_less_than_the_state(built_in):
    learner = new(built_in)
    drive(learner, messy(600), categorical=TEXT)
    assert size(learner) <= learner.footprint(learner.shape)


def test_built_in_state_is_plain_numbers(built_in):
    learner = new(built_in)
    drive(learner, messy(600), categorical=TEXT)
    for key, array in learner.state().items():
        assert array.dtype.kind in "biuf", key
        assert "pickle" not in key


def test_memory_stops_growing(built_in):
    random = np.random.default_rng(0)
    x = random.random((40_000, 2))
    steps = delayed(x, (x.sum(axis=1) * 4).astype(int) % 2)
    learner = new(built_in)
    drive(learner, steps, stop=40_000)
    halfway = size(learner)
    drive(learner, steps, start=40_000)
    assert size(learner) <= max(1.1 * halfway, 4 * 2**20)


def test_it_learns(name):
    x, y = blobs(800)
    assert accuracy(drive(new(name), delayed(x, y)), y, since=400) > 0.85


def test_it_predicts_before_any_label(name):
    steps = delayed(*blobs(20))
    assert drive(new(name), take(steps, steps.label == PREDICT)).shape == (20, 0)


def test_it_takes_an_empty_batch(name):
    learner = new(name)
    learner.grow(Shape(np.zeros(4, np.bool_), 2, 1, 1))
    assert learner.run(take(delayed(*blobs(5)), slice(0))).shape == (0, 2)


def test_without_features_it_predicts_the_common_class(name):
    y = (np.arange(700) % 5 > 0).astype(int)
    answers = drive(new(name), delayed(np.zeros((700, 0)), y))
    assert np.mean(answers[400:].argmax(axis=1)) > 0.9


def test_one_class_is_certain(name):
    answers = drive(new(name), delayed(*blobs(700, classes=1)))
    np.testing.assert_allclose(answers[1:], 1, atol=1e-5)


def test_a_late_class_is_learned(name):
    x, y = blobs(2000, spread=0.5)
    keep = (y < 2) | (np.arange(len(y)) > 700)
    x, y = x[keep], y[keep]
    assert accuracy(drive(new(name), delayed(x, y)), y, since=-300) > 0.9


def test_a_late_column_is_used(name):
    x, y = blobs(2000, width=2, classes=2)
    x[:, 0] = np.random.default_rng(1).normal(size=len(y))
    x[:, 1] = np.where(np.arange(len(y)) < 400, np.nan, x[:, 0] / 10 + y)
    assert accuracy(drive(new(name), delayed(x, y)), y, since=-300) > 0.9


def test_categories_are_not_taken_for_amounts(built_in):
    codes = np.random.default_rng(0).integers(12, size=4000)
    answers = drive(new(built_in), delayed(codes[:, None], codes % 2), categorical=[0])
    assert accuracy(answers, codes % 2, since=-500) > 0.9


def test_missing_values_and_constant_columns_do_little_harm(name):
    x, y = blobs(1000, width=8, spread=0.5)
    x[np.random.default_rng(0).random(x.shape) < 0.05] = np.nan
    x[:, 0] = 7
    assert accuracy(drive(new(name), delayed(x, y)), y, since=500) > 0.85


@pytest.mark.parametrize(
    ("row", "spike"), [(0, 1e308), (2, 4294967284), (700, -1e308), (900, 4294967284)]
)
def test_one_spike_costs_under_half_a_point(built_in, row, spike):
    x, y = blobs(5000, width=2, classes=2)
    x[:, 0] = np.random.default_rng(1).normal(size=len(y)) + 4 * y
    x[:, 1] = np.random.default_rng(2).normal(size=len(y))
    clean = accuracy(drive(new(built_in), delayed(x, y)), y, since=1000)
    x[row, 0] = spike
    assert accuracy(drive(new(built_in), delayed(x, y)), y, since=1000) > clean - 0.005


def test_a_corrected_label_is_learned(name):
    x, y = blobs(600, classes=2, spread=0.5)
    right = delayed(x, y)
    mistaken = (right.label != PREDICT) & (np.arange(len(right.label)) > 100)
    wrong = right._replace(label=np.where(mistaken, 1 - right.label, right.label))
    mended = take(wrong, np.repeat(np.arange(len(mistaken)), 1 + mistaken))
    mended.label[np.cumsum(1 + mistaken) - 1] = right.label

    def belief_in_the_truth(steps):
        return drive(new(name), steps)[np.arange(len(y)), y][300:].mean()

    assert belief_in_the_truth(mended) > belief_in_the_truth(wrong) + 0.1


def test_wide_rows_and_many_classes_fit_in_memory(built_in):
    x, y = blobs(500, width=2000, classes=100)
    learner = new(built_in)
    learner.grow(Shape(np.zeros(2000, np.bool_), 100, 1, 51))
    answers = learner.run(delayed(x, y))
    np.testing.assert_allclose(answers.sum(axis=1), 1, atol=1e-4)
    assert size(learner) < 512 * 2**20


def test_many_streams_are_cheap(built_in):
    x, y = blobs(1500)
    steps = delayed(x, y, streams=1500)
    learner = new(built_in)
    answers = drive(learner, steps._replace(stream=steps.stream * 67))
    assert accuracy(answers, y, since=1000) > 0.85
    assert size(learner) < 64 * 2**20


def test_figures_are_finite_and_distinct(name):
    learner = new(name)
    drive(learner, messy(300), categorical=TEXT)
    figures = learner.figures()
    assert np.isfinite([figure.value for figure in figures]).all()
    assert len({(figure.name, figure.labels) for figure in figures}) == len(figures)
