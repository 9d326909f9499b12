"""A shard's names (fields, categories, streams, classes) and the numbers that stand for them.

Each name takes the next number when it is first met, so the numbers do not depend on batching.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from streamproc import limits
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
from streamproc.compiled import kernel
from streamproc.join.tables import REFUSED, Arrivals
from streamproc.records.batch import ABSENT, Batch, Coded, Events

_UNKNOWN = -2


class Names:
    """Numbers for up to `limit` names."""

    def __init__(self, limit: int, names: Iterable[str] = ()) -> None:
        self.limit = limit
        self.names = list(names)
        self._codes = {name: code for code, name in enumerate(self.names)}

    def encode(self, column: Coded, overflow: int) -> Int32s:
        """Each row's number: `ABSENT` where it has no text, and `overflow` past the limit."""
        known = [self._codes.get(value, _UNKNOWN) for value in column.values]
        codes = np.array([*known, ABSENT], np.int32)[column.codes]
        if _UNKNOWN in known:
            for row in np.flatnonzero(codes == _UNKNOWN).tolist():
                name = column.values[column.codes[row]]
                if name not in self._codes and len(self.names) < self.limit:
                    self._codes[name] = len(self.names)
                    self.names.append(name)
                codes[row] = self._codes.get(name, overflow)
        return codes


class Column(NamedTuple):
    field: str
    is_text: bool


class Encoded(NamedTuple):
    arrivals: Arrivals
    widenings: list[tuple[int, int]]
    """The events that brought new columns: the row of each, and the width from there on."""
    refused_events: dict[int, str]
    refused_labels: dict[int, str]


class Vocabulary:
    """A field's first value decides its kind.

    Text in a numeric field is a missing value. A number in a text field opens a numeric column
    beside it, so that a sensor whose first reading is "ERR" is still read.
    """

    def __init__(self, labels: Names | None = None) -> None:
        self.columns: dict[Column, int] = {}
        self.categories: dict[str, Names] = {}
        self.streams = Names(limits.STREAMS)
        self.labels = labels or Names(limits.CLASSES)
        self.unreadable: Counter[str] = Counter()
        """How often each numeric field held text."""
        self._late_cells = 0
        self._layout: tuple[Sequence[str], Int64s, UInt64s] | None = None

    def encode(self, batch: Batch, slots: int) -> Encoded:
        """Each new column also takes a cell in each of the join's `slots`."""
        events, labels = batch.events, batch.labels
        classes = self.labels.encode(labels.classes, REFUSED)
        streams = self.streams.encode(events.streams, REFUSED)
        refused_labels = _refusals(self.labels, classes, labels.classes, "class", "classes")
        refused_events = _refusals(self.streams, streams, events.streams, "stream", "streams")
        widenings = self._admit_columns(events, streams, slots, refused_events)

        x = np.empty((len(streams), len(self.columns)))
        fingerprints = np.empty(len(streams), np.uint64)
        numbers = np.ascontiguousarray(events.numbers)
        _place(numbers, *self._places(events.fields), events.salts, streams, x, fingerprints)
        for field, texts in events.texts.items():
            self._place_text(field, texts, streams, x, fingerprints)
        arrivals = Arrivals(
            batch.is_label,
            events.keys,
            events.times,
            fingerprints,
            streams,
            x,
            labels.keys,
            labels.times,
            classes,
        )
        return Encoded(arrivals, widenings, refused_events, refused_labels)

    def decode(self, keys: UInt64s, times: Int64s, streams: Int32s, x: Float64s) -> Events:
        """Stored events, by name again."""
        numeric = {field: index for (field, is_text), index in self.columns.items() if not is_text}
        texts = {
            field: Coded(
                np.nan_to_num(x[:, self.columns[Column(field, True)]], nan=ABSENT).astype(np.int32),
                [*levels.names, "other"],
            )
            for field, levels in self.categories.items()
        }
        named = Coded(streams, self.streams.names)
        numbers = x[:, list(numeric.values())]
        return Events(keys, times, np.zeros_like(times), named, list(numeric), numbers, texts)

    def categorical(self, width: int) -> Bools:
        return np.fromiter((column.is_text for column in self.columns), np.bool_, width)

    def state(self) -> State:
        names = {
            "columns": [list(column) for column in self.columns],
            "categories": {field: levels.names for field, levels in self.categories.items()},
            "streams": self.streams.names,
            "labels": self.labels.names,
            "unreadable": dict(self.unreadable),
            "late_cells": self._late_cells,
        }
        return {"names": to_array(names)}

    def restore(self, state: Mapping[str, Array]) -> None:
        names = from_array(state["names"])
        self.columns = {Column(*column): index for index, column in enumerate(names["columns"])}
        self.categories = {
            field: Names(limits.CATEGORIES - 1, levels)
            for field, levels in names["categories"].items()
        }
        self.streams = Names(limits.STREAMS, names["streams"])
        self.labels = Names(limits.CLASSES, names["labels"])
        self.unreadable = Counter(names["unreadable"])
        self._late_cells = names["late_cells"]
        self._layout = None

    def _places(self, fields: Sequence[str]) -> tuple[Int64s, UInt64s]:
        """Each field's numeric column, or `ABSENT`, and the hash of its name."""
        if self._layout is None or self._layout[0] != fields:
            columns = [self.columns.get(Column(field, False), ABSENT) for field in fields]
            hashes = np.array([_hash(field) for field in fields], np.uint64)
            self._layout = fields, np.array(columns, np.int64), hashes
        return self._layout[1:]

    def _admit_columns(
        self, events: Events, streams: Int32s, slots: int, refused: dict[int, str]
    ) -> list[tuple[int, int]]:
        """Give columns to the fields that have their first value, by row and then by name."""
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
        widenings = []
        for row in np.flatnonzero(present.any(axis=1) & (streams != REFUSED)).tolist():
            indices = np.flatnonzero(present[row]).tolist()
            new = [candidates[index] for index in indices]
            new = [column for column in new if Column(column.field, False) not in self.columns]
            if limit := self._limit_passed(len(new), slots):
                streams[row] = REFUSED
                refused[row] = (
                    f"field {new[-1].field!r} is past the limit of {limit}; "
                    "name the features with `features.include`"
                )
                continue
            self._late_cells += len(new) * slots
            present[row:, indices] = False
            for column in new:
                self.columns[column] = len(self.columns)
                if column.is_text:
                    self.categories[column.field] = Names(limits.CATEGORIES - 1)
            if new:
                self._layout = None
                widenings.append((row, len(self.columns)))
        return widenings

    def _limit_passed(self, columns: int, slots: int) -> str | None:
        if len(self.columns) + columns > limits.FEATURES:
            return f"{limits.FEATURES} features"
        if self._late_cells + columns * slots > limits.LATE_CELLS:
            return f"{limits.LATE_CELLS:,} cells that new features add to earlier events"
        return None

    def _place_text(
        self, field: str, texts: Coded, streams: Int32s, x: Float64s, fingerprints: UInt64s
    ) -> None:
        hashes = [_hash(f"{field}\0{value}") for value in texts.values]
        fingerprints += np.array([*hashes, 0], np.uint64)[texts.codes]
        accepted = Coded(np.where(streams == REFUSED, ABSENT, texts.codes), texts.values)
        if field in self.categories:
            codes = self.categories[field].encode(accepted, overflow=limits.CATEGORIES - 1)
            x[:, self.columns[Column(field, True)]] = np.where(codes == ABSENT, np.nan, codes)
        elif count := int(np.count_nonzero(accepted.codes != ABSENT)):
            self.unreadable[field] += count


def _refusals(names: Names, codes: Int32s, column: Coded, one: str, many: str) -> dict[int, str]:
    if len(names.names) < names.limit:
        return {}
    return {
        row: f"{one} {column.values[column.codes[row]]!r} is past the limit of {names.limit} "
        f"{many}; check that the field which names the {one} is not an ID or a measurement"
        for row in np.flatnonzero(codes == REFUSED).tolist()
    }


@lru_cache(maxsize=2 * limits.FEATURES)
def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode())


@kernel
def _place(
    numbers: Float64s,
    columns: Int64s,
    name_hashes: UInt64s,
    salts: Int64s,
    streams: Int32s,
    x: Float64s,
    fingerprints: UInt64s,
) -> None:
    """Move numbers to their columns, and hash each row in a way that ignores the fields' order."""
    for row in range(len(x)):
        x[row, :] = np.nan
        fingerprint = _mix(_mix(np.uint64(salts[row])) + np.uint64(streams[row]))
        for field in range(len(columns)):
            value = numbers[row, field]
            if columns[field] != ABSENT and not np.isnan(value):
                x[row, columns[field]] = value
                fingerprint += _mix(np.float64(value).view(np.uint64) ^ name_hashes[field])
        fingerprints[row] = fingerprint


@kernel
def _mix(word: np.uint64) -> np.uint64:
    """SplitMix64's finaliser: every bit of the result depends on every bit of `word`."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))
