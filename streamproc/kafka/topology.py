"""Which partitions an app has, and which shard reads which."""

import logging
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicCollection, Uuid
from confluent_kafka.admin import AdminClient, TopicDescription

from streamproc.config import Settings
from streamproc.errors import StreamprocError, Unavailable
from streamproc.kafka import topics
from streamproc.kafka.clients import LARGEST_MESSAGE, new_admin

STATE_CONFIG = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
STATE_RECORD_BYTES = 2**19 + 2**10
"""The largest record of the state topic, as a batch of its own."""
_PREFERRED = {
    # Kafka frees disk a segment at a time, and its default of 1 GiB dwarfs most states.
    "segment.bytes": str(64 * 2**20),
    # Kafka's own default, which a cluster may have lowered.
    "max.message.bytes": str(2**20 + 12),
}
_NO_ID = str(Uuid(0, 0))
_INTERVAL = 2.0
_PATIENCE = 3.0

log = logging.getLogger(__name__)


class Source(NamedTuple):
    topic: str
    partition: int


class Topic(NamedTuple):
    id: str
    """Differs between clusters, and when a topic is made again. Empty before Kafka 2.8."""
    partitions: int
    replicas: int = 1


class Misconfiguration(NamedTuple):
    text: str
    """It names the topic, the setting and the next step."""
    is_fatal: bool = True
    """Whether a worker refuses to start."""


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


def outputs(settings: Settings) -> list[str]:
    return [settings.predictions_topic, settings.dead_letters_topic, settings.incidents_topic]


def staging_topic(settings: Settings) -> str:
    """Where `state reshard` keeps the new state while it replaces the state topic."""
    return f"{settings.state_topic}-reshard"


def describe(admin: AdminClient, names: Sequence[str]) -> dict[str, Topic]:
    """Those of the topics that exist."""
    return _topics(_answer(_ask(admin, names)))


def prepare(admin: AdminClient, settings: Settings) -> Topology:
    """Create the app's own topics. `Unavailable` names an input that is not there yet."""
    found = describe(admin, inputs(settings))
    if missing := [name for name in inputs(settings) if name not in found]:
        raise Unavailable("; ".join(f"input topic {name!r} does not exist" for name in missing))
    if unfinished := _unfinished_reshard(admin, settings):
        raise StreamprocError(unfinished.text)
    _create_outputs(admin, settings, found)
    found[settings.state_topic] = prepare_state(admin, settings, settings.shards or 1)
    for each in misconfigurations(admin, settings):
        if each.is_fatal:
            raise StreamprocError(each.text)
        log.warning("%s", each.text)
    return Topology(settings, found)


def prepare_state(
    admin: AdminClient, settings: Settings, shards: int, name: str | None = None
) -> Topic:
    """The state topic, or the one called `name`. If there is none, it is created for `shards`."""
    name = name or settings.state_topic
    found = describe(admin, [name, *inputs(settings)])
    if name not in found:
        replicas = _replicas(settings, found)
        topics.create(admin, name, shards, STATE_CONFIG, preferred=_PREFERRED, replicas=replicas)
    deadline = time.monotonic() + topics.TIMEOUT
    while name not in (found := describe(admin, [name])):
        if time.monotonic() > deadline:
            raise Unavailable(f"topic {name!r} was created, but has not appeared")
        time.sleep(0.05)
    if name == settings.state_topic and (other := _other_shards(settings, found[name])):
        raise StreamprocError(other.text)
    config = topics.configs(admin, [name]).get(name)
    if config == {}:  # And `None` from a broker that has not heard of the new topic yet.
        log.warning("no ACL lets this user check that topic %r keeps its records", name)
    for each in _unfit_for_state(name, config or {}):
        raise StreamprocError(each.text)
    return found[name]


def misconfigurations(admin: AdminClient, settings: Settings) -> list[Misconfiguration]:
    """What is wrong with those of the app's own topics that exist. This changes nothing."""
    state, letters = settings.state_topic, settings.dead_letters_topic
    found = describe(admin, [*inputs(settings), state, *outputs(settings)])
    own = [name for name in found if name not in inputs(settings)]
    configs = topics.configs(admin, own)
    faults = [
        _unfinished_reshard(admin, settings),
        _other_shards(settings, found[state]) if state in found else None,
        *_unfit_for_state(state, configs.get(state, {})),
    ]
    wanted = _replicas(settings, found) or 1
    reason = "`replication_factor` is" if settings.replication_factor else "the inputs have"
    warnings = [
        f"topic {name!r} has a replication factor of {found[name].replicas}, but {reason} "
        f"{wanted}, so it outlasts fewer lost brokers. Add replicas with "
        "kafka-reassign-partitions"
        for name in own
        if found[name].replicas < wanted
    ]
    if "compact" in (policy := configs.get(letters, {}).get("cleanup.policy", "")):
        warnings.append(
            f"topic {letters!r} has cleanup.policy={policy}, under which Kafka keeps only the "
            "last dead letter of each key; set it to delete"
        )
    return [*filter(None, faults), *(Misconfiguration(text, is_fatal=False) for text in warnings)]


class Watch:
    """Asks for the topology again and again, without blocking. That also detects outages.

    Its `admin` is replaced when it fails, or when leaders move: a client may go on asking a broker
    that has stopped, or give an old leader's epoch, for minutes.
    """

    def __init__(self, admin: AdminClient, topology: Topology) -> None:
        self.admin = admin
        self.topology = topology
        self._missing: str | None = None
        self._failures: deque[str] = deque(maxlen=2)
        self._leaders: list[int | None] = []
        self._ask_at = time.monotonic() + _INTERVAL
        self._asking: Mapping[str, Future[Any]] = {}

    @property
    def trouble(self) -> str | None:
        """One unanswered request is none, since it may have gone to a broker that is stopping."""
        return self._failures[-1] if len(self._failures) > 1 else self._missing

    def heard(self) -> None:
        """Kafka has answered another client, so it is there."""
        self._failures.clear()

    def poll(self) -> None:
        settings = self.topology.settings
        needed = [*inputs(settings), settings.state_topic]
        if not self._asking and time.monotonic() > self._ask_at:
            self.admin.poll(0)
            self._ask_at = time.monotonic() + _INTERVAL
            self._asking = _ask(self.admin, [*needed, *outputs(settings)])
        if not self._asking or not all(future.done() for future in self._asking.values()):
            return
        asked, self._asking = self._asking, {}
        try:
            described = _answer(asked)
        except Unavailable as error:
            self._failures.append(str(error))
            self.admin = new_admin(settings)
            return
        self.heard()
        self._follow_leaders(described.values())
        found = _topics(described)
        missing = [name for name in needed if name not in found]
        self._missing = f"topic {missing[0]!r} does not exist" if missing else None
        # Whatever is done to the state topic, the number of shards stays.
        changed = {name: found[name] for name in inputs(settings) if name in found}
        self.topology = self.topology._replace(topics={**self.topology.topics, **changed})
        if not missing and len(found) < len(asked):
            try:  # An output was deleted. It holds nothing that the app needs.
                _create_outputs(self.admin, settings, found)
            except StreamprocError as error:
                self._missing = str(error)

    def _follow_leaders(self, described: Iterable[TopicDescription]) -> None:
        partitions = (partition for topic in described for partition in topic.partitions)
        leaders = [each.leader.id if each.leader else None for each in partitions]
        if self._leaders and leaders != self._leaders:
            self.admin = new_admin(self.topology.settings)
        self._leaders = leaders


class FixedWatch(Watch):
    """For the client's built-in broker, which can list its topics but not describe them."""

    def __init__(self, admin: AdminClient, settings: Settings) -> None:
        found = {name: Topic("", count) for name, count in topics.partition_counts(admin).items()}
        super().__init__(admin, Topology(settings, found))

    def poll(self) -> None:
        pass


def _ask(admin: AdminClient, names: Sequence[str]) -> Mapping[str, Future[Any]]:
    return admin.describe_topics(TopicCollection(list(names)), request_timeout=_PATIENCE)


def _answer(asked: Mapping[str, Future[Any]]) -> dict[str, TopicDescription]:
    found = {}
    for name, future in asked.items():
        try:
            found[name] = future.result()
        except KafkaException as failure:
            error = failure.args[0]
            if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise StreamprocError(f"no ACL lets this user describe topic {name!r}") from None
            if error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise Unavailable(f"Kafka does not answer ({error.str()})") from None
    return found


def _topics(described: Mapping[str, TopicDescription]) -> dict[str, Topic]:
    return {
        name: Topic(
            "" if str(each.topic_id) == _NO_ID else str(each.topic_id),
            len(each.partitions),
            # A partition that is being moved has more for a while.
            min((len(partition.replicas) for partition in each.partitions), default=1),
        )
        for name, each in described.items()
    }


def _replicas(settings: Settings, found: Mapping[str, Topic]) -> int | None:
    """`None` leaves it to the cluster, whose default cannot be fewer than the inputs' one."""
    most = max((found[name].replicas for name in inputs(settings) if name in found), default=1)
    return settings.replication_factor or (most if most > 1 else None)


def _create_outputs(admin: AdminClient, settings: Settings, found: Mapping[str, Topic]) -> None:
    partitions = max(found[name].partitions for name in settings.features_topic)
    shapes = {
        settings.predictions_topic: (partitions, {}),
        settings.dead_letters_topic: (1, {"max.message.bytes": str(LARGEST_MESSAGE)}),
        settings.incidents_topic: (1, {}),
    }
    for name in shapes.keys() - describe(admin, outputs(settings)).keys():
        count, preferred = shapes[name]
        topics.create(admin, name, count, preferred=preferred, replicas=_replicas(settings, found))


def _unfinished_reshard(admin: AdminClient, settings: Settings) -> Misconfiguration | None:
    # Listed and not described, which would take an ACL that only `state reshard` needs.
    name = staging_topic(settings)
    if shards := topics.partition_counts(admin).get(name):
        return Misconfiguration(
            f"the state of app {settings.app!r} is being resharded, and is kept in topic {name!r} "
            f"meanwhile. If that was interrupted, run `streamproc state reshard {shards}` again "
            "to finish"
        )
    return None


def _other_shards(settings: Settings, state: Topic) -> Misconfiguration | None:
    if settings.shards in (None, state.partitions):
        return None
    return Misconfiguration(
        f"`shards` is {settings.shards}, but the state in {settings.state_topic!r} has "
        f"{state.partitions}. Leave `shards` out, or stop the workers and run "
        f"`streamproc state reshard {settings.shards}`"
    )


def _unfit_for_state(name: str, config: Mapping[str, str]) -> Iterator[Misconfiguration]:
    for setting, value in STATE_CONFIG.items():
        if config.get(setting, value) != value:
            yield Misconfiguration(
                f"topic {name!r} has {setting}={config[setting]}, under which Kafka would "
                f"delete state that is still needed; set it to {value}"
            )
    if (most := int(config.get("max.message.bytes", STATE_RECORD_BYTES))) < STATE_RECORD_BYTES:
        yield Misconfiguration(
            f"topic {name!r} has max.message.bytes={most}, which is too little for the state's "
            f"records; set it to {_PREFERRED['max.message.bytes']}"
        )
