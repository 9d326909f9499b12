"""Whether labels find their events, and if not, why."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from streamproc.kafka.preflight.finding import Finding, Level, by_share, duration, percent
from streamproc.kafka.preflight.sample import Sample, stamps
from streamproc.kafka.preflight.trial import Trial
from streamproc.records.values import id_text, quoted

_NEARLY_ALL = 0.95
_FEW = 10
"""Labels. A new topic's first ones may be tests."""
_NEAR_ZERO = 5
"""Milliseconds. Labels this quick were probably stamped with their event's time."""
_SKEW = 60_000
_GROUP = re.compile(r"(?<![a-z])(lot|batch|order|charge|job|group)", re.IGNORECASE)
_VARYING = re.compile(r"[0-9a-f-]{16,}|\d+", re.IGNORECASE)
"""The part of an ID that differs from one to the next: a UUID, a hash or a counter."""


def ids(sample: Sample, trial: Trial) -> Iterator[Finding]:
    counts, events = trial.counts, max(len(sample.events.ids), 1)
    # Without labels in the sample, an ID that is used again after its label would look shared.
    if (share := counts["id_collisions"] / events) > 0.01:
        level = Level.PROBLEM if share > 0.4 and not sample.found else Level.WARNING
        text = (
            f"{percent(share)} of events repeat an earlier one's ID with other values, before "
            "its label has come. No label can tell them apart. Give each event one message, and "
            "an ID of its own; features.id takes several fields."
        )
        yield Finding(level, "IDs", text)
    if (share := counts["events_redelivered"] / events) > 0.1:
        text = f"{percent(share)} of events are copies of an earlier one, and get no prediction."
        yield Finding(Level.WARNING, "IDs", text)
    if counts["labels_corrected"] > max(counts["labels_joined"] / 2, _FEW):
        text = (
            f"{counts['labels_corrected']:,} labels change an earlier label of the same event. "
            "Check that labels.id names one event."
        )
        yield Finding(Level.WARNING, "IDs", text)


def matches(sample: Sample, timeout: int) -> Iterator[Finding]:
    """Whether the features topics have the newest labels' events. `timeout` is in milliseconds."""
    if not sample.sought or not sample.events.ids:
        return
    share = 1 - len(sample.lost) / sample.sought
    text = f"{percent(share)} of {sample.sought:,} labels find their event"
    if group := _group_field(sample):
        text = (
            f"The labels' IDs are values of the events' field {quoted(group)}. A label teaches "
            "one event: set features.id to that field if each event has its own value, or else "
            "send a label for each event."
        )
        yield Finding(Level.PROBLEM, "Join", text)
        return
    if share >= _NEARLY_ALL:
        yield Finding(Level.OK, "Join", f"{text}.")
        return
    if not sample.is_exhaustive:
        text += " in the part of the features that was searched"
    example = (
        f"A label has ID {quoted(sample.lost[0])}, and an event {quoted(sample.events.ids[0])}"
    )
    level, cause = Level.WARNING, f"{example}. Check features.id and labels.id."
    if sample.found:
        if not sample.is_exhaustive:
            cause = "The rest may be elsewhere in it."
    elif _differ_in_form(sample.lost, sample.events.ids):
        level = Level.PROBLEM
    elif _may_be_gone(sample, timeout):
        cause = (
            "Their events may be older than any in the features topic. If so, learning starts "
            f"when the labels of its events come. If not, the IDs differ. {cause}"
        )
    elif sample.is_conclusive and sample.sought >= _FEW:
        level = Level.PROBLEM
    yield Finding(level, "Join", f"{text}. {cause}")


def _group_field(sample: Sample) -> str | None:
    """A feature that holds what the labels give as IDs, such as a lot's number."""
    events, labelled = sample.events.columns, set(sample.labels.ids)
    values = {name: set(column.values) for name, column in events.texts.items()}
    for name, column in zip(events.fields, events.numbers.T, strict=True):
        # Any reading in whole numbers may equal IDs by chance, so its name must tell too.
        if _GROUP.search(name):
            numbers = np.unique(column[abs(column) < 2**53]).tolist()
            values.setdefault(name, set()).update(map(id_text, numbers))
    # Lots' numbers may also be those of some events, whose labels they are not.
    least, most = (0.9 * len(labelled), len(events.times) / 2) if sample.found else (1, np.inf)
    shared = {
        name: count
        for name, each in values.items()
        if len(each) <= most and (count := len(each & labelled)) > max(len(each) / 2, least)
    }
    return max(shared, key=shared.__getitem__, default=None)


def _differ_in_form(labels: Sequence[str], events: Sequence[str]) -> bool:
    """Whether the events' IDs follow a pattern, such as `e#`, that no label's does."""
    forms = {_VARYING.sub("#", name) for name in events}
    has_pattern = len(forms) <= len(events) / _FEW
    return has_pattern and forms.isdisjoint(_VARYING.sub("#", name) for name in labels)


def _may_be_gone(sample: Sample, timeout: int) -> bool:
    """Whether the labels could be for events from before the features topic's oldest."""
    if stamps(sample.labels.newest).max() - sample.oldest_event > timeout:
        return False
    # Counters and times sort by their length, and then as text.
    is_earlier = max((len(name), name) for name in sample.lost) < min(
        (len(name), name) for name in sample.events.ids
    )
    return sample.is_truncated or is_earlier or sample.oldest_label < sample.oldest_event - _SKEW


def delay(sample: Sample, timeout: int, retention: int | None) -> Iterator[Finding]:
    delays = sample.delays
    if not len(delays):
        return
    median, longest = float(np.median(delays)), int(delays.max())
    kept = f", and the features topic keeps {duration(retention)}" if retention else ""
    text = (
        f"Labels come after {duration(median)} (median), and {duration(longest)} at most. "
        f"label_timeout is {duration(timeout)}{kept}."
    )
    yield Finding(Level.OK, "Delay", text)
    # The trial cannot show this: its clock stops with the sample's last event.
    if late := float(np.mean(delays > timeout)):
        text = f"{percent(late)} of labels come after their event expires. Raise label_timeout."
        yield Finding(by_share(late), "Delay", text)
    if early := float(np.mean(delays < -_SKEW)):
        text = (
            f"{percent(early)} of labels are stamped over {duration(_SKEW)} before their event. "
            "Check the clocks, features.time and labels.time."
        )
        yield Finding(Level.WARNING, "Delay", text)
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
