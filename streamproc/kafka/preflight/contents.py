"""What the messages hold: features, streams, and features that give the class away."""

import base64
import binascii
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from streamproc import limits
from streamproc.arrays import Float64s
from streamproc.config import Settings
from streamproc.files.spelling import is_number
from streamproc.kafka.causes import kind_of
from streamproc.kafka.codecs import parser
from streamproc.kafka.preflight.finding import Finding, Level, by_share, listed, percent
from streamproc.kafka.preflight.sample import Sample
from streamproc.records.batch import ABSENT, Events
from streamproc.records.documents import holds_json
from streamproc.records.leaks import giveaways
from streamproc.records.paths import paths_in, unmatched
from streamproc.records.rows import Rows
from streamproc.records.values import IN_MILLIS, quoted

ENOUGH = 100
"""Rows, below which a pattern may be chance."""
_NEAR = 5 * 365 * 86_400_000
"""Milliseconds. A number that, as a time since 1970, is this near its event's may be a time."""
_FEW_VALUES = 20
_LONGEST_DECIMAL = 16
"""Bytes, which hold the 38 digits that databases allow."""


class Flaw(Enum):
    TIME = auto()
    SPELLED = auto()
    EMBEDDED = auto()
    BASE64 = auto()
    UNIQUE = auto()
    MIXED = auto()
    CONSTANT = auto()


_ADVICE = {
    Flaw.TIME: "These look like times, which no later event repeats: {}.",
    Flaw.SPELLED: (
        "Numbers with a decimal comma, a thousands separator or a sign such as % are read as "
        'text: {}. For the comma, set features.decimal = ",". Otherwise have the producer send '
        "JSON numbers."
    ),
    Flaw.EMBEDDED: "JSON inside a string is read as text: {}. Name the field in features.root.",
    Flaw.BASE64: (
        "These look like Kafka Connect's decimals, in base64 without their schema: {}. On the "
        "connector, set value.converter.decimal.format=NUMERIC, or "
        "value.converter.schemas.enable=true."
    ),
    Flaw.UNIQUE: "Too many values to learn from: {}.",
    Flaw.MIXED: "Text among numbers counts as missing: {}. See features.missing.",
}


class Field(NamedTuple):
    """What one feature held."""

    numbers: int
    texts: Counter[str]
    flaw: Flaw | None

    @property
    def usual(self) -> str:
        return self.texts.most_common(1)[0][0] if self.texts else ""

    @property
    def is_usable(self) -> bool:
        """Misread numbers are still of use as categories, if they have few values."""
        is_misread = self.flaw in (Flaw.SPELLED, Flaw.EMBEDDED, Flaw.BASE64)
        return self.flaw in (None, Flaw.MIXED) or (is_misread and len(self.texts) <= _FEW_VALUES)


def fields_of(events: Events) -> dict[str, Field]:
    """The features that have a value, by name."""
    numbers = dict(zip(events.fields, events.numbers.T, strict=True))
    fields = {}
    for name in sorted({*numbers, *events.texts}):
        column = numbers.get(name, np.full(len(events.times), np.nan))
        texts = Counter(filter(None, events.texts[name].texts() if name in events.texts else ()))
        if (count := int(np.count_nonzero(~np.isnan(column)))) or texts:
            fields[name] = Field(count, texts, _flaw(column, texts, events))
    return fields


def _flaw(column: Float64s, texts: Counter[str], events: Events) -> Flaw | None:
    numbers, rows = column[~np.isnan(column)], len(column)
    sizes = column.clip(0, 1e30)
    times = sum(np.count_nonzero(abs(sizes * unit - events.times) < _NEAR) for unit in IN_MILLIS)
    usual = texts.most_common(1)[0][0] if texts else ""
    if times > 0.9 * (len(numbers) + texts.total()):
        return Flaw.TIME
    if is_number(usual):
        return Flaw.SPELLED
    if len(numbers) >= texts.total() > 0:
        return Flaw.MIXED
    if holds_json(usual):
        return Flaw.EMBEDDED
    if _are_decimals(texts):
        return Flaw.BASE64
    if len(texts) > min(max(ENOUGH, texts.total() / 2), limits.CATEGORIES):
        return Flaw.UNIQUE
    values = len(texts) + len(np.unique(numbers))
    is_always_there = len(numbers) + texts.total() == rows
    return Flaw.CONSTANT if rows >= ENOUGH and values == 1 and is_always_there else None


def _are_decimals(texts: Counter[str]) -> bool:
    """Whether all are a few bytes in base64. Any four letters are, so some must show it."""
    try:
        sizes = [len(base64.b64decode(text, validate=True)) for text in texts]
    except (binascii.Error, ValueError):
        return False
    is_marked = any(mark in text for text in texts for mark in "=+")
    return is_marked and max(sizes) <= _LONGEST_DECIMAL


def messages(sample: Sample) -> Iterator[Finding]:
    for subject, side in (("Events", sample.events), ("Labels", sample.labels)):
        count, rows = len(side.newest), side.newest_rows
        if not count:
            yield Finding(Level.WARNING, subject, "There are no messages to check yet.")
            continue
        skipped = sum(at < count for at in side.decoded.skipped)
        text = f"The newest {count:,} messages hold {rows:,} {subject.lower()}"
        text += f", and {skipped:,} are skipped as deleted or blank." if skipped else "."
        if rows or not side.rejected:
            yield Finding(Level.OK if rows else Level.PROBLEM, subject, text)
        yield from _dead_letters(subject, side.rejected, count)


def _dead_letters(subject: str, causes: Sequence[str], among: int) -> Iterator[Finding]:
    examples = {kind_of(cause): cause for cause in reversed(causes)}
    for rank, (kind, count) in enumerate(Counter(map(kind_of, causes)).most_common(3)):
        level = Level.WARNING if rank else by_share(len(causes) / among)
        text = f"{percent(count / among)} would be dead letters: {examples[kind]}."
        yield Finding(level, subject, text)


def features(sample: Sample, fields: dict[str, Field]) -> Iterator[Finding]:
    rows = len(sample.events.ids)
    if rows and not fields:
        text = "No field is a feature. Check features.include, features.exclude and features.root."
        yield Finding(Level.PROBLEM, "Features", text)
    if len(fields) > limits.FEATURES:
        text = f"There are over {limits.FEATURES:,}, the limit. Choose with features.include."
        yield Finding(Level.WARNING, "Features", text)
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
    if dates := sample.events.decoded.dates:
        text = f"Dates and times written as text are left out: {listed(map(quoted, dates))}."
        yield Finding(Level.OK, "Features", text)
    yield from _flaws(fields)


def _flaws(fields: dict[str, Field]) -> Iterator[Finding]:
    has_data = any(field.is_usable for field in fields.values())
    for flaw, advice in _ADVICE.items():
        is_useless = flaw in (Flaw.TIME, Flaw.UNIQUE)
        names = [
            quoted(name) + ("" if is_useless else f" (such as {quoted(field.usual)})")
            for name, field in fields.items()
            if field.flaw == flaw
        ]
        if names:
            step = " Add to features.exclude." if is_useless and has_data else ""
            yield Finding(Level.WARNING, "Features", advice.format(listed(names)) + step)
    if fields and not has_data:
        text = (
            "No feature can be learned from: each is constant, a time, or text that hardly "
            "repeats. Check features.root and features.include, and how readings are written."
        )
        yield Finding(Level.PROBLEM, "Features", text)


def patterns(sample: Sample, settings: Settings) -> Iterator[Finding]:
    mapping = settings.features
    if mapping.include or mapping.exclude:
        rows = Rows(sample.events.newest, mapping, parser(settings, mapping.format), mapped=True)
        paths = {path for document in rows.documents for path, _ in paths_in(document)}
        for complaint in unmatched(mapping, paths) if paths else ():
            yield Finding(Level.WARNING, "Features", f"{complaint}.")


def streams(sample: Sample) -> Iterator[Finding]:
    names, rows = set(sample.events.columns.streams.texts()), len(sample.events.ids)
    if rows >= ENOUGH and len(names) > 0.9 * rows:
        text = (
            f"{rows:,} events name {len(names):,} streams, and a shard takes {limits.STREAMS:,}. "
            "Check that features.stream is not an ID."
        )
        yield Finding(Level.WARNING, "Streams", text)
    elif rows:
        shown = listed(map(quoted, sorted(map(str, names))), most=5)
        yield Finding(Level.OK, "Streams", f"{len(names):,}: {shown}.")


def leaks(sample: Sample, fields: dict[str, Field]) -> Iterator[Finding]:
    rows, labels = sample.pairs
    order = np.argsort(sample.events.columns.times[rows], kind="stable")
    events = sample.events.columns.take(rows[order])
    columns = ((quoted(name), _column(events, name)) for name in fields)
    found = giveaways(columns, sample.labels.columns.classes.codes[labels[order]])
    if found:
        text = f"The label follows from {listed(found)} alone. If that is only known once the "
        if any(field.is_usable and quoted(name) not in found for name, field in fields.items()):
            text += "outcome is, add it to features.exclude."
        else:
            text += "outcome is, the events need readings from before it."
        yield Finding(Level.WARNING, "Leaks", text)
    elif found is not None:
        yield Finding(Level.OK, "Leaks", "No single feature gives the label away.")


def _column(events: Events, name: str) -> Float64s:
    """One feature, with text as codes."""
    column = np.full(len(events.times), np.nan)
    if name in events.fields:
        column = events.numbers[:, events.fields.index(name)]
    if texts := events.texts.get(name):
        column = np.where(texts.codes == ABSENT, column, texts.codes)
    return column
