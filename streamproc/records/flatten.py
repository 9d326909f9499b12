"""Parsed objects, flattened into feature columns.

Objects with the same names are read together, so that the usual batch costs a few calls into C
and no Python for each value. What an object gives does not depend on how it was grouped.
"""

import math
import struct
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, compress, repeat, starmap
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np

from streamproc import limits
from streamproc.arrays import Float64s, Int64s
from streamproc.records.budget import VALUE_BYTES, Budget
from streamproc.records.paths import Selection
from streamproc.records.table import Pieces, Table
from streamproc.records.values import cell, numbers_in_bulk, quoted

_NUMERIC = frozenset({float, int, bool, type(None)})
_TOO_MANY_ENTRIES = (
    f"an object or a list has more entries than the limit of {limits.ENTRIES:,}; "
    "add it to features.exclude"
)
_OF_A_PAIR = frozenset({"name", "key", "tag", "metric", "value", "unit", "quality"})
_MANY_SHAPES = 64
_CACHE_BYTES = 2**21
"""Of names, which come from messages and may be long."""
_Kind = TypeVar("_Kind")
_Key = str | int
_Keys = tuple[str, ...] | range


class _Plan(NamedTuple):
    """How to read containers that are like a given one."""

    numeric: list[_Key]
    """Features that are probably numbers in all of them."""
    names: list[str]
    others: list[_Key]
    ignored: list[_Key]


class Flattener:
    """Reads the selected fields of objects. `missing` lists values that mean "no reading"."""

    def __init__(
        self, selection: Selection, missing: Iterable[float | str] = (), decimal: str = "."
    ) -> None:
        self._takes = lru_cache(maxsize=limits.FEATURES)(selection.takes)
        self._enters = lru_cache(maxsize=limits.FEATURES)(selection.enters)
        self._decimal = decimal
        self._missing = {cell(value, decimal) for value in missing}
        self._plan = lru_cache(maxsize=32)(self._new_plan)
        self._planned_bytes = 0

    def table(self, objects: Sequence[dict[str, Any]]) -> Table:
        """A row for each object, also for those that `Table.rejected` lists."""
        return self.pieces(objects).assemble()

    def pieces(self, objects: Sequence[dict[str, Any]], budget: Budget | None = None) -> Pieces:
        """The first half of `table`, after which the objects can be let go."""
        pieces = Pieces(len(objects), budget)
        try:
            if objects:
                self._containers(pieces, np.arange(len(objects)), objects, "", 1)
        finally:
            # Names that a faulty producer made up must not outlast their batch.
            self._takes.cache_clear()
            self._enters.cache_clear()
            if self._planned_bytes > _CACHE_BYTES:
                self._plan.cache_clear()
                self._planned_bytes = 0
        return pieces

    def columns(
        self, columns: Mapping[str, list[Any]], names: Sequence[str], numbers: Float64s
    ) -> Table:
        """`table`, for objects that come by top-level name: as lists, or as `numbers` by column."""
        rows = np.arange(len(numbers))
        pieces = Pieces(len(rows))
        if taken := list(compress(names, chosen := list(map(self._takes, names)))):
            pieces.add_numbers(rows, taken, self._cleaned(numbers.compress(chosen, axis=1)))
        for name, values in columns.items():
            if self._enters(name):
                self._column(pieces, rows, values, name, 1)
        return pieces.assemble()

    def _containers(
        self, pieces: Pieces, rows: Int64s, values: Sequence[Any], prefix: str, depth: int
    ) -> None:
        """Read objects, or lists, that all stand at the same path."""
        if depth > limits.NESTING:
            pieces.reject(rows, f"it is nested deeper than the limit of {limits.NESTING} levels")
        elif len(set(map(len, values))) > 1 or not self._alike(pieces, rows, values, prefix, depth):
            shapes = _grouped(values, map(_keys, values))
            names = _names_in(shapes)
            pieces.expect(names)
            if _has_fewer_names(shapes, names):
                self._by_name(pieces, rows, values, prefix, depth)
                return
            for chosen, alike in sorted(shapes.values(), key=lambda shape: -len(shape[0])):
                if pieces.admits(rows[chosen]):
                    self._alike(pieces, rows[chosen], alike, prefix, depth)

    def _by_name(
        self, pieces: Pieces, rows: Int64s, objects: Sequence[Any], prefix: str, depth: int
    ) -> None:
        """Read objects that each leave out other fields, as sensors that report changes do."""
        owners = np.repeat(rows, list(map(len, objects)))
        cells = list(chain.from_iterable(map(dict.values, objects)))
        for name, (chosen, column) in _grouped(cells, chain.from_iterable(objects)).items():
            if self._enters(prefix + name):
                self._column(pieces, owners[chosen], column, prefix + name, depth)

    def _alike(
        self, pieces: Pieces, rows: Int64s, values: Sequence[Any], prefix: str, depth: int
    ) -> bool:
        """Read containers of one length, unless one of them lacks a name that the first has."""
        first = values[0]
        if len(first) > limits.ENTRIES:
            pieces.reject(rows, _TOO_MANY_ENTRIES)
            return True
        kinds = map(type, first.values() if isinstance(first, dict) else first)
        plan = self._plan(prefix, _keys(first), bytes(map(_NUMERIC.__contains__, kinds)))
        try:
            deque(_picked(values, plan.ignored), maxlen=0)  # Only to see that they are there.
            block = list(_picked(values, plan.numeric))
            columns = [list(map(itemgetter(key), values)) for key in plan.others]
        except KeyError:
            return False
        keys: list[_Key] = plan.others
        if (numbers := _numbers(block, len(plan.numeric))) is None:
            keys, columns = keys + plan.numeric, columns + list(map(list, zip(*block, strict=True)))
        elif plan.numeric:
            pieces.add_numbers(rows, plan.names, self._cleaned(numbers))
        for key, column in zip(keys, columns, strict=True):
            self._column(pieces, rows, column, f"{prefix}{key}", depth)
        return True

    def _new_plan(self, prefix: str, keys: Sequence[_Key], is_numeric: bytes) -> _Plan:
        plan = _Plan([], [], [], [])
        for key, numeric in zip(keys, is_numeric, strict=True):
            path = f"{prefix}{key}"
            self._planned_bytes += len(path) + VALUE_BYTES
            if numeric and self._takes(path):
                plan.numeric.append(key)
                plan.names.append(path)
            else:
                (plan.others if self._enters(path) else plan.ignored).append(key)
        return plan

    def _column(
        self, pieces: Pieces, rows: Int64s, values: list[Any], path: str, depth: int
    ) -> None:
        """Read values of any kind that stand at the same path."""
        kinds = set(map(type, values))
        if len(kinds) > 1 and kinds & {dict, list}:
            for chosen, alike in _grouped(values, map(type, values)).values():
                self._column(pieces, rows[chosen], alike, path, depth)
        elif kinds & {dict, list}:
            if kinds == {list}:
                _refuse_batches(pieces, rows, values, path)
            if (within := pieces.enter(rows)).any():
                values = list(compress(values, within.tolist()))
                self._containers(pieces, rows[within], values, path + ".", depth + 1)
        elif values and self._takes(path):
            self._scalars(pieces, rows, values, path)

    def _scalars(self, pieces: Pieces, rows: Int64s, values: list[Any], path: str) -> None:
        if isinstance(values[0], str):
            numbers = numbers_in_bulk(values, self._decimal)
        else:
            numbers = _numbers([values], len(values))
        if numbers is None:
            # Each distinct value is read once.
            code = {value: index for index, value in enumerate(dict.fromkeys(values))}
            codes = np.fromiter(map(code.__getitem__, values), np.int32, len(values))
            read = map(cell, code, repeat(self._decimal))
            cells = [math.nan if each in self._missing else each for each in read]
            numbers = np.array([math.nan if isinstance(c, str) else c for c in cells])[codes]
            pieces.add_texts(rows, path, codes, [c if isinstance(c, str) else None for c in cells])
        pieces.add_numbers(rows, [path], self._cleaned(numbers).reshape(-1, 1))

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
    values: Sequence[Any], kinds: Iterable[_Kind]
) -> dict[_Kind, tuple[list[int], list[Any]]]:
    """The positions and the values of each kind."""
    groups = defaultdict(list)
    for position, kind in enumerate(kinds):
        groups[kind].append(position)
    return {kind: (chosen, [values[at] for at in chosen]) for kind, chosen in groups.items()}


def _names_in(shapes: Collection[_Keys]) -> int:
    """How many names these objects have between them, or 0 if they are few, or lists."""
    if len(shapes) < _MANY_SHAPES or any(isinstance(keys, range) for keys in shapes):
        return 0
    return len(set(chain.from_iterable(shapes)))


def _has_fewer_names(shapes: Collection[_Keys], names: int) -> bool:
    """Whether there are far fewer names than ways to combine them, or each is in many of those."""
    is_fewer = 3 * names < len(shapes) or 16 * names < sum(map(len, shapes))
    return 0 < names <= limits.FEATURES and is_fewer


def _picked(containers: Sequence[Any], keys: Sequence[_Key]) -> Iterable[tuple[Any, ...]]:
    """The values under `keys`, a tuple a row."""
    if not keys:
        return ()
    rows = map(itemgetter(*keys), containers)
    return zip(rows) if len(keys) == 1 else rows


def _numbers(rows: Sequence[Sequence[Any]], width: int) -> Float64s | None:
    """The rows as an array, if they hold only numbers and nulls. numpy would also accept text."""
    try:
        numbers = np.frombuffer(b"".join(starmap(struct.Struct(f"{width}d").pack, rows)))
    except struct.error:
        cells = list(chain.from_iterable(rows))
        if not _NUMERIC.issuperset(map(type, cells)):
            return None
        try:
            numbers = np.fromiter(cells, np.float64, len(cells))
        except OverflowError:
            return None
    return numbers.reshape(len(rows), width)


def _refuse_batches(pieces: Pieces, rows: Int64s, lists: list[list[Any]], path: str) -> None:
    """Read by position, a list of readings would silently become one meaningless event."""
    batches = [bool(items) and type(items[0]) is dict for items in lists]
    if not any(batches):
        return
    pairs = [batch and is_pair(items[0]) for batch, items in zip(batches, lists, strict=True)]
    if any(pairs):
        pieces.reject(
            rows[pairs],
            f"field {quoted(path)} holds a list of names and values; send it as one object, "
            "{NAME: VALUE, ...}, or else add it to features.exclude",
        )
    if any(others := np.greater(batches, pairs)):
        pieces.reject(
            rows[others],
            f"field {quoted(path)} holds a list of objects; if each is an event, set "
            f"features.readings = {quoted(path)}, or else add it to features.exclude",
        )


def is_pair(item: Mapping[str, Any]) -> bool:
    """Whether an item of a list is one named value, and so only a part of an event."""
    return len(item) > 1 and "value" in item and item.keys() <= _OF_A_PAIR
