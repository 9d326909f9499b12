"""Payloads, parsed and cut into the objects that are each one record."""

import codecs
from collections.abc import Callable, Sequence
from typing import Any

import orjson
from pydantic_core import from_json

from streamproc import limits
from streamproc.records.paths import find
from streamproc.records.settings import TopicMapping
from streamproc.records.values import Unreadable, quoted

Document = dict[str, Any]
Parser = Callable[[bytes], Any]
"""Gives plain JSON-like data, or raises `Unreadable` or `Unavailable`."""

_OBJECTS = {dict}
_WORTH_CUTTING = 100
"""Bytes before the root."""


def parse_json(payload: bytes) -> Any:
    """JSON, in which `NaN`, `Infinity` and a byte-order mark are also allowed."""
    try:
        return orjson.loads(payload)
    except orjson.JSONDecodeError:
        pass
    try:
        return from_json(payload.removeprefix(codecs.BOM_UTF8), allow_inf_nan=True)
    except ValueError as error:
        if len(payload) >= 5 and payload[0] == 0:
            raise Unreadable(
                "it is not JSON, and starts as a Schema Registry message does; "
                "set `format` and registry.url"
            ) from None
        if "recursion" in str(error):
            raise Unreadable(
                f"it is nested deeper than the limit of {limits.NESTING} levels"
            ) from None
        raise Unreadable(f"it is not JSON: {error}") from None


def parse_all(
    payloads: Sequence[bytes | None], parse: Parser, root: str | None = None
) -> list[Any]:
    """What each payload holds: `...` for a tombstone, and an `Unreadable` for a fault.

    What lies outside `root` may be left out.
    """
    if parse is not parse_json or (
        max(map(len, filter(None, payloads)), default=0) > limits.MESSAGE_BYTES
    ):
        return [parse_one(payload, parse) for payload in payloads]
    documents: list[Any] = []
    texts = _from_root(payloads, root) if root else payloads
    remaining = map(orjson.loads, texts)  # type: ignore[arg-type]  # None fails as bad JSON does.
    while len(documents) < len(payloads):
        try:
            documents.extend(remaining)
        except orjson.JSONDecodeError:
            # `extend` keeps what came before the failure, and `map` goes on after it.
            documents.append(parse_one(payloads[len(documents)], parse))
    return documents


def _from_root(payloads: Sequence[bytes | None], root: str) -> Sequence[bytes | None]:
    """Kafka Connect puts the same long schema before every payload. It is parsed only once."""
    name = root.partition(".")[0]
    key = orjson.dumps(name) + b":"
    before, found, _ = next(filter(None, payloads), b"").partition(key)
    if not found or len(before) < _WORTH_CUTTING:
        return payloads
    try:
        skipped = orjson.loads(before + key + b"0}")
    except orjson.JSONDecodeError:
        return payloads  # The key stands in an inner object.
    names = [each for each in skipped if each.partition(".")[0] == name]
    if names != [name] or not before.rstrip().endswith(b","):
        return payloads  # Part of the root is among them, or the key only ends another name.
    start, size = before + key, len(before)
    return [b"{" + each[size:] if each and each.startswith(start) else each for each in payloads]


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
    if isinstance(document, list) and not mapping.readings and {*map(type, document)} == _OBJECTS:
        if len(document) > limits.READINGS:
            raise Unreadable(f"it has more readings than the limit of {limits.READINGS:,}")
        return [record for each in document for record in records_in(each, mapping)]
    if not isinstance(document, dict):
        raise _no_object(document, "it")
    if mapping.root:
        document = find(document, mapping.root, ...)
        if document is None:
            return []
        if not isinstance(document, dict):
            raise _no_object(document, f"its root ({quoted(mapping.root)})")
    return _readings(document, mapping.readings) if mapping.readings else [document]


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
