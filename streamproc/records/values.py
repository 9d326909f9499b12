"""What one value means: as a feature, a name or a time. Files and topics share these rules."""

import math
import re
from bisect import bisect_right
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from itertools import repeat
from operator import itemgetter, sub
from typing import Any

import numpy as np

from streamproc import limits
from streamproc.arrays import Float64s, Int64s

_NUMBER = re.compile(
    r"[+-]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[+-]?\d++)?|nan|inf|infinity)", re.IGNORECASE | re.ASCII
)
_DIGITS = {".": re.compile(r"[0-9.eE+\n-]*"), ",": re.compile(r"(?:[0-9eE+\n-]++|,\d)*+", re.ASCII)}
_WITH_COMMA = re.compile(
    r"([+-]?(?=,?\d)(?:[1-9]\d{0,2}(?:[. '\u2019\u00a0\u202f]\d{3})++|\d*+))"
    r"(?:,(\d++))?(e[+-]?\d++)?",
    re.IGNORECASE | re.ASCII,
)
_WHOLE = re.compile(r"(-?\d+)(?:\.0+|,00?)", re.ASCII)
_WORDS = {"": math.nan, "true": 1.0, "false": 0.0}
_EPOCH = datetime.fromtimestamp(0, UTC)
_LARGEST = (1e11, 1e14, 1e17, 1e20)
IN_MILLIS = (1e3, 1.0, 1e-3, 1e-6)
"""For seconds, milliseconds, microseconds and nanoseconds."""
BLANKS = (
    *("?", "na", "n/a", "nan", "null"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?"),
)
"""The usual ways to write that there is no value, and a spreadsheet's errors."""


class Unreadable(ValueError):
    """A value or a message cannot be used. The text says why, and quotes no payload."""


def quoted(name: str) -> str:
    """A name from a message, short and printable enough for a cause."""
    return repr(name if len(name) <= 80 else name[:80] + "...")


def is_blank(text: str, blanks: Collection[str] = BLANKS) -> bool:
    """Whether `text` is empty or, in any letter case, one of `blanks`."""
    plain = text.strip().lower()
    return not plain or plain in blanks


def cell(value: object, decimal: str = ".") -> float | str:
    """A feature's value: a finite number, NaN if it is missing, or text that is not a number.

    With a comma for `decimal`, a point parts thousands where it can: `1.234,5` and `1.234`.
    """
    if isinstance(value, str):
        text = value.strip()
        if decimal == "," and (parts := _WITH_COMMA.fullmatch(text)):
            text = f"{re.sub('[^-+0-9]', '', parts[1])}.{parts[2] or 0}{parts[3] or ''}"
        if not _NUMBER.fullmatch(text):
            return _WORDS.get(text.lower(), text)
        value = text
    elif not isinstance(value, int | float):
        return math.nan
    try:
        number = float(value)
    except OverflowError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def id_text(value: object) -> str:
    """An event's ID: `7`, `7.0` and `"7"` are the same."""
    if isinstance(value, float) and 2**53 < abs(value) < math.inf:
        raise Unreadable("is too large a number to be exact; send it as text")
    return _text(value, limits.ID_LENGTH)


def name_text(value: object) -> str:
    """A stream's name."""
    return _text(value, limits.NAME_LENGTH)


def class_of(value: object, missing: Collection[str] = BLANKS) -> str | None:
    """The class that a label names, or `None` if it says that there is no label.

    `1`, `1.0`, `"1"`, `"1.0"` and `"1,0"` are the class `1`, and `true`, `"True"` and `"TRUE"` the
    class `true`. A class's own name gives that class, so this also brings a stored name up to date.
    """
    if isinstance(value, str):
        value = value.strip()
    if _is_absent(value):
        return None
    text = name_text(value)
    if whole := _WHOLE.fullmatch(text):
        text = whole[1]
    elif text.lower() in ("true", "false"):
        text = text.lower()
    return None if is_blank(text, missing) else text


def label_text(value: object, missing: Collection[str] = BLANKS) -> str:
    """`class_of`, where there must be a label."""
    if (name := class_of(value, missing)) is not None:
        return name
    if class_of(value, ()) is None:
        raise Unreadable("is missing")
    raise Unreadable("is a mark for no label; if it is a class, take it out of labels.missing")


def _is_absent(value: object) -> bool:
    return value is None or value == "" or (isinstance(value, float) and not math.isfinite(value))


def _text(value: object, limit: int) -> str:
    if isinstance(value, Unreadable):
        raise Unreadable(str(value))
    if isinstance(value, dict | list):
        raise Unreadable("is an object or a list, not a single value")
    if _is_absent(value):
        raise Unreadable("is missing")
    if isinstance(value, bool):
        return "true" if value else "false"
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if len(text) > limit:
        raise Unreadable(f"is longer than the limit of {limit:,} characters")
    return text


def millis(value: object) -> int:
    """Milliseconds since 1970, from ISO 8601 (UTC unless it says otherwise) or from a number.

    A number's size tells its unit, for any date from 1974 to 5138: s, ms, µs or ns.
    """
    if isinstance(value, Unreadable):
        raise Unreadable(str(value))
    time = cell(value)
    if isinstance(time, str):
        try:
            moment = datetime.fromisoformat(time)
        except ValueError:
            raise Unreadable("is neither a number nor an ISO 8601 time") from None
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(milliseconds=1)
    if math.isnan(time):
        raise Unreadable("is missing")
    return round(in_millis(time))


def in_millis(time: float) -> float:
    """A time since 1970 in the unit that its size tells, as milliseconds."""
    unit = bisect_right(_LARGEST, abs(time))
    if unit == len(_LARGEST):
        raise Unreadable("is too large to be a time")
    return time * IN_MILLIS[unit]


def millis_in_bulk(values: list[Any]) -> Int64s | None:
    """`millis` of each value, if it accepts them all and they are written alike."""
    kinds = set(map(type, values))
    if kinds == {str}:
        return _dates_in_bulk(values)
    if not kinds <= {int, float}:
        return None
    try:
        times = np.array(values, np.float64)
        scaled = times * np.take(IN_MILLIS, np.searchsorted(_LARGEST, abs(times), side="right"))
    except (OverflowError, IndexError):
        return None
    rounded: Int64s = np.rint(scaled).astype(np.int64)
    return rounded


def _dates_in_bulk(texts: list[str]) -> Int64s | None:
    try:
        # Without its dashes, a date is also a number, and is read as that.
        if set(map(itemgetter(4), texts)) != {"-"}:
            return None
        moments = list(map(datetime.fromisoformat, texts))
        epoch = _EPOCH if moments[0].tzinfo else _EPOCH.replace(tzinfo=None)
        spans = map(sub, moments, repeat(epoch))
        seconds = np.fromiter(map(timedelta.total_seconds, spans), np.float64)
    except (IndexError, TypeError, ValueError):
        return None
    # Up to the year 2106, a float holds the microseconds exactly enough.
    return np.rint(seconds * 1e6).astype(np.int64) // 1000 if abs(seconds).max() < 2**32 else None


def numbers_in_bulk(texts: list[Any], decimal: str = ".") -> Float64s | None:
    """`cell` of each value, except that an overflow is infinite, if all are numbers as text."""
    try:
        if _DIGITS[decimal].fullmatch("\n".join(texts)):
            if decimal == ",":
                texts = [text.replace(",", ".") for text in texts]
            return np.fromiter(map(float, texts), np.float64, len(texts))
    except (TypeError, ValueError):
        pass
    return None
