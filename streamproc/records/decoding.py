"""Messages, turned into events and labels as the settings map them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from streamproc import limits
from streamproc.arrays import Bools, Int64s
from streamproc.records.batch import Coded, Events, Labels, keys_of
from streamproc.records.budget import BatchTooLarge, Budget
from streamproc.records.dates import without_dates
from streamproc.records.decoded import Decoded, Message
from streamproc.records.documents import Parsers, parse_json
from streamproc.records.flatten import Flattener
from streamproc.records.paths import Selection
from streamproc.records.rows import Rows, described
from streamproc.records.settings import (
    BY_PARTITION,
    COMMON_STREAM,
    FeaturesMapping,
    LabelsMapping,
    TopicMapping,
)
from streamproc.records.values import id_text, label_text, millis, millis_in_bulk, name_text


def selection(features: FeaturesMapping, labels: LabelsMapping) -> Selection:
    """The fields that are features: never those that say who, where, when or what came of it."""
    never = [*features.id, *features.stream, labels.label, *filter(None, [features.time])]
    return Selection(features.include, features.exclude, never)


class EventDecoder:
    """Reads features topics. With `by_topic`, each topic is by default a stream."""

    def __init__(
        self,
        mapping: FeaturesMapping,
        labels: LabelsMapping,
        parse: Parsers = parse_json,
        by_topic: bool = False,
        parse_key: Parsers | None = None,
    ) -> None:
        self._mapping = mapping
        self._mapped = mapping not in (FeaturesMapping(), FeaturesMapping(stream=BY_PARTITION))
        self._parse = parse
        self._parse_key = parse_key
        self._by_topic = by_topic
        self._flattener = Flattener(selection(mapping, labels), mapping.missing, mapping.decimal)

    def decode(
        self, messages: Sequence[Message], times: Int64s, budget: Budget | None = None
    ) -> Decoded[Events]:
        rows = Rows(messages, self._mapping, self._parse, self._mapped, self._parse_key, budget)
        pieces = self._flattener.pieces(rows.documents, budget)
        ids, keyed = _ids(rows, self._mapping)
        times = _times(rows, self._mapping, times)
        streams = self._streams(rows)
        rows.documents.clear()
        table, dates = without_dates(pieces.assemble(), overwrite=True)
        rows.overrule(table.rejected)
        events = Events(
            keys_of(ids), times, times * keyed, streams, table.fields, table.numbers, table.texts
        )
        raw_keys = _raw_keys(rows, ids, keyed, self._mapping)
        return rows.decoded(events, ids)._replace(raw_keys=raw_keys, dates=dates)

    def _streams(self, rows: Rows) -> Coded:
        if self._mapping.stream not in ((), BY_PARTITION):
            parts = _parts(rows, self._mapping.stream, name_text, "stream")
            names = _joined(rows, parts, "stream", limits.NAME_LENGTH)
            for row in rows.replayed:
                names[row] = rows.documents[row].get("stream", self._place(rows.messages[row]))
            return rows.coded(names, name_text, "the stream")
        names = rows.values("stream")
        if names.count(None) == len(names) and not self._by_topic:
            if self._mapping.stream != BY_PARTITION:
                return Coded(np.zeros(len(names), np.int32), [COMMON_STREAM])
            names = [message.partition() for message in rows.messages]
        elif None in names:
            pairs = zip(names, rows.messages, strict=True)
            names = [self._place(message) if name is None else name for name, message in pairs]
        return rows.coded(names, name_text, described("stream", "stream"))

    def _place(self, message: Message) -> str | int | None:
        if self._by_topic:
            return message.topic()
        return message.partition() if self._mapping.stream == BY_PARTITION else COMMON_STREAM


class LabelDecoder:
    """Reads the labels topic."""

    def __init__(
        self, mapping: LabelsMapping, parse: Parsers = parse_json, parse_key: Parsers | None = None
    ) -> None:
        self._mapping = mapping
        self._mapped = mapping != LabelsMapping()
        self._parse = parse
        self._parse_key = parse_key
        self._class = partial(label_text, missing=mapping.missing)

    def decode(self, messages: Sequence[Message], times: Int64s) -> Decoded[Labels]:
        """Messages that would take too much memory together are decoded in halves."""
        with suppress(BatchTooLarge):
            return self._decode(messages, times, Budget(divisible=len(messages) > 1))
        half = len(messages) // 2
        first = self.decode(messages[:half], times[:half])
        return _followed(first, half, self.decode(messages[half:], times[half:]))

    def _decode(
        self, messages: Sequence[Message], times: Int64s, budget: Budget
    ) -> Decoded[Labels]:
        rows = Rows(messages, self._mapping, self._parse, self._mapped, self._parse_key, budget)
        ids, _ = _ids(rows, self._mapping)
        values = rows.values(self._mapping.label)
        for row in rows.replayed:
            values[row] = rows.documents[row].get("label")
        classes = rows.coded(values, self._class, described("label", self._mapping.label))
        return rows.decoded(Labels(keys_of(ids), _times(rows, self._mapping, times), classes), ids)


def _followed(first: Decoded[Labels], messages: int, second: Decoded[Labels]) -> Decoded[Labels]:
    """`first`, which came of so many messages, and then `second`."""
    early, late = first.columns, second.columns
    labels = Labels(
        np.concatenate([early.keys, late.keys]),
        np.concatenate([early.times, late.times]),
        Coded.of(early.classes.texts() + late.classes.texts()),
    )
    return Decoded(
        labels,
        [*first.ids, *second.ids],
        np.concatenate([first.origin, second.origin + messages]),
        first.rejected | {at + messages: cause for at, cause in second.rejected.items()},
        first.skipped + [at + messages for at in second.skipped],
    )


def _ids(rows: Rows, mapping: TopicMapping) -> tuple[list[str], Bools]:
    """Each row's ID, and whether its message's key serves as that."""
    keyed = np.full(len(rows.documents), mapping.id == ("@key",))
    if mapping.id:
        ids = _joined(rows, _parts(rows, mapping.id, id_text, "ID"), "ID", limits.ID_LENGTH)
        for row in rows.replayed:
            ids[row], keyed[row] = rows.documents[row].get("id"), False
        if rows.replayed:
            ids = rows.texts(ids, id_text, described("ID", "id"))
    else:
        values = rows.values("id")
        if None in values:
            keyed[:] = [value is None for value in values]
            pairs = zip(values, rows.values("@key"), strict=True)
            values = [key if value is None else value for value, key in pairs]
        ids = rows.texts(values, id_text, "the ID (field 'id', or else the key)")
    return (_numbered(rows, ids) if rows.has_batches else ids), keyed


def _raw_keys(rows: Rows, ids: list[str], keyed: Bools, mapping: TopicMapping) -> dict[str, bytes]:
    """The keys that serve as IDs, where a prediction's consumer would not expect the ID's text."""
    is_text = mapping.key_format in (None, "text")
    # A key that is not UTF-8 has been written in hexadecimal.
    if not keyed.any() or (is_text and "0x" not in "".join(ids)):
        return {}
    keys = {ids[row]: rows.messages[row].key() for row in np.flatnonzero(keyed).tolist()}
    return {
        name: key
        for name, key in keys.items()
        if key and not (is_text and name.encode().startswith(key))
    }


def _parts(
    rows: Rows, sources: Sequence[str], read: Callable[[Any], str], role: str
) -> list[list[str]]:
    parts = []
    for source in sources:
        values = rows.values(source)
        for row in rows.replayed:
            values[row] = "unused"
        parts.append(rows.texts(values, read, described(role, source)))
    return parts


def _joined(rows: Rows, parts: list[list[str]], role: str, limit: int) -> list[Any]:
    if len(parts) == 1:
        return parts[0]
    texts = list(map(":".join, zip(*parts, strict=True)))
    if max(map(len, texts), default=0) > limit:
        for row in np.flatnonzero([len(text) > limit for text in texts]).tolist():
            rows.reject(row, f"the {role} is longer than the limit of {limit:,} characters")
    return texts


def _numbered(rows: Rows, ids: list[str]) -> list[str]:
    """Readings of one message that share an ID become `ID`, `ID:1`, `ID:2` and so on."""
    if len(set(ids)) == len(ids):
        return ids
    seen: dict[tuple[int, str], int] = {}
    numbered = []
    for pair in zip(rows.origin.tolist(), ids, strict=True):
        seen[pair] = count = seen.get(pair, -1) + 1
        numbered.append(f"{pair[1]}:{count}" if count else pair[1])
    return numbered


def _times(rows: Rows, mapping: TopicMapping, stamps: Int64s) -> Int64s:
    stamps = stamps[rows.origin]
    if not mapping.time:
        return stamps
    values = rows.values(mapping.time)
    for row in rows.replayed:
        values[row] = 0
    if (times := millis_in_bulk(values)) is None:
        times = np.array(rows.each(values, millis, described("time", mapping.time), 0), np.int64)
    times[rows.replayed] = stamps[rows.replayed]
    return times
