"""From a dict of features to a row of numbers."""

from array import array
from collections.abc import Hashable, Mapping
from math import isfinite, nan
from sys import float_info
from typing import Any

import numpy as np

from streamproc import limits
from streamproc.errors import StreamprocError
from streamproc.records.values import cell

Features = Mapping[Any, Any]
Row = bytes
"""A float64 a column, without the trailing gaps, so that it stays equal as columns are added."""
GAP = array("d", [nan]).tobytes()
_NUMBERS = frozenset({float, int, bool, np.float64})


class Columns:
    """Gives fields their columns, by the rules of `Vocabulary`."""

    def __init__(self, stream_field: Hashable) -> None:
        self.stream_field = stream_field
        self.categorical: list[bool] = []
        self.numeric: dict[Hashable, int] = {}
        self.text: dict[Hashable, tuple[int, dict[str, int]]] = {}

    def encode(self, x: Features) -> Row:
        row = [nan] * len(self.categorical)
        numeric, largest, others = self.numeric, float_info.max, []
        for field, value in x.items():
            if type(value) in _NUMBERS and field in numeric and abs(value) <= largest:
                row[numeric[field]] = value
            elif value is not None and field != self.stream_field:
                others.append(field)
        for field in sorted(others, key=str):
            self._place(row, field, _cell(field, x[field]))
        while row and row[-1] is nan:
            row.pop()
        return array("d", row).tobytes()

    def _place(self, row: list[float], field: Hashable, value: float | str) -> None:
        if isinstance(value, str):
            if field not in self.text and field not in self.numeric:
                self.text[field] = self._add(row, field, categorical=True), {}
            if field in self.text:
                column, levels = self.text[field]
                if len(levels) < limits.CATEGORIES - 1:
                    levels.setdefault(value, len(levels))
                row[column] = levels.get(value, limits.CATEGORIES - 1)
        elif isfinite(value):
            if field not in self.numeric:
                self.numeric[field] = self._add(row, field, categorical=False)
            row[self.numeric[field]] = value

    def _add(self, row: list[float], field: Hashable, categorical: bool) -> int:
        if len(row) == limits.FEATURES:
            raise StreamprocError(
                f"field {field!r} is past the limit of {limits.FEATURES} features; pass fewer"
            )
        self.categorical.append(categorical)
        row.append(nan)
        return len(row) - 1


def _cell(field: Hashable, value: object) -> float | str:
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, str | int | float):
        raise StreamprocError(
            f"field {field!r} holds a {type(value).__name__}; pass a number, text or None, "
            "or leave it out, as with river.compose.Discard"
        )
    return cell(value)
