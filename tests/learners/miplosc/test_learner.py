"""What the two mechanisms do for the whole learner."""

import numpy as np
import pytest

from streamproc import learners
from streamproc.errors import StreamprocError
from streamproc.learners.miplosc.stage import MOST_CREDIT
from streamproc.steps import PREDICT
from tests.learners.steps import accuracy, blobs, delayed, drive, take


def circling(rows, seed=0):
    """Two classes on opposite sides of a circle, which turns once in 20,000 rows."""
    random = np.random.default_rng(seed)
    y = np.arange(rows) % 2
    angle = np.pi * (y + np.arange(rows) / 10_000)
    return np.column_stack([np.cos(angle), np.sin(angle)]) + random.normal(0, 0.5, (rows, 2)), y


def figures(learner):
    return {
        " ".join([figure.name, *(value for _, value in figure.labels)]): figure.value
        for figure in learner.figures()
    }


def test_it_follows_a_drift_better_than_waiting_does():
    x, y = circling(20_000)
    steps = delayed(x, y, delay=1000, warmup=500)
    scores = {
        name: accuracy(drive(learners.create(name), steps), y, since=500)
        for name in ("wait", "wait-ipl", "wait-osc", "miplosc")
    }
    for ablation in ("wait-ipl", "wait-osc"):
        assert scores["wait"] + 0.02 < scores[ablation] < scores["miplosc"]


@pytest.mark.parametrize(
    ("name", "pseudo_labels", "corrections"),
    [("miplosc", True, True), ("wait-ipl", True, False), ("wait-osc", False, True)],
)
def test_each_mechanism_fires_only_where_it_is_on(name, pseudo_labels, corrections):
    learner = learners.create(name)
    drive(learner, delayed(*circling(3000)))
    counts = figures(learner)
    assert (counts["pseudo_labels_total"] > 300) == pseudo_labels
    assert (counts["pseudo_labels_total"] > 0) == pseudo_labels
    assert (counts["synthetic_points_total"] > counts["mismatches_total"] > 0) == corrections


def test_each_pseudo_label_is_checked_once_and_most_are_right():
    learner = learners.create("miplosc")
    drive(learner, delayed(*circling(3000)))
    counts = figures(learner)
    right, wrong = (counts[f"pseudo_labels_checked_total {each}"] for each in ("right", "wrong"))
    assert right + wrong == counts["pseudo_labels_total"]
    assert right > 10 * wrong > 0


def test_while_it_warms_up_it_is_wait_and_says_so():
    steps, learner = delayed(*circling(400), delay=0), learners.create("miplosc")
    waited = drive(learners.create("wait"), steps, stop=598)
    np.testing.assert_array_equal(drive(learner, steps, stop=598), waited)
    assert figures(learner)["warming_up"] == 1
    drive(learner, steps, start=598)
    assert figures(learner)["warming_up"] == 0


@pytest.mark.parametrize("share", [0, 0.02])
def test_when_labels_stop_or_grow_rare_so_do_pseudo_labels(share):
    steps, learner = delayed(*blobs(20_000)), learners.create("miplosc")
    comes = np.random.default_rng(0).random(len(steps.label)) < share
    comes[:10_000] = True
    steps = take(steps, (steps.label == PREDICT) | comes)
    drive(learner, steps, stop=10_000)
    before = figures(learner)["pseudo_labels_total"]
    drive(learner, steps, start=10_000)
    since = figures(learner)["pseudo_labels_total"] - before
    assert since == pytest.approx(MOST_CREDIT + np.sum(steps.label[10_000:] != PREDICT), abs=3)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("miplosk", {}, "unknown model 'miplosk'; the nearest is 'miplosc'"),
        ("miplosc", {"neighbors": 5}, "the nearest is 'models.miplosc.neighbours'"),
        ("miplosc", {"trees": 0}, "setting 'models.miplosc.trees'"),
    ],
)
def test_a_wrong_setting_is_named(name, options, message):
    with pytest.raises(StreamprocError, match=message):
        learners.create(name, options)
