"""The newest events and labels, and the older events that those labels belong to."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
from confluent_kafka import Consumer, Message

from streamproc.arrays import Int64s
from streamproc.kafka.codecs import Codecs
from streamproc.kafka.spans import Span, read
from streamproc.records.batch import Events, Labels
from streamproc.records.decoded import SEQUENCE_HEADER, Decoded, headers_of

NEWEST = 5000
"""The newest messages of each side that are sampled."""
MOST_LABELS = 200_000
"""The labels whose IDs are looked for. Older ones show rare classes, and lead to old events."""
MOST_EVENTS = 1_000_000
MOST_SECONDS = 20
"""The search for the labels' events ends at either of these."""
_MOST_BYTES = 64 * 2**20
"""Of any one set of messages that is kept."""
_PROBES, _PROBE_SIZE = 256, 500
_CONVINCING = 20
"""So many expected matches do not all fail by chance."""

Columns = TypeVar("Columns", Events, Labels)


class Side(Generic[Columns]):
    """Messages of the features topics or of the labels topic: the newest, then `older` ones."""

    def __init__(
        self,
        newest: list[Message],
        older: list[Message],
        decode: Callable[[Sequence[Message], Int64s], Decoded[Columns]],
    ) -> None:
        self.newest, self.messages = newest, newest + older
        self.decoded: Decoded[Columns] = decode(self.messages, stamps(self.messages))
        self.columns: Columns = self.decoded.columns
        self.ids = self.decoded.ids
        self.newest_rows = int(np.searchsorted(self.decoded.origin, len(newest)))
        self.rejected = [cause for at, cause in self.decoded.rejected.items() if at < len(newest)]
        """The causes, for the newest messages."""

    @property
    def is_replayed(self) -> bool:
        """`replay` keeps the records' order, but their timestamps say nothing of real time."""
        return any(SEQUENCE_HEADER in dict(headers_of(message)) for message in self.newest[:1])

    def partitions(self) -> Int64s:
        """Each row's."""
        numbers = [message.partition() for message in self.messages]
        return np.array(numbers, np.int64)[self.decoded.origin]


class Sample:
    """Reads the newest labels, then events from the newest back until those labels have theirs."""

    def __init__(
        self, consumer: Consumer, codecs: Codecs, features: list[Span], labels: list[Span]
    ) -> None:
        self._consumer, self._codecs, self._features = consumer, codecs, features
        self.classes: Counter[str] = Counter()
        """Of all the labels that were read, which are more than those in `labels`."""
        self.is_exhaustive = True
        """Whether a label whose event was not found has none in the features topics."""
        self.is_conclusive = True
        """Whether, if labels had events in the features topics, some would have been found."""
        self.is_truncated = any(span.start for span in features)
        """Whether the features topics have lost their oldest events."""
        self.oldest_event = self.oldest_label = int(time.time() * 1000)
        """The earliest timestamps that were seen."""
        self._labels: list[Message] = []
        self._labels_by_id: dict[str, list[int]] = defaultdict(list)
        """Places in `_labels`."""
        self._wanted: set[str] = set()
        """The newest labels' IDs."""
        self._found: Counter[str] = Counter()
        """How many of the sampled events have each of the labels' IDs."""

        newest = self._read_labels(labels)
        self.events: Side[Events] = Side(*self._read_events(), codecs.events)
        self.labels: Side[Labels] = Side(
            self._labels[:newest], self._older_labels(newest), codecs.labels
        )
        self.lost = sorted(self._wanted - self._found.keys())
        """The IDs of the newest labels whose events were not found."""
        self.sought, self.found = len(self._wanted), len(self._found)
        """How many IDs the newest labels have, and how many of all the labels' have an event."""
        del self._labels, self._labels_by_id

    @cached_property
    def pairs(self) -> tuple[Int64s, Int64s]:
        """The rows of the events that have an ID to themselves and a label, and of those labels."""
        counts = Counter(self.events.ids)
        label = {name: row for row, name in enumerate(self.labels.ids) if counts[name] == 1}
        rows = [(row, label[name]) for row, name in enumerate(self.events.ids) if name in label]
        events, labels = np.array(rows, np.int64).reshape(-1, 2).T
        return events, labels

    @property
    def delays(self) -> Int64s:
        """Of the `pairs`, in milliseconds."""
        events, labels = self.pairs
        return self.labels.columns.times[labels] - self.events.columns.times[events]

    def _read_labels(self, spans: list[Span]) -> int:
        """Return how many of them are the newest."""
        newest, size = 0, 0
        for window in _backwards(spans):
            # Transaction markers take up offsets, so a window may hold far fewer messages.
            is_newest = newest < NEWEST // 10
            for chunk in read(self._consumer, window):
                decoded = self._codecs.labels(chunk, times := stamps(chunk))
                for name, at in zip(decoded.ids, decoded.origin.tolist(), strict=True):
                    self._labels_by_id[name].append(len(self._labels) + at)
                self.classes.update(filter(None, decoded.columns.classes.texts()))
                self.oldest_label = min(self.oldest_label, int(times.min()))
                self._labels += chunk
                if is_newest:
                    self._wanted.update(decoded.ids)
                    newest = len(self._labels)
                size += sum(map(len, chunk))
                if size > _MOST_BYTES:
                    break
            if len(self._labels) >= MOST_LABELS or size > _MOST_BYTES:
                break
        return newest

    def _read_events(self) -> tuple[list[Message], list[Message]]:
        newest, older = _Kept(), _Kept()
        spans, has_ids = self._features, False
        for window in _backwards(spans):
            for chunk in read(self._consumer, window):
                chunk = newest.add(chunk)
                ids = self._decoded(chunk).ids
                has_ids |= bool(ids)
                self._found.update(filter(self._labels_by_id.__contains__, ids))
                if newest.is_full:
                    break
            spans = _before(spans, window)
            if len(newest.messages) >= NEWEST // 10 or newest.is_full:
                break
        if has_ids and not self._wanted <= self._found.keys():
            if not self._found and _size(spans) > MOST_EVENTS:
                spans = self._probe(spans)
            self._search(spans, older)
        return newest.messages, older.messages

    def _search(self, spans: list[Span], kept: "_Kept") -> None:
        deadline, searched = time.monotonic() + MOST_SECONDS, 0
        missing = len(self._wanted - self._found.keys())
        for window in _backwards(spans):
            for chunk in read(self._consumer, window):
                kept.add(self._labelled(chunk))
                searched += len(chunk)
                if searched > MOST_EVENTS or time.monotonic() > deadline or kept.is_full:
                    self.is_exhaustive = self.is_conclusive = False
                    return
            before, missing = missing, len(self._wanted - self._found.keys())
            # A few labels never have an event, and are not worth the whole topic.
            if not missing or before == missing < len(self._wanted) / 20:
                return

    def _labelled(self, chunk: list[Message]) -> list[Message]:
        """The messages of the newest labels' events, and of others while those are few."""
        decoded, places = self._decoded(chunk), []
        for name, at in zip(decoded.ids, decoded.origin.tolist(), strict=True):
            if name in self._labels_by_id and (
                name in self._wanted or name in self._found or len(self._found) < NEWEST
            ):
                self._found[name] += 1
                places.append(at)
        return [chunk[at] for at in dict.fromkeys(places)]

    def _probe(self, spans: list[Span]) -> list[Span]:
        """Cut topics that are too long to search, just after the newest place that has labels.

        The labels that were read cover a stretch of events that is wider than the gap between
        two probes, however late they came.
        """
        spans = [span for span in spans if span.start < span.end]
        deadline = time.monotonic() + MOST_SECONDS
        self.is_exhaustive = False
        for step in range(1, _PROBES + 1):
            span = spans[step % len(spans)]
            start = _offset_at(span, 1 - step / _PROBES)
            probe = span._replace(start=start, end=min(start + _PROBE_SIZE, span.end))
            ids = [name for c in read(self._consumer, [probe]) for name in self._decoded(c).ids]
            if any(name in self._labels_by_id for name in ids):
                share = min(1 - (step - 2) / _PROBES, 1)
                return [span._replace(end=_offset_at(span, share)) for span in spans]
            if time.monotonic() > deadline:
                break
        labels, size = len(self._labels_by_id), _size(spans)
        expected = labels * _PROBES * _PROBE_SIZE / size
        self.is_conclusive = step == _PROBES and expected > _CONVINCING and labels * _PROBES > size
        # Labels that are few slip between the probes, and may well be for recent events.
        return [] if self.is_conclusive else spans

    def _decoded(self, chunk: list[Message]) -> Decoded[Events]:
        times = stamps(chunk)
        self.oldest_event = int(times.min(initial=self.oldest_event))
        return self._codecs.events(chunk, times)

    def _older_labels(self, newest: int) -> list[Message]:
        """Those of the sampled events. An ID that is used again and again gives its latest."""
        places: set[int] = set()
        for name, events in self._found.items():
            every = self._labels_by_id[name]
            places.update(sorted(every, key=lambda at: self._labels[at].timestamp())[-events:])
        return [self._labels[at] for at in sorted(places) if at >= newest]


class _Kept:
    """Messages, up to a number of bytes."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._bytes = 0

    @property
    def is_full(self) -> bool:
        return self._bytes >= _MOST_BYTES

    def add(self, messages: list[Message]) -> list[Message]:
        """Return those that fitted."""
        before = len(self.messages)
        for message in messages:
            if not self.is_full:
                self.messages.append(message)
                self._bytes += len(message)
        return self.messages[before:]


def stamps(messages: Sequence[Message]) -> Int64s:
    return np.array([message.timestamp()[1] for message in messages], np.int64)


def _backwards(spans: list[Span]) -> Iterator[list[Span]]:
    """Windows of all the partitions, the newest first."""
    size = NEWEST
    while spans := [span for span in spans if span.start < span.end]:
        # Each partition gives in proportion to its length, so that all go equally far back.
        share = min(size / _size(spans), 1)
        window = [s._replace(start=min(_offset_at(s, 1 - share), s.end - 1)) for s in spans]
        yield window
        spans = _before(spans, window)
        size = min(2 * size, 10 * NEWEST)


def _before(spans: list[Span], window: list[Span]) -> list[Span]:
    starts = {span[:2]: span.start for span in window}
    return [span._replace(end=starts.get(span[:2], span.end)) for span in spans]


def _offset_at(span: Span, share: float) -> int:
    return span.start + round(share * (span.end - span.start))


def _size(spans: list[Span]) -> int:
    return sum(span.end - span.start for span in spans)
