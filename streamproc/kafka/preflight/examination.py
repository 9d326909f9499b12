"""One set of settings, tried on the topics."""

from collections.abc import Iterator
from datetime import timedelta

from confluent_kafka import Consumer

from streamproc.config import Settings
from streamproc.kafka.codecs import Codecs
from streamproc.kafka.preflight import contents, joining, learning, sizing
from streamproc.kafka.preflight.finding import Finding
from streamproc.kafka.preflight.rates import rate_of
from streamproc.kafka.preflight.sample import Sample
from streamproc.kafka.preflight.stored import Stored
from streamproc.kafka.preflight.trial import Trial, run_trial
from streamproc.kafka.spans import retained
from streamproc.kafka.topology import Topology


class Examination:
    """Takes a sample as `topology.settings` read it, and runs the trial."""

    def __init__(self, consumer: Consumer, topology: Topology) -> None:
        self._consumer, self._topology = consumer, topology
        self.settings = settings = topology.settings
        self._codecs = Codecs(settings)
        self._features, self._labels = (
            retained(consumer, {name: topology.topics[name].partitions for name in names})
            for names in (settings.features_topic, [settings.labels_topic])
        )
        self.sample = Sample(consumer, self._codecs, self._features, self._labels)
        self.fields = contents.fields_of(self.sample.events.columns)
        self.trial = self._run(topology.shards)
        self.joined = self.trial.counts["labels_joined"]
        self._timeout = settings.label_timeout // timedelta(milliseconds=1)

    def under(self, settings: Settings) -> "Examination":
        """Other IDs lead to other events, so this takes a sample of its own."""
        return Examination(self._consumer, self._topology._replace(settings=settings))

    def of_mapping(self) -> Iterator[Finding]:
        """The findings that say whether the messages are read as they were meant."""
        sample = self.sample
        yield from contents.messages(sample)
        yield from contents.features(sample, self.fields)
        yield from joining.ids(sample, self.trial)
        yield from joining.matches(sample, self._timeout)

    def findings(self, app: Stored, retention: int | None) -> Iterator[Finding]:
        sample, settings, trial = self.sample, self.settings, self.trial
        yield from self.of_mapping()
        yield from joining.delay(sample, self._timeout, retention)
        yield from contents.patterns(sample, settings)
        yield from contents.streams(sample)
        yield from contents.leaks(sample, self.fields)
        yield from learning.classes(sample.classes, app.classes, settings.balance)
        yield from learning.learned(sample, trial, settings, app.is_new)
        yield from learning.notices(trial)
        yield from sizing.shards(sample, self._topology)
        yield from self._accuracy()
        events, labels = sample.events, sample.labels
        traffic = sizing.Traffic(
            rate_of(self._consumer, self._features, events.newest, events.newest_rows),
            rate_of(self._consumer, self._labels, labels.newest, labels.newest_rows),
        )
        yield from sizing.capacity(
            sample, trial, self._topology, traffic, len(self.fields), app.is_new
        )

    def _accuracy(self) -> Iterator[Finding]:
        trial, shards = self.trial, self._topology.shards
        if not trial.learned or len(self.sample.classes) < 2:
            return
        scored = learning.Accuracy.of(trial)
        hasten = not scored.is_telling or scored.scored < trial.learned / 2
        trial = self._run(shards, hasten) if hasten else trial
        yield from learning.accuracy(trial, self.settings, hasten)
        if shards > 1:
            yield from sizing.accuracy_cost(trial, self._run(1, hasten), shards)

    def _run(self, shards: int, hasten: bool = False) -> Trial:
        settings = self.settings.model_copy(update={"shards": shards})
        topology = self._topology._replace(settings=settings)
        return run_trial(self.sample, topology, self._codecs, hasten)
