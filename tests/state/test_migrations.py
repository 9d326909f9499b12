"""What a release has written must go on opening. If this fails, see docs/state.md."""

import pickle

import numpy as np
import orjson
import pytest

from streamproc import snapshot
from streamproc.arrays import from_array, to_array
from streamproc.config import Settings
from streamproc.pipeline import Pipeline
from streamproc.rules import Rules
from streamproc.state import version_1
from streamproc.state.migrations import MIGRATIONS, migrated
from streamproc.state.reset import reset_all
from streamproc.versions import VERSIONS
from testbed import state_manifest
from testbed import state_samples as samples
from testbed.state_samples import EVENTS, LATER_EVENTS, SETTINGS
from tests.batches import batch_of

KEY = Settings(**SETTINGS).signing_key


@pytest.fixture(params=sorted(samples.KEPT.glob("*")), ids=lambda folder: folder.name)
def sample(request):
    return request.param


@pytest.fixture
def expected(sample):
    return orjson.loads((sample / "expected.json").read_bytes())


@pytest.fixture
def states_in(sample, tmp_path):
    def load(name):
        (tmp_path / name).write_bytes(samples.read(sample, name))
        return snapshot.load(tmp_path / name, KEY)[0]

    return load


def test_no_layout_has_changed_without_a_new_version():
    layouts = state_manifest.layouts()
    assert layouts == {part: state_manifest.path_of(part).read_text() for part in VERSIONS}


def test_every_earlier_version_has_a_migration():
    earlier = {(part, version) for part, last in VERSIONS.items() for version in range(1, last)}
    assert MIGRATIONS.keys() == earlier


def test_an_export_opens_whole_and_each_model_is_as_accurate_at_once(states_in, expected):
    for shard, state in enumerate(states_in("export")):
        pipeline = snapshot.restored(state)
        samples.assert_same_facts(pipeline, expected["facts"][shard])
        pipeline = snapshot.restored(snapshot.loads(snapshot.dumps(pipeline.state(), KEY), KEY))
        assert not pipeline.process(batch_of([samples.event(shard, 100)[0]])).served.size
        accuracy = samples.later_accuracy(samples.later_answers(pipeline, shard), shard)
        assert accuracy == pytest.approx(expected["accuracy"][shard], abs=0.01)
        assert pipeline.join.counts()["labels_early"] == 1


def test_a_model_that_was_set_aside_comes_back(states_in):
    pipeline = snapshot.restored(states_in("export")[0])
    wanted = Rules.of(Settings(**SETTINGS | {"model": samples.SET_ASIDE}))
    pipeline.configure(wanted.after(pipeline.rules))
    learned = pipeline.models[samples.SET_ASIDE].learned
    answers = samples.later_answers(pipeline, 0)
    assert learned > 100
    assert samples.later_accuracy(answers, 0)[samples.SET_ASIDE] > 0.75


def test_redeliveries_are_known_after_a_reset(states_in):
    pipeline = snapshot.restored(states_in("export")[0])
    pipeline = reset_all(pipeline, pipeline.rules)
    again = [samples.event(0, number)[0] for number in range(EVENTS - 50, EVENTS)]
    assert not pipeline.process(batch_of(again)).served.size


def test_first_version_scores_that_a_reset_left_short_are_filled_up(states_in, expected):
    state = states_in("export")[0]
    if "versions" not in from_array(state["about"]):
        state["monitor.drift.by_class"] = np.zeros(256, state["monitor.drift.by_class"].dtype)
        state["monitor.scores.baselines.last_by_stream"] = np.zeros(0, np.int32)
    samples.assert_same_facts(snapshot.restored(state), expected["facts"][0])


def test_a_saved_model_is_as_accurate(states_in, expected):
    pipeline = snapshot.restored(states_in("model")[0])
    accuracy = samples.later_accuracy(samples.later_answers(pipeline, 0), 0)
    assert accuracy == pytest.approx(expected["model"], abs=0.01)


def test_pickled_classifiers_are_as_accurate(sample, expected):
    classifiers = pickle.loads(samples.read(sample, "classifiers"))
    accuracy = [samples.taught(each, EVENTS, EVENTS + LATER_EVENTS) for each in classifiers]
    assert accuracy == pytest.approx(expected["classifiers"], abs=0.01)


def test_a_migration_changes_nothing_that_it_is_given(states_in):
    state = states_in("export")[0]
    before = snapshot.dumps(state, KEY)
    migrated(state)
    assert snapshot.dumps(state, KEY) == before


def test_classes_take_the_present_reading_unless_another_has_it():
    assert version_1.class_names(["True", "FALSE", "ok", "TRUE"]) == ["true", "false", "ok", "TRUE"]
    assert version_1.class_names(["True", "true"]) == ["True", "true"]


def test_any_array_of_another_shape_or_type_is_refused():
    pipeline = Pipeline(Settings(model="miplosc", shadow_models=["blend", "twcdm"]))
    pipeline.process(batch_of(list(samples.records(0, 0, 200))))
    state, random = pipeline.state(), np.random.default_rng(0)
    arrays = [name for name, each in state.items() if each.dtype != np.uint8 and each.size]
    for name in random.choice(arrays, 40, replace=False):
        axis = random.integers(state[name].ndim)
        for spoiled in (np.delete(state[name], 0, axis), np.zeros(state[name].shape, np.float16)):
            with pytest.raises(snapshot.Unusable, match="not laid out"):
                snapshot.restored(state | {name: spoiled})


def test_a_part_from_a_newer_release_says_to_upgrade():
    state = Pipeline(Settings(model="wait")).state()
    about = from_array(state["about"]) | {"versions": VERSIONS | {"join": 99}}
    with pytest.raises(snapshot.Newer, match=r"'join' has version 99.*Upgrade"):
        snapshot.restored(state | {"about": to_array(about)})
