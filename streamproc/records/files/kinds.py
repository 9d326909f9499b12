"""Telling numbers, categories and dates apart, by the first cells of a column."""

from collections.abc import Sequence
from enum import Enum

import numpy as np

from streamproc.arrays import Float64s
from streamproc.records.batch import ABSENT, Coded
from streamproc.records.files.notes import Notes
from streamproc.records.files.spelling import is_blank, is_date
from streamproc.records.table import Table
from streamproc.records.values import quoted

_FEW = 20


class Kind(Enum):
    NUMBER = "number"
    CATEGORY = "category"
    DATE = "date"


class Kinds:
    """The kind of each of one source's columns, fixed by the first rows that fill it."""

    def __init__(self, notes: Notes) -> None:
        self.of: dict[str, Kind] = {}
        self._notes = notes

    def typed(self, table: Table, lines: Sequence[int]) -> Table:
        """`table` without dates, and with text among numbers left out as missing."""
        for index, field in enumerate(table.fields):
            if field not in self.of:
                self._judge(field, table.numbers[:, index], table.texts.get(field))
        texts = {}
        for field, column in table.texts.items():
            if self.of.get(field) is Kind.CATEGORY:
                texts[field] = column
            elif self.of.get(field) is Kind.NUMBER and (rows := _worded(column)):
                what = f"text among the numbers of column {quoted(field)} is read as missing"
                self._notes.add(what, *(lines[row] for row in rows))
        kept = [self.of.get(field) is not Kind.DATE for field in table.fields]
        fields = [field for field, keep in zip(table.fields, kept, strict=True) if keep]
        return Table(fields, np.ascontiguousarray(table.numbers[:, kept]), texts, {})

    def _judge(self, field: str, numbers: Float64s, column: Coded | None) -> None:
        count = np.count_nonzero(~np.isnan(numbers))
        words = [column.values[column.codes[row]] for row in _worded(column)] if column else []
        if count > len(words):
            self.of[field] = Kind.NUMBER
        elif sum(map(is_date, words[:_FEW])) > len(words[:_FEW]) / 2:
            self.of[field] = Kind.DATE
            self._notes.add(f"column {quoted(field)} holds dates or times, so it is not a feature")
        elif words:
            self.of[field] = Kind.CATEGORY
            levels = set(words)
            measured = sum(any(map(str.isdigit, level[:2])) for level in levels) > len(levels) / 2
            if len(levels) > _FEW and (measured or len(levels) > len(words) / 2):
                self._notes.add(
                    f"column {quoted(field)} is read as categories, though it has many values such "
                    f"as {quoted(words[0])}: --ignore it if they are IDs, or take any units out"
                )


def _worded(column: Coded) -> list[int]:
    """The rows whose text is more than a mark for "no value"."""
    blank = [ABSENT, *(code for code, text in enumerate(column.values) if is_blank(text))]
    rows: list[int] = np.flatnonzero(~np.isin(column.codes, blank)).tolist()
    return rows
