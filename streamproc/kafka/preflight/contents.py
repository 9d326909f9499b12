"""What the messages hold: features, classes, and features that give the class away."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from streamproc import limits
from streamproc.arrays import Float64s
from streamproc.config import Settings
from streamproc.files.spelling import is_date, is_number
from streamproc.kafka.codecs import parser
from streamproc.kafka.preflight.finding import Finding, Level, by_share, listed, percent
from streamproc.kafka.preflight.sample import Sample
from streamproc.records.batch import ABSENT
from streamproc.records.leaks import giveaways
from streamproc.records.paths import paths_in, unmatched
from streamproc.records.rows import Rows
from streamproc.records.values import quoted

_ENOUGH = 100
"""Rows, below which a pattern may be chance."""
_ADVICE = {
    "time": "These look like times, which no later event repeats: {}. Add to features.exclude.",
    "spelled": (
        "Numbers with a decimal comma, a thousands separator or a sign such as % are not read as "
        "numbers: {}. Have the producer send them as JSON numbers."
    ),
    "mixed": "Text among numbers counts as missing: {}. See features.missing.",
    "unique": "Too many values to learn from: {}. Add to features.exclude.",
}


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
    odd: dict[str, list[str]] = {kind: [] for kind in _ADVICE}
    for name, field in sorted(sample.fields.items()):
        texts = field.texts.total()
        usual = field.texts.most_common(1)[0][0] if texts else ""
        example = f"{quoted(name)} (such as {quoted(usual)})"
        if field.times > 0.9 * (field.numbers + texts) or (
            texts > field.numbers and is_date(usual)
        ):
            odd["time"].append(quoted(name))
        elif is_number(usual):
            odd["spelled"].append(example)
        elif field.numbers >= texts > 0:
            odd["mixed"].append(example)
        elif len(field.texts) > min(max(_ENOUGH, texts / 2), limits.CATEGORIES):
            odd["unique"].append(quoted(name))
    for kind, names in odd.items():
        if names:
            yield Finding(Level.WARNING, "Features", _ADVICE[kind].format(listed(names)))


def patterns(sample: Sample, settings: Settings) -> Iterator[Finding]:
    mapping = settings.features
    if mapping.include or mapping.exclude:
        rows = Rows(sample.events.newest, mapping, parser(settings, mapping.format), mapped=True)
        paths = {path for document in rows.documents for path, _ in paths_in(document)}
        for complaint in unmatched(mapping, paths) if paths else ():
            yield Finding(Level.WARNING, "Features", f"{complaint}.")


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
    matches = [sample.matches[name] for _, ids in sample.labelled for name in ids]
    order = np.argsort([match.time for match in matches], kind="stable")
    columns = ((quoted(name), _column(sample, name)[order]) for name in sorted(sample.fields))
    found = giveaways(columns, np.array([match.label.name for match in matches])[order])
    if found:
        text = (
            f"The label follows from {listed(found)} alone. If that is only known once the "
            "outcome is, add it to features.exclude."
        )
        yield Finding(Level.WARNING, "Leaks", text)
    elif found is not None:
        yield Finding(Level.OK, "Leaks", "No single feature gives the label away.")


def _column(sample: Sample, name: str) -> Float64s:
    """One feature of the labelled events, with text as codes."""
    codes: dict[str, int] = {}
    parts = []
    for events, ids in sample.labelled:
        part = np.full(len(ids), np.nan)
        if name in events.fields:
            part = events.numbers[:, events.fields.index(name)]
        if texts := events.texts.get(name):
            coded = [codes.setdefault(text, len(codes)) for text in texts.values]
            part = np.where(texts.codes == ABSENT, part, np.array([*coded, 0])[texts.codes])
        parts.append(part)
    return np.concatenate(parts)
