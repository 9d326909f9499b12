"""How many shards the traffic needs, and what several of them cost."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamproc.kafka.preflight.contents import ENOUGH
from streamproc.kafka.preflight.finding import Finding, Level, percent
from streamproc.kafka.preflight.learning import Accuracy
from streamproc.kafka.preflight.rates import Rate
from streamproc.kafka.preflight.sample import Sample
from streamproc.kafka.preflight.trial import Trial
from streamproc.kafka.topology import Topology

BYTES_AN_EVENT = 160
BYTES_A_FEATURE = 14
"""Roughly what a waiting event costs the join and the default model."""
KAFKA_SECONDS = 6e-6
"""What reading an event and writing its prediction add to the trial's cost."""
_LOAD = 0.6
"""The share of a core to plan for, so that a shard can also catch up."""
_ENOUGH_TO_TIME = 1000
_MIB = 2**20


class Traffic(NamedTuple):
    events: Rate
    labels: Rate

    @property
    def coverage(self) -> float:
        """The share of events that get a label."""
        share = self.labels.per_second / self.events.per_second
        # Two rates from short samples differ a little, and a month's timeout would magnify that.
        return 1 if share > 0.9 else share


def capacity(
    sample: Sample, trial: Trial, topology: Topology, traffic: Traffic, width: int, is_new: bool
) -> Iterator[Finding]:
    """Whether the shards can keep up, and hold the waiting events, which have `width` features."""
    events, (rate, is_lasting) = len(sample.events.ids), traffic.events
    if not rate or not width or sample.events.is_replayed:
        return
    if events >= _ENOUGH_TO_TIME:
        # The sample holds more labelled events than the topic does.
        a_record = trial.seconds / (events + len(sample.labels.ids))
        most = 1 / (a_record * (1 + traffic.coverage) + KAFKA_SECONDS)
        needed = math.ceil(rate / most / _LOAD)
        text = f"A shard takes about {float(f'{most:.2g}'):,.0f} events a second on this machine"
        if not is_lasting:
            text += f". The topic holds only a burst, of {rate:,.0f} a second."
            if needed > topology.shards:
                text += f" If that pace lasts, {_more_shards(needed, topology, is_new)}"
            yield Finding(Level.OK, "Speed", text)
        elif needed > topology.shards:
            text += f", and {rate:,.0f} come. To keep up, {_more_shards(needed, topology, is_new)}"
            yield Finding(Level.WARNING, "Speed", text)
        else:
            yield Finding(Level.OK, "Speed", f"{text}, and {rate:,.1f} come.")
    # Labels that find no event are a fault of their own, and say nothing of how many would wait.
    if is_lasting and (len(sample.delays) or not sample.labels.newest):
        yield from _memory(sample, topology, traffic, width, trial.room, is_new)


def _memory(
    sample: Sample, topology: Topology, traffic: Traffic, width: int, room: int, is_new: bool
) -> Iterator[Finding]:
    """By Little's law: the events that wait are their rate times their wait."""
    settings, rate = topology.settings, traffic.events.per_second
    timeout = settings.label_timeout.total_seconds()
    size = BYTES_AN_EVENT + BYTES_A_FEATURE * width
    if not len(sample.delays):
        text = (
            f"A shard holds {room:,} waiting events. At {rate:,.1f} a second, that is all of them "
            f"if labels come within {room * topology.shards / rate / 3600:,.1f} h."
        )
        yield Finding(Level.OK, "Memory", text)
        return
    delays = np.clip(sample.delays / 1000, 0, timeout)
    coverage = traffic.coverage
    labelled = coverage * float(delays.mean())
    waiting = min(round(rate * (labelled + (1 - coverage) * timeout) / topology.shards), room)
    text = (
        f"At {rate:,.1f} events a second, with about {coverage:.0%} labelled, {waiting:,} would "
        f"wait in each shard. They take about {math.ceil(waiting * size / _MIB):,} MiB."
    )
    yield Finding(Level.OK, "Memory", text)
    # A full join first drops the events that are older than labels are seen to take.
    needed = rate * (labelled + (1 - coverage) * float(np.quantile(delays, 0.99)))
    if needed > room * topology.shards:
        limit = "max_pending" if room == settings.max_pending else "max_state"
        text = (
            f"{needed:,.0f} events must wait for every label to join, and {limit} lets {room:,} "
            f"wait in a shard. Only a sample would be learned. Raise {limit}, or "
            + _more_shards(math.ceil(needed / room), topology, is_new)
        )
        yield Finding(Level.WARNING, "Memory", text)


def _more_shards(needed: int, topology: Topology, is_new: bool) -> str:
    step = f"`--shards {needed}`" if is_new else f"`streamproc state reshard {needed}`"
    text = f"use {needed} shards, with a core for each: {step}."
    if needed > _partitions(topology):
        text += f" The features topic needs {needed} partitions for that."
    return text


def shards(sample: Sample, topology: Topology) -> Iterator[Finding]:
    count, partitions = topology.shards, _partitions(topology)
    if count == 1:
        yield Finding(Level.OK, "Shards", "1: one model learns from every event.")
        return
    text = f"{count}, each with a model that learns only from its own partitions."
    yield Finding(Level.OK, "Shards", text)
    if count > partitions:
        text = f"The features have {partitions} partitions, so {count - partitions} would be idle."
        yield Finding(Level.WARNING, "Shards", text)
    homes = sample.events.partitions() % count
    places = set(zip(sample.events.columns.streams.texts(), homes.tolist(), strict=True))
    spread = Counter(stream for stream, _ in places)
    if split := sum(each > 1 for each in spread.values()):
        text = (
            f"{split:,} of {len(spread):,} streams are split between shards, so no model sees "
            "their events in a row. Use one shard if it keeps up, or key the events by stream."
        )
        yield Finding(Level.WARNING, "Shards", text)
    yield from _copartitioning(sample, topology)


def accuracy_cost(sharded: Trial, whole: Trial, count: int) -> Iterator[Finding]:
    """`whole` is the same trial with one shard."""
    ours, best = Accuracy.of(sharded), Accuracy.of(whole)
    if ours.is_telling and best.beats(ours) and best.share - ours.share > 0.01:
        text = (
            f"On the sample, {count} shards are right on {percent(ours.share)} of events, and "
            f"one shard on {percent(best.share)}."
        )
        yield Finding(Level.WARNING, "Shards", text)


def _copartitioning(sample: Sample, topology: Topology) -> Iterator[Finding]:
    events, labels = sample.pairs
    if not len(events):
        return
    is_set = topology.settings.copartitioned
    gaps = sample.events.partitions()[events] - sample.labels.partitions()[labels]
    counts = {topology.topics[name].partitions for name in topology.input_ids}
    if astray := float(np.mean(gaps % topology.shards != 0)):
        text = f"`copartitioned` is not safe: {percent(astray)} of labels would miss their shard."
        yield Finding(Level.PROBLEM if is_set else Level.OK, "Shards", text)
    elif len(counts) > 1 or len(events) < ENOUGH:
        text = "`copartitioned` may not be safe: too few labels, or unequal numbers of partitions."
        yield Finding(Level.WARNING if is_set else Level.OK, "Shards", text)
    else:
        text = f"`copartitioned` is safe: all {len(events):,} labels are in their event's shard."
        yield Finding(Level.OK, "Shards", text)


def _partitions(topology: Topology) -> int:
    return max(topology.topics[name].partitions for name in topology.settings.features_topic)
