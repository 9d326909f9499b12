"""Showing, exporting, importing, resetting and resharding an app's stored state."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple, TypeVar

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException, TopicPartition

from streamproc import snapshot
from streamproc.arrays import copied
from streamproc.config import Settings
from streamproc.errors import StreamprocError, Unavailable
from streamproc.kafka import topology
from streamproc.kafka.clients import connect
from streamproc.kafka.state.journal import Journal
from streamproc.kafka.state.ledger import Ledger
from streamproc.kafka.state.reader import end_offset
from streamproc.kafka.state.recovery import Recovered, recover
from streamproc.kafka.topics import TIMEOUT, partition_counts
from streamproc.kafka.transactions import COMMITTED_BY_US, Committer, Result, Writes
from streamproc.pipeline import Pipeline
from streamproc.rules import Rules
from streamproc.state import reset
from streamproc.state.resharding import resharded
from streamproc.state.transfer import absorb, keep_only_models

_WRITE_SECONDS = 600
_PATIENCE = 30
_ALREADY_GONE = {KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.GROUP_ID_NOT_FOUND}

T = TypeVar("T")


class Imported(NamedTuple):
    models: Sequence[str]
    shards: int
    has_positions: bool
    """Whether the file's own positions were restored."""
    replaced: Sequence[str]
    """The models that the app had, unless the file is its backup."""


class _Staging(Settings):
    @property
    def state_topic(self) -> str:
        return f"{super().state_topic}-reshard"


class Store:
    """An app's state topic, from outside its workers."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._admin = connect(settings)
        names = [*topology.inputs(settings), settings.state_topic]
        self._topics = topology.describe(self._admin, names)

    def numbers(self) -> range:
        self._require_state()
        return range(self._topics[self.settings.state_topic].partitions)

    def shards(self) -> Iterator[Recovered | None]:
        return map(self.shard, self.numbers())

    def shard(self, number: int) -> Recovered | None:
        """As it was last committed; `None` if it has not begun."""
        if not self._exists:
            return None
        return _patiently(lambda: recover(self._admin, self.settings, number, (), Event()))

    def export(self, path: Path) -> int:
        shards = self._whole()
        if not any(ledger.topic_ids or each.classes for each, ledger in shards):
            raise StreamprocError(f"app {self.settings.app!r} has not stored anything yet")
        pipelines, ledgers = [each for each, _ in shards], [each.to_plain() for _, each in shards]
        snapshot.save(path, pipelines, self.settings.signing_key, {"ledgers": ledgers})
        return len(shards)

    def import_(self, path: Path) -> Imported:
        """Replace the models. Unless the file is a backup of these very topics, an app that has
        run keeps its positions, its waiting events and its scores.
        """
        self._refuse_if_running()
        if self._is_resharding():
            raise StreamprocError("`streamproc state reshard` was interrupted; run it again first")
        states, origin = snapshot.load(path, self.settings.signing_key)
        ledgers = [Ledger.from_plain(each) for each in origin["ledgers"]] if origin else []
        ids = {name: topic.id for name, topic in self._topics.items()}
        is_backup = any(each.is_of(ids) for each in ledgers)
        models = snapshot.restored(copied(states[0])).rules.running
        count = self._shard_count(len(states))

        shards, replaced, rules = [], set[str](), Rules.of(self.settings)
        for number in range(count):
            index = number % len(states)
            pipeline = snapshot.restored(copied(states[index]))
            ledger = Ledger(count)
            if is_backup:
                ledger.topic_ids, ledger.positions = ledgers[0].topic_ids, ledgers[index].positions
            present = None if is_backup else self.shard(number)
            if origin is None:  # A file's columns say nothing of how messages are shaped.
                mapping = rules.after(pipeline.rules).model_dump(include={"features", "labels"})
                pipeline.rules = pipeline.rules.model_copy(update=mapping)
            if origin and index == number and not present:
                ledger.counts = ledgers[index].counts
            elif is_backup:
                pipeline = resharded(
                    [pipeline], number, count, copartitioned=self.settings.copartitioned
                )
                ledger.counts["events_read"] = pipeline.join.arrivals
            else:
                keep_only_models(pipeline)
            if present:
                replaced.update(present.pipeline.models)
                pipeline.rules = pipeline.rules.after(present.pipeline.rules)
                pipeline.upkeep.least_budget = present.pipeline.upkeep.least_budget
                _make_room(pipeline, present.pipeline.rules)
                absorb(pipeline, present.pipeline)
                ledger = present.ledger
            pipeline.is_warm |= not is_backup
            shards.append((pipeline, ledger))
        self._write(shards)
        return Imported(models, count, is_backup, sorted(replaced))

    def reset_models(self) -> list[str]:
        """Reset those that the settings retune, and give their names; or else reset all."""
        self._refuse_if_running()
        rules, stored = Rules.of(self.settings), self._whole()
        names = set().union(*(reset.retuned(each, rules.after(each.rules)) for each, _ in stored))

        def forgotten(pipeline: Pipeline) -> Pipeline:
            own = rules.after(pipeline.rules)
            return (
                reset.reset_only(pipeline, names, own) if names else reset.reset_all(pipeline, own)
            )

        self._write([(forgotten(pipeline), ledger) for pipeline, ledger in stored])
        return sorted(names)

    def reshard(self, count: int) -> None:
        """A topic cannot lose partitions, so it is made again. Meanwhile another has the state."""
        self._refuse_if_running()
        staging = self._staging()
        if staging._exists and any(staging.shards()):  # An earlier run was interrupted.
            self._replace(staging._whole(), staging)
        staging._delete()
        if len(stored := self._whole()) != count:
            staging._write(shards := self._resharded(stored, count))
            self._replace(shards, staging)

    def reset(self) -> None:
        if not (self._has_offsets() or self._is_resharding()):
            self._require_state()  # A mistyped name may be somebody else's consumer group.
        self._refuse_if_running()
        self._forget_offsets()
        self._delete()
        if self._is_resharding():
            self._staging()._delete()

    def _is_resharding(self) -> bool:
        return topology.staging_topic(self.settings) in partition_counts(self._admin)

    def _staging(self) -> "Store":
        return Store(_Staging.model_construct(**dict(self.settings)))

    @property
    def _exists(self) -> bool:
        return self.settings.state_topic in self._topics

    def _whole(self) -> list[tuple[Pipeline, Ledger]]:
        """Every shard. One that has not begun is new, under the others' rules."""
        shards = list(self.shards())
        rules = next((each.pipeline.rules for each in shards if each), Rules.of(self.settings))
        return [each[:2] if each else (Pipeline(rules), Ledger(len(shards))) for each in shards]

    def _resharded(
        self, stored: Sequence[tuple[Pipeline, Ledger]], count: int
    ) -> list[tuple[Pipeline, Ledger]]:
        settings, shards = self.settings, []
        pipelines = [pipeline for pipeline, _ in stored]
        dropped = sum(each.join.counts()["events_dropped"] for each in pipelines)
        for pipeline in pipelines:
            _make_room(pipeline, Rules.of(settings))
        shared = None if settings.copartitioned else settings.labels_topic
        for number in range(count):
            pipeline = resharded(pipelines, number, count, copartitioned=settings.copartitioned)
            ledger = _ledger([ledger for _, ledger in stored], number, count, shared)
            inherited = sum(each.join.arrivals for each in pipelines[number::count])
            ledger.counts["events_read"] += pipeline.join.arrivals - inherited
            dropped -= pipeline.join.counts()["events_dropped"]
            shards.append((pipeline, ledger))
        if dropped < 0:
            raise StreamprocError(
                f"{-dropped:,} waiting events would not fit in {count} shard(s), so nothing was "
                "changed. Raise `max_pending` or `max_state`, here and for the workers"
            )
        return shards

    def _replace(self, shards: Sequence[tuple[Pipeline, Ledger]], staging: "Store") -> None:
        self._forget_offsets()
        self._delete()
        self._write(shards)
        staging._delete()

    def _forget_offsets(self) -> None:
        """They are the sign that the app has run, so they go before its state does."""
        self._wait(self._admin.delete_consumer_groups([self.settings.app], request_timeout=TIMEOUT))

    def _delete(self) -> None:
        topic = self.settings.state_topic
        if self._topics.pop(topic, None):
            self._wait(self._admin.delete_topics([topic], request_timeout=TIMEOUT))

        def gone() -> None:
            if topology.describe(self._admin, [topic]):
                raise Unavailable(f"topic {topic!r} is still being deleted")

        _patiently(gone)

    def _shard_count(self, in_file: int) -> int:
        settings = self.settings
        if self._exists:
            count = topology.prepare_state(self._admin, settings, in_file).partitions
        else:
            count = settings.shards or in_file
        if in_file not in (1, count):
            raise StreamprocError(
                f"the file holds {in_file} shards, but app {settings.app!r} has {count}. Import "
                f"it into a new app, or after `streamproc state reshard {in_file}`"
            )
        return count

    def _write(self, shards: Sequence[tuple[Pipeline, Ledger]]) -> None:
        """A snapshot of every shard, in one transaction. Then what came before it is deleted."""
        topic = self.settings.state_topic
        settings = self.settings.model_copy(update={"shards": len(shards)})
        self._topics[topic] = topology.prepare_state(self._admin, settings, len(shards))
        cuts = _patiently(
            lambda: [
                TopicPartition(topic, number, end_offset(self._admin, topic, number))
                for number in range(len(shards))
            ]
        )

        def records() -> Iterator[dict[str, Any]]:
            for number, (pipeline, ledger) in enumerate(shards):
                journal = Journal(self.settings.signing_key)
                journal.begin_snapshot(pipeline, ledger)
                for record in journal.snapshot_records(math.inf):
                    yield {"topic": topic, "partition": number, "value": record.encode()}

        with closing(Committer(self.settings, timeout_ms=_WRITE_SECONDS * 1000)) as committer:
            # A worker that joins after this last look waits for the transaction to end.
            result = committer.commit([Writes([], [], records(), [])], may=self._is_stopped)
            if result is not Result.COMMITTED:
                self._refuse_if_running()
                raise StreamprocError(f"{committer.trouble or 'Kafka does not answer'}. Try again")
        self._wait(self._admin.delete_records(cuts, request_timeout=TIMEOUT))

    def _require_state(self) -> None:
        if not self._exists:
            raise StreamprocError(
                f"app {self.settings.app!r} has no state: there is no topic "
                f"{self.settings.state_topic!r}. Check `app` and `brokers`"
            )

    def _has_offsets(self) -> bool:
        group = [ConsumerGroupTopicPartitions(self.settings.app)]
        answers = self._wait(
            self._admin.list_consumer_group_offsets(group, request_timeout=TIMEOUT)
        )
        offsets = (offset for answer in answers for offset in answer.topic_partitions)
        return any(offset.metadata == COMMITTED_BY_US for offset in offsets)

    def _is_stopped(self) -> bool:
        asked = self._admin.describe_consumer_groups([self.settings.app], request_timeout=TIMEOUT)
        return not any(group.members for group in self._wait(asked))

    def _refuse_if_running(self) -> None:
        if not self._is_stopped():
            raise StreamprocError(
                f"app {self.settings.app!r} has running workers; stop them first. One that was "
                "killed counts until its session ends, up to 18 s later"
            )

    def _wait(self, futures: dict[Any, Future[Any]]) -> list[Any]:
        results = []
        for future in futures.values():
            try:
                results.append(future.result())
            except KafkaException as failure:
                if failure.args[0].code() not in _ALREADY_GONE:
                    raise StreamprocError(f"Kafka refused: {failure.args[0].str()}") from None
        return results


def _make_room(pipeline: Pipeline, wanted: Rules) -> None:
    """Raise its bounds to those of `wanted`, for the events that it is to take over."""
    rules = pipeline.rules
    bounds = {
        name: max(getattr(rules, name) or 0, getattr(wanted, name) or 0) or None
        for name in ("max_pending", "max_state", "label_timeout_ms")
    }
    pipeline.configure(rules.model_copy(update=bounds))


def _ledger(old: Sequence[Ledger], number: int, count: int, shared: str | None) -> Ledger:
    """Every shard reads the `shared` topic, from where the one that is furthest behind stands."""
    ledger = Ledger(count)
    for each in old:
        ledger.topic_ids |= each.topic_ids
    for each in old[number::count]:
        ledger.counts.update(each.counts)
    for source in {source for each in old for source in each.positions}:
        if source.topic == shared:
            ledger.positions[source] = min(each.positions.get(source, 0) for each in old)
        elif source.partition % count == number:
            ledger.positions[source] = old[source.partition % len(old)].positions.get(source, 0)
    return ledger


def _patiently(ask: Callable[[], T]) -> T:
    """Outwait an open transaction, or a new partition that has no leader yet."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            return ask()
        except (Unavailable, KafkaException) as failure:
            if time.monotonic() > deadline:
                raise Unavailable(f"Kafka does not answer: {failure}. Try again") from None
            time.sleep(0.1)
