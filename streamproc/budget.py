"""A shard's memory: what its state would take, and so how much of everything it may keep.

All of it follows from counts, never from the room that happens to be reserved, so that it does not
depend on how batches were cut.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamproc import limits
from streamproc.join import LARGEST_BATCH
from streamproc.join.tables import Bounds
from streamproc.rules import Rules
from streamproc.steps import Shape

_SLOTS, _STREAMS, _COLUMNS = 1_200_000, 2**17, 64
"""Sizes at which to measure what one more costs."""
_LEAST_SLOTS, _LEAST_STREAMS = 2400, 1024
_STREAMS_SHARE, _MOST_FIXED, _SQUEEZE = 1 / 4, 3 / 4, 1 / 16
_NAME_BYTES = 200
"""What a stream's name takes in Python's tables, beside its text."""


class Cost(NamedTuple):
    """In bytes."""

    fixed: float
    slot: float

    def of(self, slots: int) -> float:
        return self.fixed + self.slot * slots


class Costs(NamedTuple):
    state: Cost
    column: Cost
    """What one more adds, like the rest."""
    class_: Cost
    stream: float

    @classmethod
    def measured(cls, footprint: Callable[[Shape], int], shape: Shape, name: float) -> "Costs":
        """`name` is the length of a stream's."""

        def cost(shape: Shape) -> np.ndarray:
            fixed = footprint(shape._replace(slots=0))
            return np.array([fixed, (footprint(shape._replace(slots=_SLOTS)) - fixed) / _SLOTS])

        wider = shape._replace(categorical=np.append(shape.categorical, [False] * _COLUMNS))
        few, many = (footprint(shape._replace(streams=n * _STREAMS, slots=0)) for n in (1, 2))
        state, names = cost(shape), _NAME_BYTES + 2 * name
        return cls(
            Cost(*(state + [names * shape.streams, 0]).tolist()),  # noqa: RUF005
            Cost(*((cost(wider) - state) / _COLUMNS).clip(1).tolist()),
            Cost(*(cost(shape._replace(classes=shape.classes + 1)) - state).clip(1).tolist()),
            (many - few) / _STREAMS + names,
        )


class Budget(NamedTuple):
    rules: Rules
    costs: Costs
    least: int
    """A state from before there was a budget keeps the size that it had."""

    @property
    def bytes(self) -> int:
        default = limits.STATE_BYTES * max(self.rules.max_pending / 10**6, 1)
        return self.rules.max_state or max(int(default), self.least)

    @property
    def bounds(self) -> Bounds:
        """Waiting events have at least five sixths of the slots."""
        state, wanted = (
            self.costs.state,
            Bounds(self.rules.label_timeout_ms, self.rules.max_pending),
        )
        slots = max(int((self.bytes - state.fixed) / state.slot) - LARGEST_BATCH, _LEAST_SLOTS)
        pending = min(wanted.max_pending, max(slots * 5 // 6, slots - 2 * wanted.remembered))
        remembered = min(wanted.remembered, (slots - pending) // 2)
        return wanted._replace(max_pending=pending, remembered=remembered)

    @property
    def streams(self) -> int:
        fit = int(self.bytes * _STREAMS_SHARE / self.costs.stream)
        return min(max(fit, _LEAST_STREAMS), limits.STREAMS)

    def squeezed(self, cost: Cost, events: int) -> int:
        """How many more at that cost may take the place of some `events`, until the next review."""
        if self.costs.state.fixed > self.bytes * _MOST_FIXED:
            return 0
        return max(int(self.bytes * _SQUEEZE / cost.of(events + LARGEST_BATCH)), 1)

    def room(self, cost: Cost, events: int) -> int:
        """How many more at that cost fit, and leave room for twice as many `events`."""
        slots = 2 * events + LARGEST_BATCH
        return int((self.bytes - self.costs.state.of(slots)) / cost.of(slots))
