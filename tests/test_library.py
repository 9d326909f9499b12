import pickle
from datetime import datetime

import numpy as np
import pytest
from river import checks, evaluate, metrics

import streamproc
from streamproc import MiploscClassifier, Settings, StreamprocError, WaitClassifier, limits
from streamproc.pipeline import Pipeline
from testbed import manual
from tests.batches import answers
from tests.learners.steps import blobs

CLASSIFIERS = {
    "blend": streamproc.BlendClassifier,
    "miplosc": MiploscClassifier,
    "twcdm": streamproc.TwcdmClassifier,
    "wait": WaitClassifier,
}


def messy(rows):
    """Two streams with text, gaps, whole numbers, and a field and a class that come late."""
    x, y = blobs(rows, width=3, spread=2)
    y[: rows // 3] %= 2
    random = np.random.default_rng(0)
    for row, ((a, b, c), label) in enumerate(zip(x.tolist(), y.tolist(), strict=True)):
        features = {"stream": f"s{row % 2}", "b": b, "count": row % 7, "a": a}
        features["mode"] = f"m{(label + random.integers(2)) % 4}"
        if row > rows // 4:
            features["added"] = c
        if random.random() < 0.1:
            features["b"] = "ERR" if row % 2 and row > 10 else None
        yield features, f"class {label}"


def with_delay(model, rows, delay):
    for row, (x, _) in enumerate(rows):
        yield model.predict_proba_one(x)
        if row >= delay:
            model.learn_one(*rows[row - delay])


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_it_passes_every_one_of_rivers_checks(name):
    model = CLASSIFIERS[name]()
    assert not model._unit_test_skips()
    checks.check_estimator(model)


@pytest.mark.parametrize(
    ("name", "balance"), [*((name, False) for name in CLASSIFIERS), ("miplosc", True)]
)
def test_it_gives_the_pipelines_probabilities(name, balance):
    rows, delay, records = list(messy(1200)), 30, []
    for row, (x, _) in enumerate(rows):
        records.append({"id": row, **x})
        if row >= delay:
            records.append((row - delay, rows[row - delay][1]))
    expected = answers(Pipeline(Settings(model=name, seed=3, balance=balance)), records)
    model = CLASSIFIERS[name](seed=3, balance=balance, stream="stream")
    for ours, (_, theirs, _) in zip(with_delay(model, rows, delay), expected, strict=True):
        assert ours == pytest.approx(theirs, abs=1e-6)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_progressive_validation_with_a_delay_joins_every_label(name):
    x, y = blobs(1000)
    rows = [(dict(enumerate(row)), label) for row, label in zip(x, y, strict=True)]
    model = CLASSIFIERS[name]()
    score = evaluate.progressive_val_score(rows, model, metrics.Accuracy(), delay=50)
    assert score.get() > 0.8
    assert not model._waiting.events


def test_a_label_goes_to_the_oldest_equal_row_or_else_to_a_new_one():
    model = WaitClassifier()
    for x in ({"a": 1.0, "b": 2}, {"a": 5.0}, {"b": 2.0, "a": 1, "c": None}):
        model.predict_one(x)
    model.predict_one({"wider": 1.0})
    model.learn_one({"b": 2, "a": 1, "wider": float("nan")}, "ok")
    assert list(model._waiting.events) == [1, 2, 3]
    model.learn_one({"a": 9.0}, "worn")
    assert list(model._waiting.events) == [1, 2, 3]
    assert model.predict_proba_one({"a": 9.0}).keys() == {"ok", "worn"}


def test_rows_that_get_no_label_are_forgotten_but_can_still_be_learned():
    model = WaitClassifier(max_pending=10)
    for row in range(500):
        assert model.predict_one({"a": row}) is None
    assert len(model._waiting.slots) == 10
    assert model._runner.shape.slots < 20
    model.learn_one({"a": 0}, "ok")
    assert model.predict_one({"a": 0}) == "ok"


def test_learning_alone_is_predicting_and_then_learning():
    rows = list(messy(900))
    asked, told = MiploscClassifier(stream="stream"), MiploscClassifier(stream="stream")
    list(with_delay(asked, rows, delay=0))
    for x, y in rows:
        told.learn_one(x, y)
    assert told.predict_proba_one(rows[5][0]) == asked.predict_proba_one(rows[5][0])


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_pickled_model_goes_on_alike(name):
    rows = list(messy(800))
    model = CLASSIFIERS[name](balance=True, stream="stream")
    list(with_delay(model, rows[:500], delay=20))
    copy = pickle.loads(pickle.dumps(model))
    assert list(with_delay(copy, rows[480:], 20)) == list(with_delay(model, rows[480:], 20))


@pytest.mark.parametrize("value", [float("inf"), float("nan"), 10**400, None, "ERR", ""])
def test_what_is_no_number_in_a_numeric_field_is_a_gap(value):
    def answer(x):
        model = WaitClassifier()
        for row in range(20):
            model.learn_one({"a": row, "b": row % 3}, row > 9)
        return model.predict_proba_one(x)

    assert answer({"a": value, "b": 1}) == answer({"b": 1}) != answer({"a": 0, "b": 1})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: WaitClassifier(seed=-1), "`seed` must be a whole number"),
        (lambda: WaitClassifier(max_pending=0), "`max_pending` must be a whole number, 1 or more"),
        (lambda: WaitClassifier(options={"tress": 3}), "nearest is 'models.wait.trees'"),
        (lambda: WaitClassifier().learn_one({"a": 1}, None), "the label is missing"),
        (lambda: WaitClassifier().learn_one({"a": 1}, float("nan")), "the label is missing"),
        (lambda: WaitClassifier().predict_one({"at": datetime.min}), "'at' holds a datetime"),
        (lambda: WaitClassifier().predict_one(dict.fromkeys(range(5000), 1)), "4096 features"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(StreamprocError, match=message):
        call()


def test_it_goes_on_after_refusing_a_class_past_the_limit():
    model = WaitClassifier()
    for label in range(limits.CLASSES):
        model.learn_one({"a": label}, label)
    with pytest.raises(StreamprocError, match="past the limit of 256 classes"):
        model.learn_one({"a": 1}, "one more")
    assert len(model.predict_proba_one({"a": 1})) == limits.CLASSES


def test_the_manuals_examples_run():
    names = {}
    exec("\n".join(manual.blocks((manual.DOCS / "library.md").read_text(), "python")), names)
    assert names["score"].get() > 0.8
    assert names["result"].accuracy > names["result"].majority_accuracy + 0.1
    assert names["probabilities"] == {"worn": 1.0}


def test_a_mistyped_stream_field_is_refused():
    with pytest.raises(StreamprocError, match="'machin'; the nearest is 'machine'"):
        WaitClassifier(stream="machin").predict_one({"machine": "p1", "x": 1})
