"""What a release has written must go on opening. If this fails, see docs/state.md."""

import numpy as np
import orjson
import pytest
from xxhash import xxh3_64_digest

from streamproc import snapshot
from streamproc.kafka.state.journal import Kind, Record
from streamproc.kafka.state.store import Store
from streamproc.kafka.topology import Source, prepare_state
from testbed import state_samples as samples
from testbed.app import App
from testbed.state_samples import EVENTS, KEPT, SETTINGS, SHARDS
from tests.kafka.traffic import traffic


@pytest.fixture(scope="module", params=["new", *sorted(kept.name for kept in KEPT.glob("*"))])
def sample(request, tmp_path_factory):
    if request.param != "new":
        return KEPT / request.param
    samples.write(folder := tmp_path_factory.mktemp("sample"))
    return folder


def fill_state(app, *topics):
    prepare_state(app.admin, app.settings(), len(topics))
    for shard, records in enumerate(topics):
        app.send((app.settings().state_topic, record, {"partition": shard}) for record in records)


def test_version_1_is_laid_out_as_documented():
    header = b'{"signed":false,"arrays":[["a","<i2",[2]]]}'
    state = b"\x01SPST" + len(header).to_bytes(4) + header + b"\x01\x00\x02\x00"
    state += xxh3_64_digest(state)
    record = b"\x01\x02" + (7).to_bytes(8) + (0).to_bytes(4) + (1).to_bytes(4) + state
    assert Record.decode(record + xxh3_64_digest(record)) == (Kind.ENTRY, 7, 0, 1, state)
    assert snapshot.loads(state)["a"].tolist() == [1, 2]
    assert snapshot.dumps({"a": np.array([1, 2], "<i2")})[1:-8] == state[1:-8]


def test_a_state_topic_opens_whole_and_a_worker_goes_on_from_it(brokers, sample):
    app = App(brokers, partitions=SHARDS, shards=None, **SETTINGS)
    expected = orjson.loads((sample / "expected.json").read_bytes())
    fill_state(app, *(samples.topic_in(sample, f"topic-{shard}") for shard in range(SHARDS)))
    for shard, (pipeline, ledger, _) in enumerate(app.stored()):
        samples.assert_same_facts(pipeline, expected["facts"][shard])
        assert ledger.positions == {Source("features", shard): EVENTS}
        assert pipeline.rules.max_pending == 5000
        assert pipeline.upkeep.columns.on_sight < 4000
        accuracy = samples.later_accuracy(samples.later_answers(pipeline, shard), shard)
        assert accuracy == pytest.approx(expected["accuracy"][shard], abs=0.01)

    app.send([(app.features, {"id": "new", "vibration": 3}, {"partition": 1})])
    app.send([(app.labels, {"id": f"1-{EVENTS - 1}", "label": "ok"})])
    app.run()
    [prediction] = app.predictions()
    by_partition = sample.name == "version-1"
    assert (prediction["label"], prediction["stream"]) == ("worn", "1" if by_partition else "0")
    _, (pipeline, _, journal) = app.stored()
    assert pipeline.models["blend"].learned == expected["facts"][1]["learned"]["blend"] + 1
    assert not journal.is_outdated


def test_an_app_that_imports_a_first_version_model_keeps_a_stream_for_each_partition(
    brokers, tmp_path
):
    app = App(brokers, partitions=3, shards=None, model="blend")
    (tmp_path / "model").write_bytes(samples.read(KEPT / "version-1", "model"))
    assert Store(app.settings()).import_(tmp_path / "model").shards == 1

    def stream_in_partition_2(id, **settings):
        app.send([(app.features, {"id": id, "vibration": 3}, {"partition": 2})])
        app.run(**settings)
        return next(each["stream"] for each in app.predictions() if each["id"] == id)

    assert stream_in_partition_2("imported") == "2"
    Store(app.settings()).reset_models()
    assert stream_in_partition_2("reset") == "2"
    Store(app.settings(features={"stream": []})).reset_models()
    assert stream_in_partition_2("told") == "0"


@pytest.mark.parametrize("source", ["topic", "export"])
def test_a_small_first_version_state_goes_on(brokers, tmp_path, source):
    models = {"model": "miplosc", "shadow_models": ("blend", "twcdm")}
    app = App(brokers, **models, label_timeout="9999w")  # The sample's events are from 1970.
    if source == "topic":
        fill_state(app, samples.topic_in(KEPT / "version-1", "small-topic"))
    else:
        (tmp_path / "export").write_bytes(samples.read(KEPT / "version-1", "small-export"))
        Store(app.settings()).import_(tmp_path / "export")
    records = list(traffic(app, 600, 620))
    app.send(records)
    app.run()
    pipeline = app.stored()[0].pipeline
    assert [model.learned for model in pipeline.models.values()] == [600] * 3
    truth = ["high" if each["x"] > 0 else "low" for _, each in records if "x" in each]
    assert np.equal([each["label"] for each in app.predictions()], truth).mean() > 0.8
