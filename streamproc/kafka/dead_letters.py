"""Messages that could not be used, kept whole with their cause and origin."""

from typing import Any

from confluent_kafka import Message

from streamproc import limits
from streamproc.records.decoded import headers_of

CAUSE = "streamproc-cause"
TOPIC = "streamproc-topic"
PARTITION = "streamproc-partition"
OFFSET = "streamproc-offset"
TIMESTAMP = "streamproc-timestamp"
CUT = "streamproc-cut-from"
"""Only on a message too large to keep whole: its size in bytes."""

OURS = {CAUSE, TOPIC, PARTITION, OFFSET, TIMESTAMP, CUT}
MOST_WHOLE = limits.MESSAGE_BYTES + 2**19
LEAST_WHOLE = _KEPT_OF_OVERSIZED = 2**16


def dead_letter(message: Message, cause: str, most: int = MOST_WHOLE) -> dict[str, Any]:
    """The arguments of `produce` for the dead letter of `message`, cut if over `most` bytes."""
    key, value = message.key(), message.value()
    headers = [(name, data) for name, data in headers_of(message) if name not in OURS]
    origin = {
        CAUSE: cause,
        TOPIC: message.topic(),
        PARTITION: message.partition(),
        OFFSET: message.offset(),
        TIMESTAMP: message.timestamp()[1],
    }
    size = len(key or b"") + len(value or b"")
    size += sum(len(name.encode()) + len(data or b"") + 10 for name, data in headers)
    # A dead letter that the broker refused would stop its shard for good.
    if size > most:
        key, value = key and key[:_KEPT_OF_OVERSIZED], value and value[:_KEPT_OF_OVERSIZED]
        headers, origin[CUT] = [], size
    headers += [(name, str(fact).encode(errors="replace")) for name, fact in origin.items()]
    return {"key": key, "value": value, "headers": headers}
