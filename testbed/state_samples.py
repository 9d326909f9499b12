"""State that a release wrote, kept so that later releases must go on opening it.

`python -m testbed.state_samples` writes the sample of the present format version. Run it once for
a version, when that is released, and commit the files.
"""

import lzma
import math
import pickle
import tempfile
from pathlib import Path

import numpy as np
import orjson

import streamproc
from streamproc import snapshot
from streamproc.config import Settings
from streamproc.kafka.state.journal import Journal, batch_content
from streamproc.kafka.state.ledger import Ledger
from streamproc.kafka.topology import Source
from streamproc.pipeline import Pipeline
from streamproc.rules import Rules
from tests.batches import batch_of

KEPT = Path(__file__).parent.parent / "tests" / "state" / "samples"
SHARDS = 2
SETTINGS = {
    "model": "blend",
    "shadow_models": ("miplosc", "twcdm", "wait", "wait-ipl", "river", "sklearn"),
    "models": {
        "river": {"plugin": "river.naive_bayes.GaussianNB", "pseudo_labels": True},
        "sklearn": {"plugin": "sklearn.linear_model.SGDClassifier", "params": {"loss": "log_loss"}},
    },
    "signing_key": "the samples' key",
    "label_timeout": "9999w",  # The events are from 1970.
}
SET_ASIDE = "wait-osc"
CLASSIFIERS = ("BlendClassifier", "MiploscClassifier", "TwcdmClassifier", "WaitClassifier")
EVENTS, LATER_EVENTS, DELAY = 900, 600, 40
"""In each shard."""


def event(shard, number):
    """A reading of one of three machines, and its class. A field and a class come late."""
    random = np.random.default_rng([shard, number])
    vibration, load, heat = random.normal(size=3).round(2).tolist()
    mode = ["idle", "rough", "fine"][random.integers(3)]
    fields = {"id": f"{shard}-{number}", "stream": f"press-{shard}{number % 3}", "mode": mode}
    fields |= {"vibration": vibration, "load": None if number % 17 == 0 else load}
    fields |= {"heat": heat} if number >= 300 else {}
    if number >= 350 and heat > 1:
        return fields, "hot"
    return fields, "worn" if vibration + (mode == "rough") > 0.5 else "ok"


def records(shard, start, stop):
    """Events, and the labels that come meanwhile. A tenth never come, and one is early."""
    for number in range(start, stop):
        yield event(shard, number)[0]
        for due in (number - DELAY, *[EVENTS + 5] * (number == EVENTS - 1)):
            if due >= 0 and due % 10:
                yield f"{shard}-{due}", event(shard, due)[1]


def facts(pipeline):
    """What must not change when stored state is opened."""
    report = pipeline.report()
    windows = {"overall": report.overall, "recent": report.recent}
    return {
        "counts": report.counts,
        "classes": pipeline.classes,
        "learned": {name: model.learned for name, model in pipeline.models.items()},
        "scores": {
            f"{window} {predictor} {name}": np.round(tally, 6).tolist()
            for window, scores in windows.items()
            for predictor, score in scores.items()
            for name, tally in score.classes.items()
        },
    }


def assert_same_facts(pipeline, expected):
    """A later release may count more things."""
    found = facts(pipeline)
    found["counts"] = {name: found["counts"][name] for name in expected["counts"]}
    assert found == expected


def later_answers(pipeline, shard):
    """Each running model's classes for the events that follow the sample."""
    batch = batch_of(list(records(shard, EVENTS, EVENTS + LATER_EVENTS)))
    outcome = pipeline.process(batch)
    return {
        each.model: [each.classes[label] for label in each.label] for each in outcome.predictions
    }


def later_accuracy(answers, shard):
    truth = [event(shard, EVENTS + number)[1] for number in range(LATER_EVENTS)]
    return {name: float(np.equal(labels, truth).mean()) for name, labels in answers.items()}


def taught(classifier, start, stop):
    """Its accuracy on these events, which it then learns."""
    right = 0
    for number in range(start, stop):
        fields, label = event(0, number)
        del fields["id"]
        right += classifier.predict_one(fields) == label
        classifier.learn_one(fields, label)
    return right / (stop - start)


def write(folder):
    """A state topic (a record a line, in hex), an export, a saved model and pickled classifiers."""
    folder.mkdir(parents=True, exist_ok=True)
    key = Settings(**SETTINGS).signing_key
    pipelines, ledgers, topics = zip(*(_shard(shard, key) for shard in range(SHARDS)), strict=True)
    files = {
        f"topic-{shard}": "\n".join(record.encode().hex() for record in topic).encode()
        for shard, topic in enumerate(topics)
    }
    trained = Pipeline(Settings())
    trained.process(batch_of(list(records(0, 0, EVENTS))))
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "file")
        snapshot.save(path, pipelines, key, {"ledgers": [each.to_plain() for each in ledgers]})
        files["export"] = path.read_bytes()
        snapshot.save(path, [trained])
        files["model"] = path.read_bytes()
    classifiers = [getattr(streamproc, name)(stream="stream") for name in CLASSIFIERS]
    for classifier in classifiers:
        taught(classifier, 0, EVENTS)
    files["classifiers"] = pickle.dumps(classifiers)
    for name, data in files.items():
        (folder / f"{name}.xz").write_bytes(lzma.compress(data, preset=2))

    expected = {
        "facts": [facts(pipeline) for pipeline in pipelines],
        "accuracy": [
            later_accuracy(later_answers(pipeline, shard), shard)
            for shard, pipeline in enumerate(pipelines)
        ],
        "model": later_accuracy(later_answers(trained, 0), 0),
        "classifiers": [taught(each, EVENTS, EVENTS + LATER_EVENTS) for each in classifiers],
    }
    (folder / "expected.json").write_bytes(orjson.dumps(expected))


def _shard(shard, key):
    """Its journal has a snapshot, a batch, new settings and another batch."""
    first = SETTINGS | {"shadow_models": (*SETTINGS["shadow_models"], SET_ASIDE)}
    pipeline, journal = Pipeline(Settings(**first)), Journal(key)
    ledger = Ledger(SHARDS, {"features": "an-id"})

    def take(start, stop):
        batch = batch_of(list(records(shard, start, stop)))
        served = pipeline.process(batch).served
        ledger.positions[Source("features", shard)] = stop
        ledger.counts["events_read"] = stop
        return batch_content(batch, served)

    take(0, 200)
    pipeline.configure(Rules.of(Settings(**SETTINGS)))
    take(200, EVENTS - 200)
    journal.begin_snapshot(pipeline, ledger)
    topic = journal.snapshot_records(math.inf)
    topic += journal.entry(take(EVENTS - 200, EVENTS - 100), ledger)
    pipeline.configure(Rules.of(Settings(**SETTINGS, max_pending=5000)))
    topic += journal.entry(snapshot.rules_content(pipeline.rules), ledger)
    topic += journal.entry(take(EVENTS - 100, EVENTS), ledger)
    return pipeline, ledger, topic


def read(folder, name):
    return lzma.decompress((folder / f"{name}.xz").read_bytes())


def topic_in(folder, name):
    return list(map(bytes.fromhex, read(folder, name).decode().split()))


if __name__ == "__main__":
    write(KEPT / f"version-{snapshot.VERSION}")
