import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier

from benchmarks.twcdm import reference, region
from streamproc import learners
from streamproc.arrays import copied
from streamproc.axes import blank
from streamproc.errors import StreamprocError
from streamproc.learners.twcdm.warping import Warping, drift_region
from streamproc.steps import Shape
from tests.learners.steps import accuracy, blobs, delayed, drive


def rows(streams, contrary, seed=0):
    """One concept, with its classes swapped in the `contrary` rows."""
    x = np.random.default_rng(seed).normal(size=(len(streams), 2))
    return x, ((x[:, 0] + x[:, 1] / 4 > 0) ^ contrary).astype(int)


def steps_of(streams, x, y, delay=0):
    steps = delayed(x, y, delay, streams=len(y))
    return steps._replace(stream=streams.astype(np.int32)[steps.stream])


def run(streams, x, y, delay=0, **options):
    learner = learners.create("twcdm", options)
    return learner, drive(learner, steps_of(streams, x, y, delay))


def figures(learner):
    return {figure.name.removeprefix("twcdm_"): figure.value for figure in learner.figures()}


def two_streams(count=3000):
    """The second stream parts from the first a third of the way through."""
    streams = np.arange(count) % 2
    return streams, *rows(streams, (streams == 1) & (np.arange(count) > count // 3))


@given(st.integers(0, 2**32), st.integers(2, 60))
def test_drift_region_is_the_one_on_dtaidistances_path(seed, length):
    own, other = np.random.default_rng(seed).random((2, length), np.float32)
    found = np.zeros(length, np.int32)
    size = drift_region(blank(Warping, {"point": length}), own, other, found)
    assert found[:size][::-1].tolist() == region(own.astype(float), other.astype(float))


def test_equal_curves_have_no_drift_region():
    curve = np.ones(100, np.float32)
    assert drift_region(blank(Warping, {"point": 100}), curve, curve, np.zeros(100, np.int32)) == 0


def test_it_is_as_accurate_as_the_same_method_on_scikit_learn():
    streams, x, y = two_streams()
    served = reference(np.stack([x[::2], x[1::2]]), np.stack([y[::2], y[1::2]])).T.ravel()
    _, answers = run(streams, x, y)
    assert np.mean((answers.argmax(axis=1) == served)[200:]) > 0.85
    assert accuracy(answers, y, since=200) > np.mean((served == y)[200:]) - 0.01


@pytest.mark.parametrize("delay", [0, 300])
def test_streams_that_disagree_are_served_far_better_than_by_retraining(delay, caplog):
    streams, x, y = two_streams(5000)
    learner, answers = run(streams, x, y, delay)
    _, retrained = run(streams, x, y, delay, variant="retrain")
    assert accuracy(answers, y, since=3000) > 0.8 > 0.6 > accuracy(retrained, y, since=3000)
    assert figures(learner)["augmented_streams"] == figures(learner)["streams"] == 2
    assert figures(learner)["region_rows_total"] > 0
    assert "only one stream" not in caplog.text


def test_one_stream_is_plain_retraining_and_says_so_once(caplog):
    _, x, y = two_streams()
    streams = np.zeros(len(y))
    learner = learners.create("twcdm", {"variant": "augmented"})
    answers = drive(learner, steps_of(streams, x, y), cuts=range(0, 6000, 500))
    assert caplog.text.count("only one stream") == 1
    np.testing.assert_array_equal(answers, run(streams, x, y, variant="retrain")[1])
    assert figures(learner)["streams"] == 1
    assert figures(learner)["augmented_streams"] == figures(learner)["region_rows_total"] == 0


def test_baseline_keeps_its_first_model_while_retraining_follows_a_drift():
    streams = np.arange(2000) % 2
    x, y = rows(streams, np.arange(2000) >= 1000)
    assert accuracy(run(streams, x, y, variant="baseline")[1], y, since=1400) < 0.1
    assert accuracy(run(streams, x, y, variant="retrain")[1], y, since=1400) > 0.9


def test_tree_that_does_not_pay_is_served_only_by_the_augmented_variant():
    streams = np.arange(4000) % 2
    x, y = rows(streams, np.random.default_rng(1).random(4000) < 0.15)
    selective, always = (
        accuracy(run(streams, x, y, variant=variant, tree_weight=5)[1], y, since=400)
        for variant in ("selective", "augmented")
    )
    assert selective > always + 0.04


def test_without_warping_trees_are_fitted_on_whole_chunks():
    streams, x, y = two_streams()
    x = x[:, :1]
    learner, answers = run(streams, x, y, warping=False, variant="augmented", tree_weight=100)
    assert figures(learner)["region_rows_total"] == 0
    # With one feature no splits tie, and at this weight the tree alone decides.
    last_chunk, next_chunk = slice(2601, 2800, 2), slice(2801, 3000, 2)
    tree = DecisionTreeClassifier().fit(x[last_chunk], y[last_chunk])
    np.testing.assert_array_equal(answers[next_chunk].argmax(axis=1), tree.predict(x[next_chunk]))


def test_drift_degrades_one_chunk_of_each_stream():
    streams = np.arange(3000) % 2
    x = np.random.default_rng(0).choice([-1.0, 1.0], (3000, 1))
    y = ((x[:, 0] > 0) ^ (np.arange(3000) >= 2000)).astype(int)
    assert figures(run(streams[:2000], x[:2000], y[:2000])[0])["degraded_chunks_total"] == 0
    assert figures(run(streams, x, y)[0])["degraded_chunks_total"] == 2


@pytest.mark.parametrize(
    "streams",
    [
        (np.arange(8000) % 10 == 0).astype(int),
        np.arange(8000) // 150 % 2,
        np.where(np.arange(8000) < 3000, 0, np.arange(8000) % 2),
        np.random.default_rng(0).integers(8, size=8000),
        np.arange(8000) % 16,
    ],
    ids=["slow", "in bursts", "late", "one of eight", "one of sixteen"],
)
def test_odd_stream_gets_its_own_tree_whatever_its_pace(streams):
    x, y = rows(streams, streams == 1)
    _, answers = run(streams, x, y)
    odd = (streams == 1) & (np.arange(len(y)) > 5000)
    assert accuracy(answers[odd], y[odd]) > 0.8


def test_silent_stream_holds_up_nothing_and_leaves_the_count():
    streams = np.where(np.arange(13_000) < 500, np.arange(13_000) % 2, 0)
    x, y = rows(streams, np.arange(13_000) > 1000)
    learner, answers = run(streams, x, y)
    assert accuracy(answers[:2500], y[:2500], since=1500) > 0.9
    assert figures(learner)["streams"] == 1


def test_streams_that_outnumber_the_seats_do_not_unseat_each_other():
    streams = np.arange(4000) % 6
    x, y = rows(streams, streams == 1)
    learner, answers = run(streams, x, y, max_streams=2)
    assert figures(learner)["seated_streams"] == 2
    assert accuracy(answers, y, since=2000) > 0.9


def test_busy_newcomer_takes_a_silent_streams_seat_and_not_its_rows():
    streams = np.arange(4000) % 2 + np.where(np.arange(4000) < 1000, 0, 2)
    x, y = rows(streams, streams % 3 == 0)
    _, answers = run(streams, x, y, max_streams=2)
    assert accuracy(answers, y, since=2500) > 0.8


def test_hundred_thousand_streams_that_never_fill_a_chunk_are_served_in_bounded_state():
    streams = np.arange(110_000) % 100_000
    x, y = rows(streams, False)
    learner, answers = run(streams, x, y)
    assert accuracy(answers, y, since=1000) > 0.95
    assert sum(array.nbytes for array in learner.state().values()) < 16 * 2**20


def test_many_streams_of_wide_rows_get_fewer_seats_and_not_more_memory():
    learner = learners.create("twcdm")
    learner.grow(Shape(np.zeros(2000, np.bool_), classes=2, streams=100_000, slots=1))
    assert sum(array.nbytes for array in learner.state().values()) < 256 * 2**20


def test_seats_lost_to_new_features_change_nothing_across_cuts_and_a_restore(monkeypatch):
    monkeypatch.setattr("streamproc.learners.twcdm.chunks._MOST_CELLS", 600)
    streams = np.arange(6000) % 6
    x, y = rows(streams, streams == 1)
    x[:2100, 1] = np.nan
    steps = steps_of(streams, x, y, delay=30)
    first, second, whole = (learners.create("twcdm") for _ in range(3))
    expected = drive(whole, steps)
    answers = [drive(first, steps, stop=4000)]
    assert figures(first)["seated_streams"] == 6
    answers.append(drive(first, steps, start=4000, stop=4500, reserve=50))
    second.restore(copied(first.state()), first.shape)
    answers.append(drive(second, steps, start=4500, cuts=[7000]))
    np.testing.assert_array_equal(np.concatenate(answers), expected)
    assert figures(second)["seated_streams"] == 3
    assert accuracy(expected, y, since=4000) > 0.9


def test_streams_that_name_five_classes_differently_are_told_apart():
    streams = np.arange(6000) % 3
    x, y = blobs(6000, classes=5, spread=0.5)
    y = (y + streams) % 5
    answers, retrained = (
        run(streams, x, y, delay=100, variant=variant)[1] for variant in ("selective", "retrain")
    )
    assert accuracy(answers, y, since=2000) > 0.75 > 0.4 > accuracy(retrained, y, since=2000)


def test_state_saved_at_any_step_of_a_refit_goes_on_alike():
    steps = steps_of(*two_streams(900))
    expected = drive(learners.create("twcdm"), steps)
    learner = learners.create("twcdm")
    answers = [drive(learner, steps, stop=1195)]
    for start, stop in [*((step, step + 1) for step in range(1195, 1215)), (1215, None)]:
        state, shape, learner = copied(learner.state()), learner.shape, learners.create("twcdm")
        learner.restore(state, shape)
        answers.append(drive(learner, steps, start=start, stop=stop))
    np.testing.assert_array_equal(np.concatenate(answers), expected)


@pytest.mark.parametrize(
    "options",
    [{"chunk": 5000}, {"tree_weight": float("nan")}, {"variant": "al"}, {"max_streams": 0}],
)
def test_bad_option_is_refused_by_name(options):
    with pytest.raises(StreamprocError, match=f"models.twcdm.{next(iter(options))}"):
        learners.create("twcdm", options)
