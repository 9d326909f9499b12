"""What a pipeline keeps about how it is doing: its scores, and the drift that it has seen."""

from collections.abc import Mapping, Sequence

import numpy as np

from streamproc.arrays import Array, Float32s, Int32s, Int64s, State, prefixed, section
from streamproc.join import Join
from streamproc.join.tables import Joined
from streamproc.monitoring.drift import Drift, Naming
from streamproc.monitoring.incidents import Record
from streamproc.monitoring.report import OTHER_CLASSES, Report
from streamproc.monitoring.scores import Scores
from streamproc.monitoring.scoring import FIRST_MODEL, OVERALL, RECENT, Said
from streamproc.records.predictions import NO_CLASS
from streamproc.steps import PREDICT, Kept, Shape


class Monitor:
    def __init__(self) -> None:
        self.scores = Scores()
        self.drift = Drift()

    def grow(
        self,
        shape: Shape,
        names: Naming,
        learned: Sequence[str],
        models: Sequence[str],
        running: Sequence[str],
    ) -> None:
        """`learned` are the classes as the models number them; `models` all that have ever run."""
        self._names = names
        self._running = {name: FIRST_MODEL + models.index(name) for name in running}
        self._predictors = np.array([*self._running.values()], np.int64)
        codes = {name: code for code, name in enumerate(names.classes)}
        self._codes = np.array([*map(codes.get, [*learned, OTHER_CLASSES]), NO_CLASS], np.int32)
        self._reserve(len(names.classes), len(models))
        self.scores.grow(shape)
        self.drift.grow(shape)

    def narrow(self, kept: Kept, labels: Int64s) -> None:
        """`labels` are the vocabulary's that stay. `grow` must follow."""
        self.scores.keep_labels(labels, int(self._codes[-2]))
        self.drift.keep_labels(labels)
        self.scores.narrow(kept)
        self.drift.narrow(kept)

    def footprint(self, shape: Shape) -> int:
        return self.scores.footprint(shape) + self.drift.footprint(shape)

    def run(
        self, joined: Joined, times: Int64s, labels: Sequence[Int32s], probabilities: Float32s
    ) -> list[Record]:
        """Take each running model's `labels` and the published one's `probabilities`.

        Return the incidents' news. `times` are those of the batch's events.
        """
        times = times[joined.event[joined.steps.label == PREDICT]]
        said = Said(np.array(labels), probabilities, times, self._predictors, self._codes)
        verdicts = self.scores.run(joined.steps, joined.delay, joined.is_correction, said)
        return self.drift.run(joined.steps, verdicts, self._names)

    def forget_classes(self) -> None:
        self.scores.forget_classes()
        self.drift.forget_classes()

    def forget_events(self) -> None:
        self.scores, self.drift = self.scores.emptied(), Drift()

    def report(self, join: Join) -> Report:
        scores, incidents = self.scores, self.drift.incidents
        return Report(
            counts=join.counts() | {"events_waiting": join.waiting},
            overall=scores.by_predictor(OVERALL, self._names.classes, self._running),
            recent=scores.by_predictor(RECENT, self._names.classes, self._running),
            estimates=scores.estimates(join.waiting_slots()),
            label_delay=scores.label_delay(),
            conditions=self.drift.conditions(),
            incidents=incidents.opened,
            open_incidents=[incident.describe() for incident in incidents.open],
        )

    def state(self) -> State:
        return prefixed("scores", self.scores.state()) | prefixed("drift", self.drift.state())

    def restore(self, state: Mapping[str, Array], shape: Shape, models: int) -> None:
        self._reserve(len(state["drift.by_class"]), models)
        self.scores.restore(section("scores", state), shape)
        self.drift.restore(section("drift", state), shape)

    def _reserve(self, labels: int, models: int) -> None:
        self.scores.labels, self.scores.models, self.drift.labels = labels, models, labels
