"""Telling numbers, categories and day numbers apart, by the first value in a column.

That is the worker's rule too. A vote among a column's cells would let later rows shape earlier
predictions.
"""

import re
from collections.abc import Sequence
from enum import Enum
from itertools import compress

import numpy as np

from streamproc.arrays import Float64s
from streamproc.files.notes import Notes
from streamproc.records.batch import ABSENT, Coded
from streamproc.records.dates import without_dates
from streamproc.records.table import Table
from streamproc.records.values import is_blank, quoted

_FEW = 20
_NAMES_A_DATE = re.compile(
    r"(.*_)?(date|datetime|datum|fecha|timestamp|when)(_.*)?|day|time|.+ed_(at|on)", re.DOTALL
)
_BETWEEN_WORDS = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_SERIAL_DAYS = 25_569, 73_051
"""1970 to 2100, as a spreadsheet saves a date that has lost its format."""


class Kind(Enum):
    NUMBER = "number"
    CATEGORY = "category"
    DATE = "date"


class Kinds:
    """The kind of each of one source's columns."""

    def __init__(self, notes: Notes) -> None:
        self.of: dict[str, Kind] = {}
        self._notes = notes

    def typed(self, table: Table, lines: Sequence[int]) -> Table:
        """`table` without dates, and with text among numbers left out as missing."""
        table, dated = without_dates(table)
        texts = dict(table.texts)
        for index, field in enumerate(table.fields):
            if field not in self.of:
                first = self._judge(field, table.numbers[:, index], texts.get(field))
                if field in texts:
                    # Marks for "no value" must not make a category of what follows them.
                    early = np.arange(len(lines)) < first
                    codes, values = texts[field]
                    texts[field] = Coded(np.where(early, ABSENT, codes), values)
        for field, column in texts.items():
            if self.of.get(field) is Kind.NUMBER and (rows := _worded(column)):
                what = (
                    f"column {quoted(field)} starts with a number, so its text is read as missing"
                )
                self._notes.add(what, *(lines[row] for row in rows))
        for field in dated:
            if self.of.get(field, Kind.DATE) is Kind.DATE:
                self._date(field)
            else:
                self._notes.add(f"the dates or times in column {quoted(field)} are read as missing")
        kept = [self.of.get(field) is not Kind.DATE for field in table.fields]
        return Table(
            list(compress(table.fields, kept)),
            table.numbers if all(kept) else table.numbers.compress(kept, axis=1),
            {field: each for field, each in texts.items() if self.of.get(field) is Kind.CATEGORY},
            {},
        )

    def _judge(self, field: str, numbers: Float64s, column: Coded | None) -> int:
        """Settle the kind if these rows hold a value, and give the row of the first."""
        filled = ~np.isnan(numbers)
        first = int(filled.argmax()) if filled.any() else len(numbers)
        if column and (rows := _worded(column)) and rows[0] < first:
            self.of[field] = self._of_text(field, [column.values[column.codes[r]] for r in rows])
            if self.of[field] is Kind.CATEGORY and filled.sum() > len(rows):
                self._notes.add(
                    f"column {quoted(field)} starts with text and goes on with numbers, so both "
                    "are read; list text that means no value in features.missing"
                )
            return rows[0]
        if filled.any():
            self.of[field] = self._of_numbers(field, numbers[filled])
        return first

    def _date(self, field: str) -> Kind:
        self._notes.add(f"column {quoted(field)} holds dates or times, so it is not a feature")
        return Kind.DATE

    def _of_numbers(self, field: str, numbers: Float64s) -> Kind:
        are_days = (_SERIAL_DAYS[0] <= numbers) & (numbers < _SERIAL_DAYS[1])
        if are_days[0] and _NAMES_A_DATE.fullmatch(_BETWEEN_WORDS.sub("_", field).lower()):
            return self._date(field)
        # A meter's reading rises in the same way, so only the owner can tell.
        if are_days.all() and len(numbers) > _FEW and _rises(numbers):
            self._notes.add(
                f"column {quoted(field)} is a feature, though it rises as a spreadsheet's day "
                "numbers do: --ignore it if it holds dates"
            )
        return Kind.NUMBER

    def _of_text(self, field: str, words: Sequence[str]) -> Kind:
        levels = set(words)
        measured = sum(any(map(str.isdigit, level[:2])) for level in levels) > len(levels) / 2
        if len(levels) > _FEW and (measured or len(levels) > len(words) / 2):
            self._notes.add(
                f"column {quoted(field)} is read as categories, though it has many values such "
                f"as {quoted(words[0])}: --ignore it if they are IDs, or take any units out"
            )
        return Kind.CATEGORY


def _rises(numbers: Float64s) -> bool:
    return bool(numbers[-1] > numbers[0] and (np.diff(numbers) >= 0).all())


def _worded(column: Coded) -> list[int]:
    """The rows whose text is more than a mark for "no value"."""
    blank = [ABSENT, *(code for code, text in enumerate(column.values) if is_blank(text))]
    rows: list[int] = np.flatnonzero(~np.isin(column.codes, blank)).tolist()
    return rows
