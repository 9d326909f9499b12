"""A shard's reviews, which keep it within its memory and rid it of junk names.

They come at fixed counts of records, so that they too are repeated by a recovery.
"""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from streamproc import limits
from streamproc.admission import CROWD, Quota
from streamproc.arrays import Int64s
from streamproc.budget import Budget, Cost, Costs
from streamproc.join import LARGEST_BATCH, Join
from streamproc.monitoring.report import OTHER_CLASSES
from streamproc.names import Names
from streamproc.rules import Rules
from streamproc.steps import Shape
from streamproc.vocabulary import Vocabulary

PERIOD = LARGEST_BATCH
FIELD_PATIENCE, STREAM_PATIENCE, CLASS_PATIENCE = 2000, 8000, 500
"""How long a name must be idle to be retired: in events, in events, and in labels."""
_SPARE_FIELDS, _SPARE_STREAMS, _SPARE_CLASSES = 8, 256, 64
"""So many may be idle and stay, unless they came in a burst."""
FEW_CLASSES = 4
"""Up to so many classes need no proof, and no room."""
_VERSION_1_CELLS = 2**28
_MOST_LABELS = 4 * limits.CLASSES
_YOUNG_LABELS, _YOUNG_EVENTS = 1000, 50_000
RETIRED_STREAMS = ""
"""The stream of the waiting events whose own has been retired. No message can name it."""


class Staying(NamedTuple):
    """Numbers in the vocabulary, apart from `classes`, which are the models'."""

    columns: Int64s
    classes: Int64s
    streams: Int64s
    labels: Int64s


@dataclass
class Upkeep:
    records: int = 0
    """Since the last review."""
    least_budget: int = 0
    columns: Quota = field(default_factory=lambda: Quota(0, 0, 0, 0))
    classes: Quota = field(default_factory=lambda: Quota(0, 0, 0, 0))
    costs: Costs = field(default_factory=lambda: Costs(Cost(0, 1), Cost(0, 1), Cost(0, 1), 1))
    measured_at: list[int] = field(default_factory=list)
    passed_over: dict[str, int] = field(default_factory=dict)
    """This and the next are totals, by kind of name."""
    retired: dict[str, int] = field(default_factory=dict)

    @property
    def due_in(self) -> int:
        return PERIOD - self.records

    def postpone(self, records: int, shape: Shape) -> None:
        """Take so many records with no review, and every name in them, as version 1 did."""
        columns, classes = limits.FEATURES - shape.width, limits.CLASSES - shape.classes
        columns = min(columns, max(_VERSION_1_CELLS // max(shape.slots, 1) - shape.width, 0))
        self.columns, self.classes = (Quota(free, free, 0, free) for free in (columns, classes))
        self.records = -records

    def close_period(self, retired: Mapping[str, int]) -> dict[str, int]:
        """Add to the totals, and give the sightings of names that were not taken in it."""
        passed_over = {"fields": self.columns.passed_over, "classes": self.classes.passed_over}
        for totals, counts in ((self.passed_over, passed_over), (self.retired, retired)):
            totals |= {kind: totals.get(kind, 0) + count for kind, count in counts.items()}
        self.records = 0
        return passed_over

    def budget(self, rules: Rules) -> Budget:
        return Budget(rules, self.costs, self.least_budget)

    def measure(self, footprint: Callable[[Shape], int], shape: Shape, names: Vocabulary) -> None:
        """That takes milliseconds, so it is done only once something has changed enough."""
        streams = names.streams.names
        key = [
            shape.width,
            shape.classes,
            len(streams).bit_length(),
            names.labels.now.bit_length() // 2,
        ]
        if key != self.measured_at:
            length = sum(map(len, streams)) / max(len(streams), 1)
            self.costs = Costs.measured(footprint, shape._replace(streams=2 ** key[2]), length)
            self.measured_at = key

    def renew_quotas(self, rules: Rules, shape: Shape, names: Vocabulary, events: int) -> None:
        """`events` is how many the join holds."""
        budget = self.budget(rules)
        self.columns = Quota.of(
            limits.FEATURES - shape.width,
            budget.room(self.costs.column, events),
            budget.squeezed(self.costs.column, events),
            is_young=names.column_names.now < FIELD_PATIENCE,
        )
        self.classes = Quota.of(
            limits.CLASSES - shape.classes,
            budget.room(self.costs.class_, events),
            max(budget.squeezed(self.costs.class_, events), FEW_CLASSES - shape.classes),
            is_young=names.labels.now < _YOUNG_LABELS and events < _YOUNG_EVENTS,
        )

    def staying(self, rules: Rules, names: Vocabulary, classes: list[str], join: Join) -> Staying:
        columns = np.arange(len(names.columns))
        codes = np.array([names.labels.codes[name] for name in classes], np.int64)
        tables = (names.column_names, columns, self.columns), (names.labels, codes, self.classes)
        for table, taken, quota in tables:
            if quota.passed_over >= CROWD and quota.taken:
                table.note_crowd(taken[-quota.taken :])
        # A label that is still to come would teach a row without its fields.
        is_junk = names.column_names.junk(columns, FIELD_PATIENCE, _SPARE_FIELDS, join.usual_wait())
        is_gone = names.labels.junk(codes, CLASS_PATIENCE, _SPARE_CLASSES)
        is_gone &= not is_gone.all()
        labels = np.arange(len(names.labels))
        if len(labels) > _MOST_LABELS:
            held = np.bincount(join.held_labels()[2])
            common = np.argsort(-held, kind="stable")[: limits.CLASSES]
            labels = np.union1d(names.labels.most_used(limits.CLASSES), [*codes, *common]).astype(
                np.int64
            )
        if len(labels) < len(names.labels) or is_gone.any():
            labels = np.union1d(
                np.setdiff1d(labels, codes[is_gone]), [names.labels.codes[OTHER_CLASSES]]
            )
        streams = _staying_streams(names.streams, self.budget(rules).streams)
        return Staying(columns[~is_junk], np.flatnonzero(~is_gone), streams, labels)

    def to_plain(self) -> dict[str, Any]:
        *costs, stream = self.costs
        return asdict(self) | {"costs": [*map(list, costs), stream]}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Upkeep":
        state, column, class_, stream = plain["costs"]
        costs = Costs(Cost(*state), Cost(*column), Cost(*class_), stream)
        quotas: dict[str, Any] = {name: Quota(**plain[name]) for name in ("columns", "classes")}
        fields: dict[str, Any] = plain | quotas | {"costs": costs}
        return cls(**fields)


def _staying_streams(streams: Names, most: int) -> Int64s:
    if len(streams) > most:
        return streams.most_used(most * 3 // 4)
    if len(streams) > _SPARE_STREAMS:
        # Where most recent events had a stream of their own, it is long until each has its turn.
        recent = np.count_nonzero(streams.usage["last"] > streams.now - STREAM_PATIENCE)
        idle = streams.idle(STREAM_PATIENCE + 2 * len(streams) * int(recent > STREAM_PATIENCE / 4))
        if np.count_nonzero(idle) > max(_SPARE_STREAMS, int(np.count_nonzero(~idle))):
            return np.flatnonzero(~idle)
    return np.arange(len(streams))
