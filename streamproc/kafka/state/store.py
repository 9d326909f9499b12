"""Showing, exporting, importing and resetting an app's stored state."""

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
from streamproc.kafka.topics import TIMEOUT
from streamproc.kafka.transactions import COMMITTED_BY_US, Committer, Result, Writes
from streamproc.pipeline import Pipeline
from streamproc.rules import Rules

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
        if self.settings.state_topic not in self._topics:
            return None
        return _patiently(lambda: recover(self._admin, self.settings, number, (), Event()))

    def export(self, path: Path) -> int:
        shards = list(self.shards())
        if not any(shards):
            raise StreamprocError(f"app {self.settings.app!r} has not stored anything yet")
        rules = next(each.pipeline.rules for each in shards if each)
        pipelines = [each.pipeline if each else Pipeline(rules) for each in shards]
        ledgers = [(each.ledger if each else Ledger(len(shards))).to_plain() for each in shards]
        snapshot.save(path, pipelines, self.settings.signing_key, {"ledgers": ledgers})
        return len(shards)

    def import_(self, path: Path) -> Imported:
        """Replace the models. Unless the file is a backup of these very topics, an app that has
        run keeps its positions and its waiting events.
        """
        self._refuse_if_running()
        states, origin = snapshot.load(path, self.settings.signing_key)
        ledgers = [Ledger.from_plain(each) for each in origin["ledgers"]] if origin else []
        ids = {name: topic.id for name, topic in self._topics.items()}
        is_backup = any(
            each.topic_ids and each.topic_ids.items() <= ids.items() for each in ledgers
        )
        models = snapshot.restored(copied(states[0])).rules.running
        count = self._shard_count(len(states))

        shards, replaced = [], set[str]()
        for number in range(count):
            index = number % len(states)
            pipeline = snapshot.restored(copied(states[index]))
            ledger = Ledger(count)
            if is_backup:
                ledger.topic_ids, ledger.positions = ledgers[0].topic_ids, ledgers[index].positions
            if origin is None:  # A file's columns say nothing of how messages are shaped.
                mapping = Rules.of(self.settings).model_dump(include={"features", "labels"})
                pipeline.rules = pipeline.rules.model_copy(update=mapping)
            present = None if is_backup else self.shard(number)
            if origin and index == number and not present:
                ledger.counts = ledgers[index].counts
            else:
                pipeline.keep_only_models()
            if present:
                replaced.update(present.pipeline.models)
                pipeline.adopt_waiting(present.pipeline)
                ledger.topic_ids = present.ledger.topic_ids
                ledger.positions = present.ledger.positions
                ledger.counts["events_read"] = pipeline.join.arrivals  # So that counts reconcile.
            shards.append((pipeline, ledger))
        self._write(shards)
        return Imported(models, count, is_backup, sorted(replaced))

    def reset_models(self) -> list[str]:
        """Reset those that the settings retune, and give their names; or else reset all."""
        self._refuse_if_running()
        rules, shards = Rules.of(self.settings), list(self.shards())
        pipelines = [each.pipeline for each in shards if each]
        names = {name for pipeline in pipelines for name in pipeline.retuned(rules)}
        for pipeline in pipelines:
            if names:
                pipeline.reset_only(names, rules)
            else:
                pipeline.reset_models(rules)
        self._write(
            [each[:2] if each else (Pipeline(rules), Ledger(len(shards))) for each in shards]
        )
        return sorted(names)

    def reset(self) -> None:
        if not self._has_offsets():
            self._require_state()  # A mistyped name may be somebody else's consumer group.
        self._refuse_if_running()
        # The group's offsets are the sign that the app has run, so they go first.
        self._wait(self._admin.delete_consumer_groups([self.settings.app], request_timeout=TIMEOUT))
        self._wait(self._admin.delete_topics([self.settings.state_topic], request_timeout=TIMEOUT))

    def _shard_count(self, in_file: int) -> int:
        settings = self.settings
        if settings.state_topic in self._topics:
            count = self._topics[settings.state_topic].partitions
        else:
            count = settings.shards or in_file
        if in_file not in (1, count):
            raise StreamprocError(
                f"the file holds {in_file} shards, but app {settings.app!r} has {count}. Import "
                "it into a new app, or after `streamproc state reset`"
            )
        return count

    def _write(self, shards: Sequence[tuple[Pipeline, Ledger]]) -> None:
        """A snapshot of every shard, in one transaction. Then what came before it is deleted."""
        topic = self.settings.state_topic
        topology.prepare_state(self._admin, self.settings, len(shards))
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
        if self.settings.state_topic not in self._topics:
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
                "killed counts until its session ends, a few seconds later"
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
