"""Feature columns, put together from pieces and held to the limits."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamproc import limits
from streamproc.arrays import Bools, Float64s, Int32s, Int64s
from streamproc.records.batch import ABSENT, Coded
from streamproc.records.budget import OBJECT_BYTES, PIECE_BYTES, Budget
from streamproc.records.documents import holds_json
from streamproc.records.values import quoted

_TOO_MANY = (
    f"it has more fields than the limit of {limits.FEATURES:,}; choose some with features.include"
)
_TOO_SPARSE = (
    f"it has fields that few others have, in a batch with more than the limit of "
    f"{limits.FEATURES:,} field names; if names hold data, choose with features.include"
)
_SAME_PATH = "a name with a dot and a nested field have the same path; rename one"
_SPARSITY = 2
"""Cells that a table may have for each one that is filled, past `limits.SPARSE_CELLS`."""
_MOST_OVERHEAD = 8 * 2**20
"""Bytes that pieces may take beside their cells, before rare shapes of rows are refused."""
_RARE = 0.01
_CELL_BYTES = 9
"""A number, and whether it has been filled in."""
_COPIED_CELLS = 2**17


class Table(NamedTuple):
    """The features of some objects, as `Events` holds them."""

    fields: list[str]
    numbers: Float64s
    texts: dict[str, Coded]
    rejected: dict[int, str]
    """The cause, by row."""


class _Block(NamedTuple):
    rows: Int64s
    names: list[str]
    numbers: Float64s


class _Texts(NamedTuple):
    rows: Int64s
    column: Coded


class Pieces:
    """Parts of a table, each for some rows and some fields. They take linear memory."""

    def __init__(self, rows: int, budget: Budget | None = None) -> None:
        self._budget = budget or Budget()
        self._names: set[str] = set()
        self._overhead = 0
        self._blocks: list[_Block] = []
        self._texts: dict[str, list[_Texts]] = defaultdict(list)
        self._rejected: dict[int, str] = {}
        self._widths = np.zeros(rows, np.int64)
        self._containers = np.zeros(rows, np.int64)

    def reject(self, rows: Int64s, cause: str) -> None:
        # Of several causes, the one kept must not depend on the order in which they were found.
        for row in rows.tolist():
            self._rejected[row] = min(cause, self._rejected.get(row, cause))

    def enter(self, rows: Int64s) -> Bools:
        """Count an object or a list in each of `rows`, and say which are still worth reading."""
        self._containers[rows] += 1
        within = np.maximum(self._containers[rows], self._widths[rows]) <= limits.FEATURES
        self.reject(rows[~within], _TOO_MANY)
        return within

    def expect(self, names: int) -> None:
        """Spare the work of reading so many names, if their table would be over the budget."""
        self._budget.require(_CELL_BYTES * names * len(self._widths))

    def admits(self, rows: Int64s) -> bool:
        """Whether rows of one more shape are read. Where a budget has a limit, that decides."""
        is_full = len(self._names) > limits.FEATURES and self._overhead > _MOST_OVERHEAD
        if is_full and len(rows) < _RARE * len(self._widths) and not self._budget.is_limited:
            self.reject(rows, _TOO_SPARSE)
            return False
        return True

    def add_numbers(self, rows: Int64s, names: list[str], numbers: Float64s) -> None:
        """Every cell comes through here, as NaN if it holds text."""
        self._widths[rows] += len(names)
        known = len(self._names)
        self._names.update(names)
        overhead = PIECE_BYTES + 8 * len(names) + OBJECT_BYTES * (len(self._names) - known)
        self._overhead += overhead
        self._budget.spend(overhead + 3 * numbers.nbytes)
        if max(map(len, names)) > limits.NAME_LENGTH:
            name = quoted(max(names, key=len))
            self.reject(rows, f"the name of field {name} {_too_long()}")
        else:
            self._blocks.append(_Block(rows, names, numbers))

    def add_texts(
        self, rows: Int64s, name: str, codes: Int32s, cells: Sequence[str | None]
    ) -> None:
        """Row `rows[i]` holds `cells[codes[i]]`."""
        distinct = Coded.of(cells)
        if not distinct.values:
            return
        column = Coded(distinct.codes[codes], distinct.values)
        long = defaultdict(list)
        for code, text in enumerate(column.values):
            if len(text) > limits.NAME_LENGTH:
                long[holds_json(text)].append(code)
        for is_json, chosen in long.items():
            cause = f"the text in field {quoted(name)} {_too_long()}; "
            if is_json:
                cause += f"to read it as JSON, set features.root = {quoted(name)}, or else "
            self.reject(rows[np.isin(column.codes, chosen)], cause + "add it to features.exclude")
        self._texts[name].append(_Texts(rows, column))

    def assemble(self) -> Table:
        self.reject(np.flatnonzero(self._widths > limits.FEATURES), _TOO_MANY)
        rows, blocks = len(self._widths), self._blocks
        fields = list(dict.fromkeys(name for block in blocks for name in block.names))
        self._budget.spend(rows * (_CELL_BYTES * len(fields) + 4 * len(self._texts)))
        whole = all(len(block.rows) == rows for block in blocks)
        if rows and blocks and whole and len(fields) == self._widths[0]:
            numbers = np.hstack([block.numbers for block in blocks])
        else:
            fields, numbers = self._scattered()
        texts = {name: self._text(name) for name in fields if name in self._texts}
        return Table(fields, numbers, texts, self._rejected)

    def _scattered(self) -> tuple[list[str], Float64s]:
        rows = len(self._widths)
        column = {name: index for index, name in enumerate(self._affordable())}
        numbers = np.full((rows, len(column)), np.nan)
        filled = np.zeros(numbers.shape, np.bool_)
        for block in self._blocks:
            columns = list(map(column.get, block.names))
            if None in columns:
                self.reject(self._wanted(block.rows), _TOO_SPARSE)
                continue
            cells = block.rows[:, None], np.array(columns)
            numbers[cells], filled[cells] = block.numbers, True
        twice = np.flatnonzero(filled.sum(axis=1) < self._widths)
        self.reject(self._wanted(twice), _SAME_PATH)
        return list(column), numbers

    def _affordable(self) -> list[str]:
        """All fields or, if a dense table of them would be huge, those that most rows have."""
        rows = len(self._widths)
        uses: Counter[str] = Counter()
        for block in self._blocks:
            if count := len(self._wanted(block.rows)):
                for name in block.names:
                    uses[name] += count
        cells = max(limits.SPARSE_CELLS, _SPARSITY * uses.total())
        names = [name for name, _ in uses.most_common(cells // max(rows, 1))]
        # A text's code is held beside its cell, and then copied.
        widths = np.cumsum([2 if name in self._texts else 1 for name in names])
        return names[: np.searchsorted(widths * rows, cells, side="right")]

    def _wanted(self, rows: Int64s) -> Int64s:
        if not self._rejected:
            return rows
        return np.array([row for row in rows.tolist() if row not in self._rejected], np.int64)

    def _text(self, name: str) -> Coded:
        codes = np.full(len(self._widths), ABSENT, np.int32)
        code: dict[str, int] = {}
        for rows, column in self._texts[name]:
            renumbered = [code.setdefault(text, len(code)) for text in column.values]
            codes[rows] = np.array([*renumbered, ABSENT])[column.codes]
        return Coded(codes, list(code))


def compacted(numbers: Float64s, rows: Int64s, columns: Bools | slice) -> Float64s:
    """Some rows and columns, in the memory of `numbers`, which may be too large to hold twice."""
    shape = len(rows), numbers[:0, columns].shape[1]
    result = numbers.reshape(-1)[: shape[0] * shape[1]].reshape(shape)
    step = _COPIED_CELLS // max(numbers.shape[1], 1) + 1
    for start in range(0, len(rows), step):
        result[start : start + step] = numbers[rows[start : start + step]][:, columns]
    return result


def _too_long() -> str:
    return f"is longer than the limit of {limits.NAME_LENGTH:,} characters"
