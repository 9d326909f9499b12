"""Settings guessed from the messages themselves."""

import re
import struct
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations, permutations, product
from typing import Any, NamedTuple

from confluent_kafka import Message

from streamproc import limits
from streamproc.config import Settings
from streamproc.kafka.codecs import parser
from streamproc.kafka.preflight.sample import Sample
from streamproc.records.decoded import headers_of
from streamproc.records.documents import Document, Parser, holds_json, parse_all
from streamproc.records.flatten import is_pair
from streamproc.records.paths import Selection
from streamproc.records.rows import Rows
from streamproc.records.settings import TopicMapping
from streamproc.records.values import id_text

_ID = re.compile(r"id$|seq|key|serial|cycle", re.IGNORECASE)
_STREAM = re.compile(r"stream|device|machine|sensor|source|host|asset", re.IGNORECASE)
_LABEL = re.compile(r"label|class|verdict|outcome|result|status|target|fault", re.IGNORECASE)
_MOST_SOURCES = 12
_LAYOUT = {"root", "readings", "key_format"}
_REPLACED = ((), ("label",), ("stream",), ("id",), ("label", "stream", "id"))
"""The given settings that a proposal may overrule, in the order in which that is tried."""

Guesses = dict[str, Any]
Tables = dict[str, Guesses]
Sources = tuple[str, ...]


class Shape(NamedTuple):
    """The guesses about one side, and the names that its rows hold, by source."""

    guesses: Guesses
    names: dict[str, list[str]]


def guesses(sample: Sample, settings: Settings, is_lost: bool) -> Iterator[Tables]:
    """Changes to try, the smallest first. IDs are guessed only if labels are lost without."""
    events = _shape(sample.events.newest, settings.features, settings)
    labels = _shape(sample.labels.newest, settings.labels, settings)
    labels.guesses.pop("include", None)
    guessed = {"features": events.guesses, "labels": labels.guesses}
    key_formats = [(each, each.pop("key_format", None)) for each in guessed.values()]
    _guess_label(labels, settings)
    yield _changes(guessed, settings, ())
    if not is_lost:
        return
    for (side, key_format), shape in zip(key_formats, (events, labels), strict=True):
        side["key_format"] = None if "id" in shape.names else key_format
    yield _changes(guessed, settings, ())
    _guess_ids(events, labels)
    for side, key_format in key_formats:
        side["key_format"] = key_format if "@key" in side["id"] else None
    events.guesses["stream"] = _likeliest(
        events, _STREAM, limits.STREAMS, insist=True
    ) or events.guesses.get("stream")
    _guess_label(labels, settings)
    for replaced in _REPLACED:
        yield _changes(guessed, settings, replaced)


def _guess_label(labels: Shape, settings: Settings) -> None:
    if settings.labels.label not in labels.names:
        ids = labels.guesses.get("id", ())
        others = {source: names for source, names in labels.names.items() if source not in ids}
        labels.guesses["label"] = _likeliest(labels._replace(names=others), _LABEL, limits.CLASSES)


def _changes(guessed: Tables, settings: Settings, replaced: Sequence[str]) -> Tables:
    """The guesses that are news. Of the settings that were given, only `replaced` yield."""
    changes: Tables = {table: {} for table in guessed}
    for table, guesses in guessed.items():
        mapping = getattr(settings, table)
        for setting, guess in guesses.items():
            value = guess[0] if isinstance(guess, tuple) and len(guess) == 1 else guess
            if setting in mapping.model_fields_set:
                is_news = setting in replaced and getattr(mapping, setting) not in (value, (value,))
            else:
                is_news = value != setting or setting not in ("id", "stream", "label")
            if value and is_news:
                changes[table][setting] = value
    return changes


def _shape(messages: list[Message], mapping: TopicMapping, settings: Settings) -> Shape:
    payloads = [message.value() for message in messages]
    if mapping.format == "json" and (framed := _format(payloads)):
        return Shape({"format": framed}, {})
    parse = parser(settings, mapping.format)
    firsts = (
        each[0] if isinstance(each, list) and each else each for each in parse_all(payloads, parse)
    )
    documents = [each for each in firsts if isinstance(each, dict)]
    if not documents:
        return Shape({}, {})
    usual = Counter(map(tuple, documents)).most_common(1)[0][0]
    guesses = _envelope(next(each for each in reversed(documents) if tuple(each) == usual))
    excluded = Selection(exclude=getattr(mapping, "exclude", ()))
    if "readings" in guesses and not excluded.enters(guesses["readings"]):
        del guesses["readings"]
    guesses["key_format"] = _key_format([message.key() for message in messages])
    given = mapping.model_dump(include=_LAYOUT, exclude_none=True)
    layout = {name: guesses.get(name) for name in _LAYOUT} | given
    return Shape(guesses, _names(messages, TopicMapping(**layout), parse))


def _key_format(keys: Sequence[bytes | None]) -> str | None:
    """Java's serializers and ksqlDB write a number as 4 or 8 bytes, which are seldom all text."""
    present = [key for key in keys if key]
    sizes = set(map(len, present))
    if sizes not in ({4}, {8}) or all(key.isascii() and min(key) >= 0x20 for key in present):
        return None
    # Read as a double, an integer of everyday size is a tiny fraction.
    is_double = sizes == {8} and all(struct.unpack(">d", key)[0].is_integer() for key in present)
    return "double" if is_double and any(map(any, present)) else "integer"


def _format(payloads: Sequence[bytes | None]) -> str | None:
    """Protobuf has a zero after the ID, for the first message of its file; JSON has a brace."""
    marks = Counter(each[5:6] for each in payloads if each and each[0] == 0)
    if marks.total() <= len(payloads) / 2:
        return None
    usual, count = marks.most_common(1)[0]
    formats = {b"{": "json-schema", b"\0": "protobuf"}
    return formats.get(usual, "avro") if count == marks.total() else "avro"


def _envelope(document: Document) -> Guesses:
    """Knows Kafka Connect, Debezium, Telegraf, CloudEvents, and fields that hold records."""
    root = []
    if {"schema", "payload"} <= document.keys() and isinstance(document["payload"], dict):
        root, document = ["payload"], document["payload"]
    if {"op", "after"} <= document.keys():
        root, document = [*root, "after"], document["after"] or {}
    guesses: Guesses = {"root": ".".join(root)}
    if not isinstance(document, dict):
        return guesses
    if {"fields", "tags"} <= document.keys():
        guesses["include"] = ["fields"]
    if {"specversion", "data"} <= document.keys():
        guesses |= {"include": ["data"], "stream": "source"}
    for name, value in document.items():
        if not root and isinstance(value, str) and holds_json(value):
            guesses["root"] = guesses["root"] or name
        if (
            isinstance(value, list)
            and value
            and isinstance(value[0], dict)
            and not is_pair(value[0])
        ):
            guesses.setdefault("readings", name)
    return {name: guess for name, guess in guesses.items() if guess}


def _names(messages: list[Message], layout: TopicMapping, parse: Parser) -> dict[str, list[str]]:
    """The sources that hold text or a whole number in nearly every row, likely IDs first."""
    rows = Rows(messages, layout, parse, mapped=True)
    if not rows.documents:
        return {}
    headers = [f"@header.{name}" for name, _ in headers_of(rows.messages[-1])]
    sources = [*_leaves(rows.documents[-1]), "@key", *headers]
    names: dict[str, list[str]] = {}
    for source in sorted(sources, key=lambda each: not (_ID.search(each) or _LABEL.search(each))):
        values = rows.values(source)
        if sum(type(value) in (str, int, bool) for value in values) >= 0.9 * len(values):
            names[source] = rows.each(values, id_text, source, "")
        if len(names) == _MOST_SOURCES:
            break
    return names


def _leaves(document: Document, depth: int = 1) -> Iterator[str]:
    for name, value in document.items():
        if isinstance(value, str | int):
            yield name
        elif isinstance(value, dict) and depth < limits.NESTING:
            yield from (f"{name}.{inner}" for inner in _leaves(value, depth + 1))


def _guess_ids(events: Shape, labels: Shape) -> None:
    """The simplest sources that differ from row to row, and that the two sides share most."""
    ours, theirs = _unique(events, permutations), _unique(labels, combinations)
    pairs = list(product(ours, theirs))
    best = max(pairs, key=lambda pair: len(ours[pair[0]] & theirs[pair[1]]), default=None)
    if best and ours[best[0]] & theirs[best[1]]:
        events.guesses["id"], labels.guesses["id"] = best
        return
    # The newest labels may all belong to older events, so go by the names.
    for shape, unique in ((events, ours), (labels, theirs)):
        shape.guesses["id"] = next((each for each in unique if any(map(_ID.search, each))), ())


def _unique(
    shape: Shape, paired: Callable[[list[str], int], Iterable[Sources]]
) -> dict[Sources, set[str]]:
    """The IDs that each source would give, or each pair of sources that are too little alone."""
    found: dict[Sources, set[str]] = {}
    rows = len(next(iter(shape.names.values()), ()))
    for source, names in shape.names.items():
        if len(set(names)) > 0.8 * rows:
            found[source,] = set(names)
    weak = sorted(source for source in shape.names if (source,) not in found)
    joined: dict[Sources, set[str]] = {
        pair: set(map(":".join, zip(*map(shape.names.__getitem__, pair), strict=True)))
        for pair in paired(weak, 2)
    }
    return {**found, **{pair: ids for pair, ids in joined.items() if len(ids) > 0.8 * rows}}


def _likeliest(shape: Shape, hint: re.Pattern[str], most: int, insist: bool = False) -> str | None:
    """A source with few values: one with a likely name or, unless we insist, any that varies."""
    counts = {source: len(set(names)) for source, names in shape.names.items()}
    few = [s for s, n in counts.items() if n <= min(most, max(len(shape.names[s]) // 2, 2))]
    varying = [] if insist else [source for source in few if counts[source] > 1]
    return next(iter([*filter(hint.search, few), *varying]), None)
