"""A shard's names (fields, categories, streams, labels) and the numbers that stand for them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from streamproc import limits
from streamproc.admission import Quota
from streamproc.arrays import (
    Array,
    Bools,
    Float64s,
    Int32s,
    Int64s,
    State,
    UInt64s,
    from_array,
    to_array,
)
from streamproc.axes import like
from streamproc.compiled import kernel
from streamproc.join.tables import Arrivals
from streamproc.monitoring.report import OTHER_CLASSES
from streamproc.names import USAGE, Levels, Names, note_use
from streamproc.records.batch import ABSENT, Batch, Coded, Events

_SIGHTINGS = 2**14
_FIRST_EVENTS = 1000
"""Among these, the first with any field has all of them taken."""
_MOST_LEVELS = 2**18
"""Of all text features together. Past it, each has an equal share."""


class Column(NamedTuple):
    field: str
    is_text: bool


class Encoded(NamedTuple):
    arrivals: Arrivals
    widenings: list[tuple[int, int]]
    """The events that brought new columns: the row of each, and the width from there on."""


class Vocabulary:
    """A field's first value decides its kind.

    Text in a numeric field is a missing value. A number in a text field opens a numeric column
    beside it, so that a sensor whose first reading is "ERR" is still read.
    """

    def __init__(self) -> None:
        self.columns: dict[Column, int] = {}
        self.column_names = Names()
        """For the columns' usage."""
        self.categories: dict[str, Levels] = {}
        self.streams = Names()
        self.labels = Names([OTHER_CLASSES])
        self.unreadable: Counter[str] = Counter()
        """How often each numeric field held text."""
        self._sightings = np.zeros(_SIGHTINGS, np.int32)
        """Of fields that have no column, since the last review, by a hash of the name."""
        self._layout: tuple[Sequence[str], Int64s, UInt64s] | None = None

    def encode(self, batch: Batch, quota: Quota) -> Encoded:
        events, labels = batch.events, batch.labels
        streams = self.streams.encode(events.streams)
        self.streams.use(streams)
        known = len(self.columns)
        widenings = self._admit_columns(events, quota)

        x = np.empty((len(streams), len(self.columns)))
        fingerprints = self.streams.usage["tag"][streams]
        numbers = np.ascontiguousarray(events.numbers)
        _place(numbers, *self._places(events.fields), events.salts, x, fingerprints)
        starts: dict[int, int] = {}
        for row, width in widenings:
            starts |= dict.fromkeys(range(known, width), row)
            x[:row, known:width], known = np.nan, width
        for field, texts in events.texts.items():
            hashes = [_hash(f"{field}\0{value}") for value in texts.values]
            fingerprints += np.array([*hashes, 0], np.uint64)[texts.codes]
            self._place_text(field, texts, starts, x)
        for field in self.categories.keys() - events.texts.keys():
            self.categories[field].now += len(x)
        _count_values(self.column_names.usage, x, self.column_names.now)
        self.column_names.now += len(x)
        arrivals = Arrivals(
            batch.is_label,
            events.keys,
            events.times,
            fingerprints,
            streams,
            x,
            labels.keys,
            labels.times,
            self.labels.encode(labels.classes),
            bool(batch.caught_up),
        )
        return Encoded(arrivals, widenings)

    def decode(self, keys: UInt64s, times: Int64s, streams: Int32s, x: Float64s) -> Events:
        """Stored events, by name again."""
        numeric = {field: index for (field, is_text), index in self.columns.items() if not is_text}
        texts = {}
        for field, levels in self.categories.items():
            codes = np.nan_to_num(x[:, self.columns[Column(field, True)]], nan=ABSENT)
            names = [*(name or "other" for name in levels.names), "other"]
            texts[field] = Coded(np.minimum(codes, len(levels)).astype(np.int32), names)
        named = Coded(streams, self.streams.names)
        numbers = x[:, list(numeric.values())]
        return Events(keys, times, np.zeros_like(times), named, list(numeric), numbers, texts)

    def categorical(self, width: int) -> Bools:
        return np.fromiter((column.is_text for column in self.columns), np.bool_, width)

    def add(self, columns: Iterable[Column]) -> None:
        for column in columns:
            if column not in self.columns and len(self.columns) < limits.FEATURES:
                self.columns[column] = self.column_names.code(_name(column))
                if column.is_text:
                    levels = self.categories[column.field] = Levels()
                    levels.limit = self._most_levels()
        self._layout = None

    def keep(self, columns: Int64s, streams: Int64s, labels: Int64s) -> None:
        """Forget all other names. Each is then known by its position among these."""
        every = list(self.columns)
        self.columns = {every[old]: new for new, old in enumerate(columns.tolist())}
        self.column_names = self.column_names.kept(columns)
        self.streams, self.labels = self.streams.kept(streams), self.labels.kept(labels)
        for field, is_text in set(every) - self.columns.keys():
            (self.categories if is_text else self.unreadable).pop(field, None)
        self._layout = None

    def review(self, patience: int) -> None:
        """Count sightings afresh, and free the codes of idle categories."""
        self._sightings[:] = 0
        for field, levels in self.categories.items():
            levels = self.categories[field] = levels.reviewed(patience)
            levels.limit = self._most_levels()

    def state(self) -> State:
        levels, tables = self.categories, (self.column_names, self.streams, self.labels)
        names = {
            "columns": [list(column) for column in self.columns],
            "categories": {
                field: [each.names, each.now, each.limit] for field, each in levels.items()
            },
            "streams": self.streams.names,
            "labels": self.labels.names,
            "unreadable": dict(self.unreadable),
            "now": [each.now for each in tables],
            "retired": [each.retired for each in tables],
        }
        return {
            "names": to_array(names),
            "columns": self.column_names.usage,
            "levels": np.concatenate(
                [np.zeros(0, USAGE), *(each.usage for each in levels.values())]
            ),
            "streams": self.streams.usage,
            "labels": self.labels.usage,
            "sightings": self._sightings,
        }

    def restore(self, state: Mapping[str, Array]) -> None:
        names = from_array(state["names"])
        self.columns = {Column(*column): index for index, column in enumerate(names["columns"])}
        names["columns"] = map(_name, self.columns)
        self.column_names, self.streams, self.labels = (
            Names(names[kind], state[kind], now)
            for kind, now in zip(("columns", "streams", "labels"), names["now"], strict=True)
        )
        self.column_names.retired, self.streams.retired, self.labels.retired = names["retired"]
        usage = state["levels"]
        for field, (levels, now, limit) in names["categories"].items():
            self.categories[field] = Levels(levels, usage[: len(levels)], now)
            self.categories[field].limit, usage = limit, usage[len(levels) :]
        self.unreadable = Counter(names["unreadable"])
        self._sightings = like(self._sightings, state, "sightings")

    def _most_levels(self) -> int:
        return min(_MOST_LEVELS // len(self.categories), Levels.SHARED)

    def _places(self, fields: Sequence[str]) -> tuple[Int64s, UInt64s]:
        """Each field's numeric column, or `ABSENT`, and the hash of its name."""
        if self._layout is None or self._layout[0] != fields:
            columns = [self.columns.get(Column(field, False), ABSENT) for field in fields]
            hashes = np.array([_hash(field) for field in fields], np.uint64)
            self._layout = fields, np.array(columns, np.int64), hashes
        return self._layout[1:]

    def _admit_columns(self, events: Events, quota: Quota) -> list[tuple[int, int]]:
        """Give columns to new fields, by row and then by name, as far as the quota allows."""
        places = self._places(events.fields)[0].tolist()
        has_value = {
            Column(field, True): texts.codes != ABSENT
            for field, texts in events.texts.items()
            if field not in self.categories and Column(field, False) not in self.columns
        }
        if ABSENT in places:
            for index in np.flatnonzero(np.equal(places, ABSENT)).tolist():
                has_value[Column(events.fields[index], False)] = ~np.isnan(events.numbers[:, index])
        if not has_value:
            return []

        candidates = sorted(has_value)
        present = np.stack([has_value[column] for column in candidates], axis=1)
        cells = np.array([_hash(column.field) % _SIGHTINGS for column in candidates])
        widenings = []
        for row in np.flatnonzero(present.any(axis=1)).tolist():
            if not len(indices := present[row].nonzero()[0]):
                continue
            self._sightings[cells[indices]] += 1
            if self.columns or self.column_names.now + row > _FIRST_EVENTS:
                indices = indices[quota.grant(self._sightings[cells[indices]])]
            else:
                quota.reserve(len(indices), limits.FEATURES)
            if len(indices):
                self.add(new := [candidates[index] for index in indices.tolist()])
                numeric = {Column(column.field, True) for column in new}
                present[
                    row:, [*indices, *(at for at, each in enumerate(candidates) if each in numeric)]
                ] = False
                widenings.append((row, len(self.columns)))
                if not present[row + 1 :].any():
                    break
        return widenings

    def _place_text(self, field: str, texts: Coded, starts: Mapping[int, int], x: Float64s) -> None:
        """`starts` has the row from which each new column exists."""
        if (levels := self.categories.get(field)) is not None:
            column = self.columns[Column(field, True)]
            codes = levels.encode(Coded(texts.codes[starts.get(column, 0) :], texts.values))
            levels.use(codes)
            x[starts.get(column, 0) :, column] = np.where(codes == ABSENT, np.nan, codes)
        elif Column(field, False) in self.columns:
            column = self.columns[Column(field, False)]
            if count := int(np.count_nonzero(texts.codes[starts.get(column, 0) :] != ABSENT)):
                self.unreadable[field] += count


def _name(column: Column) -> str:
    return f"{column.is_text:d}{column.field}"


@lru_cache(maxsize=2 * limits.FEATURES)
def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode())


@kernel
def _place(
    numbers: Float64s,
    columns: Int64s,
    name_hashes: UInt64s,
    salts: Int64s,
    x: Float64s,
    fingerprints: UInt64s,
) -> None:
    """Move numbers to their columns, and hash each row in a way that ignores the fields' order.

    `fingerprints` come with the streams' tags.
    """
    for row in range(len(x)):
        x[row, :] = np.nan
        fingerprint = _mix(_mix(np.uint64(salts[row])) + fingerprints[row])
        for field in range(len(columns)):
            value = numbers[row, field]
            if not np.isnan(value):
                if columns[field] != ABSENT:
                    x[row, columns[field]] = value
                fingerprint += _mix(np.float64(value).view(np.uint64) ^ name_hashes[field])
        fingerprints[row] = fingerprint


@kernel
def _count_values(usage: Array, x: Float64s, now: int) -> None:
    for row in range(len(x)):
        for column in range(len(usage)):
            if not np.isnan(x[row, column]):
                note_use(usage, column, now + row)


@kernel
def _mix(word: np.uint64) -> np.uint64:
    """SplitMix64's finaliser: every bit of the result depends on every bit of `word`."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))
