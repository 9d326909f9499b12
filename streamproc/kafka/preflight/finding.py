"""One thing that `check` has to say, and the words for it."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

_UNITS = {"days": 86_400_000, "h": 3_600_000, "min": 60_000, "s": 1000}


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"
    """The app would not work."""


class Finding(NamedTuple):
    level: Level
    subject: str
    text: str


def by_share(share: float) -> Level:
    """How bad it is that this share of the records would be of no use."""
    return Level.PROBLEM if share > 0.5 else Level.WARNING


def listed(items: Iterable[str], most: int = 20) -> str:
    every = list(items)
    more = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + more


def percent(share: float) -> str:
    """Never 0% or 100% unless it is."""
    return f"{min(max(share, 0.001), 0.999):.1%}" if 0 < share < 1 else f"{share:.0%}"


def duration(milliseconds: float) -> str:
    for unit, size in _UNITS.items():
        if abs(milliseconds) >= 2 * size:
            return f"{milliseconds / size:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{milliseconds:.0f} ms"
