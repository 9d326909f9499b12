"""What an app would make of its topics, found out without writing anything."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource

from streamproc.config import Settings
from streamproc.kafka import topology
from streamproc.kafka.clients import connect
from streamproc.kafka.codecs import Codecs
from streamproc.kafka.preflight import contents, joining
from streamproc.kafka.preflight.finding import Finding, Level
from streamproc.kafka.preflight.proposal import propose
from streamproc.kafka.preflight.sample import take_sample
from streamproc.kafka.spans import reader, retained
from streamproc.kafka.topics import TIMEOUT, partition_counts
from streamproc.kafka.worker import Worker


class Report(NamedTuple):
    findings: list[Finding]
    proposal: str
    """Settings, as TOML, under which the messages would be read better; or nothing."""

    @property
    def would_work(self) -> bool:
        return all(finding.level != Level.PROBLEM for finding in self.findings)


def check(settings: Settings) -> Report:
    """Sample the newest labels, look for their events, and say what `run` would do."""
    Worker(settings)  # Refuses the settings that `run` would refuse.
    codecs = Codecs(settings)
    admin = connect(settings)
    inputs = topology.inputs(settings)
    topics = topology.describe(admin, [*inputs, settings.state_topic])
    if missing := [name for name in inputs if name not in topics]:
        others = partition_counts(admin).keys() - set(inputs)
        return Report([_missing(name, others) for name in missing], "")

    counts = {name: topics[name].partitions for name in inputs}
    shards = settings.shards or 1
    if state := topics.get(settings.state_topic):
        shards = state.partitions
    with reader(settings, settings.app) as consumer:
        sample = take_sample(consumer, codecs, retained(consumer, counts), settings.labels_topic)
    findings = [
        *contents.messages(sample),
        *contents.features(sample),
        *contents.patterns(sample, settings),
        *contents.streams(sample),
        *contents.classes(sample),
        *contents.leaks(sample),
        *joining.ids(sample),
        *joining.matches(sample),
        *joining.delay(sample, settings, _retention(admin, settings.features_topic)),
        *joining.memory(sample, settings, shards),
        *joining.partitions(sample, settings, counts, shards),
    ]
    return Report(findings, propose(sample, settings))


def _missing(name: str, others: Iterable[str]) -> Finding:
    hint = "".join(f"; the nearest is {each!r}" for each in get_close_matches(name, others, n=1))
    text = f"Topic {name!r} does not exist{hint}. `run` creates no input: it would wait for it."
    return Finding(Level.PROBLEM, "Topics", text)


def _retention(admin: AdminClient, names: Sequence[str]) -> int | None:
    """The shortest retention of some topics in milliseconds, if there is one that we may see."""
    resources = [ConfigResource(ConfigResource.Type.TOPIC, name) for name in names]
    try:
        answers = admin.describe_configs(resources, request_timeout=TIMEOUT).values()
        kept = [int(answer.result()["retention.ms"].value) for answer in answers]
    except (KafkaException, KeyError):
        return None
    return min((each for each in kept if each >= 0), default=None)
