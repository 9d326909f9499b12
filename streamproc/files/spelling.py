"""Numbers as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from streamproc.errors import StreamprocError
from streamproc.records.values import cell, quoted


def _number(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{grouping} '\u2019]\d{{3}})+|\d*"
    return re.compile(rf"([-+]?(?=[{mark}]?\d)(?:{whole}))(?:[{mark}](\d+))?([eE][-+]?\d+)?")


_NUMBER = {".": _number(".", ","), ",": _number(",", ".")}
_PLAIN = re.compile(r"-?[0-9]+\.?[0-9]*")
_CURRENCY = re.compile(r"(?<![^-(])[$€£¥₹] ?| ?[$€£¥₹]$")
_NEGATIVE = re.compile(r"\(([\d., ]+)\)|([\d., ]+)-")


def is_number(text: str) -> bool:
    """Whether `text` is a number under either decimal mark."""
    if _PLAIN.fullmatch(text.replace(",", ".")):
        return True
    return any(_read(text, mark) is not None for mark in _NUMBER)


def is_fraction(text: str) -> bool:
    """Whether `text` is a number that is not whole, under either decimal mark."""
    return any((_read(text, mark) or 0) % 1 > 0 for mark in _NUMBER)


def _read(text: str, mark: str) -> float | None:
    if mark == "." and _PLAIN.fullmatch(text):
        return float(text)
    text = unicodedata.normalize("NFKC", text).strip().replace("\N{MINUS SIGN}", "-")
    text, scale = (text[:-1].rstrip(), "e-2") if text.endswith("%") else (text, "")
    text = _CURRENCY.sub("", text, count=1)
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    if not (parts := _NUMBER[mark].fullmatch(text + scale)):
        return None
    whole = re.sub(r"[^-+\d]", "", parts[1])
    return float(f"{whole}.{parts[2] or 0}{parts[3] or ''}")


class Numerals:
    """Reads the numbers in one file's cells. It finds the decimal mark, unless it is told."""

    def __init__(self, source: str, mark: str | None, separator: str) -> None:
        self.mark = mark
        self._source = source
        self._separator = separator

    def learn(self, columns: Mapping[str, Sequence[str]]) -> None:
        """Take the mark that most columns prove, each by its first cell that reads only one way."""
        if self.mark is None and (proofs := list(filter(None, map(_proof, columns.values())))):
            self.mark = max(_NUMBER, key=proofs.count)

    def doubts(self, text: str) -> bool:
        """Whether a point in `text` may be something else than a decimal mark, and nothing says."""
        return self.mark is None and self._separator == ";" and "." in text

    def read(self, columns: Mapping[str, Sequence[str]]) -> dict[str, list[float | str]]:
        """The columns, with each cell that is a number turned into one."""
        texts = {name: "\0".join(cells) for name, cells in columns.items()}
        if self.mark is None:
            marked = {name: columns[name] for name, t in texts.items() if "." in t or "," in t}
            self.learn(marked)
            self._refuse_ambiguity(marked)
        return {name: self._column(cells, texts[name]) for name, cells in columns.items()}

    def _refuse_ambiguity(self, columns: Mapping[str, Sequence[str]]) -> None:
        for name, cells in columns.items() if self.mark is None else ():
            for text in dict.fromkeys(cells):
                if ("," in text or self.doubts(text)) and is_number(text):
                    raise StreamprocError(
                        f"{self._source}: {quoted(text)} in column {quoted(name)} may hold a "
                        "decimal mark or a thousands separator: say which with --decimal . or "
                        "--decimal ,"
                    )

    def one(self, text: str) -> float | str:
        """A cell's value, by the mark that is known so far."""
        mark = self.mark or "."
        number = _read(text, mark)
        if number is None:
            number = _read(text, "," if mark == "." else ".")
        return cell(text) if number is None else number

    def _column(self, cells: Sequence[str], text: str) -> list[float | str]:
        # On such text, Python's `float` reads just what `cell` does, and ten times as fast.
        if text.isascii() and "_" not in text and not (self.mark == "," and "." in text):
            plain = text.replace(",", ".").split("\0") if self.mark == "," else cells
            try:
                if len(plain) == len(cells):
                    return list(map(float, plain))
            except ValueError:
                pass
        meaning = {text: self.one(text) for text in set(cells)}
        return list(map(meaning.__getitem__, cells))


def _proof(cells: Sequence[str]) -> str | None:
    """The decimal mark of a column's first number that reads only one way."""
    for text in cells:
        if "." in text or "," in text:
            marks = [mark for mark in _NUMBER if _read(text, mark) is not None]
            if len(marks) < len(_NUMBER):
                return marks[0] if marks else None
    return None
