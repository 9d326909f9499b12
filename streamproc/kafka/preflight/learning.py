"""What the trial learned: how many labels, of which classes, and how well."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streamproc import limits
from streamproc.config import Settings
from streamproc.kafka.preflight.contents import ENOUGH
from streamproc.kafka.preflight.finding import Finding, Level, by_share, listed, percent
from streamproc.kafka.preflight.sample import Sample
from streamproc.kafka.preflight.trial import HASTENED_DELAY, Trial
from streamproc.monitoring.report import LAST_LABEL, MAJORITY, PUBLISHED
from streamproc.records.values import quoted

_FEW = 10
_ENOUGH_TO_SCORE = 500
_MOST_NOTICES = 10
_UNEVENTFUL = re.compile(r"ok(ay)?|io|pass(ed)?|good|normal|healthy|none|no|false|negative|0", re.I)


class Accuracy(NamedTuple):
    """Over the events that got a class and then a label. The first events get no class."""

    share: float
    scored: int

    @classmethod
    def of(cls, trial: Trial, predictor: str = PUBLISHED) -> "Accuracy":
        score = trial.report.overall[predictor]
        scored = round(sum(tally.predicted for tally in score.classes.values()))
        return cls(score.correct / max(scored, 1), scored)

    @property
    def is_telling(self) -> bool:
        return self.scored >= _ENOUGH_TO_SCORE

    def beats(self, other: "Accuracy") -> bool:
        """By two standard errors, which chance seldom gives."""
        variance = sum(
            each.share * (1 - each.share) / max(each.scored, 1) for each in (self, other)
        )
        return self.share - other.share > 2 * math.sqrt(variance)


def classes(counts: Counter[str], known: Sequence[str], balance: bool) -> Iterator[Finding]:
    """`known` are the classes that a running app has learned."""
    total = counts.total()
    if not total:
        return
    if len(counts) > limits.CLASSES or (total >= ENOUGH and len(counts) > 0.9 * total):
        text = (
            f"{total:,} labels have {len(counts):,} different values, and the limit is "
            f"{limits.CLASSES} classes. Check that labels.label is not an ID or a measurement."
        )
        # A passing bug gives many classes too, but leaves most labels with the real ones.
        usual = sum(count for _, count in counts.most_common(_FEW))
        yield Finding(by_share(1 - usual / total), "Classes", text)
        return
    shares = [f"{quoted(name)} {percent(count / total)}" for name, count in counts.most_common()]
    yield Finding(Level.OK, "Classes", f"{len(counts)}: {listed(shares)}.")
    if known and (new := sorted(counts.keys() - set(known))):
        text = (
            f"The app has learned {listed(map(quoted, known))}, but not {listed(map(quoted, new))}."
        )
        yield Finding(Level.WARNING, "Classes", text)
    if len(counts) == 1:
        # A young topic's labels may all be good ones, if faults are rare. They are never all bad.
        is_sure = total >= (ENOUGH if _UNEVENTFUL.fullmatch(min(counts)) else _FEW)
        level = Level.PROBLEM if is_sure and len({*known, *counts}) == 1 else Level.WARNING
        text = (
            f"All {total:,} labels are the same, so that class would be predicted for every "
            "event. An event without a label teaches nothing: send the other outcomes too."
        )
        yield Finding(level, "Classes", text)
    elif max(counts.values()) > 0.9 * total and not balance:
        text = "One class is over 90% of the labels. To catch the rare ones, run with --balance."
        yield Finding(Level.WARNING, "Classes", text)


def learned(sample: Sample, trial: Trial, settings: Settings, is_new: bool) -> Iterator[Finding]:
    if settings.pause_learning:
        text = "pause_learning is set, so no label is learned"
        text += ", and a new app would never predict a class." if is_new else "."
        yield Finding(Level.PROBLEM if is_new else Level.WARNING, "Learning", text)
    if not sample.found:
        return
    counts = trial.counts
    joined, ambiguous = counts["labels_joined"], counts["labels_ambiguous"]
    total = max(sample.found, joined + ambiguous)
    verb = "joined" if settings.pause_learning else "joined and learned"
    text = f"In a trial run, {joined:,} of {total:,} labels that have an event were {verb}."
    if joined >= 0.95 * total:
        yield Finding(Level.OK, "Learning", text)
        return
    causes = {
        "Several events have the label's ID.": ambiguous,
        "Events expired first; see label_timeout.": counts["events_expired"],
        "Events were dropped first; see max_pending.": counts["events_dropped"],
    }
    text = " ".join([text, *(cause for cause, count in causes.items() if count)])
    # A full join learns from a sample by design, which is little but not nothing.
    is_sampled = joined and counts["events_dropped"] >= total - joined
    yield Finding(Level.WARNING if is_sampled else by_share(1 - joined / total), "Learning", text)


def accuracy(trial: Trial, settings: Settings, is_hastened: bool) -> Iterator[Finding]:
    ours = Accuracy.of(trial)
    if not ours.is_telling:
        return
    majority, last = Accuracy.of(trial, MAJORITY), Accuracy.of(trial, LAST_LABEL)
    text = (
        f"{settings.model} is right on {percent(ours.share)} of {ours.scored:,} events; the "
        f"majority class on {percent(majority.share)}, and the last label on {percent(last.share)}."
    )
    if is_hastened:
        text += (
            f" Each label was given {HASTENED_DELAY} events after its own, since the sample is "
            "short beside the real delay."
        )
    # With `balance`, a model gives up accuracy on purpose.
    if settings.balance or ours.beats(max(majority, last)):
        yield Finding(Level.OK, "Accuracy", text)
    else:
        text += " That is no clear lead. More labels may bring one, if the features tell the class."
        yield Finding(Level.WARNING, "Accuracy", text)


def notices(trial: Trial) -> Iterator[Finding]:
    for notice in trial.notices[:_MOST_NOTICES]:
        yield Finding(Level.WARNING, "Notices", f"A worker would log: {notice.rstrip('.')}.")
    if (more := len(trial.notices) - _MOST_NOTICES) > 0:
        yield Finding(Level.WARNING, "Notices", f"It would log {more:,} more.")
