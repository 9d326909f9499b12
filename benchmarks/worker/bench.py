"""What the worker's tables share: the broker, the choice of models, and costs already measured."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import markdown
from benchmarks.worker import jobs
from benchmarks.worker.traffic import Size, Traffic, backlog, generated

MODELS = ("wait", "miplosc", "twcdm", "blend")
RIVALS = {"miplosc": "bagging", "blend": "forest"}
"""The River model that each of ours is measured against."""

Rows = Iterator[Sequence[object]]
"""A table, its head first."""


@dataclass
class Bench:
    brokers: str
    data: Path | None = None
    models: Sequence[str] = MODELS
    scale: float = 1.0
    """Multiplies every number of events."""
    _costs: dict[tuple[Size, str], jobs.Cost] = field(default_factory=dict)

    @property
    def headliners(self) -> list[str]:
        """The chosen models that have a rival."""
        return [model for model in self.models if model in RIVALS]

    def scaled(self, size: Size) -> Size:
        events = round(size.events * self.scale)
        return size._replace(events=events, delay=min(size.delay, events))

    def traffic(self, size: Size) -> Traffic:
        return generated(self.scaled(size))

    def costs(self, size: Size, models: Sequence[str]) -> list[jobs.Cost]:
        """Each model's, in a worker that is given a backlog of this size."""
        if unmeasured := [model for model in models if (size, model) not in self._costs]:
            traffic = self.traffic(size)
            with backlog(self.brokers, traffic) as app:
                for model in unmeasured:
                    self._costs[size, model] = jobs.worker(app, traffic, model)
        return [self._costs[size, model] for model in models]

    def table(self, part: Callable[["Bench"], Rows]) -> str:
        head, *rows = ([_text(cell) for cell in row] for row in part(self))
        return markdown.table(head, rows)


def thousands(number: float) -> int:
    return int(round(number, -3))


def _text(cell: object) -> str:
    if cell in MODELS:
        return f"`{cell}`"
    if isinstance(cell, float):
        return f"{cell:,.2f}" if abs(cell) < 1 else f"{cell:,.1f}"
    return f"{cell:,}" if isinstance(cell, int) else str(cell)
