"""Watching each feature of each stream, and the mistakes in each stream and class."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Array, Bools, Int64s, State, from_array, to_array
from streamproc.axes import By, Places, Scratch, Sizes, blank, reindexed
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
from streamproc.steps import PREDICT, Kept, Shape, Stateful, Steps

MOST_SENSORS = 2**16
MOST_STREAMS = 4096
"""The first streams are watched one by one, as far as these bounds allow, and the rest as one."""
_WINDOW = 24 * READINGS.block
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
    sensors: Annotated[Array, By("row", "column", dtype=SENSOR)]
    by_stream: Annotated[Array, By("row", dtype=LEVEL)]
    """Of mistakes, like the next two."""
    by_class: Annotated[Array, By("label", dtype=LEVEL)]
    overall: Annotated[Array, By(1, dtype=LEVEL)]
    trails: Trails
    changed: Annotated[Bools, Scratch("change")]
    """Whose condition the last step changed: by column, or for the three kinds of `LEVEL`."""
    clock: Annotated[Array, By(1, dtype=_CLOCK)]


class Drift(Stateful[Watch]):
    def __init__(self) -> None:
        self.arrays = blank(Watch)
        self.arrays.clock["due"] = NEVER
        self.incidents = Incidents()
        self.labels = 0
        """How many names of labels to make room for."""

    def sizes(self, shape: Shape) -> Sizes:
        rows = 1 + min(shape.streams, MOST_STREAMS, MOST_SENSORS // max(shape.width, 1))
        return shape.sizes | {"row": rows, "label": self.labels, "change": max(shape.width, 3)}

    def places(self, kept: Kept) -> Places:
        rows = np.append(_TOGETHER, 1 + kept.streams[:MOST_STREAMS])
        return kept.places(self.shape) | {"row": rows}

    def narrow(self, kept: Kept) -> None:
        if kept.places(self.shape).keys() & {"column", "stream"}:
            # Incidents know detectors by number. Left to stand, their causes would never clear.
            self.incidents.release(int(self.arrays.clock["events"][0]) + _WINDOW)
            self.arrays.clock["due"] = self.incidents.due
        self.arrays.clock["rows"] = np.minimum(self.arrays.clock["rows"], len(kept.streams))
        super().narrow(kept)

    def keep_labels(self, kept: Int64s) -> None:
        self.arrays, self.labels = reindexed(self.arrays, {"label": kept}), len(kept)

    def run(self, steps: Steps, verdicts: Verdicts, names: Naming) -> list[Record]:
        """The incidents' news."""
        records: list[Record] = []
        step = -1
        while (step := _watch(self.arrays, steps, verdicts, step + 1)) < len(steps.label):
            events, time, rows, *_ = self.arrays.clock[0].tolist()
            window = _WINDOW * max(rows, 1)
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

    def restore(self, state: Mapping[str, Array], shape: Shape) -> None:
        super().restore(state, shape)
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
