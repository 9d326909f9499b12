"""Watching each feature of each stream, and the mistakes in each stream and class."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamproc.arrays import Array, Bools, State, from_array, grown, to_array
from streamproc.compiled import kernel
from streamproc.monitoring.detectors import (
    CONDITIONS,
    LESS_ACCURATE,
    LEVEL,
    READINGS,
    SENSOR,
    USUAL,
    on_mistake,
    on_reading,
)
from streamproc.monitoring.incidents import NEVER, Incidents, Moment, Record
from streamproc.monitoring.regions import Trails, note_verdict
from streamproc.monitoring.scoring import Verdicts
from streamproc.records.predictions import NO_CLASS
from streamproc.steps import PREDICT, Shape, Stateful, Steps

MOST_SENSORS = 2**16
MOST_STREAMS = 4096
"""The first streams are watched one by one, as far as these bounds allow, and the rest as one."""
_WINDOW_BLOCKS = 24
_YOUTH = 2000
"""Labels before mistakes are watched. A young model's are no guide to what is usual."""

_CLOCK = np.dtype(
    [("events", "i8"), ("time", "i8"), ("rows", "i8"), ("due", "i8"), ("labels", "i8")]
)
_TOGETHER = 0
"""The row of the streams that are watched as one. Stream `s` otherwise has row `s + 1`."""


class Naming(NamedTuple):
    """The vocabulary's names, by number."""

    streams: Sequence[str]
    classes: Sequence[str]
    fields: Sequence[str]


class Watch(NamedTuple):
    sensors: Array
    """A `SENSOR` by row and column."""
    by_stream: Array
    """A `LEVEL` of mistakes by row."""
    by_class: Array
    overall: Array
    trails: Trails
    changed: Bools
    """Whose condition the last step changed: by column, or for the three kinds of `LEVEL`."""
    clock: Array


class Drift(Stateful[Watch]):
    def __init__(self) -> None:
        clock = np.zeros(1, _CLOCK)
        clock["due"] = NEVER
        self.arrays = Watch(
            sensors=np.zeros((1, 0), SENSOR),
            by_stream=np.zeros(1, LEVEL),
            by_class=np.zeros(0, LEVEL),
            overall=np.zeros(1, LEVEL),
            trails=Trails.empty(),
            changed=np.zeros(3, np.bool_),
            clock=clock,
        )
        self.incidents = Incidents()

    def grow(self, shape: Shape, classes: int) -> None:
        watch = self.arrays
        rows = 1 + min(shape.streams, MOST_STREAMS, MOST_SENSORS // max(shape.width, 1))
        self.arrays = watch._replace(
            sensors=grown(watch.sensors[:rows], rows, shape.width),
            by_stream=grown(watch.by_stream[:rows], rows),
            by_class=grown(watch.by_class, classes),
            trails=watch.trails.resized(rows),
            changed=grown(watch.changed, shape.width),
        )

    def run(self, steps: Steps, verdicts: Verdicts, names: Naming) -> list[Record]:
        """The incidents' news."""
        records: list[Record] = []
        step = -1
        while (step := _watch(self.arrays, steps, verdicts, step + 1)) < len(steps.label):
            events, time, rows, *_ = self.arrays.clock[0].tolist()
            window = _WINDOW_BLOCKS * READINGS.block * max(rows, 1)
            now = Moment(events, time, window, int(verdicts.lag[step]))
            causes = {}
            for detector, condition, place in self._changes(steps, verdicts, step, names):
                if condition == USUAL:
                    self.incidents.cleared(detector, now)
                else:
                    causes[detector] = {"condition": CONDITIONS[condition], **place}
            records += self.incidents.found(causes, now) + self.incidents.close_due(now)
            self.arrays.clock["due"] = self.incidents.due
        return records

    def forget_classes(self) -> None:
        watch = self.arrays
        for levels in (watch.by_stream, watch.by_class, watch.overall, watch.trails.labels):
            levels[:] = 0
        watch.clock["labels"] = 0

    def conditions(self) -> dict[str, int]:
        """How many detectors find each unusual condition now."""
        watch = self.arrays
        detectors = (watch.sensors, watch.by_stream, watch.by_class, watch.overall)
        found = np.concatenate([each["condition"].ravel() for each in detectors])
        counts = np.bincount(found, minlength=len(CONDITIONS)).tolist()
        return dict(zip(CONDITIONS[1:], counts[1:], strict=True))

    def state(self) -> State:
        incidents = [self.incidents.opened, self.incidents.open]
        return super().state() | {"incidents": to_array(incidents)}

    def restore(self, state: Mapping[str, Array]) -> None:
        super().restore(state)
        self.incidents = Incidents(*from_array(state["incidents"]))

    def _changes(
        self, steps: Steps, verdicts: Verdicts, step: int, names: Naming
    ) -> Iterator[tuple[str, int, Record]]:
        """The detectors that the step changed, their conditions, and what they watch."""
        watch, stream = self.arrays, steps.stream[step]
        row = _row(watch.by_stream, stream)
        place: Record = {"stream": None if row == _TOGETHER else names.streams[stream]}
        if steps.label[step] == PREDICT:
            for column in np.flatnonzero(watch.changed[: len(watch.sensors[row])]).tolist():
                condition = watch.sensors["condition"][row, column]
                yield f"{row}:{column}", condition, {**place, "feature": names.fields[column]}
            return
        label = int(verdicts.truth[step])
        if watch.changed[1] and watch.by_stream["condition"][row] == LESS_ACCURATE:
            place["region"] = watch.trails.region(row, watch.by_stream["centre"])
        levels: list[tuple[str, Array, Record]] = [
            ("overall", watch.overall[0], {}),
            (f"stream {row}", watch.by_stream[row], place),
            (f"class {label}", watch.by_class[label], {"class": names.classes[label]}),
        ]
        for (detector, level, watched), changed in zip(levels, watch.changed, strict=False):
            if changed:
                usual = {"usual_accuracy": round(1 - float(level["centre"]), 3)}
                yield detector, int(level["condition"]), {**watched, **usual}


@kernel
def _watch(watch: Watch, steps: Steps, verdicts: Verdicts, start: int) -> int:
    """Go on from step `start`, and stop at one that changes a condition or closes an incident."""
    clock, changed = watch.clock[0], watch.changed
    for step in range(start, len(steps.label)):
        row, is_news = _row(watch.by_stream, steps.stream[step]), False
        if steps.label[step] == PREDICT:
            clock["events"] += 1
            clock["time"], clock["rows"] = verdicts.time[step], max(clock["rows"], row)
            is_news = clock["events"] >= clock["due"]
            for column in range(steps.x.shape[1]):
                changed[column] = on_reading(watch.sensors[row, column], steps.x[step, column])
                is_news |= changed[column]
        elif verdicts.truth[step] != NO_CLASS:
            clock["labels"] += 1
            if clock["labels"] <= _YOUTH:
                continue
            wrong = float(verdicts.wrong[step])
            note_verdict(watch.trails, row, wrong > 0, verdicts.time[step])
            changed[0] = on_mistake(watch.overall[0], wrong)
            changed[1] = on_mistake(watch.by_stream[row], wrong)
            changed[2] = on_mistake(watch.by_class[verdicts.truth[step]], wrong)
            is_news = changed[0] or changed[1] or changed[2]
        if is_news:
            return step
    return len(steps.label)


@kernel
def _row(by_stream: Array, stream: int) -> int:
    return stream + 1 if stream + 1 < len(by_stream) else _TOGETHER
