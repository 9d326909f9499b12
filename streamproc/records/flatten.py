"""Parsed objects, flattened into feature columns.

Objects with the same names are read together, so that the usual batch costs a few calls into C
and no Python for each value. What an object gives does not depend on how it was grouped.
"""

import math
import struct
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, compress
from operator import itemgetter, not_
from typing import Any

import numpy as np

from streamproc import limits
from streamproc.arrays import Float64s, Int64s
from streamproc.records.paths import Selection
from streamproc.records.table import TOO_MANY_FEATURES, Pieces, Table
from streamproc.records.values import cell, quoted

_NUMERIC = frozenset({float, int, bool, type(None)})
_Keys = tuple[str, ...] | range


class Flattener:
    """Reads the selected fields of objects. `missing` lists values that mean "no reading"."""

    def __init__(self, selection: Selection, missing: Iterable[float | str] = ()) -> None:
        self._selection = selection
        self._missing = {cell(value) for value in missing}
        self._fields = lru_cache(maxsize=64)(self._select)

    def table(self, objects: Sequence[dict[str, Any]]) -> Table:
        """A row for each object, also for those that `Table.rejected` lists."""
        pieces = Pieces(len(objects))
        if objects:
            self._containers(pieces, np.arange(len(objects)), objects, "", 1)
        return pieces.assemble()

    def columns(self, columns: Mapping[str, list[Any]]) -> Table:
        """`table`, for objects that come as columns of one length, by top-level name."""
        rows = np.arange(max(map(len, columns.values()), default=0))
        pieces = Pieces(len(rows))
        for name, values in columns.items():
            if self._selection.enters(name):
                self._column(pieces, rows, values, name, self._selection.takes(name), 1)
        return pieces.assemble()

    def _containers(
        self, pieces: Pieces, rows: Int64s, values: Sequence[Any], prefix: str, depth: int
    ) -> None:
        """Read objects, or lists, that all stand at the same path."""
        if depth > limits.NESTING:
            pieces.reject(rows, f"it is nested deeper than the limit of {limits.NESTING} levels")
        elif len(set(map(len, values))) > 1 or not self._alike(pieces, rows, values, prefix, depth):
            for chosen, alike in _grouped(values, map(_keys, values)):
                self._alike(pieces, rows[chosen], alike, prefix, depth)

    def _alike(
        self, pieces: Pieces, rows: Int64s, values: Sequence[Any], prefix: str, depth: int
    ) -> bool:
        """Read containers of one length, unless one of them lacks a name that the first has."""
        first = values[0]
        if len(first) > 2 * limits.FEATURES:
            pieces.reject(rows, TOO_MANY_FEATURES)
            return True
        keys, paths, taken, ignored = self._fields(prefix, _keys(first))
        numeric = [
            take and type(first[key]) in _NUMERIC for key, take in zip(keys, taken, strict=True)
        ]
        others = list(compress(zip(keys, paths, taken, strict=True), map(not_, numeric)))
        try:
            _cells(values, ignored)
            block = _cells(values, list(compress(keys, numeric)))
            columns = [_cells(values, [key]) for key, _, _ in others]
        except KeyError:
            return False
        names = list(compress(paths, numeric))
        if (numbers := _numbers(block)) is None:
            columns += [block[start :: len(names)] for start in range(len(names))]
            others += compress(zip(keys, paths, taken, strict=True), numeric)
        elif names:
            pieces.add_numbers(rows, names, self._cleaned(numbers).reshape(len(rows), -1))
        for (_, path, take), column in zip(others, columns, strict=True):
            self._column(pieces, rows, column, path, take, depth)
        return True

    def _select(
        self, prefix: str, names: _Keys
    ) -> tuple[list[str | int], list[str], list[bool], list[str | int]]:
        """The keys that may lead to features, their paths, which are features, and the rest."""
        keys: list[str | int] = []
        ignored: list[str | int] = []
        for key in names:
            (keys if self._selection.enters(f"{prefix}{key}") else ignored).append(key)
        paths = [f"{prefix}{key}" for key in keys]
        return keys, paths, list(map(self._selection.takes, paths)), ignored

    def _column(
        self, pieces: Pieces, rows: Int64s, values: list[Any], path: str, taken: bool, depth: int
    ) -> None:
        """Read values of any kind that stand at the same path."""
        kinds = set(map(type, values))
        if len(kinds) > 1 and kinds & {dict, list}:
            for chosen, alike in _grouped(values, map(type, values)):
                self._column(pieces, rows[chosen], alike, path, taken, depth)
        elif kinds & {dict, list}:
            if kinds == {list}:
                _refuse_batches(pieces, rows, values, path)
            if (within := pieces.enter(rows)).any():
                values = list(compress(values, within.tolist()))
                self._containers(pieces, rows[within], values, path + ".", depth + 1)
        elif taken:
            self._scalars(pieces, rows, values, path)

    def _scalars(self, pieces: Pieces, rows: Int64s, values: list[Any], path: str) -> None:
        numbers = _numbers(values)
        if numbers is None:
            # Each distinct value is read once.
            code = {value: index for index, value in enumerate(dict.fromkeys(values))}
            codes = np.fromiter(map(code.__getitem__, values), np.int32, len(values))
            cells = [math.nan if each in self._missing else each for each in map(cell, code)]
            numbers = np.array([math.nan if isinstance(c, str) else c for c in cells])[codes]
            pieces.add_texts(rows, path, codes, [c if isinstance(c, str) else None for c in cells])
        pieces.add_numbers(rows, [path], self._cleaned(numbers)[:, None])

    def _cleaned(self, numbers: Float64s) -> Float64s:
        # Adding zero turns -0.0 into 0.0, so that equal readings have equal bytes.
        with np.errstate(invalid="ignore"):
            numbers = numbers + 0.0
        numbers[np.isinf(numbers)] = np.nan
        for value in self._missing:
            if isinstance(value, float):
                numbers[numbers == value] = np.nan
        return numbers


def _keys(container: dict[str, Any] | list[Any]) -> _Keys:
    return tuple(container) if isinstance(container, dict) else range(len(container))


def _grouped(
    values: Sequence[Any], kinds: Iterable[Hashable]
) -> Iterator[tuple[list[int], list[Any]]]:
    """The positions and the values of each kind."""
    groups = defaultdict(list)
    for position, kind in enumerate(kinds):
        groups[kind].append(position)
    return ((chosen, [values[position] for position in chosen]) for chosen in groups.values())


def _cells(containers: Sequence[Any], keys: Sequence[str | int]) -> list[Any]:
    """The values under `keys`, row by row."""
    if not keys:
        return []
    rows = map(itemgetter(*keys), containers)
    return list(rows if len(keys) == 1 else chain.from_iterable(rows))


def _numbers(values: list[Any]) -> Float64s | None:
    """The values as an array, if all are numbers or null. numpy alone would also accept text."""
    try:
        return np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values))
    except struct.error:
        if not _NUMERIC.issuperset(map(type, values)):
            return None
    try:
        return np.fromiter(values, np.float64, len(values))
    except OverflowError:
        return None


def _refuse_batches(pieces: Pieces, rows: Int64s, lists: list[list[Any]], path: str) -> None:
    """Read by position, a list of readings would silently become one meaningless event."""
    batches = [bool(items) and type(items[0]) is dict for items in lists]
    if any(batches):
        pieces.reject(
            rows[batches],
            f"field {quoted(path)} holds a list of objects; if each is an event, set "
            f"features.readings = {quoted(path)}, or else add it to features.exclude",
        )
