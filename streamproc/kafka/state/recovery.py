"""Rebuilding a shard from its last whole snapshot and the journal after it."""

import io
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from threading import Event
from typing import Any, NamedTuple

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient
from pydantic import SecretStr

from streamproc import snapshot
from streamproc.arrays import from_array
from streamproc.config import Settings
from streamproc.errors import IncompatibleSettings, StreamprocError, Unavailable
from streamproc.kafka.clients import is_denied
from streamproc.kafka.state import compact
from streamproc.kafka.state.journal import Journal, Kind, Record, batch_content, replay
from streamproc.kafka.state.ledger import Ledger
from streamproc.kafka.state.reader import Cancelled, StateReader
from streamproc.kafka.topology import Source
from streamproc.pipeline import Pipeline
from streamproc.snapshot import Damaged, Unusable

_JOINED_BYTES = 2**18
"""Compact entries are replayed together, up to this size."""


class Recovered(NamedTuple):
    pipeline: Pipeline
    ledger: Ledger
    journal: Journal


def recover(
    admin: AdminClient, settings: Settings, shard: int, own: Sequence[Source], cancel: Event
) -> Recovered | None:
    """The shard as it was last committed, or `None` if it is new. `own` are its inputs.

    `Unavailable` means that a later try may work.
    """
    try:
        with closing(StateReader(admin, settings, shard, cancel)) as reader:
            reader.await_former_owner(own)
            stored = _latest(reader, settings.signing_key)
        return stored.rebuild(cancel) if stored else None
    except Unusable as cause:
        text = (
            f"the state of shard {shard} in topic {settings.state_topic!r} cannot be used: {cause}"
        )
        if isinstance(cause, Damaged):
            text += (
                ". To replace it, stop the workers and run `streamproc state reset`; then "
                "`streamproc state import` loads a backup"
            )
        kind = IncompatibleSettings if isinstance(cause, snapshot.WrongKey) else type(cause)
        raise kind(text) from None
    except KafkaException as failure:
        error = failure.args[0]
        failed = StreamprocError if is_denied(error) else Unavailable
        raise failed(f"cannot read topic {settings.state_topic!r}: {error.str()}") from None


def _latest(reader: StateReader, key: SecretStr | None) -> "_Stored | None":
    start = reader.start
    while first := next(records := reader.records(start), None):
        stored = _Stored(first[1], records, key)
        if stored.outdated_by is None:
            return stored
        start = stored.outdated_by
        del stored
    if reader.has_run:
        raise Damaged("it is gone, though this app has run before")
    return None


class _Stored:
    """The snapshot that `first` begins, and the entries after it.

    Its chunks go straight into arrays, and those of a later one are not kept. So the state is
    never in memory twice, at the price of reading again after a crash just past a snapshot.
    """

    def __init__(
        self, first: Record, rest: Iterator[tuple[int, Record]], key: SecretStr | None
    ) -> None:
        self._journal = Journal(key, first.sequence)
        self._journal.is_outdated = first.data[:1] < bytes([snapshot.VERSION])
        self._entries: deque[Record] = deque()
        others = self._snapshot_records(chain([(0, first)], rest))
        chunks = _Joined(self._chunks(first, others))
        self._state = snapshot.read(io.BufferedReader(chunks), key)
        self.outdated_by: int | None = None
        """The offset of a later snapshot that is whole."""
        begun_at = None
        for offset, record in others:
            begun_at = offset if record.chunk == 0 else begun_at
            if record.chunk + 1 == record.chunks and begun_at is not None:
                self.outdated_by = begun_at
                return

    def rebuild(self, cancel: Event) -> Recovered:
        journal, decoder = self._journal, compact.Decoder()
        pipeline, plain_ledger = snapshot.restored(self._state), self._state["ledger"]
        self._state = {}  # Arrays that the pipeline outgrows must be free to go.
        is_compact = False
        for entries in _runs(self._whole_entries()):
            if cancel.is_set():
                raise Cancelled
            started = time.thread_time()
            if is_compact := compact.is_compact(entries[0]):
                for batch, served, predicted in decoder.decode(entries):
                    replay(batch_content(batch, served, predicted.nonzero()[0]), pipeline)
            else:
                content = snapshot.loads(entries[0], journal.key)
                replay(content, pipeline)
                plain_ledger = content["ledger"]
            journal.count(sum(map(len, entries)), time.thread_time() - started, len(entries))
        # How large the inputs were is not stored. They were no smaller than their journal.
        journal.input_bytes, journal.state_bytes = journal.journal_bytes, journal.snapshot_bytes
        ledger = decoder.ledger() if is_compact else Ledger.from_plain(from_array(plain_ledger))
        return Recovered(pipeline, ledger, journal)

    def _snapshot_records(
        self, records: Iterator[tuple[int, Record]]
    ) -> Iterator[tuple[int, Record]]:
        """The entries that lie between them are put by."""
        for offset, record in records:
            if record.kind == Kind.ENTRY:
                self._entries.append(record)
            else:
                yield offset, record

    def _chunks(self, first: Record, records: Iterator[tuple[int, Record]]) -> Iterator[bytes]:
        for chunk in range(first.chunks):
            _, record = next(records, (0, None))
            if record is None or record[:3] != (first.kind, first.sequence, chunk):
                raise Damaged("it is damaged: its snapshot is missing or cut short")
            self._journal.snapshot_bytes += len(record.data)
            yield record.data

    def _whole_entries(self) -> Iterator[bytes]:
        while self._entries:
            self._journal.sequence = sequence = self._journal.sequence + 1
            parts = []
            for chunk in range(self._entries[0].chunks):
                record = self._entries.popleft() if self._entries else None
                if record is None or (record.sequence, record.chunk) != (sequence, chunk):
                    raise Damaged(f"it is damaged: the journal has a gap at entry {sequence}")
                parts.append(record.data)
            yield b"".join(parts)


def _runs(entries: Iterator[bytes]) -> Iterator[list[bytes]]:
    """The entries, in runs that can be replayed as one batch. A plain entry is alone in its run."""
    run: list[bytes] = []
    size = 0
    for entry in entries:
        is_plain = not compact.is_compact(entry)
        if run and (is_plain or entry[0] & compact.FRESH):
            yield run
            run, size = [], 0
        run.append(entry)
        size += len(entry)
        # `caught_up` speaks of a batch's end.
        if is_plain or entry[0] & compact.CAUGHT_UP or size > _JOINED_BYTES:
            yield run
            run, size = [], 0
    if run:
        yield run


class _Joined(io.RawIOBase):
    """Chunks as one file."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._current = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._current.readinto(buffer)) and (chunk := next(self._chunks, b"")):
            self._current = io.BytesIO(chunk)
        return count
