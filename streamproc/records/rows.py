"""A batch of messages as rows, from which IDs, streams, times and labels are read by column."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from streamproc import limits
from streamproc.arrays import Int64s
from streamproc.records.batch import Coded, Events, Labels
from streamproc.records.budget import ROW_BYTES, Budget
from streamproc.records.decoded import SEQUENCE_HEADER, Decoded, Message, headers_of
from streamproc.records.documents import (
    Document,
    Parsers,
    parse_all,
    parse_json,
    parsers_of,
    records_in,
)
from streamproc.records.keys import KeyReader, as_text
from streamproc.records.paths import find_all
from streamproc.records.settings import TopicMapping
from streamproc.records.table import compacted
from streamproc.records.values import Unreadable, quoted

T = TypeVar("T")
Columns = TypeVar("Columns", Events, Labels)
_DEFAULT = TopicMapping()
_SHORT = min(limits.ID_LENGTH, limits.NAME_LENGTH)


class Rows:
    """One object a row. A fault in any row rejects its whole message."""

    def __init__(
        self,
        messages: Sequence[Message],
        mapping: TopicMapping,
        parse: Parsers,
        mapped: bool,
        parse_key: Parsers | None = None,
        budget: Budget | None = None,
    ) -> None:
        self._keys = KeyReader(mapping.key_format, parse_key or parse)
        self._budget = budget or Budget()
        self._rejected: dict[int, str] = {}
        self._skipped: list[int] = []
        payloads = [message.value() for message in messages]
        self._headers = _headers(messages) if mapped else []
        # `replay` has applied the mapping already, and sends the default shape.
        replayed = {at for at, each in enumerate(self._headers) if SEQUENCE_HEADER in each}
        if len(replayed) == len(messages):
            mapping, parse = _DEFAULT, parse_json
        is_mixed = 0 < len(replayed) < len(messages)
        parsers = parsers_of(messages, parse)
        if is_mixed:
            theirs = [parsers] * len(messages) if callable(parsers) else parsers
            parsers = [parse_json if at in replayed else each for at, each in enumerate(theirs)]
        parsed = parse_all(payloads, parsers, mapping.root, self._budget)
        documents = None if is_mixed else _one_each(parsed, mapping)
        if documents is None:
            documents, origin = self._cut(parsed, mapping, replayed)
            self.origin: Int64s = np.array(origin, np.int64)
            self.messages: Sequence[Message] = [messages[at] for at in origin]
            self.replayed = [row for row, at in enumerate(origin) if at in replayed]
        else:
            self.origin, self.messages = np.arange(len(messages)), messages
            self.replayed = sorted(replayed)
        self.documents: list[Document] = documents
        self.has_batches = len(documents) + len(self._rejected) + len(self._skipped) > len(messages)

    def _cut(
        self, parsed: list[Any], mapping: TopicMapping, replayed: set[int]
    ) -> tuple[list[Document], list[int]]:
        documents: list[Document] = []
        origin: list[int] = []
        for at, document in enumerate(parsed):
            if isinstance(document, Unreadable):
                self._rejected[at] = str(document)
                continue
            try:
                shape = _DEFAULT if at in replayed else mapping
                records = [] if document is ... else records_in(document, shape)
            except Unreadable as fault:
                self._rejected[at] = str(fault)
                continue
            if records and records[0] is not document:
                # Readings are copies, and a root may have been parsed just now, from a string.
                self._budget.spend(len(records) * ROW_BYTES)
                self._budget.spend_on(records[0], len(records))
            documents += records
            origin += [at] * len(records)
            if not records:
                self._skipped.append(at)
        return documents, origin

    def reject(self, row: int, cause: str) -> None:
        self._rejected.setdefault(int(self.origin[row]), cause)

    def overrule(self, causes: Mapping[int, str]) -> None:
        """Reject rows for what is wrong with their shape, which explains a missing ID as well."""
        for row in sorted(causes, reverse=True):
            self._rejected[int(self.origin[row])] = causes[row]

    def values(self, source: str) -> list[Any]:
        """What each row has at a source; `None` if nothing."""
        if source == "@key":
            return self._of_messages(self._keys.whole)
        if source == "@partition":
            return [message.partition() for message in self.messages]
        if source.startswith("@key."):
            keys = self._of_messages(self._keys.parsed)
            pairs = zip(keys, find_all(keys, source.removeprefix("@key.")), strict=True)
            return [key if isinstance(key, Unreadable) else value for key, value in pairs]
        if source.startswith("@header."):
            name = source.removeprefix("@header.")
            if not (headers := self._headers):
                return [None] * len(self.documents)
            return [as_text(headers[at].get(name)) for at in self.origin.tolist()]
        return find_all(self.documents, source)

    def _of_messages(self, read: Callable[[Sequence[Message]], list[Any]]) -> list[Any]:
        """What each row's message gives. One with many readings is read only once."""
        if not self.has_batches:
            return read(self.messages)
        _, firsts, places = np.unique(self.origin, return_index=True, return_inverse=True)
        values = read([self.messages[row] for row in firsts.tolist()])
        return [values[place] for place in places.tolist()]

    def each(self, values: list[Any], read: Callable[[Any], T], what: str, instead: T) -> list[T]:
        """`read` of each value. One that it refuses rejects the row, and gives `instead`."""
        results = []
        for row, value in enumerate(values):
            try:
                results.append(read(value))
            except Unreadable as fault:
                self.reject(row, f"{what} {fault}")
                results.append(instead)
        return results

    def texts(self, values: list[Any], read: Callable[[Any], str], what: str) -> list[str]:
        """`each`, for a `read` that keeps short text as it is and writes integers plainly."""
        kinds = set(map(type, values))
        if kinds <= {str, int}:
            texts = values if kinds == {str} else list(map(str, values))
            if all(texts) and max(map(len, texts), default=0) <= _SHORT:
                return texts
        return self.each(values, read, what, "")

    def coded(self, values: list[Any], read: Callable[[Any], str], what: str) -> Coded:
        """`each`, for a column with few distinct values, which are read once."""
        kinds = set(map(type, values))
        # As keys of a dict, `True` and `1` would be one value.
        if kinds <= {str, int, float} or kinds == {bool}:
            raw = Coded.of(values)
            try:
                distinct = Coded.of(list(map(read, raw.values)))
                return Coded(distinct.codes[raw.codes], distinct.values)
            except Unreadable:
                pass
        return Coded.of(self.each(values, read, what, ""))

    def decoded(self, columns: Columns, ids: list[str]) -> Decoded[Columns]:
        """The result, without the rows of rejected messages."""
        origin = self.origin
        if self._rejected:
            kept = np.flatnonzero(~np.isin(origin, list(self._rejected)))
            columns, origin = _taken(columns, kept), origin[kept]
            ids = [ids[row] for row in kept.tolist()]
        return Decoded(columns, ids, origin, self._rejected, self._skipped)


def described(role: str, source: str) -> str:
    """Such as "the ID ('meta.seq')", to start a cause."""
    return f"the {role} ({quoted(source)})"


def _taken(columns: Columns, rows: Int64s) -> Columns:
    if isinstance(columns, Labels):
        return columns.take(rows)
    numbers = compacted(columns.numbers, rows, slice(None))
    others = columns._replace(numbers=columns.numbers[:, :0]).take(rows)
    return others._replace(numbers=numbers)


def _headers(messages: Sequence[Message]) -> list[dict[str, bytes | None]]:
    """Each message's headers by name, or an empty list if no message has any."""
    every = list(map(headers_of, messages))
    return list(map(dict, every)) if any(every) else []


def _one_each(parsed: list[Any], mapping: TopicMapping) -> list[Document] | None:
    """The usual case, without a loop: every message holds exactly one record."""
    if mapping.readings or set(map(type, parsed)) != {dict}:
        return None
    if not mapping.root:
        return parsed
    roots = find_all(parsed, mapping.root)
    return roots if set(map(type, roots)) == {dict} else None
