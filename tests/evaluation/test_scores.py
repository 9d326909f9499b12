import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from streamproc.evaluation.scores import Scores

PAIRS = st.lists(st.tuples(st.integers(0, 3), st.integers(-1, 4)), min_size=1, max_size=60)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=40)
@given(PAIRS, st.integers(1, 5))
def test_scores_agree_with_scikit_learn_and_null_is_wrong(pairs, parts):
    truth, predicted = np.array(pairs, np.int32).T
    scores = Scores()
    for part in np.array_split(np.arange(len(truth)), parts):
        scores.add(truth[part], predicted[part])

    classes = sorted({*truth, *predicted} - {-1})
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert scores.balanced_accuracy == pytest.approx(
        metrics.balanced_accuracy_score(truth, predicted)
    )
    assert scores.macro_f1 == pytest.approx(
        metrics.f1_score(truth, predicted, labels=classes, average="macro", zero_division=0)
    )
    precision, recall, _, events = metrics.precision_recall_fscore_support(
        truth, predicted, labels=range(5), zero_division=np.nan
    )
    ours = [
        (each.precision, each.recall, each.events) for each in scores.by_class("abcde").values()
    ]
    np.testing.assert_allclose(np.array(ours, float).T, [precision, recall, events])
    confusion = metrics.confusion_matrix(truth, predicted, labels=[0, 1, 2, 3, 4, -1])
    assert scores.confusion(5).tolist() == confusion[:5].tolist()


def test_figures_of_no_rows_are_undefined():
    scores = Scores()
    assert (scores.accuracy, scores.balanced_accuracy, scores.macro_f1) == (None, None, None)


def test_calibration_error_weighs_each_bin_by_its_rows():
    scores = Scores()
    confidence = np.float32([0.95, 0.95, 0.95, 0.95, 0.55, 0])
    scores.add(np.zeros(6, np.int32), np.int32([0, 0, 0, 1, 0, -1]), confidence)
    assert scores.calibration_error == pytest.approx((4 * 0.2 + 0.45) / 5)


@pytest.mark.parametrize("size", [1, 14, 801, 30_000])
def test_accuracy_over_time_covers_every_row_in_few_points(size):
    right = np.random.default_rng(0).random(size) < np.linspace(0, 1, size)
    scores = Scores()
    for part in np.array_split(right, 7):
        scores.add(np.ones(len(part), np.int32), part.astype(np.int32))
    ends, shares = scores.over_time()
    assert (ends[-1], len(ends) <= 80) == (size, True)
    assert shares == pytest.approx([part.mean() for part in np.split(right, ends[:-1])])
