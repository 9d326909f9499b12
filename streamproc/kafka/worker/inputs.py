"""The features and the labels, read once for all of a worker's shards."""

import time
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from itertools import compress

import numpy as np

from streamproc.config import Settings
from streamproc.kafka.codecs import Codecs
from streamproc.kafka.reading import merge
from streamproc.kafka.reading.buffer import with_labels
from streamproc.kafka.reading.reader import Reader
from streamproc.kafka.topology import Source
from streamproc.kafka.worker.intake import Share
from streamproc.kafka.worker.pace import MOST_LABEL_WAIT, Pace
from streamproc.kafka.worker.shard import Shard

ROUND_SECONDS = 0.1
"""How much work goes into one transaction when there is a backlog."""
_SECONDS_A_SHARD = 0.01
"""On top of that. A shard's turn has a fixed cost, which no smaller round would make up for."""
_MOST_RECORDS = 10_000
_RECORDS_A_SHARD = 1000
_LEAST_RECORDS = 16
_MOST_LAZY_LABELS = 2000


class Inputs:
    """Each has its own reader, so that the one which is ahead can simply be left unpolled."""

    def __init__(self, settings: Settings, codecs: Codecs) -> None:
        self.features = Reader(settings, settings.features_topic)
        self.labels = Reader(settings, [settings.labels_topic], partial(with_labels, codecs=codecs))
        self.limit = 500
        """The most records that a shard takes in a round."""
        self._codecs = codecs
        self._readers = self.features, self.labels
        self._wanted = set(self._readers)

    def follow(self, shards: Collection[Shard]) -> None:
        """Start again from where the shard that is furthest behind stands."""
        for reader in self._readers:
            reader.follow(self._needed(reader, shards))

    def poll(self, shards: Collection[Shard]) -> int:
        """Read what the shards can use, and return how many messages that was."""
        received = 0
        for reader in self._readers:
            room = min(self.limit * len(shards), _most(shards)) - len(reader.shelf)
            if room > 0 or reader in self._wanted:
                received += reader.poll(max(room, self.limit))
            jumps, reader.jumps = reader.jumps, []
            for jump in jumps:
                for shard in shards:
                    shard.jump(jump)
            if any(jump.found < jump.wanted for jump in jumps):
                self.follow(shards)
        return received

    def with_work(self, shards: Collection[Shard], pace: Pace) -> list[Shard]:
        """Those that are to take a turn. A few labels wait for their shard's next event.

        They change no prediction before then, and each would cost an entry in every shard.
        """
        labels, features = self.labels.shelf, self.features.shelf
        is_few = 0 < len(labels) < _MOST_LAZY_LABELS and self.labels.is_all_read().all()
        is_alone = all(shard.ledger.shards == 1 for shard in shards)
        if not is_few or is_alone or pace.is_behind or pace.may_sweep():
            return list(shards)
        with_events = set(compress(self.features.sources, np.diff(features.bounds).tolist()))
        rows = labels.buffer.rows.take(labels.order)
        old = rows[rows["read_at"] < time.time() - MOST_LABEL_WAIT]
        overdue = {self.labels.sources[n]: at for n, at in old[["source", "offset"]].tolist()}
        return [
            shard
            for shard in shards
            if not with_events.isdisjoint(shard.features)
            or (overdue and _has_yet_to_take(shard, overdue))
        ]

    def shares(self, shards: Iterable[Shard]) -> tuple[dict[Shard, Share], set[int]]:
        """What each shard may process now, and the reasons for which their merges stopped."""
        found = {
            shard: shard.share(self.features, self.labels, self._codecs, self.limit)
            for shard in shards
        }
        shares = {shard: share for shard, (share, _) in found.items() if share}
        return shares, {stop for _, stop in found.values()}

    def settle(self, shards: Collection[Shard], stops: set[int], seconds: float) -> None:
        """After a round of so many seconds, whose merges stopped for these reasons."""
        budget = ROUND_SECONDS + _SECONDS_A_SHARD * (len(shards) - 1)
        if merge.FULL in stops or seconds > budget:
            limit = self.limit * budget / max(seconds, budget / 4)
            self.limit = int(min(max(limit, _LEAST_RECORDS), _most(shards)))
        needs = zip(self._readers, (merge.NEEDS_FEATURES, merge.NEEDS_LABELS), strict=True)
        stops = stops or {merge.CAUGHT_UP}
        self._wanted = {reader for reader, need in needs if stops & {need, merge.CAUGHT_UP}}
        for reader in self._readers:
            reader.release(self._needed(reader, shards))

    def excuse_silence(self) -> None:
        for reader in self._readers:
            reader.excuse_silence()

    def lag(self, shard: Shard) -> dict[Source, int]:
        """How many offsets the shard is behind, in those of its partitions whose end is known."""
        return {
            source: lag
            for reader in self._readers
            for source, position in self._needed(reader, [shard]).items()
            if source in shard.own and (lag := reader.lag(source, position)) is not None
        }

    def reached(self, shard: Shard) -> dict[Source, int]:
        """In each of the shard's own partitions, the offset before which nothing is left to do."""
        return {
            source: reader.reached(source, shard.committed_positions.get(source, 0))
            for reader, sources in zip(self._readers, (shard.features, shard.labels), strict=True)
            for source in sources
            if source in shard.own
        }

    @property
    def is_empty(self) -> bool:
        return not any(len(reader.shelf) for reader in self._readers)

    @property
    def is_caught_up(self) -> bool:
        return self.is_empty and all(reader.is_at_end().all() for reader in self._readers)

    def close(self) -> None:
        for reader in self._readers:
            reader.close()

    def _needed(self, reader: Reader, shards: Iterable[Shard]) -> dict[Source, int]:
        earliest: dict[Source, int] = {}
        for shard in shards:
            sources = shard.features if reader is self.features else shard.labels
            for source, position in shard.positions(sources).items():
                earliest[source] = min(position, earliest.get(source, position))
        return earliest


def _has_yet_to_take(shard: Shard, offsets: Mapping[Source, int]) -> bool:
    return any(
        at <= offsets.get(source, -1) for source, at in shard.positions(shard.labels).items()
    )


def _most(shards: Collection[Shard]) -> int:
    """The most records that are read, or taken by one shard, in a round."""
    return _MOST_RECORDS + _RECORDS_A_SHARD * len(shards)
