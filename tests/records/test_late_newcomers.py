import numpy as np

from streamproc.config import Settings
from streamproc.pipeline import Pipeline
from streamproc.records.batch import Batch, Coded, Events, Labels
from tests.batches import answers

BATCH = 50_000


def routine(start, generator):
    """Events of one device in one mode, and then a label for one in a hundred."""
    keys = np.arange(2 * start, 2 * (start + BATCH), dtype=np.uint64).reshape(-1, 2)
    keys *= np.uint64(0x9E3779B97F4A7C15)
    x, times, first = generator.normal(size=(BATCH, 1)), np.zeros(BATCH, int), np.zeros(BATCH, "i4")
    mode = {"mode": Coded(first, ["rough"])}
    events = Events(keys, times, times, Coded(first, ["old"]), ["x"], x, mode)
    classes = Coded((x[::100, 0] > 0).astype(np.int32), ["ok", "worn"])
    labels = Labels(keys[::100].copy(), times[::100].copy(), classes)
    return Batch(np.arange(BATCH + len(labels.keys)) >= BATCH, events, labels)


def test_a_new_category_class_and_device_are_learned_after_a_million_events():
    pipeline, generator = Pipeline(Settings(max_pending=10**5)), np.random.default_rng(0)
    for start in range(0, 10**6, BATCH):
        pipeline.process(routine(start, generator))
    records = []
    for n, x in enumerate(generator.normal(size=1000).tolist()):
        usual = "old", "rough", "worn" if x > 0 else "ok"
        stream, mode, label = ("new", "dry", "burnt") if n % 2 else usual
        records += [{"id": n, "stream": stream, "x": x, "mode": mode}, (n, label)]
    predicted = [label for label, _, _ in answers(pipeline, records)]
    truth = [label for _, label in records[1::2]]
    assert np.mean(np.equal(predicted, truth)[-500:]) > 0.9
