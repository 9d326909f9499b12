"""Columns' names, which are matched without regard to letter case or padding."""

import unicodedata
from collections.abc import Sequence


def alike(name: str, names: Sequence[str]) -> list[str]:
    """`name` itself, or else the names that are another spelling of it."""
    if name in names:
        return [name]
    return [each for each in names if _plain(each) == _plain(name)]


class Spellings:
    """Gives one source's columns the spelling that they have in the sources read before it.

    `known` is shared by all sources. Two columns of one source always stay two.
    """

    def __init__(self, known: dict[str, list[str]]) -> None:
        self._known = known
        self._common: dict[str, str] = {}
        self._taken: set[str] = set()

    def of(self, names: Sequence[str]) -> list[str]:
        new = [name for name in names if name not in self._common]
        # An exact match comes first, so that `t` does not take the place of `T`.
        for name in sorted(new, key=lambda name: name not in self._known.get(_plain(name), ())):
            known = self._known.setdefault(_plain(name), [])
            free = [each for each in known if each not in self._taken]
            common = name if name in free or not free else free[0]
            while common in self._taken:
                common += "'"
            if common not in known:
                known.append(common)
            self._common[name] = common
            self._taken.add(common)
        return [self._common[name] for name in names]


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()
