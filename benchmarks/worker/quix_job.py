"""The same job on Quix Streams and River: predict each event, and learn it when its label comes.

Quix runs on its defaults: at least once, a checkpoint every 5 s, and waiting events in RocksDB
with a changelog topic. The model stays in memory and nothing is scored, which spares it work.
"""

import tempfile
import time

from quixstreams import Application
from river import ensemble, forest, tree

from benchmarks.worker import task

MODELS = {
    "bagging": lambda: ensemble.BaggingClassifier(
        tree.HoeffdingTreeClassifier(split_criterion="gini"), n_models=10, seed=1
    ),
    "forest": lambda: forest.ARFClassifier(n_models=10, seed=1),
}


class Job:
    def __init__(self, model: str) -> None:
        self.name, self.model = model, MODELS[model]()
        self.predicted = self.joined = 0
        self.started = None

    def handle(self, record: dict, state) -> dict | None:
        """`state` is that of the record's key, which is its event's ID."""
        self.started = self.started or time.process_time()
        if "label" in record:
            self.learn(record["label"], state)
            return None
        identity = {"id": record.pop("id"), "stream": record.pop("stream")}
        state.set("features", record)
        votes = self.model.predict_proba_one(record)
        self.predicted += 1
        label = max(votes, key=votes.get, default=None)
        return {**identity, "label": label, "probabilities": votes, "model": self.name}

    def learn(self, label: str, state) -> None:
        if (features := state.get("features")) is not None:
            state.delete("features")
            self.joined += 1
            self.model.learn_one(features, label)


def main(names: dict, events: int, model: str) -> None:
    job, left = Job(model), 2 * events

    def processed(*_) -> None:
        nonlocal left
        left -= 1
        if not left:
            app.stop()

    with tempfile.TemporaryDirectory() as folder:
        app = Application(
            names["brokers"],
            consumer_group=names["app"],
            auto_offset_reset="earliest",
            state_dir=folder,
            on_message_processed=processed,
            loglevel="WARNING",
        )
        features = app.dataframe(app.topic(names["features_topic"]))
        labels = app.dataframe(app.topic(names["labels_topic"]))
        # `concat` takes the two topics in order of timestamp.
        outputs = features.concat(labels).apply(job.handle, stateful=True)
        outputs.filter(lambda output: output).to_topic(app.topic(names["predictions_topic"]))
        app.run()
        task.report(time.process_time() - job.started, job.predicted, job.joined)


if __name__ == "__main__":
    main(**task.read())
