"""Traffic, and what the topics must hold once it has been worked off."""

import copy
from collections import Counter, deque

import numpy as np

from streamproc.errors import StreamprocError

DELAY = 200
_ODD_RECORD_EVERY = 97


class Traffic:
    """Events and their late labels, among them some that are sent twice and some garbage."""

    def __init__(self, app, seed):
        self.app, self.events = app, 0
        self.expected = Counter()
        self._generator = np.random.default_rng(seed)
        self._classes = deque()

    def more(self, events):
        """The records of so many more events, which the caller must send."""
        for id in range(self.events, self.events + events):
            row = self._generator.normal(size=4).round(3).tolist()
            self._classes.append(int(np.digitize(row[0] + np.sin(id / 3000) * row[1], [-0.5, 0.5])))
            event = {"id": id, "stream": f"s{id % 3}", **dict(zip("abcd", row, strict=True))}
            yield from self._sent("events", id, event, "predicted", "redelivered")
            if id >= DELAY:
                label = {"id": id - DELAY, "label": self._classes.popleft()}
                yield from self._sent("labels", id, label, "joined", "duplicate")
            self.events += 1
        joined = self.expected["labels_learned"] = self.expected["labels_joined"]
        self.expected["events_waiting"] = self.events - joined

    def violations(self):
        """Each way in which the guarantee was broken, as a `read_committed` consumer sees it."""
        predictions = self.app.predictions()
        times = Counter(each["id"] for each in predictions)
        letters = self.app.read(self.app.settings().dead_letters_topic)
        garbage = self.expected["events_dead"] + self.expected["labels_dead"]
        found = {
            "events have no prediction": sum(str(id) not in times for id in range(self.events)),
            "predictions are repeats": len(predictions) - len(times),
            "dead letters are missing": garbage - len({each.value() for each in letters}),
            "dead letters are repeats": len(letters) - len({each.value() for each in letters}),
        }
        return [*(f"{count} {what}" for what, count in found.items() if count), *self._miscounts()]

    def _miscounts(self):
        try:
            shards = self.app.stored()
        except StreamprocError as error:
            return [str(error)]
        counts = Counter()
        for pipeline, ledger, _ in filter(None, shards):
            counts.update(ledger.counts)
            counts.update(pipeline.join.counts())
            counts["events_waiting"] += pipeline.join.waiting
            counts["labels_learned"] += pipeline.models[self.app.settings().model].learned
        return [
            f"{name} is {counts[name]}, not {expected}"
            for name, expected in self.expected.items()
            if counts[name] != expected
        ]

    def _sent(self, kind, id, record, first_time, second_time):
        topic = self.app.features if kind == "events" else self.app.labels
        sent = [(record, first_time)]
        if id % _ODD_RECORD_EVERY == 0:
            sent += [(record, second_time), (f"garbage among {kind} at {id}".encode(), "dead")]
        for payload, outcome in sent:
            self.expected.update([f"{kind}_read", f"{kind}_{outcome}"])
            yield topic, payload, {"key": str(record["id"])}


class Backlog(Traffic):
    """It is written to `app`'s inputs, and worked off once by an undisturbed twin of `app`."""

    def __init__(self, app, events, seed):
        super().__init__(app, seed)
        app.send(self.more(events))
        twin = copy.copy(app)
        twin.names = app.names | {
            name: f"{app.names[name]}-calm" for name in ("app", "predictions_topic")
        }
        twin.run()
        self.ends = [sum(shard.ledger.positions.values()) for shard in twin.stored()]
        self._undisturbed = {each["id"]: each | {"app": None} for each in twin.predictions()}

    def violations(self):
        changed = sum(
            each | {"app": None} != self._undisturbed.get(each["id"])
            for each in self.app.predictions()
        )
        differ = [f"{changed} predictions differ from the undisturbed run's"] if changed else []
        return [*differ, *super().violations()]
