"""The compact form of a batch's entry. journal.py gives its layout.

An entry leans on those before it, back to one that is marked `FRESH`: it leaves out the names that
they gave, and its times and counters are differences. So the columns of consecutive entries,
joined, are those of one large batch.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from streamproc.arrays import Array, Bools, Float64s, Int32s, Int64s, grown
from streamproc.kafka.state import packing
from streamproc.kafka.state.ledger import Ledger
from streamproc.records.batch import ABSENT, Batch, Coded, Events, Labels

COMPACT, FRESH, HAS_NOTES, CAUGHT_UP = 0x80, 0x01, 0x02, 0x04
"""The flags in an entry's first byte."""
_NOTES_LENGTH = struct.Struct(">I")
_MOST_NAMES = 20_000
_MOST_CELLS = 2**20
"""Rows times fields, in a batch that is rebuilt."""
_POWERS = 10.0 ** np.arange(9)
_LARGEST_DECIMAL = 1e10
_FLOAT, _TEXT = -1, -2


class Processed(NamedTuple):
    """A batch, and what was published for it."""

    batch: Batch
    served: Int32s
    """The label of each prediction."""
    predicted: Bools
    """Which events have one."""


class _Columns(NamedTuple):
    """A name is its number among those in the notes. A cell is a field's value in one event."""

    event_keys: Array
    label_keys: Array
    floats: Array
    """The bits of the cells that are no short decimals."""
    is_label: Array
    event_times: Array
    salts: Array
    streams: Array
    predicted: Array
    served: Array
    widths: Array
    """How many cells each event has."""
    fields: Array
    kinds: Array
    """A cell's decimal places, `_FLOAT` or `_TEXT`."""
    values: Array
    """For each cell that is no `_FLOAT`: its digits, or its text's name."""
    label_times: Array
    classes: Array
    counters: Array
    """The names of the ledger's numbers that changed."""
    changes: Array
    """By how much, less one."""


_RAW = 3
_USUAL_STEPS = {
    **dict.fromkeys(["event_times", "salts", "predicted", "widths", "kinds", "label_times"], 0),
    **dict.fromkeys(["fields", "counters"], 1),
}
"""These columns hold each value less the one before it, and less this."""


def is_compact(entry: bytes) -> bool:
    return bool(entry and entry[0] & COMPACT)


def fits(batch: Batch) -> bool:
    """Whether its times are small enough to be packed, as all are that a clock can give."""
    times = np.concatenate([batch.events.times, batch.events.salts, batch.labels.times])
    return bool((np.abs(times.astype(float)) < packing.LARGEST / 4).all())


class Encoder:
    """Writes consecutive entries. Its first is `FRESH`."""

    def __init__(self) -> None:
        self._reset(None)

    def _reset(self, frame: dict[str, Any] | None) -> None:
        self._frame = frame
        self._numbers: dict[str, int] = {}
        self._new: list[str] = []
        self._counters: dict[str, int] = {}
        self._last = dict.fromkeys(_USUAL_STEPS, 0)

    def encode(self, processed: Processed, ledger: Ledger) -> bytes:
        flags, notes = COMPACT | CAUGHT_UP * processed.batch.caught_up, dict[str, Any]()
        frame, counters = ledger.frame(), ledger.counters()
        is_stale = frame != self._frame or not self._counters.keys() <= counters.keys()
        if is_stale or len(self._numbers) > _MOST_NAMES:
            self._reset(frame)
            flags, notes = flags | FRESH, {"ledger": frame}
        columns = self._columns(processed, counters)._asdict()
        for name, step in _USUAL_STEPS.items():
            if len(column := columns[name]):
                columns[name] = column - step
                columns[name][0] -= self._last[name]
                columns[name][1:] -= column[:-1]
                self._last[name] = int(column[-1])
        if self._new:
            notes["names"], self._new = self._new, []
        body = packing.pack(list(columns.values()), _RAW)
        if not notes:
            return bytes([flags]) + body
        text = orjson.dumps(notes)
        return bytes([flags | HAS_NOTES]) + _NOTES_LENGTH.pack(len(text)) + text + body

    def _columns(self, processed: Processed, counters: dict[str, int]) -> _Columns:
        is_label, events, labels, _ = processed.batch
        changed = [name for name, value in counters.items() if self._counters.get(name) != value]
        changes = [counters[name] - self._counters.get(name, 0) - 1 for name in changed]
        self._counters, counted = counters, self._named(changed)
        by_name = np.argsort(counted)

        rows, columns = np.nonzero(~np.isnan(events.numbers))
        numbers = events.numbers[rows, columns]
        kinds, values = _decimals(numbers)
        floats = numbers[kinds == _FLOAT].view(np.int64)
        cells = [np.stack([rows, self._named(events.fields)[columns], kinds, values])]
        for field, texts in zip(self._named(events.texts), events.texts.values(), strict=True):
            rows = np.flatnonzero(texts.codes != ABSENT)
            same = np.ones_like(rows)
            cells.append(np.stack([rows, field * same, _TEXT * same, self._coded(texts)[rows]]))
        table = np.concatenate(cells, axis=1)
        rows, fields, kinds, values = table[:, np.argsort(table[0], kind="stable")]
        return _Columns(
            event_keys=events.keys.reshape(-1).view(np.int64),
            label_keys=labels.keys.reshape(-1).view(np.int64),
            floats=floats,
            is_label=-is_label.astype(np.int64),
            event_times=events.times,
            salts=events.salts,
            streams=self._coded(events.streams),
            predicted=processed.predicted.astype(np.int64),
            served=processed.served,
            widths=np.bincount(rows, minlength=len(events.times)),
            fields=fields,
            kinds=kinds,
            values=values[kinds != _FLOAT],
            label_times=labels.times,
            classes=self._coded(labels.classes),
            counters=counted[by_name],
            changes=np.array(changes, np.int64)[by_name],
        )

    def _named(self, names: Iterable[str]) -> Int64s:
        numbers = []
        for name in names:
            if name not in self._numbers:
                self._numbers[name] = len(self._numbers)
                self._new.append(name)
            numbers.append(self._numbers[name])
        return np.array(numbers, np.int64)

    def _coded(self, column: Coded) -> Int64s:
        return np.append(self._named(column.values), ABSENT)[column.codes]


class Decoder:
    """Reads what an `Encoder` wrote, from a `FRESH` entry on."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._frame: dict[str, Any] = {}
        self._names: list[str] = []
        self._totals = np.zeros(0, np.int64)
        self._counted: set[int] = set()
        self._last = dict.fromkeys(_USUAL_STEPS, 0)

    def decode(self, entries: Sequence[bytes]) -> Iterator[Processed]:
        """Consecutive entries, as few batches. Only the first may be `FRESH`, and only the last
        `CAUGHT_UP`. A sparse batch comes in parts, since each field takes a whole column.
        """
        if entries[0][0] & FRESH:
            self._reset()
        data = b"".join(map(self._body, entries))
        found = _Columns(*packing.unpack(data, len(_Columns._fields), _RAW))._asdict()
        for name, step in _USUAL_STEPS.items():
            if len(found[name]):
                found[name] = (found[name] + step).cumsum() + self._last[name]
                self._last[name] = int(found[name][-1])
        columns = _Columns(**found)
        self._totals = grown(self._totals, len(self._names))
        np.add.at(self._totals, columns.counters, columns.changes + 1)
        self._counted.update(np.unique(columns.counters).tolist())
        return self._parts(columns, bool(entries[-1][0] & CAUGHT_UP))

    def ledger(self) -> Ledger:
        """As of the last entry."""
        counters = {self._names[each]: int(self._totals[each]) for each in sorted(self._counted)}
        return Ledger.from_counters(self._frame, counters)

    def _body(self, entry: bytes) -> bytes:
        if not entry[0] & HAS_NOTES:
            return entry[1:]
        start = 1 + _NOTES_LENGTH.size
        end = start + _NOTES_LENGTH.unpack_from(entry, 1)[0]
        notes = orjson.loads(entry[start:end])
        self._frame = notes.get("ledger", self._frame)
        self._names += notes.get("names", ())
        return entry[end:]

    def _parts(self, columns: _Columns, caught_up: bool) -> Iterator[Processed]:
        count, kinds = len(columns.widths), columns.kinds
        values = np.zeros(len(kinds), np.int64)
        values[kinds != _FLOAT] = columns.values
        numbers = values / _POWERS[np.maximum(kinds, 0)]
        numbers[kinds == _FLOAT] = columns.floats.view(np.float64)
        rows = np.repeat(np.arange(count), columns.widths)
        is_label, predicted = columns.is_label != 0, columns.predicted != 0
        event_keys, label_keys = (each.view(np.uint64).reshape(-1, 2) for each in columns[:2])

        size = max(_MOST_CELLS // max(len(np.unique(columns.fields)), 1), 1)
        firsts = np.append(0, np.flatnonzero(~is_label)[size::size]).tolist()
        for part, (first, last) in enumerate(
            zip(firsts, [*firsts[1:], len(is_label)], strict=True)
        ):
            start, stop = part * size, min((part + 1) * size, count)
            cells, taken = slice(*rows.searchsorted([start, stop])), slice(start, stop)
            row, field, is_text = rows[cells] - start, columns.fields[cells], kinds[cells] == _TEXT
            fields = self._coded(field[~is_text])
            table = np.full((stop - start, len(fields.values)), np.nan)
            table[row[~is_text], fields.codes] = numbers[cells][~is_text]
            events = Events(
                event_keys[taken],
                columns.event_times[taken],
                columns.salts[taken],
                self._coded(columns.streams[taken]),
                fields.values,
                table,
                self._texts(stop - start, row[is_text], field[is_text], values[cells][is_text]),
            )
            known = slice(first - start, last - stop)
            classes = self._coded(columns.classes[known])
            labels = Labels(label_keys[known], columns.label_times[known], classes)
            batch = Batch(is_label[first:last], events, labels, caught_up and last == len(is_label))
            served = columns.served[np.count_nonzero(predicted[:start]) :].astype(np.int32)
            yield Processed(batch, served[: np.count_nonzero(predicted[taken])], predicted[taken])

    def _texts(self, count: int, rows: Int64s, fields: Int64s, names: Int64s) -> dict[str, Coded]:
        texts = {}
        for field in np.unique(fields).tolist():
            column = np.full(count, ABSENT, np.int64)
            column[rows[fields == field]] = names[fields == field]
            texts[self._names[field]] = self._coded(column)
        return texts

    def _coded(self, names: Int64s) -> Coded:
        used, codes = np.unique(np.append(names, ABSENT), return_inverse=True)
        return Coded((codes[:-1] - 1).astype(np.int32), [self._names[n] for n in used[1:].tolist()])


def _decimals(numbers: Float64s) -> tuple[Int64s, Int64s]:
    """The fewest decimal places that give each number back bit for bit, or `_FLOAT`; its digits."""
    kinds, values = np.full(len(numbers), _FLOAT), np.zeros(len(numbers), np.int64)
    small = np.where(np.abs(numbers) < _LARGEST_DECIMAL, numbers, 0)
    digits = np.rint(small[:, None] * _POWERS).astype(np.int64)
    is_exact = (digits / _POWERS).view(np.int64) == numbers.view(np.int64)[:, None]
    short = np.flatnonzero(is_exact.any(axis=1))
    kinds[short] = is_exact[short].argmax(axis=1)
    values[short] = digits[short, kinds[short]]
    return kinds, values
