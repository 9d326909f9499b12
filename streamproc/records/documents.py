"""Payloads, parsed and cut into the objects that are each one record."""

import codecs
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from operator import contains
from typing import Any

import orjson
from pydantic_core import from_json

from streamproc import limits
from streamproc.records.budget import Budget
from streamproc.records.decimals import converter, with_numbers
from streamproc.records.decoded import Message
from streamproc.records.paths import find
from streamproc.records.settings import TopicMapping
from streamproc.records.values import Unreadable, quoted

Document = dict[str, Any]
Parser = Callable[[bytes], Any]
"""Gives plain JSON-like data, or raises `Unreadable` or `Unavailable`."""
Parsers = Parser | Mapping[Any, Parser]
"""One for all topics, or one for each."""

_LARGE = 2 * limits.CONTAINERS
"""Bytes, up to which JSON is within every limit that is checked before it is parsed."""
_OBJECTS = {dict}
_WORTH_CUTTING = 100
"""Bytes before the root."""
_TEXT_OR_NO_NUMBER = re.compile(
    rb"""("(?:[^"\\]++|\\.)*+"?)
    | [-+]?(?: nan(?:\(\w{0,8}\))? | inf(?:inity)? | 1\.\#(?:inf|ind|[qs]nan)0* | ovf )""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
"""How `printf` on any platform, Python and Arduino write what is no finite number."""


def parse_json(payload: bytes) -> Any:
    """JSON, with Kafka Connect's decimals read, and with what devices get wrong forgiven."""
    if len(payload) > _LARGE and payload.count(b"{") + payload.count(b"[") > limits.CONTAINERS:
        raise too_many_containers()
    try:
        return with_numbers(orjson.loads(payload))
    except orjson.JSONDecodeError:
        return with_numbers(_parse_leniently(payload))


def too_many_containers() -> Unreadable:
    return Unreadable(f"it has more objects and lists than the limit of {limits.CONTAINERS:,}")


def _parse_leniently(payload: bytes) -> Any:
    """Allows a byte-order mark, the NUL that ends a string in C, and `nan` and its kin."""
    if len(payload) >= 5 and payload[0] == 0:
        raise Unreadable(
            "it is not JSON, and starts as a Schema Registry message does; "
            "set `format` and registry.url"
        )
    text = payload.removeprefix(codecs.BOM_UTF8).rstrip(b"\0 \r\n")
    try:
        return from_json(text, allow_inf_nan=True)
    except ValueError as error:
        cause = f"it is not JSON: {error}"
    if "recursion" in cause:
        raise Unreadable(f"it is nested deeper than the limit of {limits.NESTING} levels")
    with suppress(ValueError):
        return from_json(_with_nulls(text))
    raise Unreadable(cause)


def _with_nulls(text: bytes) -> bytearray:
    mended, done = bytearray(), 0
    for found in _TEXT_OR_NO_NUMBER.finditer(text):
        if found.lastindex is None:
            mended += text[done : found.start()] + b"null"
            done = found.end()
    return mended + text[done:]


def parsers_of(messages: Sequence[Message], parse: Parsers) -> Parser | list[Parser]:
    """The parser of all these messages, or of each."""
    return parse if callable(parse) else [parse[message.topic()] for message in messages]


def parse_all(
    payloads: Sequence[bytes | None],
    parse: Parser | Sequence[Parser],
    root: str | None = None,
    budget: Budget | None = None,
) -> list[Any]:
    """What each payload holds: `...` for a tombstone, and an `Unreadable` for a fault.

    `parse` is for all of them, or for each. What lies outside `root` may be left out.
    """
    budget = budget or Budget()
    if parse is not parse_json:
        documents = []
        parsers = repeat(parse) if callable(parse) else parse
        for payload, each in zip(payloads, parsers, strict=False):
            documents.append(parse_one(payload, each))
            budget.spend_on(documents[-1])
        return documents
    has_large = max(map(len, filter(None, payloads)), default=0) > _LARGE
    texts, schema = _from_root(payloads, root) if root and not has_large else (payloads, None)
    budget.spend_on_json(texts)
    if has_large:
        return [parse_one(payload, parse_json) for payload in payloads]
    documents = _parse_together(texts, payloads)
    if convert := converter(schema):
        for document, text, payload in zip(documents, texts, payloads, strict=True):
            if text is not payload and isinstance(document, dict):
                document["payload"] = convert(document["payload"])
    return documents


def _parse_together(texts: Sequence[bytes | None], payloads: Sequence[bytes | None]) -> list[Any]:
    documents: list[Any] = []
    remaining = map(orjson.loads, texts)  # type: ignore[arg-type]  # None fails as bad JSON does.
    while len(documents) < len(payloads):
        try:
            documents.extend(remaining)
        except orjson.JSONDecodeError:
            # `extend` keeps what came before the failure, and `map` goes on after it.
            documents.append(parse_one(payloads[len(documents)], parse_json))
    with suppress(TypeError):
        if not any(map(contains, documents, repeat("schema"))):
            return documents
    return list(map(with_numbers, documents))


def _from_root(payloads: Sequence[bytes | None], root: str) -> tuple[Sequence[bytes | None], Any]:
    """Kafka Connect puts the same long schema before every payload. It is parsed only once.

    This gives the payloads without it, and the schema.
    """
    key = b'"payload":'
    before, found, _ = next(filter(None, payloads), b"").partition(key)
    if root.partition(".")[0] != "payload" or not found or len(before) < _WORTH_CUTTING:
        return payloads, None
    try:
        skipped = orjson.loads(before + key + b"0}")
    except orjson.JSONDecodeError:
        return payloads, None  # The key stands in an inner object.
    # Anything else there may be needed, and the key may only end another name.
    if list(skipped) != ["schema", "payload"] or not before.rstrip().endswith(b","):
        return payloads, None
    start, size = before + key, len(before)
    cut = [b"{" + each[size:] if each and each.startswith(start) else each for each in payloads]
    return cut, skipped["schema"]


def parse_one(payload: bytes | None, parse: Parser) -> Any:
    """`parse_all` for one payload."""
    if payload is None:
        return ...
    if not payload:
        return Unreadable("it is empty")
    if len(payload) > limits.MESSAGE_BYTES:
        return Unreadable(f"it is larger than the limit of {limits.MESSAGE_BYTES:,} bytes")
    try:
        return parse(payload)
    except Unreadable as fault:
        return Unreadable(str(fault))


def records_in(document: Any, mapping: TopicMapping) -> list[Document]:
    """The objects in a parsed message: none, one, or each reading with any fields around it."""
    document = _unquoted(document)
    if _is_batch(document, mapping):
        records = []
        for each in document:
            records += records_in(each, mapping)
            _refuse_many(records)
        return records
    if not isinstance(document, dict):
        raise _no_object(document, "it")
    if mapping.root:
        return _in_root(document, mapping.root, mapping)
    return _readings(document, mapping.readings) if mapping.readings else [document]


def _in_root(envelope: Document, root: str, mapping: TopicMapping) -> list[Document]:
    """A root that is JSON in a string takes the ID and other sources that it lacks from outside."""
    found = find(envelope, root, ...)
    document = _unquoted(found) if found is not ... else _through_text(envelope, root)
    if document is None:
        return []
    if _is_batch(document, mapping):
        records = document
    elif isinstance(document, dict):
        records = _readings(document, mapping.readings) if mapping.readings else [document]
    else:
        raise _no_object(document, f"its root ({quoted(root)})")
    for source in mapping.sources() if document is not found else ():
        if (value := find(envelope, source)) is not None:
            for record in records:
                if find(record, source) is None:
                    record[source] = value
    return list(records)


def _through_text(envelope: Document, path: str) -> Any:
    """What is at a path that leads into JSON in a string, or `...`."""
    for outer, inner in _splits(path):
        if isinstance(text := find(envelope, outer), str):
            return _unquoted(find(_unquoted(text), inner, ...))
    return ...


def _splits(path: str) -> Iterator[tuple[str, str]]:
    return ((path[:at], path[at + 1 :]) for at, mark in enumerate(path) if mark == ".")


def holds_json(text: str) -> bool:
    """Whether `text` starts as an object or a list of objects does."""
    return bool(re.match(r"\s*+(?:\[\s*+)?\{", text))


def _unquoted(value: Any) -> Any:
    """JSON that was sent inside a string, or else `value`."""
    return parse_json(value.encode()) if isinstance(value, str) and holds_json(value) else value


def _is_batch(document: Any, mapping: TopicMapping) -> bool:
    if not isinstance(document, list) or mapping.readings or {*map(type, document)} != _OBJECTS:
        return False
    _refuse_many(document)
    return True


def _refuse_many(records: list[Document]) -> None:
    if len(records) > limits.READINGS:
        raise Unreadable(f"it has more readings than the limit of {limits.READINGS:,}")


def _readings(document: Document, path: str) -> list[Document]:
    readings = find(document, path)
    if not isinstance(readings, list) or not _OBJECTS.issuperset(map(type, readings)):
        raise Unreadable(f"field {quoted(path)} is not a list of objects")
    if len(readings) > limits.READINGS:
        raise Unreadable(
            f"field {quoted(path)} has more readings than the limit of {limits.READINGS:,}"
        )
    envelope = _without(document, path)
    if len(readings) > 1 and len(readings) * _size(envelope) > limits.MESSAGE_BYTES:
        raise Unreadable(
            f"with the other fields copied into each reading, it is larger than the limit of "
            f"{limits.MESSAGE_BYTES:,} bytes"
        )
    return list(map(envelope.__or__, readings))


def _no_object(value: Any, what: str) -> Unreadable:
    if value is ...:
        return Unreadable(f"{what} is missing")
    kind = "a list" if isinstance(value, list) else "a single value"
    return Unreadable(f"{what} is {kind}, not an object")


def _without(document: Document, path: str) -> Document:
    rest = document.copy()
    rest.pop(path, None)
    if "." in path:
        for name, value in document.items():
            if isinstance(value, dict) and path.startswith(name + "."):
                rest[name] = _without(value, path[len(name) + 1 :])
    return rest


def _size(document: Document) -> int:
    try:
        return len(orjson.dumps(document))
    except orjson.JSONEncodeError:
        raise Unreadable("beside its readings, it holds data too deep or too large") from None
