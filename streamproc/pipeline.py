"""One shard's work: join, then models, then scores. It knows no Kafka, file or wall clock."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from streamproc import heap, notices
from streamproc.admission import PROOF
from streamproc.arrays import (
    Array,
    Int32s,
    Int64s,
    State,
    from_array,
    prefixed,
    roomy,
    section,
    to_array,
)
from streamproc.config import Settings
from streamproc.errors import StreamprocError, whereabouts
from streamproc.features.error_codes import ErrorCodes
from streamproc.join import Join
from streamproc.join.tables import Bounds, Joined
from streamproc.model import Answers, Model, gathered
from streamproc.monitoring.drift import Naming
from streamproc.monitoring.incidents import Record
from streamproc.monitoring.monitor import Monitor
from streamproc.monitoring.report import Report
from streamproc.records.batch import Batch
from streamproc.records.predictions import Predictions
from streamproc.records.values import quoted
from streamproc.rules import Rules, refuse_change
from streamproc.steps import NOTHING, PREDICT, Kept, Shape
from streamproc.upkeep import FEW_CLASSES, FIELD_PATIENCE, RETIRED_STREAMS, Upkeep
from streamproc.versions import VERSIONS
from streamproc.vocabulary import Vocabulary

_UNLEARNED = -2
_MANY_SLOTS = 100_000
_PIECE_CELLS = 2**21
"""A batch is taken in pieces, since each of its rows becomes as wide as the shard's."""
_SETTLED = 500
"""After so many events or labels, a new feature is news."""


class Outcome(NamedTuple):
    predictions: list[Predictions]
    """The published model's, then each shadow's."""
    served: Int32s
    """Each published class, as the models numbered it at that moment."""
    incidents: list[Record]
    """Changes in the status of drift incidents."""
    notices: list[str]
    """What an operator should be told, such as a new feature or a sensor's error code."""


class _Part(NamedTuple):
    """The answers to steps between which the shape did not change."""

    classes: tuple[str, ...]
    event: Int64s
    answers: dict[str, Answers]


class Pipeline:
    """Its results depend on the records and their order, not on how they are cut into batches."""

    def __init__(self, settings: Settings | Rules) -> None:
        self.rules = settings if isinstance(settings, Rules) else Rules.of(settings)
        self.vocabulary = Vocabulary()
        self.join = Join(Bounds(self.rules.label_timeout_ms, self.rules.max_pending))
        self.error_codes = ErrorCodes()
        self.models: dict[str, Model] = {}
        """Those that run, and those that did: a model that is set aside keeps what it learned."""
        self.failed: dict[str, str] = {}
        """The cause, by shadow that has raised. It runs again after a restart."""
        self.monitor = Monitor()
        self.upkeep = Upkeep()
        self.classes: list[str] = []
        """In the order in which they were first learned."""
        self.is_warm = False
        """Whether the classes were learned elsewhere, so that a new one may be a misspelling."""
        self.shares_labels = False
        """Whether other shards' labels come too, so that discarding some is no news."""
        self.shape = NOTHING
        self._notices: list[str] = []
        self.configure(self.rules)
        self.renew_quotas()

    def process(self, batch: Batch, served: Int32s | None = None) -> Outcome:
        """Predict the batch's events and learn from its labels.

        Recovery gives the classes that were `served`, since another CPU may round differently.
        """
        parts: list[_Part] = []
        incidents: list[Record] = []
        counts, row, done = self.join.counts(), 0, 0
        for piece in self._pieces(batch):
            for joined in self._steps(piece):
                part = self._run(joined, row, None if served is None else served[done:])
                published = part.answers[self.rules.running[0]]
                labels = [answers.label for answers in part.answers.values()]
                incidents += self.monitor.run(
                    joined, piece.events.times, labels, published.probabilities
                )
                parts.append(part)
                done += len(part.event)
            row += len(piece.events.times)
        event = np.concatenate([part.event for part in parts])
        predictions = [
            gathered(name, event, [(part.classes, part.answers[name]) for part in parts])
            for name in self.running
        ]
        served = np.concatenate([part.answers[self.running[0]].label for part in parts])
        after = self.join.counts()
        if self.shares_labels:
            after["labels_discarded"] = counts["labels_discarded"]
        losses = notices.of_losses(counts, after, self.join.bounds, self.rules.max_pending)
        news, self._notices = [*dict.fromkeys(self._notices), *losses], []
        return Outcome(predictions, served, incidents, news)

    @property
    def running(self) -> list[str]:
        """The published model, then the shadows that work."""
        return [name for name in self.rules.running if name not in self.failed]

    def report(self) -> Report:
        """The join's counts, the scores and the incidents, as plain values."""
        return self.monitor.report(self.join)

    @property
    def labels_come_at_once(self) -> bool:
        """Whether the models learn labels too soon for their scores to be trusted."""
        counts = self.join.counts()
        early = counts["labels_early"] / max(counts["labels_joined"], 1)
        return self.monitor.scores.labels_come_at_once(early)

    def roles(self) -> Iterator[str]:
        """A line about each model."""
        for name, model in self.models.items():
            role = "shadow" if name in self.running else "set aside"
            role = "published" if name == self.running[0] else role
            paused = ", paused" if self.rules.pause_learning else ""
            yield f"{name} ({role}{paused}): {model.learned:,} labels learned"

    def configure(self, rules: Rules) -> None:
        """Go on under other rules, or refuse them if they do not fit what was learned."""
        if self.classes:
            refuse_change(self.rules.labels, rules.labels, "labels.")
        if any(model.predicted or model.learned for model in self.models.values()):
            refuse_change(self.rules.features, rules.features, "features.")
        for name in self.models.keys() & rules.options.keys():
            refuse_change(self.models[name].options, rules.options[name], f"models.{name}.")
        if rules.labels != self.rules.labels:
            self.forget_labels()
        if (rules.running[0], rules.balance) != (self.rules.running[0], self.rules.balance):
            self.monitor.scores.recalibrate()
        self.rules, self.failed = rules, {}
        for name, options in rules.options.items():
            if name not in self.models:
                self.models[name] = Model(name, options, rules.seed)
        self.upkeep.measured_at = []
        self._fit_budget()
        self.grow()
        self._catch_up()

    def grow(self, width: int | None = None) -> None:
        """Make room for the vocabulary's names, or for its first so many columns."""
        vocabulary = self.vocabulary
        categorical = vocabulary.categorical(len(vocabulary.columns) if width is None else width)
        if len(categorical) > self.join.shape.width:
            self.join.grow(self.join.shape._replace(categorical=categorical))
        streams = roomy(len(vocabulary.streams), self.shape.streams)
        self.shape = Shape(categorical, len(self.classes), streams, self.join.slots)
        self.error_codes.grow(self.shape)
        for name in self.running:
            with self._guarding(name):
                self.models[name].grow(self.shape)
        self._grow_monitor()

    def forget_labels(self) -> None:
        """Labels are to mean something else, so none that was read so far counts."""
        self.join.keep_labels(np.zeros(0, np.int64))
        self.monitor.forget_classes()

    def renew_quotas(self) -> None:
        self.upkeep.renew_quotas(self.rules, self.shape, self.vocabulary, self.join.in_use)

    def state(self) -> State:
        """The live arrays. Copy or write them before the next batch."""
        models = {}
        for name in self.models:
            with self._guarding(name):
                models[name] = self.models[name].state()
        about = {
            "versions": VERSIONS,
            "rules": self.rules.model_dump(),
            "models": [
                [name, model.options, model.learner.part] for name, model in self.models.items()
            ],
            "classes": self.classes,
            "is_warm": self.is_warm,
            "streams": self.shape.streams,
            "bounds": list(self.join.bounds[:3]),
            "upkeep": self.upkeep.to_plain(),
        }
        state = {"about": to_array(about)}
        state |= prefixed("vocabulary", self.vocabulary.state())
        state |= prefixed("join", self.join.state())
        state |= prefixed("error_codes", self.error_codes.state())
        state |= prefixed("monitor", self.monitor.state())
        for index, (name, model) in enumerate(self.models.items()):
            state |= prefixed(f"model{index}", models.get(name) or model.state())
        return state

    @classmethod
    def restored(cls, state: Mapping[str, Array]) -> "Pipeline":
        """The pipeline that gave `state`, under the rules that it had. It takes over the arrays."""
        about = from_array(state["about"])
        self = cls(Rules.model_validate(about["rules"]))
        self.classes, self.is_warm = about["classes"], about["is_warm"]
        self.vocabulary.restore(section("vocabulary", state))
        categorical = self.vocabulary.categorical(len(self.vocabulary.columns))
        self.shape = Shape(
            categorical, len(self.classes), about["streams"], len(state["join.events"])
        )
        self.join.restore(section("join", state), self.shape)
        self.error_codes.restore(section("error_codes", state), self.shape)
        self.monitor.restore(section("monitor", state), self.shape, len(about["models"]))
        self.models = {name: Model(name, options, 0) for name, options, _ in about["models"]}
        for index, model in enumerate(self.models.values()):
            model.restore(section(f"model{index}", state), categorical)
        self.upkeep, self.join.bounds = Upkeep.from_plain(about["upkeep"]), Bounds(*about["bounds"])
        self.grow()
        self._catch_up()
        if not self.upkeep.measured_at:  # As after a migration.
            self._fit_budget()
            self.renew_quotas()
        return self

    def _pieces(self, batch: Batch) -> Iterator[Batch]:
        """The batch, cut wherever a review is due. The review is held in between."""
        rest: Batch | None = batch
        while rest is not None:
            width = max(self.shape.width, len(batch.events.fields), 1)
            size = min(self.upkeep.due_in, _PIECE_CELLS // width + 1)
            piece, rest = rest.split(size) if len(rest.is_label) > size else (rest, None)
            yield piece
            self.upkeep.records += len(piece.is_label)
            if not self.upkeep.due_in:
                self._review()

    def _steps(self, batch: Batch) -> Iterator[Joined]:
        """The steps, cut wherever a column or a class is new. The models grow in between."""
        vocabulary = self.vocabulary
        arrivals, widenings = vocabulary.encode(batch, self.upkeep.columns)
        self._note_fields()
        joined = self.join.run(arrivals)
        if len(vocabulary.streams) > self.shape.streams or self.join.slots != self.shape.slots:
            self.grow(self.shape.width)
            if self.join.slots > _MANY_SLOTS:
                heap.trim()  # The outgrown arrays would add a quarter to a full shard's memory.
        labels = joined.steps.label
        new_classes = self._number_classes(labels)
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
            self.grow(widths.get(stop, self.shape.width))
            start = stop
        yield joined.take(slice(start, None))

    def _number_classes(self, labels: Int32s) -> dict[int, str]:
        """Turn the vocabulary's numbers into the models', and give each new class by its step.

        A label whose class is not taken gets the number past the last class.
        """
        names, quota = self.vocabulary.labels, self.upkeep.classes
        class_of = np.full(len(names) + 1, _UNLEARNED, np.int32)
        class_of[[names.codes[name] for name in self.classes]] = np.arange(len(self.classes))
        class_of[PREDICT] = PREDICT
        codes, labels[:] = labels.copy(), class_of[labels]
        new: dict[int, str] = {}
        if len(steps := np.flatnonzero(labels == _UNLEARNED)):
            counts = names.usage["count"].copy()
            for step, code in zip(steps.tolist(), codes[steps].tolist(), strict=True):
                counts[code] += 1
                classes = len(self.classes) + len(new)
                proof = PROOF if classes < FEW_CLASSES else counts[code]
                if class_of[code] == _UNLEARNED and quota.grant(np.array([proof])):
                    class_of[code], new[step] = classes, names.names[code]
                labels[step] = classes if class_of[code] == _UNLEARNED else class_of[code]
        names.use(codes[codes != PREDICT])
        if new and self.is_warm:
            self._notices.append(
                f"the labels have classes that the imported models do not know: "
                f"{notices.listed([*new.values()])}. They know {notices.listed(self.classes)}"
            )
        return new

    def _run(self, joined: Joined, first_row: int, served: Int32s | None) -> _Part:
        rules, steps, answers = self.rules, joined.steps, {}
        if self.error_codes.mask(steps):
            self._note_error_codes()
        for name in self.running:
            model = self.models[name]
            with self._guarding(name, stays_whole=True):
                answers[name] = model.run(
                    steps, balance=rules.balance, learn=not rules.pause_learning
                )
                model.predicted = self.join.arrivals
        published, event = rules.running[0], joined.event[steps.label == PREDICT]
        # A journal from another release may have served what this one would not.
        served = None if served is None else served[: len(event)]
        if served is not None and len(served) == len(event) and np.all(served < len(self.classes)):
            answers[published] = answers[published]._replace(label=served)
        return _Part(tuple(self.classes), event + first_row, answers)

    @contextmanager
    def _guarding(self, name: str, *, stays_whole: bool = False) -> Iterator[None]:
        """A shadow that raises is set aside, and changes nothing that is published.

        Unless its state `stays_whole`, it will start afresh.
        """
        try:
            yield
        except Exception as error:
            if name == self.rules.running[0]:
                raise
            cause = str(error) if isinstance(error, StreamprocError) else whereabouts(error)
            self.failed[name] = cause
            if not stays_whole:
                self.models[name] = Model(name, self.models[name].options, self.rules.seed)
            self._notices.append(
                f"the shadow {name!r} is set aside until the next restart: {cause}"
            )
            self._grow_monitor()

    def _catch_up(self) -> None:
        """Show each new or returning model the events whose labels it may yet be given."""
        for name in self.running:
            if (model := self.models[name]).predicted < self.join.arrivals:
                with self._guarding(name, stays_whole=True):
                    for joined in self.join.recall(model.predicted):
                        self.error_codes.mask(joined.steps, observe=False)
                        model.run(joined.steps, balance=self.rules.balance, learn=False)
                    model.predicted = self.join.arrivals

    def _review(self) -> None:
        vocabulary, upkeep = self.vocabulary, self.upkeep
        columns, classes, streams, labels = upkeep.staying(
            self.rules, vocabulary, self.classes, self.join
        )
        gone = {
            "fields": len(vocabulary.columns) - len(columns),
            "classes": len(self.classes) - len(classes),
            "streams": len(vocabulary.streams) - len(streams),
        }
        if any(gone.values()) or len(labels) < len(vocabulary.labels):
            kept = Kept.all_of(self.shape)._replace(columns=columns, classes=classes)
            self._narrow(kept, streams if gone["streams"] else None, labels)
        self._notices += notices.of_names(upkeep.close_period(gone), gone)
        vocabulary.review(FIELD_PATIENCE)
        self._fit_budget()
        self.renew_quotas()

    def _fit_budget(self) -> None:
        self._grow_monitor()
        self.upkeep.measure(self._footprint, self.shape, self.vocabulary)
        if (slots := self.join.tighten(self.upkeep.budget(self.rules).bounds)) is not None:
            self._narrow(Kept.all_of(self.shape)._replace(slots=slots))

    def _footprint(self, shape: Shape) -> int:
        parts = (self.join, self.error_codes, self.monitor)
        learners = sum(model.learner.footprint(shape) for model in self.models.values())
        return learners + sum(part.footprint(shape) for part in parts)

    def _narrow(
        self, kept: Kept, streams: Int64s | None = None, labels: Int64s | None = None
    ) -> None:
        """Keep only these, and of the vocabulary's only those `streams` and `labels`."""
        vocabulary = self.vocabulary
        if streams is not None:
            streams = np.union1d(streams, [spare := vocabulary.streams.code(RETIRED_STREAMS)])
            self.join.move_events(streams, spare)
            self.grow()
            kept = kept._replace(streams=streams)
        labels = np.arange(len(vocabulary.labels)) if labels is None else labels
        self._grow_monitor()
        self.join.keep_labels(labels)
        self.monitor.narrow(kept, labels)
        self.join.narrow(kept)
        self.error_codes.narrow(kept)
        for name, model in self.models.items():
            with self._guarding(name):
                model.narrow(kept)
        vocabulary.keep(kept.columns, kept.streams[kept.streams < len(vocabulary.streams)], labels)
        self.classes, self.shape = (
            [self.classes[each] for each in kept.classes],
            kept.of(self.shape),
        )
        self.grow()
        heap.trim()

    def _grow_monitor(self) -> None:
        vocabulary = self.vocabulary
        fields = [column.field for column in vocabulary.columns]
        names = Naming(vocabulary.streams.names, vocabulary.labels.names, fields)
        self.monitor.grow(self.shape, names, self.classes, [*self.models], self.running)

    def _note_fields(self) -> None:
        if len(self.vocabulary.columns) == self.shape.width:
            return
        if max(self.join.arrivals, *(model.learned for model in self.models.values())) >= _SETTLED:
            new = notices.listed(
                [each.field for each in self.vocabulary.columns][self.shape.width :]
            )
            self._notices.append(f"there are new features, of which nothing is known yet: {new}")

    def _note_error_codes(self) -> None:
        fields = [column.field for column in self.vocabulary.columns]
        self._notices += [
            f"{code:.15g} in {quoted(fields[column])} is taken for an error code, and so as missing"
            for column, code in self.error_codes.take_news()
        ]
