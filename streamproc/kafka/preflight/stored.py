"""What an app that has run brings with it, and whether the settings fit that."""

from collections.abc import Sequence
from typing import NamedTuple

from streamproc.config import Settings
from streamproc.errors import IncompatibleSettings, StreamprocError, Unavailable
from streamproc.kafka.preflight.finding import Finding, Level
from streamproc.kafka.state.store import Store
from streamproc.records.settings import BY_PARTITION
from streamproc.rules import Rules


class Stored(NamedTuple):
    settings: Settings
    """Those in force: with the app's number of shards, and its rule for unnamed streams."""
    findings: Sequence[Finding] = ()
    classes: Sequence[str] = ()
    is_new: bool = True


def compare(settings: Settings) -> Stored:
    """Recover the app in memory, and configure it as a worker would. It has a state topic."""
    store = Store(settings)
    count, findings = len(store.numbers()), []
    wanted = Rules.of(settings)
    settings = settings.model_copy(update={"shards": count})
    classes: list[str] = []
    try:
        for pipeline, *_ in filter(None, store.shards()):
            rules, classes = wanted.after(pipeline.rules), list(pipeline.classes)
            if rules.by_partition:
                features = settings.features.model_copy(update={"stream": BY_PARTITION})
                settings = settings.model_copy(update={"features": features})
            pipeline.configure(rules)
            # All shards have the same settings, and one that has learned is bound by them all.
            if classes:
                break
    except Unavailable as error:
        findings.append(Finding(Level.WARNING, "State", f"It was not compared: {error}."))
    except IncompatibleSettings as error:
        findings.append(Finding(Level.PROBLEM, "State", f"A worker would take no shard: {error}."))
    except StreamprocError as error:
        findings.append(Finding(Level.PROBLEM, "State", f"A shard would halt: {error}."))
    fits = Finding(Level.OK, "State", "The mapping and the models fit the stored state.")
    return Stored(settings, findings or [fits], classes, is_new=False)
