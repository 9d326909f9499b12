import numpy as np
import pytest

from streamproc.pipeline import Pipeline
from testbed.app import App
from tests.batches import answers

EVENTS, DELAY = 2400, 50


def contrary_streams():
    """Two streams that give the same reading opposite classes, with their delayed labels."""
    x = np.random.default_rng(0).normal(size=EVENTS).tolist()
    truth = ["high" if (value > 0) ^ (id % 2) else "low" for id, value in enumerate(x)]
    records = []
    for id, value in enumerate(x):
        records.append({"id": id, "stream": f"press-{id % 2}", "x": value})
        if id >= DELAY:
            records.append((id - DELAY, truth[id - DELAY]))
    return records, truth


def message(app, record, named):
    if isinstance(record, tuple):
        return app.labels, {"id": record[0], "label": record[1]}, {"partition": 0}
    if named:
        return app.features, record, {"partition": record["id"] // 2 % 2}
    return app.features, {"id": record["id"], "x": record["x"]}, {"partition": record["id"] % 2}


@pytest.mark.parametrize("named", [True, False], ids=["stream field", "partition"])
def test_twcdm_tells_streams_apart_in_one_shard_and_goes_on_after_a_restart(brokers, named):
    app = App(brokers, 2, shards=None, model="twcdm", features={"stream": "@partition"})
    records, truth = contrary_streams()
    for part in (records[:2555], records[2555:]):
        app.send(message(app, record, named) for record in part)
        app.run()
    published = sorted(app.predictions(), key=lambda prediction: int(prediction["id"]))
    labels = [prediction["label"] for prediction in published]
    assert labels == [label for label, *_ in answers(Pipeline(app.settings()), records)]
    assert np.mean(np.equal(labels, truth)[1000:]) > 0.8
    assert len(app.stored()) == 1
