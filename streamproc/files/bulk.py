"""Lines of delimited text that hold nothing odd, read by NumPy with no Python for each cell."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from streamproc.arrays import Array
from streamproc.files.chunks import Columns, LazyCells, Numbers
from streamproc.files.dialect import Dialect
from streamproc.files.spelling import Numerals

_GAPS = ("", "?", "NA", "N/A", "#N/A", "null", "NULL")


class BulkReader:
    """What it reads is what the careful reader would. It declines whatever might differ."""

    def __init__(
        self, dialect: Dialect, names: Sequence[str], numeric: Sequence[int], numerals: Numerals
    ) -> None:
        self._dialect = dialect
        self._numerals = numerals
        self._places = {name: place for place, name in enumerate(names) if name}
        # The last column stays text: it shows a row that is short, or is a header.
        plain = set(numeric) - {len(names) - 1}
        self._numeric = [name for name, place in self._places.items() if place in plain]
        self._texts = [name for name, place in self._places.items() if place not in plain]
        self._row = np.dtype(
            [(str(place), float if place in plain else object) for place in range(len(names))]
        )

    def read(self, lines: list[str], first: int) -> Columns | None:
        """A row for each line, or `None`. `first` is the number of the first."""
        written = "".join(lines)
        if not self._is_regular(written):
            return None
        text = written
        if self._numerals.mark == ",":
            # A point may part thousands here, so it must not pass for a decimal mark.
            text = text.replace(".", "_").replace(",", ".")
        table = self._parse(lines if text is written else text.split("\n"))
        if table is None:
            text = self._filled(text)
            table = self._parse(text.split("\n"))
        if table is None or len(table) != len(lines):
            return None

        cells = LazyCells(lambda name: self._as_written(lines, [name])[name])
        if text is written:
            cells |= {name: table[str(self._places[name])].tolist() for name in self._texts}
        else:
            cells |= self._as_written(lines, self._texts)
        values = np.empty((len(self._numeric), len(lines)))
        for column, name in zip(values, self._numeric, strict=True):
            column[:] = table[str(self._places[name])]
        numbers = Numbers(self._numeric, values.T)
        return Columns(
            list(self._places), cells, range(first, first + len(lines)), self._numerals, numbers
        )

    def _is_regular(self, text: str) -> bool:
        separator, quote = self._dialect
        if separator in (" ", self._numerals.mark) or self._numerals.doubts(text):
            return False
        badly_quoted = quote in text and (text.count(quote) % 2 or f" {quote}" in text)
        return separator in text and not badly_quoted

    def _filled(self, text: str) -> str:
        """`text` with the usual marks for a gap as `nan`, except in the last column."""
        separator = self._dialect.separator
        text = f"\n{text}"
        for gap in _GAPS:
            # Twice, since two gaps in a row share a separator.
            for before in ("\n", separator, separator) if gap + separator in text else ():
                text = text.replace(f"{before}{gap}{separator}", f"{before}nan{separator}")
        return text[1:]

    def _as_written(self, lines: list[str], names: Sequence[str]) -> dict[str, list[str]]:
        table = self._load(lines, object, usecols=[self._places[name] for name in names], ndmin=2)
        return dict(zip(names, table.T.tolist(), strict=True))

    def _parse(self, lines: list[str]) -> Array | None:
        with suppress(ValueError):
            return self._load(lines, self._row, ndmin=1)
        return None

    def _load(self, lines: list[str], kind: Any, **options: Any) -> Array:
        separator, quote = self._dialect
        return np.loadtxt(lines, kind, None, separator, quotechar=quote, **options)
