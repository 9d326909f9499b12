"""What a decoder takes and gives."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from streamproc.arrays import Int64s

SEQUENCE_HEADER = "streamproc-seq"
"""Marks a message from `replay`, and gives its place in the file."""


class Message(Protocol):
    """A record as a Kafka client presents it."""

    def value(self) -> bytes | None: ...
    def key(self) -> bytes | None: ...
    def headers(self) -> Any: ...
    def topic(self) -> str | None: ...
    def partition(self) -> int | None: ...


def headers_of(message: Message) -> Sequence[tuple[str, bytes | None]]:
    """A message's headers; none if the client cannot read them, as when a name is not UTF-8."""
    try:
        return message.headers() or ()
    except (ValueError, SystemError):
        return ()


Columns = TypeVar("Columns")


class Decoded(NamedTuple, Generic[Columns]):
    """Messages as rows. Each message gives one or more rows, is rejected, or is skipped."""

    columns: Columns
    ids: Sequence[str]
    """Each row's event ID."""
    origin: Int64s
    """Each row's message, by its index. It never falls."""
    rejected: dict[int, str]
    """The cause, by message index. A cause never quotes a whole payload."""
    skipped: list[int]
    """Tombstones, and change records that say a row was deleted."""
    raw_keys: Mapping[str, bytes] = {}
    """By ID: the key that it was read from, where that is not simply the ID's text."""
    dates: Sequence[str] = ()
    """The fields in which dates or times, written as text, were left out."""
