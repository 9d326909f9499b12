"""The record of what a reader passed over, so that nothing is dropped silently."""

from collections import Counter, defaultdict

_LINES_NAMED = 10


class Notes:
    """What was skipped in one source, or read in a way that its owner may not expect."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.unit = "line"
        self._counts: Counter[str] = Counter()
        self._lines: dict[str, list[int]] = defaultdict(list)

    def add(self, what: str, *lines: int) -> None:
        self._counts[what] += len(lines)
        named = self._lines[what]
        named += lines[: _LINES_NAMED - len(named)]

    def place(self, line: int) -> str:
        return f"{self.source}, {self.unit} {line}"

    def messages(self) -> list[str]:
        return [f"{self.source}: {what}{self._where(what)}" for what in self._counts]

    def _where(self, what: str) -> str:
        count, lines = self._counts[what], ", ".join(map(str, self._lines[what]))
        if count <= 1:
            return f" ({self.unit} {lines})" if count else ""
        return f" ({count:,} {self.unit}s: {lines}{', ...' if count > _LINES_NAMED else ''})"
