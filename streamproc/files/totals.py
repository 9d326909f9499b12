"""Telling a spreadsheet's row of totals from a row of data that starts with the same word."""

import math
import re
from collections import Counter

import numpy as np

from streamproc.files.chunks import Columns
from streamproc.files.layout import Cells, Layout
from streamproc.files.spelling import Numerals, is_number
from streamproc.records.dates import is_date
from streamproc.records.values import is_blank

NAME = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_COLUMNS_SUMMED = 8
_ROUNDING = 0.005


class Totals:
    """The running sums of a file's first few numeric columns. `starts` is its first column."""

    def __init__(self, found: Layout, starts: Cells, numerals: Numerals) -> None:
        self._numerals = numerals
        # Among numbers or dates, the word is proof enough.
        self._needs_sums = not (
            0 in found.numeric or any(is_date(text.strip()) for text in starts[:1])
        )
        named = [(place, found.names[place]) for place in found.numeric if found.names[place]]
        self._summed = named[:_COLUMNS_SUMMED] if self._needs_sums else []
        self._sums = np.zeros(len(self._summed))

    def add(self, columns: Columns) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            self._sums += self._sums_of(columns)

    def is_total(self, cells: Cells, above: Columns) -> bool:
        """Whether a row that starts with `NAME` sums up those added, and those in `above`."""
        if any(map(_is_word, cells[1:])):
            return False
        if not self._needs_sums:
            return True
        sums = self._sums + self._sums_of(above)
        matches = [
            math.isclose(number, total, rel_tol=_ROUNDING)
            for (place, _), total in zip(self._summed, sums, strict=True)
            if (number := self._number(cells[place])) and total
        ]
        # Some cells of such a row may be means or counts.
        return any(matches) and sum(matches) >= len(matches) / 2

    def _sums_of(self, columns: Columns) -> list[float]:
        return [self._sum(columns, name) if columns.lines else 0 for _, name in self._summed]

    def _sum(self, columns: Columns, name: str) -> float:
        if (read := columns.numbers) and name in read.names:
            values = read.values[:, read.names.index(name)]
            return float(values.sum(where=np.isfinite(values)))
        counts = Counter(columns.raw(name))
        return sum(self._number(text) * count for text, count in counts.items())

    def _number(self, text: str) -> float:
        value = self._numerals.one(text)
        return value if isinstance(value, float) and math.isfinite(value) else 0.0


def _is_word(text: str) -> bool:
    """Such as a class, which a row of totals does not have."""
    return any(map(str.isalpha, text)) and not is_number(text) and not is_blank(text)
