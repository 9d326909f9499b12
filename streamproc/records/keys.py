"""Messages' keys, read as `key_format` says."""

import struct
from collections.abc import Sequence
from typing import Any

from streamproc.records.decoded import Message
from streamproc.records.documents import Parsers, parse_all, parsers_of
from streamproc.records.settings import KeyFormat
from streamproc.records.values import Unreadable

_INTEGER_SIZES = (2, 4, 8)
"""Of Java's `ShortSerializer`, `IntegerSerializer` and `LongSerializer`."""


class KeyReader:
    """A key that cannot be read gives an `Unreadable`, which matters only if the key is used."""

    def __init__(self, key_format: KeyFormat | None, parse: Parsers) -> None:
        self._format = key_format
        self._parse = parse

    def whole(self, messages: Sequence[Message]) -> list[Any]:
        """For `@key`: each key as one value, or `None`."""
        if self._format in (None, "text"):
            return [as_text(message.key()) for message in messages]
        return list(map(_single, self.parsed(messages)))

    def parsed(self, messages: Sequence[Message]) -> list[Any]:
        """For `@key.FIELD`: what each key holds, or `None`."""
        keys = [message.key() for message in messages]
        if self._format == "integer":
            return [None if key is None else _integer(key) for key in keys]
        if self._format == "double":
            return [None if key is None else _double(key) for key in keys]
        return list(map(_explained, parse_all(keys, parsers_of(messages, self._parse))))


def as_text(data: bytes | None) -> str | None:
    """A key or a header as UTF-8 or, failing that, in hexadecimal."""
    if data is None:
        return None
    try:
        return data.decode()
    except UnicodeDecodeError:
        return "0x" + data.hex()


def _single(key: Any) -> Any:
    if isinstance(key, dict) and key.keys() == {"schema", "payload"}:
        key = key["payload"]
    if isinstance(key, dict):
        return Unreadable("is in a key that has fields; name one with @key.FIELD")
    return key


def _integer(key: bytes) -> int | Unreadable:
    if len(key) not in _INTEGER_SIZES:
        return _misfit(f"it has {len(key):,} bytes, and an integer has 2, 4 or 8")
    return int.from_bytes(key, signed=True)


def _double(key: bytes) -> float | Unreadable:
    if len(key) != 8:
        return _misfit(f"it has {len(key):,} bytes, and a double has 8")
    return float(struct.unpack(">d", key)[0])


def _explained(parsed: Any) -> Any:
    if isinstance(parsed, Unreadable):
        return _misfit(str(parsed).replace("`format`", "`key_format`"))
    return None if parsed is ... else parsed


def _misfit(cause: str) -> Unreadable:
    return Unreadable(f"is in a key that does not fit `key_format`: {cause}")
