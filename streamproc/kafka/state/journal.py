"""The records of the state topic: snapshots, and entries for what happened since.

    version (1 byte) | kind (1) | sequence (8) | chunk (4) | chunks (4) | data | XXH3-64 (8)

The data of a snapshot's or an entry's chunks, joined, is a state in the format of `snapshot.py`.
An entry's sequence is one more than the last; a snapshot's is that of the last entry that it holds.
"""

import struct
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

from pydantic import SecretStr
from xxhash import xxh3_64, xxh3_64_digest

from streamproc import snapshot
from streamproc.arrays import Array, Int32s, State, flatten, from_array, to_array
from streamproc.kafka.state.ledger import Ledger
from streamproc.pipeline import Pipeline
from streamproc.records.batch import Batch, Coded, Events, Labels
from streamproc.rules import Rules

CHUNK_BYTES = 2**19
LEAST_JOURNAL_BYTES = 4 * 2**20
"""A shorter journal is not worth a snapshot, however small the state."""
MOST_REPLAY_SECONDS = 4.0
_SECONDS_TO_READ_AN_ENTRY = 2e-4
_HEADER = struct.Struct(">BBQII")


class Kind(IntEnum):
    SNAPSHOT = 1
    ENTRY = 2


class Record(NamedTuple):
    kind: int
    sequence: int
    chunk: int
    chunks: int
    data: bytes

    def encode(self) -> bytes:
        header = _HEADER.pack(snapshot.VERSION, *self[:4])
        check = xxh3_64(header)
        check.update(self.data)
        return b"".join((header, self.data, check.digest()))

    @classmethod
    def decode(cls, value: bytes) -> "Record":
        body = memoryview(value)[:-8]
        if len(body) < _HEADER.size or xxh3_64_digest(body) != value[-8:]:
            # A later format may be checked in another way; but text is no format of ours.
            if value[:1] < b"\t":
                snapshot.check_version(int.from_bytes(value[:1]))
            raise snapshot.Unusable("it is damaged: a record's checksum does not match")
        version, kind, sequence, chunk, chunks = _HEADER.unpack_from(value)
        snapshot.check_version(version)
        return cls(kind, sequence, chunk, chunks, bytes(body[_HEADER.size :]))


class Journal:
    """One shard's side of the state topic: it makes the records, and says when to snapshot."""

    def __init__(self, key: SecretStr | None, sequence: int = 0) -> None:
        self.key = key
        self.sequence = sequence
        self.snapshot_bytes = 0
        self.journal_bytes = 0
        """Since the last snapshot began."""
        self.replay_seconds = 0.0
        self.unsent: deque[Record] = deque()
        """The rest of the snapshot that is being written."""

    def entry(self, content: State, ledger: Ledger, seconds: float = 0) -> list[Record]:
        """`seconds` is how long the pipeline took, and so will take again in a recovery."""
        self.sequence += 1
        records = self._records(Kind.ENTRY, content | {"ledger": to_array(ledger.to_plain())})
        self.count(sum(len(record.data) for record in records), seconds)
        return records

    def count(self, size: int, seconds: float) -> None:
        self.journal_bytes += size
        self.replay_seconds += seconds + _SECONDS_TO_READ_AN_ENTRY

    @property
    def urgency(self) -> float:
        """Above 1 once the journal has outgrown the snapshot, or would be slow to replay."""
        size = self.journal_bytes / max(self.snapshot_bytes, LEAST_JOURNAL_BYTES)
        return max(size, self.replay_seconds / MOST_REPLAY_SECONDS)

    def begin_snapshot(self, pipeline: Pipeline, ledger: Ledger) -> None:
        state = pipeline.state() | {"ledger": to_array(ledger.to_plain())}
        self.unsent = deque(self._records(Kind.SNAPSHOT, state))
        self.snapshot_bytes = sum(len(record.data) for record in self.unsent)
        self.journal_bytes, self.replay_seconds = 0, 0.0

    def snapshot_records(self, size: float) -> list[Record]:
        """The next `size` bytes or so. The first must be sent before any later entry."""
        count = min(len(self.unsent), 1 + size / CHUNK_BYTES)
        return [self.unsent.popleft() for _ in range(int(count))]

    def _records(self, kind: Kind, state: State) -> list[Record]:
        chunks = list(_chunks(snapshot.pieces(state, self.key)))
        return [
            Record(kind, self.sequence, index, len(chunks), chunk)
            for index, chunk in enumerate(chunks)
        ]


def rules_content(rules: Rules) -> State:
    return {"about": to_array({"rules": rules.model_dump()})}


def batch_content(batch: Batch, served: Int32s) -> State:
    events = batch.events
    names = {
        "streams": list(events.streams.values),
        "fields": list(events.fields),
        "texts": {field: list(column.values) for field, column in events.texts.items()},
        "classes": list(batch.labels.classes.values),
    }
    texts = {f"texts.{index}": column.codes for index, column in enumerate(events.texts.values())}
    return flatten(batch) | texts | {"names": to_array(names), "served": served}


def replay(content: Mapping[str, Array], pipeline: Pipeline) -> None:
    """Do again what an entry records."""
    if "about" in content:
        pipeline.configure(Rules.model_validate(from_array(content["about"])["rules"]))
        return
    names = from_array(content["names"])
    events = Events(
        content["events.keys"],
        content["events.times"],
        content["events.salts"],
        Coded(content["events.streams.codes"], names["streams"]),
        names["fields"],
        content["events.numbers"],
        {
            field: Coded(content[f"texts.{index}"], values)
            for index, (field, values) in enumerate(names["texts"].items())
        },
    )
    classes = Coded(content["labels.classes.codes"], names["classes"])
    labels = Labels(content["labels.keys"], content["labels.times"], classes)
    pipeline.process(Batch(content["is_label"], events, labels), content["served"])


def _chunks(pieces: Iterable[memoryview]) -> Iterator[bytes]:
    parts: list[memoryview] = []
    room = CHUNK_BYTES
    for piece in pieces:
        while len(piece) > room:
            yield b"".join([*parts, piece[:room]])
            piece, parts, room = piece[room:], [], CHUNK_BYTES
        parts.append(piece)
        room -= len(piece)
    yield b"".join(parts)
