"""What the messages hold: features, classes, and features that give the class away."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from streamproc import limits
from streamproc.arrays import Array, Float64s
from streamproc.kafka.preflight.finding import Finding, Level, by_share, listed, percent
from streamproc.kafka.preflight.sample import Sample
from streamproc.records.batch import ABSENT
from streamproc.records.values import quoted

_ENOUGH = 100
"""Rows, below which a pattern may be chance."""
_GIVEAWAY = 0.99
"""The balanced accuracy that no single honest feature is expected to reach."""


def messages(sample: Sample) -> Iterator[Finding]:
    for subject, side in (("Events", sample.events), ("Labels", sample.labels)):
        if not side.messages:
            yield Finding(Level.WARNING, subject, "There are no messages to check yet.")
            continue
        skipped = f", and {side.skipped:,} are skipped as deletions" if side.skipped else ""
        text = (
            f"The newest {side.messages:,} messages hold {side.rows:,} {subject.lower()}{skipped}."
        )
        if side.rows or not side.rejected:
            yield Finding(Level.OK if side.rows else Level.PROBLEM, subject, text)
        level = by_share(side.rejected.total() / side.messages)
        for kind, count in side.rejected.most_common(3):
            share = percent(count / side.messages)
            text = f"{share} would be dead letters: {side.examples[kind]}."
            yield Finding(level, subject, text)
            level = Level.WARNING


def features(sample: Sample) -> Iterator[Finding]:
    rows, fields = len(sample.ids), dict(sorted(sample.fields.items()))
    if not rows:
        return
    if not fields:
        text = "No field is a feature. Check features.include, features.exclude and features.root."
        yield Finding(Level.PROBLEM, "Features", text)
    if len(fields) > limits.FEATURES:
        text = f"There are over {limits.FEATURES:,}, the limit. Choose with features.include."
        yield Finding(Level.PROBLEM, "Features", text)
    numeric, textual = [], []
    for name, field in fields.items():
        texts = field.texts.total()
        gaps = 1 - (field.numbers + texts) / rows
        notes = [f"{percent(gaps)} missing"] if gaps else []
        if field.numbers >= texts:
            numeric.append(quoted(name) + (f" ({notes[0]})" if notes else ""))
        else:
            textual.append(
                f"{quoted(name)} ({', '.join([f'{len(field.texts):,} values', *notes])})"
            )
    for kind, names in (("Numbers", numeric), ("Text, read as categories", textual)):
        if names:
            yield Finding(Level.OK, "Features", f"{kind}, {len(names):,}: {listed(names)}.")
    yield from _odd_features(sample)


def _odd_features(sample: Sample) -> Iterator[Finding]:
    mixed, unique = [], []
    for name, field in sorted(sample.fields.items()):
        if field.numbers >= field.texts.total() > 0:
            mixed.append(f"{quoted(name)} (such as {quoted(field.texts.most_common(1)[0][0])})")
        elif len(field.texts) > min(max(_ENOUGH, field.texts.total() / 2), limits.CATEGORIES):
            unique.append(quoted(name))
    if mixed:
        text = f"Text among numbers counts as missing: {listed(mixed)}. See features.missing."
        yield Finding(Level.WARNING, "Features", text)
    if unique:
        text = f"Too many values to learn from: {listed(unique)}. Add to features.exclude."
        yield Finding(Level.WARNING, "Features", text)


def streams(sample: Sample) -> Iterator[Finding]:
    count, rows = len(sample.streams), len(sample.ids)
    if rows >= _ENOUGH and count > 0.9 * rows:
        text = (
            f"{rows:,} events name {count:,} streams, and a shard takes {limits.STREAMS:,}. "
            "Check that features.stream is not an ID."
        )
        yield Finding(Level.WARNING, "Streams", text)
    elif rows:
        names = listed(map(quoted, sorted(map(str, sample.streams))), most=5)
        yield Finding(Level.OK, "Streams", f"{count:,}: {names}.")


def classes(sample: Sample) -> Iterator[Finding]:
    counts = Counter(label.name for label in sample.by_id.values())
    if not counts:
        return
    total = counts.total()
    if len(counts) > limits.CLASSES or (total >= _ENOUGH and len(counts) > 0.9 * total):
        text = (
            f"{total:,} labels have {len(counts):,} different values, and the limit is "
            f"{limits.CLASSES} classes. Check that labels.label is not an ID or a measurement."
        )
        yield Finding(Level.PROBLEM, "Classes", text)
        return
    shares = [f"{quoted(name)} {percent(count / total)}" for name, count in counts.most_common()]
    yield Finding(Level.OK, "Classes", f"{len(counts)}: {listed(shares)}.")
    if len(counts) == 1:
        text = "Every label is the same. If only some outcomes are reported, send the others too."
        yield Finding(Level.WARNING, "Classes", text)
    elif max(counts.values()) > 0.9 * total:
        text = "One class is over 90% of the labels. To catch the rare ones, run with --balance."
        yield Finding(Level.WARNING, "Classes", text)


def leaks(sample: Sample) -> Iterator[Finding]:
    """Fit each feature alone on the older half of the labelled events, and test on the newer."""
    matches = [sample.matches[name] for _, ids in sample.labelled for name in ids]
    names, y = np.unique([match.label.name for match in matches], return_inverse=True)
    if len(matches) < _ENOUGH or not 1 < len(names) <= min(limits.CLASSES, len(matches) // 10):
        return
    older, newer = np.array_split(np.argsort([match.time for match in matches], kind="stable"), 2)
    tested = [c for c in np.unique(y[older]) if np.count_nonzero(y[newer] == c) >= 5]
    if len(tested) < 2:
        return
    found = []
    for name in sorted(sample.fields):
        x = _column(sample, name)[:, None]
        tree = DecisionTreeClassifier(max_leaf_nodes=4 * len(names), random_state=0)
        guessed: Array = tree.fit(x[older], y[older]).predict(x[newer])
        if np.mean([np.mean(guessed[y[newer] == c] == c) for c in tested]) >= _GIVEAWAY:
            found.append(quoted(name))
    if found:
        text = (
            f"The label follows from {listed(found)} alone. If that is only known once the "
            "outcome is, add it to features.exclude."
        )
        yield Finding(Level.WARNING, "Leaks", text)
    else:
        yield Finding(Level.OK, "Leaks", "No single feature gives the label away.")


def _column(sample: Sample, name: str) -> Float64s:
    """One feature of the labelled events, with text as codes, in the range of a float32."""
    codes: dict[str, int] = {}
    parts = []
    for events, ids in sample.labelled:
        part = np.full(len(ids), np.nan)
        if name in events.fields:
            part = events.numbers[:, events.fields.index(name)].clip(-1e30, 1e30)
        if texts := events.texts.get(name):
            coded = [codes.setdefault(text, len(codes)) for text in texts.values]
            part = np.where(texts.codes == ABSENT, part, np.array([*coded, 0])[texts.codes])
        parts.append(part)
    return np.concatenate(parts)
