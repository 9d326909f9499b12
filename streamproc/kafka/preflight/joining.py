"""Whether labels would find their events, in time and in memory."""

from collections.abc import Iterator, Mapping
from datetime import timedelta

import numpy as np

from streamproc.config import Settings
from streamproc.join.tables import Bounds
from streamproc.kafka.preflight.finding import Finding, Level, by_share, duration, percent
from streamproc.kafka.preflight.sample import Sample

BYTES_AN_EVENT = 160
BYTES_A_FEATURE = 14
"""Roughly what a waiting event costs the join and the default model."""
_NEAR_ZERO = 5
"""Milliseconds. Labels this quick were probably stamped with their event's time."""


def repeated_share(sample: Sample) -> float:
    return 1 - len(set(sample.ids)) / len(sample.ids) if sample.ids else 0.0


def ids(sample: Sample) -> Iterator[Finding]:
    if (share := repeated_share(sample)) > 0.01:
        text = (
            f"{percent(share)} of events repeat an earlier one's ID. Unless they are "
            "redeliveries, their labels are ambiguous and not learned. See features.id."
        )
        yield Finding(by_share(share), "IDs", text)


def matches(sample: Sample) -> Iterator[Finding]:
    if not sample.by_id or not sample.events.rows:
        return
    share = len(sample.matches) / len(sample.by_id)
    text = f"{percent(share)} of {len(sample.by_id):,} labels find their event"
    if share >= 0.95:
        yield Finding(Level.OK, "Join", f"{text}.")
    elif not sample.is_exhaustive:
        text += f" among the newest {sample.events.rows:,} events. Older ones were not searched."
        yield Finding(Level.WARNING, "Join", text)
    else:
        lost = next(name for name in sample.by_id if name not in sample.matches)
        text += (
            f". A label has ID {lost[:80]!r}, and an event {sample.ids[0][:80]!r}. Check "
            "features.id and labels.id, and that the features topic keeps events long enough."
        )
        yield Finding(Level.WARNING if share else Level.PROBLEM, "Join", text)


def delay(sample: Sample, settings: Settings, retention: int | None) -> Iterator[Finding]:
    delays = _delays(sample)
    if not delays:
        return
    timeout = _timeout(settings)
    median, longest = float(np.median(delays)), max(delays)
    kept = f", and the features topic keeps {duration(retention)}" if retention else ""
    text = (
        f"Labels come after {duration(median)} (median), and {duration(longest)} at most. "
        f"label_timeout is {duration(timeout)}{kept}."
    )
    yield Finding(Level.OK, "Delay", text)
    if late := float(np.mean(np.greater(delays, timeout))):
        text = f"{percent(late)} of labels come after their event expires. Raise label_timeout."
        yield Finding(by_share(late), "Delay", text)
    hold = Bounds(timeout, settings.max_pending).hold_time
    if early := float(np.mean(np.less(delays, -hold))):
        text = (
            f"{percent(early)} of labels are stamped over {duration(hold)} before their event, "
            "and would not be held so long. Check the clocks, features.time and labels.time."
        )
        yield Finding(by_share(early), "Delay", text)
    if abs(median) <= _NEAR_ZERO and not sample.labels.is_replayed:
        text = (
            "That is almost no delay. If labels carry their event's time, a backlog is learned "
            "too early, and its accuracy is overstated. See labels.time."
        )
        yield Finding(Level.WARNING, "Delay", text)
    if retention and longest > retention / 2:
        text = (
            "That is near the retention. Waiting events outlive it in the app's state, but a "
            "new app learns nothing from labels whose events are gone."
        )
        yield Finding(Level.WARNING, "Delay", text)


def memory(sample: Sample, settings: Settings, shards: int) -> Iterator[Finding]:
    """By Little's law: those that wait are the rate times the mean wait."""
    rate = 0 if sample.events.is_replayed else sample.events.rate
    # Labels that find no event are a fault of their own, and say nothing of how many would wait.
    if not rate or not sample.fields or (sample.labels.messages and not sample.matches):
        return
    delays = _delays(sample)
    coverage = min(sample.labels.rate / rate, 1) if delays else 0.0
    # Two rates from short samples differ a little, and a month's timeout would magnify that.
    coverage = 1 if coverage > 0.9 else coverage
    timeout = _timeout(settings)
    wait = coverage * np.clip(delays or [0], 0, timeout).mean() + (1 - coverage) * timeout
    waiting = round(rate * wait / shards)
    held = min(waiting, settings.max_pending) + Bounds(timeout, settings.max_pending).remembered
    size = held * (BYTES_AN_EVENT + BYTES_A_FEATURE * len(sample.fields)) / 1e6
    count = f"{waiting:,}" if waiting <= settings.max_pending else "the most that may"
    text = (
        f"At {rate * 1000:,.1f} events a second, with about {coverage:.0%} labelled, {count} "
        f"would wait in each shard. That takes about {size:,.0f} MB a shard, beside the model."
    )
    yield Finding(Level.OK, "Memory", text)
    if waiting > settings.max_pending:
        text = (
            f"Only a sample of {settings.max_pending:,} can wait, so some labels would not be "
            "learned. Raise max_pending, or lower label_timeout."
        )
        yield Finding(Level.WARNING, "Memory", text)


def partitions(
    sample: Sample, settings: Settings, counts: Mapping[str, int], shards: int
) -> Iterator[Finding]:
    if settings.shards not in (None, shards):
        text = f"`shards` is {settings.shards}, but the app's stored state has {shards}."
        yield Finding(Level.PROBLEM, "Shards", text)
    elif shards == 1:
        yield Finding(Level.OK, "Shards", "1: one model learns from every event.")
    else:
        text = f"{shards}, each with a model that learns only from its own partitions."
        yield Finding(Level.OK, "Shards", text)
    if shards == 1 or not sample.matches:
        return
    found = sample.matches.values()
    astray = sum(m.partition % shards != m.label.partition % shards for m in found) / len(found)
    if astray:
        text = f"`copartitioned` is not safe: {percent(astray)} of labels would miss their shard."
        yield Finding(Level.PROBLEM if settings.copartitioned else Level.OK, "Shards", text)
    elif len(set(counts.values())) > 1 or len(found) < 100:
        text = "`copartitioned` may not be safe: too few labels, or unequal numbers of partitions."
        yield Finding(Level.WARNING if settings.copartitioned else Level.OK, "Shards", text)
    else:
        text = f"`copartitioned` is safe: all {len(found):,} labels are in their event's shard."
        yield Finding(Level.OK, "Shards", text)


def _delays(sample: Sample) -> list[int]:
    return [match.label.time - match.time for match in sample.matches.values()]


def _timeout(settings: Settings) -> int:
    return settings.label_timeout // timedelta(milliseconds=1)
