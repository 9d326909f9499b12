"""How far each shard is behind the brokers' end offsets.

The ends are asked for on the scraper's thread. The worker's own readers do not know them: they stop
fetching while it is stuck, and are told nothing of what lies behind an open transaction.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import wait
from contextlib import suppress
from typing import Any, NamedTuple

from confluent_kafka import IsolationLevel, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from streamproc.kafka.metrics.catalogue import Group, Sample
from streamproc.kafka.topology import Source
from streamproc.kafka.worker import Worker
from streamproc.kafka.worker.shard import Output, Shard

_PATIENCE_SECONDS = 1.0


class Progress(NamedTuple):
    """Where a shard stands in its own partitions."""

    features: frozenset[Source]
    offsets: Mapping[Source, int]
    lags: Mapping[Source, int]
    """As far as its readers have heard."""


class Backlogs:
    """`committed` and `read` are for the worker's thread, and `groups` for any."""

    def __init__(self) -> None:
        self._ends: dict[Source, int] = {}
        self._committed: dict[int, Mapping[Source, int]] = {}
        self._reached: dict[int, float] = {}
        """By shard: the time up to which its events have been processed."""

    def committed(self, shard: Shard, output: Output) -> None:
        self._committed[shard.number] = shard.committed_positions
        if len(times := output.event_times):
            stamped = times[times > 0]
            self._reached[shard.number] = stamped[-1] / 1000 if len(stamped) else time.time()

    def read(self, worker: Worker) -> dict[int, Progress]:
        if worker.rounds is None:
            return {}
        shards, reached = worker.shards, self._reached.copy()
        self._committed = {number: shard.committed_positions for number, shard in shards.items()}
        self._reached = {number: reached[number] for number in shards.keys() & reached.keys()}
        for number, shard in shards.items():
            if shard.output and len(times := shard.output.event_times) and times[0] > 0:
                self._reached[number] = times[0] / 1000  # Its commit has failed.
        inputs = worker.rounds.inputs
        return {
            number: Progress(frozenset(shard.features), inputs.reached(shard), worker.lag(shard))
            for number, shard in shards.items()
        }

    def groups(self, admin: AdminClient, shards: Mapping[int, Progress]) -> Iterator[Group]:
        """A partition whose leader does not answer keeps the end that was last heard."""
        self._ends.update(_ends(admin, (s for each in shards.values() for s in each.offsets)))
        for number, progress in shards.items():
            yield {"shard": str(number)}, list(self._samples(number, progress))

    def _samples(self, number: int, progress: Progress) -> Iterator[Sample]:
        committed = self._committed.get(number, {})
        lag, end = {"features": 0, "labels": 0}, 0
        for source, offset in progress.offsets.items():
            position = max(offset, committed.get(source, 0))
            behind = self._ends.get(source, offset + progress.lags.get(source, 0)) - position
            is_features = source in progress.features
            lag["features" if is_features else "labels"] += max(behind, 0)
            end += position + max(behind, 0) if is_features else 0
        yield from (Sample("consumer_lag_records", n, {"input": name}) for name, n in lag.items())
        yield Sample("input_offsets_total", end)
        now = time.time()
        if not lag["features"]:
            self._reached[number] = now
        yield Sample("backlog_age_seconds", max(now - self._reached.setdefault(number, now), 0))


def _ends(admin: AdminClient, sources: Iterable[Source]) -> dict[Source, int]:
    ends = {}
    latest: Callable[[], Any] = OffsetSpec.latest
    if asked := {TopicPartition(*source): latest() for source in sources}:
        with suppress(KafkaException):
            answers = admin.list_offsets(
                asked,
                isolation_level=IsolationLevel.READ_UNCOMMITTED,
                request_timeout=_PATIENCE_SECONDS,
            )
            done, _ = wait(answers.values(), _PATIENCE_SECONDS)
            for partition, answer in answers.items():
                # The offset is negative while the partition has no leader.
                if answer in done and not answer.exception() and answer.result().offset >= 0:
                    ends[Source(partition.topic, partition.partition)] = answer.result().offset
    return ends
