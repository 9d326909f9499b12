"""One shard in a worker: its pipeline, its place in the inputs, and its uncommitted output."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson
from confluent_kafka import KafkaError, Message, TopicPartition

from streamproc.arrays import Array, Float64s, Int64s
from streamproc.kafka.codecs import Codecs
from streamproc.kafka.dead_letters import LEAST_WHOLE, MOST_WHOLE, dead_letter
from streamproc.kafka.reading.buffer import OBJECT_BYTES, Buffer
from streamproc.kafka.reading.homes import Addresses
from streamproc.kafka.reading.merge import (
    CAUGHT_UP,
    FULL,
    NEEDS_LABELS,
    NO_ROOM,
    NOT_READ,
    UNLIMITED,
    Lane,
    Merged,
    merge,
)
from streamproc.kafka.reading.reader import Jump, Reader
from streamproc.kafka.state.journal import (
    KAFKA_BATCH_BYTES,
    Journal,
    Kind,
    Record,
    batch_content,
)
from streamproc.kafka.state.ledger import Ledger
from streamproc.kafka.topology import Source, Topology
from streamproc.kafka.transactions import COMMITTED_BY_US, Writes
from streamproc.kafka.worker.intake import Intake, Share
from streamproc.kafka.worker.isolation import Failed, Suspicion
from streamproc.pipeline import Outcome, Pipeline
from streamproc.records.batch import Batch, Coded
from streamproc.records.budget import BatchTooLarge
from streamproc.records.predictions import Predictions
from streamproc.rules import Rules
from streamproc.snapshot import rules_content

_BLOCK = 1024
"""Room in the join is asked for so many labels at a time. If there is none, as many events go."""
_MOST_WAIT_BEHIND_LABELS = 0.3
_FLOOD = 10
"""So many labels for each event are more than the events of the moment can have had."""
_CAUGHT_UP_EVERY_MS = 120_000
"""Of the events' time. An early label is held for at most this much longer."""
_CAUGHT_UP_EVERY_RECORDS = 2000

log = logging.getLogger(__name__)


@dataclass
class Output:
    """What a shard has computed since its last commit."""

    predictions: tuple[Predictions, Sequence[str], Coded, Mapping[str, bytes]] | None = None
    event_times: Int64s = field(default_factory=lambda: np.zeros(0, np.int64))
    """The Kafka timestamp of each predicted event."""
    read_at: Float64s = field(default_factory=lambda: np.zeros(0))
    """When each was read, by `time.time()`."""
    dead_letters: list[tuple[Message, str]] = field(default_factory=list)
    most_whole: int = MOST_WHOLE
    """The size of the largest dead letter that is kept whole."""
    incidents: list[dict[str, Any]] = field(default_factory=list)
    journal: list[Record] = field(default_factory=list)


class Shard:
    """`journal` is `None` on a broker that cannot keep state."""

    def __init__(
        self,
        number: int,
        topology: Topology,
        pipeline: Pipeline,
        ledger: Ledger,
        journal: Journal | None,
    ) -> None:
        self.number = number
        self.settings = topology.settings
        self.pipeline = pipeline
        self.ledger = ledger
        self.journal = journal
        self.output: Output | None = None
        self.suspicion = Suspicion()
        self.recovery_seconds = 0.0
        self.busy_seconds = 0.0
        """Its part of the time for which this worker has been busy."""
        self.committed_positions: Mapping[Source, int] = {}
        """Replaced and never changed, so that any thread may read it."""
        self._state_offset = 0
        self._caught_up_at: int | None = None
        self._records_since_caught_up = 0
        self._cut = 0
        self._has_dead_letters = False
        self.place(topology)

    def place(self, topology: Topology) -> None:
        """Learn which partitions to read."""
        self.features = topology.features(self.number)
        self.labels = topology.labels(self.number)
        self.own = {*self.features, *topology.own_labels(self.number)}
        for topic in self.ledger.follow(topology.input_ids):
            log.warning("topic %r is not the one shard %d read; it starts over", topic, self.number)
        self._is_alone_with_labels = self.own.issuperset(self.labels)
        self.pipeline.shares_labels = not self._is_alone_with_labels
        if self.output is None:
            self.committed_positions = dict(self.ledger.positions)

    def positions(self, sources: Sequence[Source]) -> dict[Source, int]:
        return {source: self.ledger.positions.get(source, 0) for source in sources}

    def configure(self, rules: Rules) -> None:
        rules = rules.after(self.pipeline.rules)
        if rules != self.pipeline.rules:
            started = time.thread_time()
            self.pipeline.configure(rules)
            if self.journal:
                seconds = time.thread_time() - started
                self._pending().journal += self.journal.entry(
                    rules_content(rules), self.ledger, seconds
                )

    def share(
        self, features: Reader, labels: Reader, codecs: Codecs, limit: int
    ) -> tuple[Share | None, int]:
        """What the merge releases, if anything, and why it stopped. This changes nothing."""
        event_lane = features.lane(self.positions(self.features))
        label_lane = labels.lane(self.positions(self.labels))
        merged, events_first = self._merge(event_lane, label_lane, limit)
        if self._is_flooded(merged, features, event_lane):
            merged = merged.followed_by(merge(event_lane, label_lane.unread(), limit))
        if not len(merged.rows):
            return None, merged.stopped
        taken = features.shelf.buffer.take(merged.rows[~merged.is_label])
        decoded = None
        with suppress(BatchTooLarge):  # Its traceback holds the batch, so the next try follows it.
            by_partition, messages = self.pipeline.rules.by_partition, taken.messages.tolist()
            decoded = codecs.events(messages, taken.times, by_partition, divisible=limit > 1)
        if decoded is None:
            return self.share(features, labels, codecs, min(limit, len(merged.rows)) // 2)
        offered = merged.rows[merged.is_label]
        owns = np.array([source in self.own for source in labels.sources], np.bool_)
        owned = owns[labels.shelf.buffer.rows["source"][offered]]
        positions = dict([*_positions(features, event_lane), *_positions(labels, label_lane)])
        is_all_read = features.is_all_read()[event_lane.positions != NOT_READ].all()
        caught_up = bool(is_all_read) and not len(event_lane.heads())
        share = Share(
            merged.is_label, taken, decoded, offered, owned, positions, caught_up, events_first
        )
        return share, merged.stopped

    def step(self, share: Share, labels: Buffer, addresses: Addresses | None) -> None:
        """Process a share. There must be no output yet."""
        elsewhere = addresses.elsewhere(self.number, share.offered) if addresses else None
        intake = Intake(share, labels, elsewhere)
        intake.batch = self._marked(intake.batch, share.caught_up)

        started = time.thread_time()
        outcome = self._process(intake, share.positions)
        seconds = time.thread_time() - started
        self.ledger.positions |= share.positions
        self.ledger.counts.update(intake.counts())
        self.ledger.events_first = share.events_first
        self.output = self._output(intake, outcome)
        if self.journal:
            published = outcome.predictions[0]
            content = batch_content(intake.batch, outcome.served, published.event)
            own_labels = labels.rows.take(share.offered[share.owned])
            self.journal.input_bytes += _stored_bytes(share.features.rows) + _stored_bytes(
                own_labels
            )
            self.output.journal += self.journal.entry(content, self.ledger, seconds)

    def jump(self, jump: Jump) -> None:
        """Account for records that Kafka no longer has."""
        source, position = jump.source, self.ledger.positions.get(jump.source, 0)
        if source not in (*self.features, *self.labels):
            return
        if jump.found < jump.wanted:
            self.ledger.positions[source] = min(position, jump.found)
            log.warning("%s[%d] was cut back to offset %d", *source, jump.found)
        elif source in self.own and (lost := jump.found - max(position, jump.wanted)) > 0:
            if position >= jump.wanted:  # Or a restart would count the gap again.
                self.ledger.positions[source] = jump.found
            self.ledger.counts["events_lost" if source in self.features else "labels_lost"] += lost
            log.warning(
                "%s[%d]: %d records aged out before they were read; going on from the oldest",
                *source,
                lost,
            )

    def snapshot_urgency(self) -> float:
        """Above 1 if a snapshot is due."""
        # The search for a record that fails takes a copy of the state, too.
        if self.journal is None or self.suspicion.covers(self.ledger.positions):
            return 0.0
        if self.journal.urgency > 1:  # The state may have grown since it was last measured.
            self.journal.state_bytes = self.state_bytes()
        return self.journal.urgency

    def state_bytes(self) -> int:
        return sum(array.nbytes for array in self.pipeline.state().values())

    def snapshot(self, size: float) -> None:
        """Add the next `size` bytes of a snapshot to the output, beginning one if need be."""
        assert self.journal
        if not self.journal.unsent:
            self.journal.begin_snapshot(self.pipeline, self.ledger)
        self._pending().journal += self.journal.snapshot_records(size)

    def writes(self, codecs: Codecs) -> Writes:
        output = self._pending()
        keys, values = codecs.predictions(*output.predictions) if output.predictions else ([], [])
        # The offset in the state topic is the fence, and the next owner's barrier.
        positions = {Source(self.settings.state_topic, self.number): self._state_offset}
        positions |= {each: at for each, at in self.ledger.positions.items() if each in self.own}
        offsets = [TopicPartition(*each, at, COMMITTED_BY_US) for each, at in positions.items()]
        topic = self.settings.dead_letters_topic
        records = [
            {"topic": topic, **dead_letter(*letter, output.most_whole)}
            for letter in output.dead_letters
        ]
        records += [*output.incidents, *map(self._state, output.journal)]
        return Writes(keys, values, records, offsets)

    def cut_dead_letters(self) -> None:
        """After a record was too large. A cut letter still names the message that it came from."""
        output = self._pending()
        output.most_whole = max(output.most_whole // 2, LEAST_WHOLE)

    def committed(self) -> int | None:
        """Drop the output. If it ended a snapshot, give the offset before which all may go."""
        output, self.output = self._pending(), None
        self.committed_positions = dict(self.ledger.positions)
        ends = (r.kind == Kind.SNAPSHOT and r.chunk + 1 == r.chunks for r in output.journal)
        return self._cut if any(ends) else None

    def _merge(self, events: Lane, labels: Lane, limit: int) -> tuple[Merged, int]:
        """The merged records, and the ledger's `events_first` after them.

        While events are unread, no label is offered that the join might have to give up. Both the
        test and the remedy count in blocks from the ledger, so neither depends on the rounds.
        """
        first = self.ledger.events_first
        if not first:
            read, room = self.ledger.counts["labels_read"], UNLIMITED
            if self._is_alone_with_labels:
                room = (read + self.pipeline.join.label_room()) // _BLOCK * _BLOCK - read
            merged = merge(events, labels._replace(room=room), limit)
            if merged.stopped != NO_ROOM or len(merged.rows):
                return merged, 0
            first = _BLOCK
        merged = merge(events, labels.unread(), min(limit, first))
        if not len(merged.rows) and merged.stopped == CAUGHT_UP:
            return merge(events, labels, limit), 0
        return merged, max(first - len(merged.rows), 0)

    def _is_flooded(self, merged: Merged, features: Reader, events: Lane) -> bool:
        """Whether live events are kept waiting by a mass of earlier labels.

        A backlog keeps its order, and so does `replay`, whose records have a sequence.
        """
        labels = np.count_nonzero(merged.is_label)
        usual = (len(merged.rows) - labels) * (
            1 if self._is_alone_with_labels else self.ledger.shards
        )
        if merged.stopped not in (FULL, NEEDS_LABELS) or labels <= _FLOOD * usual:
            return False
        heads = events.heads()
        is_live = (heads["offset"] >= features.live_from[heads["source"]]) & (
            heads["sequence"] == 0
        )
        is_late = heads["read_at"] < time.time() - _MOST_WAIT_BEHIND_LABELS
        return bool(is_live.all() and is_late.any())

    def _marked(self, batch: Batch, caught_up: bool) -> Batch:
        """Say `caught_up` now and then. A recovery cannot join batches across one that does."""
        self._records_since_caught_up += len(batch.is_label)
        times, last = batch.events.times, self._caught_up_at
        now = int(times[-1]) if len(times) else last or 0
        is_due = last is None or abs(now - last) >= _CAUGHT_UP_EVERY_MS
        if not (
            caught_up and (is_due or self._records_since_caught_up >= _CAUGHT_UP_EVERY_RECORDS)
        ):
            return batch
        self._caught_up_at, self._records_since_caught_up = now, 0
        return batch._replace(caught_up=True)

    def _process(self, intake: Intake, positions: dict[Source, int]) -> Outcome:
        if self.suspicion.covers(self.ledger.positions):
            intake.leave_out(self.suspicion.culprits(self.pipeline, intake.batch))
        try:
            outcome = self.pipeline.process(intake.batch)
        except Exception as error:
            self.suspicion.until = positions
            self.suspicion.strike(error)
            raise Failed from error
        self.suspicion.forgive(len(intake.batch.is_label))
        for notice in outcome.notices:
            log.warning("shard %d: %s", self.number, notice)
        return outcome

    def _output(self, intake: Intake, outcome: Outcome) -> Output:
        published = outcome.predictions[0]
        messages = intake.origin[published.event]
        dead_letters = list(intake.dead_letters())
        if dead_letters and not self._has_dead_letters:
            self._has_dead_letters = True  # A cause may quote a payload, so it is not logged.
            log.warning(
                "shard %d is sending messages to %r; `streamproc dead-letters summary` says why",
                self.number,
                self.settings.dead_letters_topic,
            )
        incidents = [
            {
                "topic": self.settings.incidents_topic,
                "key": f"{self.number}-{incident['id']}",
                "value": orjson.dumps({"shard": self.number, **incident}),
            }
            for incident in outcome.incidents
        ]
        return Output(
            (published, intake.ids, intake.batch.events.streams, intake.raw_keys),
            intake.features.times[messages],
            intake.features.rows["read_at"][messages],
            dead_letters,
            incidents=incidents,
        )

    def _pending(self) -> Output:
        self.output = self.output or Output()
        return self.output

    def _state(self, record: Record) -> dict[str, Any]:
        def delivered(error: KafkaError | None, message: Message) -> None:
            if not error:
                self._state_offset = (message.offset() or 0) + 1
                if (record.kind, record.chunk) == (Kind.SNAPSHOT, 0):
                    self._cut = self._state_offset - 1

        return {
            "topic": self.settings.state_topic,
            "partition": self.number,
            "value": record.encode(),
            "on_delivery": delivered,
        }


def _stored_bytes(rows: Array) -> int:
    """About what these buffered messages take in Kafka, if each was sent alone."""
    is_repeat = (np.diff(rows["offset"], prepend=-1) == 0) & (
        np.diff(rows["source"], prepend=-1) == 0
    )
    return int((rows["size"][~is_repeat] + (KAFKA_BATCH_BYTES - OBJECT_BYTES)).sum())


def _positions(reader: Reader, lane: Lane) -> Iterator[tuple[Source, int]]:
    for source, position in zip(reader.sources, reader.past_markers(lane), strict=True):
        if position not in (NOT_READ, 0):
            yield source, position
