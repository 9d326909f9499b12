"""Numbers and dates as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from streamproc.errors import StreamprocError
from streamproc.records.values import cell, quoted

_BLANKS = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null"})

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"""(?:[a-z]{{3,9}},?\ )?
    (?: \d{{4}}[-/.]\d\d?[-/.]\d\d? | \d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)? | \d{{8}}(?=T)
      | \d\d?\.?[-/\ ]?{_MONTH}[-/,\ ]*\d{{2,4}} | {_MONTH}\ +\d\d?(?:st|nd|rd|th)?,?\ \d{{2,4}}
      | \d\d?(?=:\d\d)
    ) (?:[T_,:\ ].{{0,40}})?""",
    re.IGNORECASE | re.VERBOSE,
)


def _number(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{grouping} '\u2019]\d{{3}})+|\d*"
    return re.compile(rf"([-+]?(?=[{mark}]?\d)(?:{whole}))(?:[{mark}](\d+))?([eE][-+]?\d+)?")


_NUMBER = {".": _number(".", ","), ",": _number(",", ".")}
_NEGATIVE = re.compile(r"\(([\d., ]+)\)|([\d., ]+)-")


def is_date(text: str) -> bool:
    """Whether `text` is a date, a time of day or both."""
    return bool(_DATE.fullmatch(text))


def is_blank(text: str) -> bool:
    """Whether `text` is one of the usual ways to write that there is no value."""
    return text.strip().lower() in _BLANKS


def is_number(text: str) -> bool:
    """Whether `text` is a number under either decimal mark."""
    return any(_read(text, mark) is not None for mark in _NUMBER)


def is_fraction(text: str) -> bool:
    """Whether `text` is a number that is not whole, under either decimal mark."""
    return any((_read(text, mark) or 0) % 1 > 0 for mark in _NUMBER)


def _read(text: str, mark: str) -> float | None:
    text = unicodedata.normalize("NFKC", text).strip().replace("\N{MINUS SIGN}", "-")
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    if not (parts := _NUMBER[mark].fullmatch(text)):
        return None
    whole = re.sub(r"[^-+\d]", "", parts[1])
    return float(f"{whole}.{parts[2] or 0}{parts[3] or ''}")


class Numerals:
    """Reads the numbers in one file's cells. It finds the decimal mark, unless it is told."""

    def __init__(self, source: str, mark: str | None, separator: str) -> None:
        self._source = source
        self._mark = mark
        # A point alone raises no doubt, except where semicolons suggest a European spreadsheet.
        self._doubtful = ".," if separator == ";" else ","

    def read(self, columns: Mapping[str, Sequence[str]]) -> dict[str, list[float | str]]:
        """The columns, with each cell that is a number turned into one."""
        texts = {name: "\0".join(cells) for name, cells in columns.items()}
        if self._mark is None and any(mark in t for t in texts.values() for mark in ".,"):
            self._mark = self._find_mark(columns)
        return {name: self._column(cells, texts[name]) for name, cells in columns.items()}

    def _one(self, text: str) -> float | str:
        mark = self._mark or "."
        number = _read(text, mark)
        if number is None:
            number = _read(text, "," if mark == "." else ".")
        return cell(text) if number is None else number

    def _column(self, cells: Sequence[str], text: str) -> list[float | str]:
        # On such text, Python's `float` reads just what `cell` does, and ten times as fast.
        if text.isascii() and "_" not in text and not (self._mark == "," and "." in text):
            plain = text.replace(",", ".").split("\0") if self._mark == "," else cells
            try:
                if len(plain) == len(cells):
                    return list(map(float, plain))
            except ValueError:
                pass
        meaning = {text: self._one(text) for text in set(cells)}
        return list(map(meaning.__getitem__, cells))

    def _find_mark(self, columns: Mapping[str, Sequence[str]]) -> str | None:
        """The mark that most columns prove, each by its first cell that reads only one way."""
        proofs, doubts = [], []
        for name, cells in columns.items():
            for text in cells:
                if "." not in text and "," not in text:
                    continue
                point, comma = _read(text, "."), _read(text, ",")
                if (point is None) != (comma is None):
                    proofs.append("," if point is None else ".")
                    break
                if point is None:
                    break
                if any(mark in text for mark in self._doubtful):
                    doubts.append((name, text))
        if doubts and not proofs:
            name, text = doubts[0]
            raise StreamprocError(
                f"{self._source}: {quoted(text)} in column {quoted(name)} may hold a decimal mark "
                "or a thousands separator: say which with --decimal . or --decimal ,"
            )
        return max(_NUMBER, key=proofs.count) if proofs else None
