"""A sample's run through a worker's merge, decoders and pipelines, in memory."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from confluent_kafka import Message

from streamproc.errors import StreamprocError, whereabouts
from streamproc.kafka.codecs import Codecs
from streamproc.kafka.preflight.sample import Sample
from streamproc.kafka.reading.buffer import Buffer, buffered, with_labels
from streamproc.kafka.reading.merge import Lane, merge
from streamproc.kafka.topology import Source, Topology
from streamproc.kafka.worker.intake import Intake, Share
from streamproc.monitoring.report import Report, combined
from streamproc.pipeline import Pipeline
from streamproc.records.batch import Batch

_BATCH = 2000
HASTENED_DELAY = 100
"""In events."""


class Trial(NamedTuple):
    """What a new app made of a sample, over all its shards."""

    report: Report
    learned: int
    """The labels that the published model learned."""
    notices: list[str]
    room: int
    """How many events of this width may wait in a shard."""
    seconds: float
    """Of CPU time, to decode the messages and run the pipelines."""

    @property
    def counts(self) -> Counter[str]:
        return Counter(self.report.counts)


class TrialFailed(StreamprocError):
    """The pipeline raised."""


def run_trial(sample: Sample, topology: Topology, codecs: Codecs, hasten: bool = False) -> Trial:
    """With `hasten`, each label comes soon after its event, so that a short sample is scored."""
    started = time.thread_time()
    events, labels = _by_source(sample.events.messages), _by_source(sample.labels.messages)
    reports, learned, notices = [], 0, []
    room = topology.settings.max_pending
    for shard in range(topology.shards):
        ours = [events.get(source, []) for source in topology.features(shard)]
        if shard and not any(ours):
            continue
        batch = _merged(ours, [labels.get(source, []) for source in topology.labels(shard)], codecs)
        batch = _hastened(batch) if hasten else batch
        pipeline = Pipeline(topology.settings)
        for start in range(0, len(batch.is_label), _BATCH):
            try:
                outcome = pipeline.process(batch.take(slice(start, start + _BATCH)))
            except Exception as error:
                raise TrialFailed(whereabouts(error)) from error
            notices += outcome.notices
        room = min(room, pipeline.join.bounds.max_pending)
        reports.append(pipeline.report())
        learned += pipeline.models[topology.settings.model].learned
    report = combined(reports)
    assert report
    seconds = time.thread_time() - started
    return Trial(report, learned, [*dict.fromkeys(notices)], room, seconds)


def _by_source(messages: Sequence[Message]) -> dict[Source, list[Message]]:
    found: dict[Source, list[Message]] = {}
    for message in sorted(messages, key=lambda each: each.offset() or 0):
        found.setdefault(_source(message), []).append(message)
    return found


def _source(message: Message) -> Source:
    return Source(str(message.topic()), message.partition() or 0)


def _merged(events: list[list[Message]], labels: list[list[Message]], codecs: Codecs) -> Batch:
    """One shard's partitions as one batch, in the order in which a worker would take them."""
    features, offered = _buffer(events), with_labels(_buffer(labels), codecs)
    # A sample has fewer labels than a join can hold, so none has to be kept back for room.
    size = len(features.rows) + len(offered.rows)
    lanes = _lane(features, len(events)), _lane(offered, len(labels))
    parts = [merge(*lanes, size)]
    while len(parts[-1].rows):
        parts.append(merge(*lanes, size))
    is_label = np.concatenate([part.is_label for part in parts])
    rows = np.concatenate([part.rows for part in parts])
    taken = features.take(rows[~is_label])
    decoded = codecs.events(taken.messages.tolist(), taken.times)
    owned = np.ones(len(offered.rows), np.bool_)
    return Intake(Share(is_label, taken, decoded, rows[is_label], owned, {}), offered, None).batch


def _buffer(partitions: list[list[Message]]) -> Buffer:
    numbers = {_source(each[0]): number for number, each in enumerate(filter(None, partitions))}
    return buffered([message for each in partitions for message in each], numbers)


def _lane(buffer: Buffer, partitions: int) -> Lane:
    bounds = np.searchsorted(buffer.rows["source"], np.arange(partitions + 1))
    order, positions = np.arange(len(buffer.rows)), np.zeros(partitions, np.int64)
    return Lane(buffer.rows, order, bounds, np.ones(partitions, np.bool_), positions)


def _hastened(batch: Batch) -> Batch:
    """The batch with each label `HASTENED_DELAY` events after its own, and no other labels."""
    events, labels = batch.events, batch.labels
    row_of = {key.tobytes(): row for row, key in enumerate(events.keys)}
    rows = np.array([row_of.get(key.tobytes(), -1) for key in labels.keys], np.int64)
    order = np.argsort(rows, kind="stable")[np.count_nonzero(rows < 0) :]
    after = np.minimum(rows[order] + HASTENED_DELAY, len(events.times) - 1)
    is_label = np.insert(np.zeros(len(events.times), np.bool_), after + 1, True)
    labels = labels.take(order)._replace(times=events.times[after])
    return batch._replace(is_label=is_label, labels=labels)
