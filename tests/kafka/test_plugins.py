import pytest

from streamproc.pipeline import Pipeline
from testbed.app import App
from tests.batches import answers, learnable
from tests.kafka.traffic import ids, traffic

MODELS = {
    "river": {"plugin": "river.tree.HoeffdingTreeClassifier", "pseudo_labels": True},
    "sklearn": {"plugin": "sklearn.linear_model.SGDClassifier", "params": {"loss": "log_loss"}},
}


@pytest.mark.parametrize("name", MODELS)
def test_a_recovered_plugin_publishes_what_an_undisturbed_one_would(brokers, name):
    app = App(brokers, model=name, models=MODELS, signing_key="secret")
    for start in (0, 450):
        app.send(traffic(app, start, start + 450))
        app.run()
    expected = answers(Pipeline(app.settings()), learnable(0, 900))
    for published, (label, probabilities, _) in zip(app.predictions(), expected, strict=True):
        assert (published["model"], published["label"]) == (name, label)
        assert published["probabilities"] == pytest.approx(probabilities, abs=1e-3)


def test_a_record_that_a_plugin_refuses_is_a_dead_letter_and_the_rest_go_on(brokers):
    binary = {"mine": {"plugin": "river.linear_model.LogisticRegression"}}
    app = App(brokers, model="mine", models=binary, signing_key="secret")
    stray = app.labels, {"id": 49, "label": "a third class"}
    app.send([*traffic(app, 0, 50), stray, *traffic(app, 50, 100)])
    app.run()
    assert ids(app) == list(range(100))
    [letter] = app.read(app.settings().dead_letters_topic)
    assert b"a third class" in letter.value()
    assert any(b"only two classes" in value for _, value in letter.headers())
