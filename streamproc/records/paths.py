"""Dotted paths into parsed messages, and the choice of features by path."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any

from streamproc import limits
from streamproc.errors import unknown
from streamproc.records.settings import FeaturesMapping

RESERVED = ("id", "stream", "timestamp", "label")


def find(document: Any, path: str, absent: object = None) -> Any:
    """The value at `path`. A dot parts two names or, failing that, belongs to a name."""
    if isinstance(document, list):
        first = path.partition(".")[0]
        is_index = first.isdecimal() and int(first) < len(document)
        document = {str(int(first)): document[int(first)]} if is_index else {}
    if not isinstance(document, dict):
        return absent
    dot = -1
    while (dot := path.find(".", dot + 1)) >= 0:
        if (name := path[:dot]) in document:
            value = find(document[name], path[dot + 1 :], ...)
            if value is not ...:
                return value
    return document.get(path, absent)


def find_all(documents: Sequence[Any], path: str, absent: object = None) -> list[Any]:
    """`find` in each of many documents."""
    values: Iterable[Any] = documents
    for name in path.split("."):
        values = map(itemgetter(name), values)
    try:
        return list(values)
    except (KeyError, TypeError):
        if "." not in path and set(map(type, documents)) == {dict}:
            return [document.get(path, absent) for document in documents]
        return [find(document, path, absent) for document in documents]


def paths_in(document: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, bool]]:
    """Every path into `document`, short of lists' items, and whether a single value is there."""
    for name, value in document.items():
        yield prefix + name, not isinstance(value, dict | list)
        if isinstance(value, dict) and prefix.count(".") < limits.NESTING:
            yield from paths_in(value, f"{prefix}{name}.")


def unmatched(mapping: FeaturesMapping, paths: Collection[str]) -> Iterator[str]:
    """A complaint for each pattern of `include` and `exclude` that fits none of `paths`."""
    # A path that leads to no other may be a list's, whose items a pattern can name.
    parents = {path.rpartition(".")[0] for path in paths}
    ends = tuple(f"{path}." for path in paths if path not in parents)
    for setting, patterns in (("include", mapping.include), ("exclude", mapping.exclude)):
        for each in patterns:
            if not each.startswith(ends) and not any(map(_pattern([each]).fullmatch, paths)):
                yield f"features.{setting} has an {unknown('field', each, paths)}"


class Selection:
    """Which fields are features. A pattern that names an object covers all that is in it."""

    def __init__(
        self, include: Sequence[str] = (), exclude: Sequence[str] = (), never: Iterable[str] = ()
    ) -> None:
        self._include = _pattern(include or ["*"])
        self._exclude = _pattern(exclude)
        self._never = {*RESERVED, *never}
        self._stems = [pattern.partition("*")[:2] for pattern in include or ["*"]]

    def takes(self, path: str) -> bool:
        """Whether a single value at `path` is a feature."""
        return self._allows(path) and bool(self._include.fullmatch(path))

    def enters(self, path: str) -> bool:
        """Whether an object or a list at `path` may hold a feature."""
        inside = path + "."
        leads_on = any(
            stem.startswith(inside) or (star and inside.startswith(stem))
            for stem, star in self._stems
        )
        return self._allows(path) if leads_on else self.takes(path)

    def _allows(self, path: str) -> bool:
        return path not in self._never and not self._exclude.fullmatch(path)


def _pattern(patterns: Sequence[str]) -> re.Pattern[str]:
    choices = "|".join(".*".join(map(re.escape, each.split("*"))) for each in patterns)
    return re.compile(rf"(?:{choices or '(?!)'})(?:\..*)?", re.DOTALL)
