"""From merged messages to a pipeline's batch, and back from its rows to the messages."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from confluent_kafka import Message

from streamproc.arrays import Bools, Int64s
from streamproc.kafka.reading.buffer import CLOCK_SKEW_MS, Buffer
from streamproc.kafka.topology import Source
from streamproc.records.batch import ABSENT, Batch, Coded, Events, Labels
from streamproc.records.decoded import Decoded


class Share(NamedTuple):
    """What the merge releases to one shard in a round."""

    is_label: Bools
    """One flag a features message or label, in order."""
    features: Buffer
    decoded: Decoded[Events]
    offered: Int64s
    """Rows of the labels' buffer."""
    owned: Bools
    """Whether the shard answers for each of those."""
    positions: dict[Source, int]
    """Where the shard will stand afterwards."""
    caught_up: bool = False
    """Whether that is at the end of all its features partitions."""
    events_first: int = 0
    """The ledger's, afterwards."""


class Intake:
    """`elsewhere` marks the offered labels whose events another shard has."""

    def __init__(self, share: Share, labels: Buffer, elsewhere: Bools | None) -> None:
        is_label, self.features, decoded, self._offered, self._owned = share[:5]
        self._labels_read = int(np.count_nonzero(self._owned))
        if elsewhere is not None:
            kept = np.flatnonzero(~elsewhere)
            is_kept = ~is_label
            is_kept[np.flatnonzero(is_label)[kept]] = True
            is_label = is_label[is_kept]
            self._offered, self._owned = self._offered[kept], self._owned[kept]
        self._decoded, self._labels = decoded, labels
        self.ids, self.origin, self.raw_keys = decoded.ids, decoded.origin, decoded.raw_keys
        self._reported = self._owned.copy()
        classes = Coded.of(labels.classes[self._offered].tolist())
        self._is_usable = classes.codes != ABSENT
        self._usable = np.flatnonzero(self._is_usable)

        rows = np.empty(len(is_label), np.int64)
        rows[is_label] = self._is_usable
        rows[~is_label] = np.bincount(self.origin, minlength=len(self.features.rows))
        sent = self.features.rows["time"][self.origin]
        events = decoded.columns._replace(times=_no_later(decoded.columns.times, sent))
        usable = self._offered[self._usable]
        times = _no_later(labels.times[usable], labels.rows["time"][usable])
        taken = Labels(labels.keys.take(usable, axis=0), times, classes.take(self._usable))
        self.batch = Batch(np.repeat(is_label, rows), events, taken)

        self._dead_features = dict(decoded.rejected)
        """The cause, by message."""
        self._dead_events = len(decoded.rejected)
        unusable = np.flatnonzero(~self._is_usable)
        causes = labels.causes[self._offered[unusable]]
        self._dead_labels = {
            label: cause for label, cause in zip(unusable.tolist(), causes, strict=True) if cause
        }

    def _refuse(self, events: Mapping[int, str], labels: Mapping[int, str]) -> None:
        """Make dead letters of these rows of the batch."""
        self._dead_events += len(events)
        self._dead_features |= {int(self.origin[row]): cause for row, cause in events.items()}
        self._dead_labels |= {int(self._usable[row]): cause for row, cause in labels.items()}

    def leave_out(self, records: Mapping[int, str]) -> None:
        """Take these records out of the batch, as dead letters."""
        is_label = self.batch.is_label
        row = np.where(is_label, np.cumsum(is_label), np.cumsum(~is_label)) - 1
        events = {int(row[each]): cause for each, cause in records.items() if not is_label[each]}
        labels = {int(row[each]): cause for each, cause in records.items() if is_label[each]}
        self._refuse(events, labels)
        # Only the shard that joins a label fails on it, so that shard reports it, owner or not.
        self._reported[self._usable[list(labels)]] = True
        kept = np.ones(len(is_label), np.bool_)
        kept[list(records)] = False
        self.batch = self.batch.take(kept)
        self.ids = [self.ids[event] for event in np.flatnonzero(kept[~is_label]).tolist()]
        self.origin, self._usable = self.origin[kept[~is_label]], self._usable[kept[is_label]]

    def dead_letters(self) -> Iterator[tuple[Message, str]]:
        """Each message once, however many of its rows were refused."""
        for index, cause in sorted(self._dead_features.items()):
            yield self.features.messages[index], cause
        previous = None
        for label, cause in sorted(self._dead_labels.items()):
            message = self._labels.messages[self._offered[label]]
            if self._reported[label] and message is not previous:
                yield message, cause
            previous = message

    def counts(self) -> Counter[str]:
        decoded = self._decoded
        is_dead = np.zeros_like(self._owned)
        is_dead[list(self._dead_labels)] = True
        return Counter(
            events_read=len(decoded.origin) + len(decoded.rejected) + len(decoded.skipped),
            events_dead=self._dead_events,
            events_skipped=len(decoded.skipped),
            labels_read=self._labels_read,
            labels_dead=int(np.count_nonzero(self._reported & is_dead)),
            labels_skipped=int(np.count_nonzero(self._owned & ~is_dead & ~self._is_usable)),
        )


def _no_later(times: Int64s, sent: Int64s) -> Int64s:
    """`times`, but none after its message was sent: that would expire the events that wait."""
    now = int(time.time() * 1000)
    return np.minimum(times, np.where(sent > 0, np.minimum(sent + CLOCK_SKEW_MS, now), now))
