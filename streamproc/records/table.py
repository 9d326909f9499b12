"""Feature columns, put together from pieces and held to the limits."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamproc import limits
from streamproc.arrays import Bools, Float64s, Int32s, Int64s
from streamproc.records.batch import ABSENT, Coded
from streamproc.records.values import quoted

_TOO_MANY = (
    f"it has more fields than the limit of {limits.FEATURES:,}; choose some with features.include"
)
_TOO_SPARSE = (
    f"it has fields that few others have, in a batch with more than the limit of "
    f"{limits.FEATURES:,} field names; if names hold data, choose with features.include"
)
_SAME_PATH = "a name with a dot and a nested field have the same path; rename one"
_SPARSITY = 32
"""Cells that a table may have for each one that is filled, past `limits.SPARSE_CELLS`."""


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

    def __init__(self, rows: int) -> None:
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

    def add_numbers(self, rows: Int64s, names: list[str], numbers: Float64s) -> None:
        """Every cell comes through here, as NaN if it holds text."""
        self._widths[rows] += len(names)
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
        long = [code for code, text in enumerate(column.values) if len(text) > limits.NAME_LENGTH]
        if long:
            cause = f"the text in field {quoted(name)} {_too_long()}; add it to features.exclude"
            self.reject(rows[np.isin(column.codes, long)], cause)
        self._texts[name].append(_Texts(rows, column))

    def assemble(self) -> Table:
        self.reject(np.flatnonzero(self._widths > limits.FEATURES), _TOO_MANY)
        rows, blocks = len(self._widths), self._blocks
        fields = list(dict.fromkeys(name for block in blocks for name in block.names))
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
        return [name for name, _ in uses.most_common(cells // max(rows, 1))]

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


def _too_long() -> str:
    return f"is longer than the limit of {limits.NAME_LENGTH:,} characters"
