"""The newest labels, and the events that they belong to."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np
from confluent_kafka import Consumer, Message

from streamproc import limits
from streamproc.arrays import Int64s
from streamproc.kafka.codecs import Codecs
from streamproc.kafka.dead_letters import kind_of
from streamproc.kafka.spans import Span, read
from streamproc.records.batch import ABSENT, Events, Labels
from streamproc.records.decoded import SEQUENCE_HEADER, Decoded, headers_of
from streamproc.records.values import IN_MILLIS

NEWEST = 5000
"""The labels that are sampled, and the events that are described."""
MOST_EVENTS = 2_000_000
MOST_SECONDS = 30
"""The search for the labels' events ends at either of these."""
_NEAR = 5 * 365 * 86_400_000

Columns = TypeVar("Columns")


@dataclass
class Side:
    """What was read from the features topics, or from the labels topic."""

    newest: list[Message] = field(default_factory=list)
    messages: int = 0
    rows: int = 0
    skipped: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    """By kind of cause."""
    examples: dict[str, str] = field(default_factory=dict)
    times: dict[object, list[int]] = field(default_factory=lambda: defaultdict(list))
    """Kafka's timestamps, by partition."""

    def decode(
        self,
        chunk: list[Message],
        decoder: Callable[[Sequence[Message], Int64s], Decoded[Columns]],
    ) -> Decoded[Columns]:
        times = [message.timestamp()[1] for message in chunk]
        decoded = decoder(chunk, np.array(times, np.int64))
        self.newest += chunk[: NEWEST - len(self.newest)]
        self.messages += len(chunk)
        self.rows += len(decoded.ids)
        self.skipped += len(decoded.skipped)
        for cause in decoded.rejected.values():
            self.rejected[kind_of(cause)] += 1
            self.examples.setdefault(kind_of(cause), cause)
        for message, at in zip(chunk, times, strict=True):
            self.times[message.topic(), message.partition()].append(at)
        return decoded

    @property
    def is_replayed(self) -> bool:
        """`replay` keeps the records' order, but their timestamps say nothing of real time."""
        return any(SEQUENCE_HEADER in dict(headers_of(message)) for message in self.newest[:1])

    @property
    def rate(self) -> float:
        """Rows a millisecond, without the tenth at each end, where stragglers would stretch it."""
        messages = sum(
            0.8 * (len(times) - 1) / max(float(np.ptp(np.quantile(times, [0.1, 0.9]))), 1)
            for times in self.times.values()
        )
        return messages * self.rows / max(self.messages, 1)


@dataclass
class Field:
    """What one feature held."""

    numbers: int = 0
    times: int = 0
    """The numbers that, as times since 1970, would be near their event's."""
    texts: Counter[str] = field(default_factory=Counter)


class Label(NamedTuple):
    name: str
    time: int
    partition: int


class Match(NamedTuple):
    label: Label
    time: int
    partition: int
    """The event's."""


@dataclass
class Sample:
    events: Side = field(default_factory=Side)
    labels: Side = field(default_factory=Side)
    by_id: dict[str, Label] = field(default_factory=dict)
    matches: dict[str, Match] = field(default_factory=dict)
    labelled: list[tuple[Events, list[str]]] = field(default_factory=list)
    """The events that matched, and their IDs."""
    ids: list[str] = field(default_factory=list)
    """Those of the events that `fields` and `streams` describe."""
    fields: dict[str, Field] = field(default_factory=lambda: defaultdict(Field))
    streams: set[str | None] = field(default_factory=set)
    is_exhaustive: bool = True
    """Whether a label without a match has none anywhere in the features topics."""

    def add_labels(self, chunk: list[Message], decoded: Decoded[Labels]) -> None:
        columns = decoded.columns
        rows = decoded.ids, columns.classes.texts(), columns.times.tolist(), decoded.origin.tolist()
        for name, label, at, origin in zip(*rows, strict=True):
            self.by_id[name] = Label(str(label), at, chunk[origin].partition() or 0)

    def add_events(self, chunk: list[Message], decoded: Decoded[Events]) -> None:
        events, rows = decoded.columns, []
        if len(self.ids) < NEWEST:
            self._describe(events)
            self.ids += decoded.ids
        for row, name in enumerate(decoded.ids):
            if name in self.by_id and name not in self.matches:
                partition = chunk[decoded.origin[row]].partition() or 0
                self.matches[name] = Match(self.by_id[name], int(events.times[row]), partition)
                rows.append(row)
        if rows:
            self.labelled.append((events.take(np.array(rows)), [decoded.ids[row] for row in rows]))

    def _describe(self, events: Events) -> None:
        self.streams.update(events.streams.texts())
        counts = np.count_nonzero(~np.isnan(events.numbers), axis=0).tolist()
        sizes, at = events.numbers.clip(0, 1e30), events.times[:, None]
        near = sum((abs(sizes * unit - at) < _NEAR).sum(axis=0) for unit in IN_MILLIS)
        for name, count, times in zip(events.fields, counts, np.ravel(near).tolist(), strict=True):
            if count and len(self.fields) <= limits.FEATURES:
                self.fields[name].numbers += count
                self.fields[name].times += times
        for name, column in events.texts.items():
            if (column.codes != ABSENT).any() and len(self.fields) <= limits.FEATURES:
                self.fields[name].texts.update(filter(None, column.texts()))


def take_sample(consumer: Consumer, codecs: Codecs, spans: list[Span], labels_topic: str) -> Sample:
    """Read the newest labels, then events from the newest back until each label has its own."""
    sample = Sample()
    labels = [span for span in spans if span.topic == labels_topic]
    for window in _backwards(labels):
        for chunk in read(consumer, window):
            sample.add_labels(chunk, sample.labels.decode(chunk, codecs.labels))
        # Transaction markers take up offsets, so a window may hold far fewer messages.
        if sample.labels.messages >= NEWEST // 10:
            break

    deadline = time.monotonic() + MOST_SECONDS
    for window in _backwards([span for span in spans if span not in labels]):
        if sample.events.messages >= MOST_EVENTS or time.monotonic() > deadline:
            sample.is_exhaustive = False
            break
        for chunk in read(consumer, window):
            sample.add_events(chunk, sample.events.decode(chunk, codecs.events))
        has_enough = sample.events.messages >= NEWEST // 10
        if has_enough and (len(sample.matches) == len(sample.by_id) or not sample.ids):
            break
    return sample


def _backwards(spans: list[Span]) -> Iterator[list[Span]]:
    """Windows of all the partitions, the newest first."""
    size = NEWEST
    while spans := [span for span in spans if span.start < span.end]:
        each = -(-size // len(spans))
        window = [span._replace(start=max(span.start, span.end - each)) for span in spans]
        yield window
        spans = [span._replace(end=part.start) for span, part in zip(spans, window, strict=True)]
        size = min(2 * size, 20 * NEWEST)
