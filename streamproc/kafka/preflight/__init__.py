"""What an app would make of its topics, found out by a trial that writes nothing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import get_close_matches
from threading import Timer
from typing import NamedTuple

from confluent_kafka.admin import AdminClient

from streamproc.config import Settings
from streamproc.kafka import topology
from streamproc.kafka.clients import connect
from streamproc.kafka.preflight import stored
from streamproc.kafka.preflight.examination import Examination
from streamproc.kafka.preflight.finding import Finding, Level
from streamproc.kafka.preflight.proposal import propose
from streamproc.kafka.preflight.trial import TrialFailed
from streamproc.kafka.reading import merge
from streamproc.kafka.spans import reader
from streamproc.kafka.topics import configs, partition_counts
from streamproc.kafka.worker import Worker
from streamproc.kafka.worker.ownership import foreign_predictions
from streamproc.warming import warm_up

_SECONDS_TO_LOAD = 3
"""Kernels that take longer than this are being compiled."""


class Report(NamedTuple):
    findings: list[Finding]
    proposal: str = ""
    """Settings, as TOML, under which the messages would be read better; or nothing."""
    learned: int = 0
    """How many labels the trial learned."""

    @property
    def would_work(self) -> bool:
        return all(finding.level != Level.PROBLEM for finding in self.findings)


def check(settings: Settings, on_compiling: Callable[[], object] = lambda: None) -> Report:
    """Run a sample of the topics through the pipeline, and say what `run` would do."""
    Worker(settings)  # Refuses the settings that `run` would refuse.
    admin = connect(settings)
    inputs = topology.inputs(settings)
    topics = topology.describe(admin, [*inputs, settings.state_topic])
    if missing := [name for name in inputs if name not in topics]:
        others = partition_counts(admin).keys() - set(inputs)
        return Report([_missing(name, others) for name in missing])

    _compile(settings, on_compiling)
    if settings.state_topic in topics:
        app = stored.compare(settings)
    else:
        app = stored.Stored(settings.model_copy(update={"shards": settings.shards or 1}))
    findings = [*_misconfigured(admin, settings), *app.findings]
    with reader(settings, settings.app) as consumer:
        try:
            examination = Examination(consumer, topology.Topology(app.settings, topics))
            findings += examination.findings(app, _retention(admin, settings.features_topic))
            proposal = propose(examination)
        except TrialFailed as failure:
            text = f"The pipeline fails on the sample, with {failure}. Fix or change the model."
            return Report([*findings, Finding(Level.PROBLEM, "Learning", text)])
    report = Report(findings, proposal.toml(), examination.trial.learned)
    if report.would_work and proposal.joined > 20 * max(examination.joined, 1):
        text = f"{examination.joined:,} labels join, and {proposal.joined:,} would as proposed."
        findings.append(Finding(Level.PROBLEM, "Join", text))
    return report


def _compile(settings: Settings, on_compiling: Callable[[], object]) -> None:
    """Ahead of the trial, whose cost is measured."""
    notice = Timer(_SECONDS_TO_LOAD, on_compiling)
    notice.start()
    try:
        warm_up(settings)
        merge.warm_up()
    finally:
        notice.cancel()


def _missing(name: str, others: Iterable[str]) -> Finding:
    hint = "".join(f"; the nearest is {each!r}" for each in get_close_matches(name, others, n=1))
    text = f"Topic {name!r} does not exist{hint}. `run` creates no input: it would wait for it."
    return Finding(Level.PROBLEM, "Topics", text)


def _misconfigured(admin: AdminClient, settings: Settings) -> Iterator[Finding]:
    found = topology.misconfigurations(admin, settings)
    if refusal := foreign_predictions(admin, settings):
        found.append(topology.Misconfiguration(refusal))
    for text, is_fatal in found:
        level = Level.PROBLEM if is_fatal else Level.WARNING
        yield Finding(level, "Topics", f"{text[0].upper()}{text[1:]}.")


def _retention(admin: AdminClient, names: Sequence[str]) -> int | None:
    """The shortest retention of some topics in milliseconds, if there is one that we may see."""
    kept = [int(each.get("retention.ms", -1)) for each in configs(admin, names).values()]
    return min((each for each in kept if each >= 0), default=None)
