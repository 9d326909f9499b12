"""One shard's work: join, then models, then scores. It knows no Kafka, file or wall clock."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamproc import heap
from streamproc.arrays import Array, Int32s, State, from_array, prefixed, roomy, section, to_array
from streamproc.config import Settings
from streamproc.join import Join
from streamproc.join.tables import Bounds, Joined
from streamproc.model import Answers, Model, gathered
from streamproc.monitoring.drift import Drift, Naming
from streamproc.monitoring.incidents import Record
from streamproc.monitoring.monitor import Monitor
from streamproc.monitoring.report import Report
from streamproc.records.batch import Batch, Coded, Events, Labels
from streamproc.records.predictions import Predictions
from streamproc.rules import Rules, refuse_change
from streamproc.steps import PREDICT, Shape
from streamproc.vocabulary import Names, Vocabulary

_UNLEARNED = -2
_MANY_SLOTS = 100_000
_NOTHING = Shape(np.zeros(0, np.bool_), classes=0, streams=0, slots=0)


class Outcome(NamedTuple):
    predictions: list[Predictions]
    """The published model's, then each shadow's."""
    refused_events: dict[int, str]
    """The cause, by row."""
    refused_labels: dict[int, str]
    incidents: list[Record]
    """The news of drift incidents that opened, grew or closed."""
    notices: list[str]
    """What an operator should be told, such as a new feature or a sensor's error code."""


class Pipeline:
    """Its results depend on the records and their order, not on how they are cut into batches."""

    def __init__(self, settings: Settings | Rules) -> None:
        self.rules = settings if isinstance(settings, Rules) else Rules.of(settings)
        self.vocabulary = Vocabulary()
        self.join = Join(_bounds(self.rules))
        self.models: dict[str, Model] = {}
        """Those that run, and those that did: a model that is set aside keeps what it learned."""
        self.monitor = Monitor()
        self.classes: list[str] = []
        """In the order in which they were first learned."""
        self.shape = _NOTHING
        self._class_of = self._number_classes()
        self.configure(self.rules)

    def process(self, batch: Batch, served: Int32s | None = None) -> Outcome:
        """Predict the batch's events and learn from its labels.

        Recovery gives the labels that were `served`, since another CPU may round differently.
        """
        encoded = self.vocabulary.encode(batch, self.join.slots)
        joined = self.join.run(encoded.arrivals)
        parts: list[list[Answers]] = []
        incidents: list[Record] = []
        for part in self._parts(joined, encoded.widenings):
            done = sum(len(answers[0].label) for answers in parts)
            parts.append(self._run(part, None if served is None else served[done:]))
            labels, published = [answers.label for answers in parts[-1]], parts[-1][0]
            incidents += self.monitor.run(part, batch.events.times, labels, published.probabilities)
        event = joined.event[joined.steps.label == PREDICT]
        predictions = [
            gathered(name, tuple(self.classes), event, [answers[index] for answers in parts])
            for index, name in enumerate(self.rules.running)
        ]
        return Outcome(predictions, encoded.refused_events, encoded.refused_labels, incidents, [])

    def report(self) -> Report:
        """The join's counts, the scores and the incidents, as plain values."""
        return self.monitor.report(self.join)

    @property
    def labels_come_at_once(self) -> bool:
        """Whether the models learn labels too soon for their scores to be trusted."""
        counts = self.join.counts()
        early = counts["labels_early"] / max(counts["labels_joined"], 1)
        return self.monitor.scores.labels_come_at_once(early)

    def configure(self, rules: Rules) -> None:
        """Go on under other rules, or refuse them if they do not fit what was learned."""
        if self.classes:
            refuse_change(self.rules.labels, rules.labels, "labels.")
        if any(model.predicted or model.learned for model in self.models.values()):
            refuse_change(self.rules.features, rules.features, "features.")
        for name in self.models.keys() & rules.options.keys():
            refuse_change(self.models[name].options, rules.options[name], f"models.{name}.")
        if rules.labels != self.rules.labels:
            self._forget_labels()
        if (rules.running[0], rules.balance) != (self.rules.running[0], self.rules.balance):
            self.monitor.scores.recalibrate()
        self.rules = rules
        self.join.bounds = _bounds(rules)
        for name, options in rules.options.items():
            if name not in self.models:
                self.models[name] = Model(name, options, rules.seed)
            self._catch_up(name)
        self._grow_monitor()

    def retuned(self, rules: Rules) -> set[str]:
        """The models whose hyperparameters `rules` change, unless they change the mapping too."""
        if (rules.features, rules.labels) != (self.rules.features, self.rules.labels):
            return set()
        both = self.models.keys() & rules.options.keys()
        return {name for name in both if self.models[name].options != rules.options[name]}

    def reset_only(self, names: set[str], rules: Rules) -> None:
        """Forget what these models learned, and go on under rules that retune no other."""
        for index, name in enumerate(self.models):
            if name in names:
                self.models[name] = Model(name, rules.options[name], rules.seed)
                self.monitor.scores.forget_model(index)
        if rules.running[0] in names:
            self.monitor.scores.recalibrate()
        self.configure(rules)

    def roles(self) -> Iterator[str]:
        """A line about each model."""
        for name, model in self.models.items():
            role = "shadow" if name in self.rules.running else "set aside"
            role = "published" if name == self.rules.running[0] else role
            paused = ", paused" if self.rules.pause_learning else ""
            yield f"{name} ({role}{paused}): {model.learned:,} labels learned"

    def reset_models(self, rules: Rules) -> None:
        """Forget all that was learned, keep the waiting events, and go on under any rules."""
        self.models, self.classes = {}, []
        self.monitor.scores.forget_models()
        self.shape = self.shape._replace(classes=0)
        if len(self.vocabulary.labels.names) == self.vocabulary.labels.limit:
            self._forget_labels()
        self._class_of = self._number_classes()
        if rules.features == self.rules.features:
            self.configure(rules)
            return
        # The old mapping's columns and streams may be what filled their tables.
        waiting = rules.narrowed(self.vocabulary.decode(*self.join.waiting_events()), self.rules)
        self.join = self.join.handed_back(len(waiting.times))
        self.vocabulary, self.monitor = Vocabulary(self.vocabulary.labels), Monitor()
        self.shape = _NOTHING
        self.configure(rules)
        self._adopt(waiting)

    def keep_only_models(self) -> None:
        """Forget every event, and keep what was learned from them."""
        self.join = self.join.emptied()
        self.monitor.forget_events()
        self._grow_monitor()
        for model in self.models.values():
            model.predicted = 0

    def adopt_waiting(self, other: "Pipeline") -> None:
        """Take over the events that wait in `other`, so that their labels are not lost."""
        self._adopt(other.vocabulary.decode(*other.join.waiting_events()))

    def state(self) -> State:
        """The live arrays. Copy or write them before the next batch."""
        about = {
            "rules": self.rules.model_dump(),
            "models": [[name, model.options] for name, model in self.models.items()],
            "classes": self.classes,
            "streams": self.shape.streams,
        }
        state = {"about": to_array(about)}
        state |= prefixed("vocabulary", self.vocabulary.state())
        state |= prefixed("join", self.join.state())
        state |= prefixed("monitor", self.monitor.state())
        for index, model in enumerate(self.models.values()):
            state |= prefixed(f"model{index}", model.state())
        return state

    @classmethod
    def restored(cls, state: Mapping[str, Array]) -> "Pipeline":
        """The pipeline that gave `state`, under the rules that it had. It takes over the arrays."""
        about = from_array(state["about"])
        self = cls(Rules.model_validate(about["rules"]))
        self.vocabulary.restore(section("vocabulary", state))
        self.join.restore(section("join", state))
        self.monitor.restore(section("monitor", state))
        self.models = {name: Model(name, options, 0) for name, options in about["models"]}
        for index, model in enumerate(self.models.values()):
            model.restore(section(f"model{index}", state))
        self.classes = about["classes"]
        self._class_of = self._number_classes()
        self._grow(len(self.vocabulary.columns), about["streams"])
        return self

    def _adopt(self, events: Events) -> None:
        no_labels = Labels(events.keys[:0], events.times[:0], Coded.of([]))
        self.process(Batch(np.zeros(len(events.times), np.bool_), events, no_labels))
        # Neither those predictions nor any incident among those events was published.
        self.monitor.scores.excuse(self.join.waiting_slots())
        self.monitor.drift = Drift()
        self._grow_monitor()

    def _forget_labels(self) -> None:
        self.vocabulary.labels = Names(self.vocabulary.labels.limit)
        self.join.forget_labels()
        self.monitor.forget_classes()

    def _run(self, part: Joined, served: Int32s | None) -> list[Answers]:
        rules = self.rules
        answers = []
        for name in rules.running:
            model = self.models[name]
            answers.append(model.run(part, balance=rules.balance, learn=not rules.pause_learning))
            model.predicted = self.join.arrivals
        if served is not None:
            answers[0] = answers[0]._replace(label=served[: len(answers[0].label)])
        return answers

    def _catch_up(self, name: str) -> None:
        """Show a new or returning model the events whose labels it may yet be given."""
        model = self.models[name]
        model.grow(self.shape)
        if model.predicted < self.join.arrivals:
            for joined in self.join.recall(model.predicted):
                model.run(joined, balance=self.rules.balance, learn=False)
            model.predicted = self.join.arrivals

    def _parts(self, joined: Joined, widenings: Sequence[tuple[int, int]]) -> Iterator[Joined]:
        """The steps, cut wherever a column or a class is new. The models grow in between."""
        labels = joined.steps.label
        streams = roomy(len(self.vocabulary.streams.names), self.shape.streams)
        if (streams, self.join.slots) != (self.shape.streams, self.shape.slots):
            self._grow(self.shape.width, streams)
            if self.join.slots > _MANY_SLOTS:
                heap.trim()  # The outgrown arrays would add a quarter to a full shard's memory.

        new_classes: dict[int, str] = {}
        if len(self.classes) < len(self.vocabulary.labels.names):
            steps = np.flatnonzero(self._class_of[labels] == _UNLEARNED)
            codes, firsts = np.unique(labels[steps], return_index=True)
            names = [self.vocabulary.labels.names[code] for code in codes]
            new_classes = dict(sorted(zip(steps[firsts].tolist(), names, strict=True)))
            self._class_of = self._number_classes(*new_classes.values())
        labels[:] = self._class_of[labels]
        if not new_classes and not widenings:
            yield joined
            return

        predicts = np.append(np.flatnonzero(labels == PREDICT), len(labels))
        rows = joined.event[predicts[:-1]]
        widths = {int(predicts[np.searchsorted(rows, row)]): width for row, width in widenings}
        start = 0
        for stop in sorted(new_classes.keys() | widths.keys()):
            yield joined.take(slice(start, stop), self.shape.width)
            if stop in new_classes:
                self.classes.append(new_classes[stop])
            self._grow(widths.get(stop, self.shape.width), streams)
            start = stop
        yield joined.take(slice(start, None))

    def _grow(self, width: int, streams: int) -> None:
        categorical = self.vocabulary.categorical(width)
        self.shape = Shape(categorical, len(self.classes), streams, self.join.slots)
        for name in self.rules.running:
            self.models[name].grow(self.shape)
        self._grow_monitor()

    def _grow_monitor(self) -> None:
        vocabulary = self.vocabulary
        fields = [column.field for column in vocabulary.columns]
        names = Naming(vocabulary.streams.names, vocabulary.labels.names, fields)
        self.monitor.grow(self.shape, names, self.classes, [*self.models], self.rules.running)

    def _number_classes(self, *upcoming: str) -> Int32s:
        """The class for each of the join's label codes. The last entry leaves `PREDICT` alone."""
        labels = self.vocabulary.labels
        class_of = np.full(labels.limit + 1, _UNLEARNED, np.int32)
        for index, name in enumerate([*self.classes, *upcoming]):
            class_of[labels.names.index(name)] = index
        class_of[PREDICT] = PREDICT
        return class_of


def _bounds(rules: Rules) -> Bounds:
    return Bounds(rules.label_timeout_ms, rules.max_pending)
