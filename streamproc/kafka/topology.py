"""Which partitions an app has, and which shard reads which."""

import logging
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient, ConfigResource

from streamproc.config import Settings
from streamproc.errors import StreamprocError, Unavailable
from streamproc.kafka import topics
from streamproc.kafka.clients import LARGEST_MESSAGE

STATE_CONFIG = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_SEGMENT_BYTES = 64 * 2**20
"""Kafka frees disk a segment at a time, and its default of 1 GiB dwarfs most states."""
_INTERVAL = 2.0
_PATIENCE = 3.0

log = logging.getLogger(__name__)


class Source(NamedTuple):
    topic: str
    partition: int


class Topic(NamedTuple):
    id: str
    """Differs between clusters, and when a topic is deleted and made again."""
    partitions: int


class Topology(NamedTuple):
    settings: Settings
    topics: Mapping[str, Topic]

    @property
    def shards(self) -> int:
        return self.settings.shards or self.topics[self.settings.state_topic].partitions

    @property
    def input_ids(self) -> dict[str, str]:
        return {name: self.topics[name].id for name in inputs(self.settings)}

    def features(self, shard: int) -> list[Source]:
        return self._own(shard, self.settings.features_topic)

    def own_labels(self, shard: int) -> list[Source]:
        """The label partitions that this shard counts, dead-letters and commits."""
        return self._own(shard, [self.settings.labels_topic])

    def labels(self, shard: int) -> list[Source]:
        """Producers hash keys in different ways, so a label may be in any partition."""
        if self.settings.copartitioned:
            return self.own_labels(shard)
        topic = self.settings.labels_topic
        return [Source(topic, partition) for partition in range(self.topics[topic].partitions)]

    def _own(self, shard: int, names: Sequence[str]) -> list[Source]:
        return [
            Source(name, partition)
            for name in names
            for partition in range(shard, self.topics[name].partitions, self.shards)
        ]


def inputs(settings: Settings) -> list[str]:
    return [*settings.features_topic, settings.labels_topic]


def describe(admin: AdminClient, names: Sequence[str]) -> dict[str, Topic]:
    """Those of the topics that exist."""
    return _answer(_ask(admin, names))


def prepare(admin: AdminClient, settings: Settings) -> Topology:
    """Create the app's own topics. `Unavailable` names an input that is not there yet."""
    found = describe(admin, inputs(settings))
    if missing := [name for name in inputs(settings) if name not in found]:
        raise Unavailable("; ".join(f"input topic {name!r} does not exist" for name in missing))
    partitions = max(found[name].partitions for name in settings.features_topic)
    outputs = {
        settings.predictions_topic: (partitions, {}),
        settings.dead_letters_topic: (1, {"max.message.bytes": str(LARGEST_MESSAGE)}),
        settings.incidents_topic: (1, {}),
    }
    for name in outputs.keys() - describe(admin, list(outputs)).keys():
        topics.create(admin, name, *outputs[name])
    found[settings.state_topic] = prepare_state(admin, settings, settings.shards or 1)
    return Topology(settings, found)


def prepare_state(admin: AdminClient, settings: Settings, shards: int) -> Topic:
    """The state topic, created with a partition for each of `shards` if there is none."""
    name = settings.state_topic
    if name not in describe(admin, [name]):
        topics.create(admin, name, shards, STATE_CONFIG | {"segment.bytes": str(_SEGMENT_BYTES)})
    deadline = time.monotonic() + topics.TIMEOUT
    while not (found := describe(admin, [name])):
        if time.monotonic() > deadline:
            raise Unavailable(f"topic {name!r} was created, but has not appeared")
        time.sleep(0.05)
    if settings.shards not in (None, found[name].partitions):
        raise StreamprocError(
            f"`shards` is {settings.shards}, but the state in {name!r} has "
            f"{found[name].partitions}. Leave `shards` out, or start afresh with "
            "`streamproc state reset`, after which every event is predicted again"
        )
    _check_retention(admin, name)
    return found[name]


class Watch:
    """Asks for the topology again and again, without blocking. Its answers show who is there."""

    def __init__(self, admin: AdminClient, topology: Topology) -> None:
        self.admin = admin
        self.topology = topology
        self.trouble: str | None = None
        self._asked_at = time.monotonic()
        self._asking: Mapping[str, Future[Any]] = {}

    def poll(self) -> None:
        names = _watched(self.topology.settings)
        if not self._asking and time.monotonic() > self._asked_at + _INTERVAL:
            self.admin.poll(0)
            self._asked_at, self._asking = time.monotonic(), _ask(self.admin, names)
        if not self._asking or not all(future.done() for future in self._asking.values()):
            return
        asked, self._asking = self._asking, {}
        try:
            found = _answer(asked)
        except Unavailable as error:
            self.trouble = str(error)
            return
        missing = [name for name in names if name not in found]
        self.trouble = f"topic {missing[0]!r} does not exist" if missing else None
        # Whatever is done to the state topic, the number of shards stays.
        found.pop(self.topology.settings.state_topic, None)
        self.topology = self.topology._replace(topics={**self.topology.topics, **found})


class FixedWatch(Watch):
    """For the client's built-in broker, which can list its topics but not describe them."""

    def __init__(self, admin: AdminClient, settings: Settings) -> None:
        found = {name: Topic("", count) for name, count in topics.partition_counts(admin).items()}
        super().__init__(admin, Topology(settings, found))

    def poll(self) -> None:
        pass


def _watched(settings: Settings) -> list[str]:
    return [*inputs(settings), settings.state_topic]


def _ask(admin: AdminClient, names: Sequence[str]) -> Mapping[str, Future[Any]]:
    return admin.describe_topics(TopicCollection(list(names)), request_timeout=_PATIENCE)


def _answer(asked: Mapping[str, Future[Any]]) -> dict[str, Topic]:
    found = {}
    for name, future in asked.items():
        try:
            description = future.result()
        except KafkaException as failure:
            error = failure.args[0]
            if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise StreamprocError(f"no ACL lets this user describe topic {name!r}") from None
            if error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise Unavailable(f"Kafka does not answer: {error.str()}") from None
        else:
            found[name] = Topic(str(description.topic_id), len(description.partitions))
    return found


def _check_retention(admin: AdminClient, name: str) -> None:
    resource = ConfigResource(ConfigResource.Type.TOPIC, name)
    try:
        config = admin.describe_configs([resource], request_timeout=_PATIENCE)[resource].result()
    except KafkaException as failure:
        if failure.args[0].code() != KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise Unavailable(f"Kafka does not answer: {failure.args[0].str()}") from None
        log.warning("no ACL lets this user check that topic %r keeps its records", name)
        return
    for setting, value in STATE_CONFIG.items():
        if config[setting].value != value:
            raise StreamprocError(
                f"topic {name!r} has {setting}={config[setting].value}, under which Kafka would "
                f"delete state that is still needed; set it to {value}"
            )
