import json
import pickle
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pydantic import SecretStr
from river import base, linear_model, naive_bayes, preprocessing
from sklearn.linear_model import SGDClassifier
from typer.testing import CliRunner

from streamproc import learners, snapshot
from streamproc.cli import app
from streamproc.config import Settings
from streamproc.errors import StreamprocError
from streamproc.learners.miplosc.learner import MiploscOptions
from streamproc.learners.plugin.learner import PluginOptions
from streamproc.pipeline import Pipeline
from streamproc.steps import NOTHING, PREDICT
from streamproc.warming import warm_up
from testbed import manual
from tests.batches import answers, learnable
from tests.learners.steps import accuracy, blobs, delayed, drive

TREE = {"plugin": "river.tree.HoeffdingTreeClassifier"}
LOGISTIC = {"plugin": "river.linear_model.LogisticRegression"}


def examples(language):
    return manual.blocks((manual.DOCS / "plugins.md").read_text(), language)


class Recorder(base.Classifier):
    _multiclass = True

    def __init__(self):
        self.taught = []

    def learn_one(self, x, y):
        self.taught.append((x, y))

    def predict_proba_one(self, x):
        return {0: float("nan")}


class Unpicklable(Recorder):
    def __init__(self):
        self.hook = lambda: None


def pipeline_of_rivers():
    return preprocessing.MinMaxScaler() | naive_bayes.GaussianNB()


@pytest.fixture(autouse=True)
def my_models(monkeypatch):
    monkeypatch.setitem(sys.modules, "my_models", SimpleNamespace(**globals()))


def new(seed=0, **options):
    return learners.create("mine", options, seed)


@pytest.mark.parametrize(
    "options",
    [
        TREE,
        LOGISTIC,
        {"plugin": "river.forest.ARFClassifier", "params": {"n_models": 2}},
        {"plugin": "river.ensemble.VotingClassifier", "params": {"models": [TREE, LOGISTIC]}},
        {"plugin": "river.naive_bayes.MultinomialNB", "standardise": False},
        {"plugin": "my_models.pipeline_of_rivers"},
        {"plugin": "sklearn.linear_model.Perceptron"},
        {"plugin": "sklearn.naive_bayes.MultinomialNB", "standardise": False},
    ],
    ids=lambda options: options["plugin"],
)
def test_each_kind_of_model_learns_from_numbers_and_text(options):
    x, y = blobs(400, classes=2)
    x = np.column_stack([abs(x), y ^ (np.arange(400) % 41 == 7)])
    assert accuracy(drive(new(**options), delayed(x, y), categorical=[4]), y, since=200) > 0.9


def test_alone_a_river_model_answers_as_if_called_directly():
    steps = delayed(*blobs(300, width=2, classes=2))
    steps = steps._replace(x=steps.x.astype(np.float32).astype(float))
    model, expected = linear_model.LogisticRegression(), []
    for label, (x0, x1) in zip(steps.label, steps.x.tolist(), strict=True):
        if label == PREDICT:
            expected.append(model.predict_proba_one({"x0": x0, "x1": x1})[True])
        else:
            model.learn_one({"x0": x0, "x1": x1}, bool(label))
    ours = drive(new(**LOGISTIC, standardise=False), steps)
    np.testing.assert_allclose(ours[2:, 1], expected[2:], atol=1e-6)


def test_scikit_learn_is_taught_each_label_once_and_in_order():
    x, y = blobs(330, width=2, classes=2)
    x = x.astype(np.float32).astype(float)
    learner = new(seed=5, plugin="sklearn.linear_model.SGDClassifier", standardise=False)
    drive(learner, delayed(x, y))
    model = SGDClassifier(random_state=5)
    for start in range(0, 320, 32):
        model.partial_fit(x[start : start + 32], y[start : start + 32], classes=[0, 1])
    np.testing.assert_array_equal(learner.classifier.model.coef_, model.coef_)


@pytest.mark.parametrize("staged", [False, True])
def test_behind_the_stage_it_is_also_taught_what_the_stage_adds(staged):
    learner = new(plugin="my_models.Recorder", pseudo_labels=staged, corrections=staged)
    drive(learner, delayed(*blobs(800, width=2)))
    counts = {figure.name: figure.value for figure in learner.figures()}
    added = [counts.get(name, 0) for name in ("pseudo_labels_total", "synthetic_points_total")]
    assert all(added) == staged
    assert len(learner.classifier.model.taught) == 800 + sum(added)


def test_without_a_usable_answer_the_classes_shares_are_served():
    y = (np.arange(400) % 4 == 1).astype(int)
    served = drive(new(plugin="my_models.Recorder"), delayed(np.zeros((400, 1)), y))
    np.testing.assert_allclose(served[-1], [0.75, 0.25], atol=0.01)


def test_the_apps_seed_is_used_unless_the_params_give_one():
    forest = "river.forest.ARFClassifier"
    assert new(seed=7, plugin=forest).classifier.model.seed == 7
    assert new(seed=7, plugin=forest, params={"seed": 1}).classifier.model.seed == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"plugin": "rivr.tree.Tree"}, "cannot import the plug-in rivr.tree.Tree: .*PYTHONPATH"),
        ({"plugin": "river.tree.Tree"}, "cannot import the plug-in river.tree.Tree"),
        ({"plugin": "not a name"}, "cannot import"),
        ({"plugin": "river.tree"}, "not a class or a function"),
        ({"plugin": "river.linear_model.LinearRegression"}, "neither a River classifier"),
        ({"plugin": "sklearn.linear_model.SGDRegressor"}, "neither a River classifier"),
        ({"plugin": "sklearn.tree.DecisionTreeClassifier"}, "with `partial_fit`"),
        ({"plugin": "my_models.Unpicklable"}, "cannot be stored: .*`pickle`"),
        ({**TREE, "params": {"depth": 3}}, "refuses its `params`: .*'depth'"),
        (
            {"plugin": "sklearn.linear_model.SGDClassifier", "params": {"loss": "logloss"}},
            "refuses its `params`: .*'loss'",
        ),
        ({**TREE, "params": {"splitter": {**TREE, "depth": 3}}}, "under its own `params`"),
        ({**TREE, "grace_period": 3}, "unknown setting 'models.mine.grace_period'"),
        ({**TREE, "pseudo_labels": True, "standardise": False}, "need `standardise` on"),
    ],
)
def test_a_mistake_is_named_at_the_start(options, message):
    with pytest.raises(StreamprocError, match=message):
        new(**options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (LOGISTIC, "only two classes.*OneVsRestClassifier"),
        ({"plugin": "sklearn.naive_bayes.MultinomialNB"}, "Negative.*`standardise = false`"),
    ],
)
def test_a_model_that_cannot_take_the_data_says_what_to_do(options, message):
    with pytest.raises(StreamprocError, match=message):
        drive(new(**options), delayed(*blobs(100)))


def test_a_pickle_that_no_longer_loads_names_the_way_out():
    gone = np.frombuffer(b"cmy_models\nRenamed\n.", np.uint8)
    with pytest.raises(StreamprocError, match=r"cannot be loaded.*Install the version"):
        new(**TREE).restore(new(**TREE).state() | {"classifier.pickle": gone}, NOTHING)


def test_nothing_is_unpickled_without_a_verified_signature(monkeypatch):
    pipeline = Pipeline(Settings(model="mine", models={"mine": TREE}))
    answers(pipeline, learnable(0, 50))
    stored, loads, unpickled = snapshot.dumps(pipeline.state(), SecretStr("ours")), pickle.loads, []
    monkeypatch.setattr(pickle, "loads", lambda data: unpickled.append(data) or loads(data))
    for data, key in [(stored, None), (stored, "theirs"), (stored[:-32], "ours")]:
        with pytest.raises(StreamprocError, match="signing_key"):
            Pipeline.restored(snapshot.loads(data, key and SecretStr(key)))
    assert not unpickled
    restored = Pipeline.restored(snapshot.loads(stored, SecretStr("ours")))
    assert unpickled
    assert answers(restored, learnable(50, 80)) == answers(pipeline, learnable(50, 80))


@pytest.mark.parametrize(
    "settings", examples("toml"), ids=lambda text: tomllib.loads(text)["model"]
)
def test_the_manuals_settings_work_in_evaluate(settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("streamproc.toml").write_text(settings)
    np.savetxt("rows.csv", np.column_stack(blobs(700)), "%g", ",", header="a,b,c,d,y", comments="")
    done = CliRunner().invoke(app, "evaluate rows.csv --delay 50 --json", catch_exceptions=False)
    figures = json.loads(done.stdout)
    assert figures["model"] == tomllib.loads(settings)["model"]
    assert figures["accuracy"] > 0.8


def test_a_plugin_is_not_tried_on_the_made_up_rows_that_compile_the_kernels():
    counts_only = {"plugin": "sklearn.naive_bayes.MultinomialNB", "standardise": False}
    settings = Settings(model="mine", models={"mine": counts_only})
    warm_up(settings)
    assert answers(Pipeline(settings), [{"id": 1, "a": 2}, (1, "ok"), {"id": 2}])[-1][0] == "ok"


def test_the_manuals_built_in_learner_runs_and_is_recovered(tmp_path, monkeypatch):
    (tmp_path / "recent.py").write_text(examples("python")[0])
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(learners.BUILT_IN, "recent", learners.Recipe("recent:Recent"))
    pipeline = Pipeline(Settings(model="recent", models={"recent": {"keep": 0.5}}))
    answers(pipeline, [{"id": 1}, (1, "ok"), {"id": 2}, (2, "worn")])
    restored = Pipeline.restored(snapshot.loads(snapshot.dumps(pipeline.state())))
    assert answers(restored, [{"id": 3}])[0][1] == pytest.approx({"ok": 1 / 3, "worn": 2 / 3})


@pytest.mark.parametrize(
    ("page", "schema"), [("plugins", PluginOptions), ("miplosc", MiploscOptions)]
)
def test_the_manual_lists_each_setting_with_its_default(page, schema):
    [rows] = manual.tables(manual.sections(f"{page}.md")["Settings"])
    assert {name: default for name, default, _ in rows} == {
        name: "" if field.is_required() else json.dumps(field.default)
        for name, field in schema.model_fields.items()
    }
