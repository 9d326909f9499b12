"""Moving events, and all that is known about them, from one pipeline to another."""

import numpy as np

from streamproc.arrays import Int64s
from streamproc.axes import GONE
from streamproc.join import Join
from streamproc.monitoring.incidents import Incidents
from streamproc.pipeline import Pipeline
from streamproc.records.batch import Batch, Coded, Events, Labels
from streamproc.rules import Rules
from streamproc.vocabulary import Column

_CELLS = 2**22
_MOST_NUMBERS = 2**20
_FATES = ("events_labelled", "events_expired", "events_dropped", "events_ambiguous")


def keep_only_models(pipeline: Pipeline) -> None:
    """Forget every event, and keep what was learned from them."""
    pipeline.join = Join(pipeline.join.bounds)
    pipeline.join.grow(pipeline.shape._replace(slots=0))
    pipeline.monitor.forget_events()
    for model in pipeline.models.values():
        model.predicted = 0
        model.grow(model.learner.shape._replace(slots=0))
    pipeline.grow()


def absorb(pipeline: Pipeline, other: Pipeline, rules: Rules | None = None) -> None:
    """Take over the waiting events, held labels, counts and scores of `other`.

    With `rules`, the events lose the fields that those would not read.
    """
    join, before = pipeline.join, pipeline.join.counts()
    share_tags(pipeline, other)
    share_waiting(pipeline, other, rules)
    share_held(pipeline, other)
    slots, theirs = np.full(other.join.slots, GONE), other.join.teachable_slots()
    slots[theirs] = join.slots_of(other.join.arrays.by_id.keys[theirs])
    labels = share_history(pipeline, other)
    names = [*pipeline.models]
    models = np.array(
        [names.index(name) if name in names else GONE for name in other.models], np.int64
    )
    pipeline.monitor.scores.absorb(
        other.monitor.scores, labels[: other.monitor.scores.labels], models, slots
    )
    pipeline.monitor.drift.incidents.opened += other.monitor.drift.incidents.opened

    counts = {name: count + before[name] for name, count in other.join.counts().items()}
    for name in ("labels_joined", "events_labelled", "events_dropped"):  # While they were adopted.
        counts[name] += join.counts()[name] - before[name]
    counts["events_ambiguous"] += other.join.waiting - len(other.join.teachable_slots())
    # An event that waited in both has one wait less.
    ended = counts["events_predicted"] - join.waiting - sum(counts[fate] for fate in _FATES)
    join.recount(counts | {"events_expired": counts["events_expired"] + ended})
    for name in pipeline.running:
        pipeline.models[name].predicted = join.arrivals


def share_tags(pipeline: Pipeline, other: Pipeline) -> None:
    """Hash each stream as `other` does, unless events here were hashed in another way.

    Only the streams of version 1 can differ, since their tags were their numbers.
    """
    ours, theirs = pipeline.vocabulary.streams, other.vocabulary.streams
    tags = theirs.usage["tag"]
    for code in np.flatnonzero(tags < _MOST_NUMBERS).tolist():
        if (name := theirs.names[code]) not in ours.codes or not pipeline.join.in_use:
            own = ours.code(name)
            ours.usage["tag"][own], ours.usage["last"][own] = tags[code], ours.now
    pipeline.grow()


def share_history(pipeline: Pipeline, other: Pipeline) -> Int64s:
    """Have it know the redeliveries that `other` would. Gives its numbers for the labels there."""
    labels = np.array([*map(pipeline.vocabulary.labels.code, other.vocabulary.labels.names)])
    pipeline.join.remember_all(other.join, labels)
    pipeline.grow()
    return labels


def share_waiting(pipeline: Pipeline, other: Pipeline, rules: Rules | None = None) -> None:
    """Have the same events wait, predicted again but unscored."""
    theirs, drift = other.join.teachable_slots(), pipeline.monitor.drift
    theirs = theirs[pipeline.join.slots_of(other.join.arrays.by_id.keys[theirs]) == GONE]
    incidents, drift.incidents = drift.incidents, Incidents()  # None among these is news.
    size = _CELLS // max(other.shape.width, 1)
    for start in range(0, len(theirs), size):
        events = other.vocabulary.decode(*other.join.events_in(theirs[start : start + size]))
        events = rules.narrowed(events, other.rules) if rules else events
        # Its history may know them from an earlier resharding, but they are no redeliveries.
        events = events._replace(salts=np.full_like(events.times, -1))
        pipeline.vocabulary.add(_columns(events))
        pipeline.grow()
        no_labels = Labels(events.keys[:0], events.times[:0], Coded.of([]))
        pipeline.process(Batch(np.zeros(len(events.times), np.bool_), events, no_labels))
    drift.incidents, drift.arrays.clock["due"] = incidents, incidents.due
    slots = pipeline.join.slots_of(other.join.arrays.by_id.keys[theirs])
    pipeline.monitor.scores.excuse(slots[slots != GONE])


def share_held(pipeline: Pipeline, other: Pipeline) -> None:
    """Have it hold the same labels, whose events may be yet to come."""
    keys, times, codes = other.join.held_labels()
    held = Labels(keys, times, Coded(codes, other.vocabulary.labels.names))
    held = held.take(pipeline.join.slots_of(keys) == GONE)
    no_events = other.vocabulary.decode(*other.join.events_in(np.zeros(0, np.int64)))
    pipeline.process(Batch(np.ones(len(held.times), np.bool_), no_events, held))


def _columns(events: Events) -> list[Column]:
    numeric = np.count_nonzero(~np.isnan(events.numbers), axis=0)
    numbers = [
        Column(field, False) for field, used in zip(events.fields, numeric, strict=True) if used
    ]
    return [*(Column(field, True) for field in events.texts), *numbers]
