"""What a release has written must go on opening. If this fails, see docs/state.md."""

import numpy as np
import pytest
from xxhash import xxh3_64_digest

from streamproc import snapshot
from streamproc.kafka.state.journal import Kind, Record
from streamproc.kafka.state.store import Store
from streamproc.kafka.topology import prepare_state
from testbed import state_samples
from testbed.app import App
from testbed.state_samples import EVENTS, KEPT, MODELS
from tests.kafka.stored import append_to_state
from tests.kafka.traffic import traffic


@pytest.fixture(scope="module", params=["new", *sorted(kept.name for kept in KEPT.glob("*"))])
def sample(request, tmp_path_factory):
    if request.param != "new":
        return KEPT / request.param
    state_samples.write(folder := tmp_path_factory.mktemp("sample"))
    return folder


def test_version_1_is_laid_out_as_documented():
    header = b'{"signed":false,"arrays":[["a","<i2",[2]]]}'
    state = b"\x01SPST" + len(header).to_bytes(4) + header + b"\x01\x00\x02\x00"
    state += xxh3_64_digest(state)
    record = b"\x01\x02" + (7).to_bytes(8) + (0).to_bytes(4) + (1).to_bytes(4) + state
    assert Record.decode(record + xxh3_64_digest(record)) == (Kind.ENTRY, 7, 0, 1, state)
    assert snapshot.loads(state)["a"].tolist() == [1, 2]
    assert snapshot.dumps({"a": np.array([1, 2], "<i2")})[1:-8] == state[1:-8]


@pytest.mark.parametrize("source", ["topic", "export"])
def test_stored_models_and_waiting_events_go_on(brokers, tmp_path, sample, source):
    app = App(brokers, **MODELS, label_timeout="9999w")  # The sample's events are from 1970.
    if source == "topic":
        prepare_state(app.admin, app.settings(), 1)
        for record in state_samples.records_in(sample):
            append_to_state(app, record)
    else:
        (tmp_path / "export").write_bytes(state_samples.export_in(sample))
        Store(app.settings()).import_(tmp_path / "export")
    records = list(traffic(app, EVENTS, EVENTS + 20))
    app.send(records)
    app.run()
    pipeline = app.stored()[0].pipeline
    assert [model.learned for model in pipeline.models.values()] == [EVENTS] * 3
    truth = ["high" if each["x"] > 0 else "low" for _, each in records if "x" in each]
    assert np.equal([each["label"] for each in app.predictions()], truth).mean() > 0.8
