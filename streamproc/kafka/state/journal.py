"""The records of the state topic: snapshots, and entries for what happened since.

    version (1 byte) | kind (1) | sequence (8) | chunk (4) | chunks (4) | data | XXH3-64 (8)

A compact entry of one chunk, which is most of what a quiet shard writes, has a short form:

    version (1 byte) | 3 (1) | sequence (4) | data | XXH32 (4)

An entry's sequence is one more than the last; a snapshot's is that of the last entry that it holds.
The data of a snapshot's chunks, joined, is a state in the format of `snapshot.py`. So is that of a
**plain** entry, which holds the whole ledger, and either settings or a large, dense batch.
Version 1 has no other entries. Any other batch has a **compact** entry:

    flags (1) | length of the notes (4) | notes | columns

The flags are 0x80 (compact; a state begins with its version), 0x01 (fresh: it leans on no earlier
entry), 0x02 (it has notes, and their length) and 0x04 (the batch is `caught_up`). The notes are
JSON: the `names` that no entry since the last fresh one gave, and in a fresh one the `ledger`'s
frame. `compact.py` lists the columns, and `packing.py` gives their bits. The first compact entry
after a snapshot's beginning, or after a recovery, is fresh.
"""

import math
import struct
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from pydantic import SecretStr
from xxhash import xxh3_64, xxh3_64_digest, xxh32_digest

from streamproc import snapshot
from streamproc.arrays import Array, Int32s, Int64s, State, flatten, from_array, to_array
from streamproc.kafka.state import compact, packing
from streamproc.kafka.state.compact import Processed
from streamproc.kafka.state.ledger import Ledger
from streamproc.pipeline import Pipeline
from streamproc.records.batch import ABSENT, Batch, Coded, Events, Labels
from streamproc.state import version_1

CHUNK_BYTES = 2**19
LEAST_JOURNAL_BYTES = 4 * 2**20
"""A shorter journal is not worth a snapshot, however small the state."""
MOST_JOURNAL_BYTES = 384 * 2**20
"""A recovery holds the journal in memory, beside the state."""
MOST_REPLAY_SECONDS = 4.0
QUIET_REPLAY_FACTOR = 5
"""How much longer a quiet shard's replay may take, until its inputs outweigh a snapshot."""
KAFKA_BATCH_BYTES = 70
"""What Kafka stores around a record that is sent alone. A transaction's marker takes as much."""
_ENTRY_BYTES = 2 * KAFKA_BATCH_BYTES + 20
"""What an entry costs beside its data, in Kafka or in a recovery's memory."""
_SECONDS_TO_READ_AN_ENTRY = 1e-5
_RECORDS_THAT_COST_A_BATCH = 150
"""A batch has a fixed cost, of about so many records. A recovery joins batches, and saves it."""
_MOST_FIXED_SECONDS = 0.005
_SMALL_ENTRY_BYTES = 4096
_SMALL_BATCH = 256
_SPARSITY = 4
_HEADER = struct.Struct(">BBQII")
_SHORT_HEADER = struct.Struct(">BBI")
_SHORT_ENTRY = 3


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
        is_whole_entry = (self.kind, self.chunks) == (Kind.ENTRY, 1)
        if is_whole_entry and compact.is_compact(self.data) and self.sequence < 2**32:
            body = _SHORT_HEADER.pack(snapshot.VERSION, _SHORT_ENTRY, self.sequence) + self.data
            return body + xxh32_digest(body)
        header = _HEADER.pack(snapshot.VERSION, *self[:4])
        check = xxh3_64(header)
        check.update(self.data)
        return b"".join((header, self.data, check.digest()))

    @classmethod
    def decode(cls, value: bytes) -> "Record":
        is_short = len(value) > _SHORT_HEADER.size and value[1] == _SHORT_ENTRY
        if is_short and xxh32_digest(value[:-4]) == value[-4:]:
            version, _, sequence = _SHORT_HEADER.unpack_from(value)
            snapshot.check_version(version)
            return cls(Kind.ENTRY, sequence, 0, 1, value[_SHORT_HEADER.size : -4])
        body = memoryview(value)[:-8]
        if len(body) < _HEADER.size or xxh3_64_digest(body) != value[-8:]:
            # A later format may be checked in another way; but text is no format of ours.
            if value[:1] < b"\t":
                snapshot.check_version(int.from_bytes(value[:1]))
            raise snapshot.Damaged("it is damaged: a record's checksum does not match")
        version, kind, sequence, chunk, chunks = _HEADER.unpack_from(value)
        snapshot.check_version(version)
        return cls(kind, sequence, chunk, chunks, bytes(body[_HEADER.size :]))


class Journal:
    """One shard's side of the state topic: it makes the records, and says when to snapshot."""

    def __init__(self, key: SecretStr | None, sequence: int = 0) -> None:
        self.key = key
        self.sequence = sequence
        self.snapshot_bytes = 0
        self.state_bytes = 0
        """What the next snapshot is expected to take."""
        self.is_outdated = False
        """Whether the last snapshot is in an earlier format."""
        self.unsent: deque[Record] = deque()
        """The rest of the snapshot that is being written."""
        self._start_over()

    def entry(self, content: State, ledger: Ledger, seconds: float = 0) -> list[Record]:
        """`seconds` is how long the pipeline took."""
        self.sequence += 1
        processed = None if "about" in content else _processed(content)
        if processed and _suits_compact(processed.batch):
            pieces: Iterable[memoryview] = [memoryview(self._encoder.encode(processed, ledger))]
        else:
            pieces = snapshot.pieces(content | {"ledger": to_array(ledger.to_plain())}, self.key)
        if processed:
            size = len(processed.batch.is_label)
            joined = seconds * size / (size + _RECORDS_THAT_COST_A_BATCH)
            seconds = max(joined, seconds - _MOST_FIXED_SECONDS)
        records = self._records(Kind.ENTRY, pieces)
        self.count(sum(len(record.data) for record in records), seconds)
        return records

    def count(self, size: int, seconds: float, entries: int = 1) -> None:
        """Add entries of `size` bytes in all, which the pipeline takes `seconds` to replay."""
        self._entries += entries
        self.journal_bytes += size + entries * _ENTRY_BYTES
        self.replay_seconds += seconds + entries * _SECONDS_TO_READ_AN_ENTRY

    @property
    def urgency(self) -> float:
        """Above 1 once the journal has outgrown the snapshot, or would be slow to replay.

        A quiet shard also waits until its inputs outweigh the journal and the snapshot together,
        so that the state topic grows no faster than they do.
        """
        if self.is_outdated:
            return math.inf
        slowness = self.replay_seconds / MOST_REPLAY_SECONDS
        urgency = max(self.journal_bytes / max(self.snapshot_bytes, LEAST_JOURNAL_BYTES), slowness)
        if self.journal_bytes < self._entries * _SMALL_ENTRY_BYTES:
            paid = self.input_bytes / (self.journal_bytes + self.state_bytes)
            urgency = max(min(urgency, paid), slowness / QUIET_REPLAY_FACTOR)
        return max(urgency, self.journal_bytes / MOST_JOURNAL_BYTES)

    def begin_snapshot(self, pipeline: Pipeline, ledger: Ledger) -> None:
        state = pipeline.state() | {"ledger": to_array(ledger.to_plain())}
        self.unsent = deque(self._records(Kind.SNAPSHOT, snapshot.pieces(state, self.key)))
        self.snapshot_bytes = self.state_bytes = sum(len(record.data) for record in self.unsent)
        self.is_outdated = False
        self._start_over()

    def snapshot_records(self, size: float) -> list[Record]:
        """The next `size` bytes or so. The first must be sent before any later entry."""
        count = min(len(self.unsent), 1 + size / CHUNK_BYTES)
        return [self.unsent.popleft() for _ in range(int(count))]

    def _start_over(self) -> None:
        self.journal_bytes = 0
        """Since the last snapshot began, as are the rest."""
        self.input_bytes = 0
        """What the shard's own input records take in Kafka."""
        self.replay_seconds = 0.0
        self._entries = 0
        self._encoder = compact.Encoder()

    def _records(self, kind: Kind, pieces: Iterable[memoryview]) -> list[Record]:
        chunks = list(_chunks(pieces))
        return [
            Record(kind, self.sequence, index, len(chunks), chunk)
            for index, chunk in enumerate(chunks)
        ]


def warm_up() -> None:
    """Compile the packing of entries, or load it from numba's cache."""
    packing.unpack(packing.pack([np.zeros(0, np.int64)], raw=0), columns=1, raw=0)


def batch_content(batch: Batch, served: Int32s, rows: Int64s | None = None) -> State:
    """`served` are the published labels, for these `rows` of the events or else for the first."""
    events = batch.events
    predicted = np.zeros(len(events.times), np.bool_)
    predicted[slice(len(served)) if rows is None else rows] = True
    names = {
        "streams": list(events.streams.values),
        "fields": list(events.fields),
        "texts": {field: list(column.values) for field, column in events.texts.items()},
        "classes": list(batch.labels.classes.values),
    }
    texts = {f"texts.{index}": column.codes for index, column in enumerate(events.texts.values())}
    outcome = {"served": served, "predicted": predicted, "caught_up": np.array([batch.caught_up])}
    return flatten(batch) | texts | outcome | {"names": to_array(names)}


def replay(content: Mapping[str, Array], pipeline: Pipeline) -> None:
    """Do again what an entry records."""
    if "about" in content:
        pipeline.configure(snapshot.rules_in(content))
        return
    if is_version_1 := "caught_up" not in content:
        content = version_1.entry(content, pipeline.vocabulary.labels.codes)
        pipeline.upkeep.postpone(len(content["is_label"]), pipeline.shape)
    batch, served, _ = _processed(content)
    pipeline.process(batch, served)
    if is_version_1:
        pipeline.renew_quotas()


def _processed(content: Mapping[str, Array]) -> Processed:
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
    batch = Batch(content["is_label"], events, labels, bool(content["caught_up"][0]))
    return Processed(batch, content["served"], content["predicted"])


def _suits_compact(batch: Batch) -> bool:
    """A large, dense batch is left as it is: packing would slow a backlog down."""
    events = batch.events
    if len(batch.is_label) > _SMALL_BATCH:
        filled = events.numbers.size - np.count_nonzero(np.isnan(events.numbers))
        filled += sum(np.count_nonzero(texts.codes != ABSENT) for texts in events.texts.values())
        if _SPARSITY * filled >= events.numbers.size + len(events.times) * len(events.texts):
            return False
    return compact.fits(batch)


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
