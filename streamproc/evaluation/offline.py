"""Running models over a recording, in one pass, beside the baselines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamproc.config import Settings
from streamproc.evaluation.baselines import BaselineScores
from streamproc.evaluation.scores import ClassScores
from streamproc.evaluation.trial import Predicted, Trial
from streamproc.files.recording import Recording
from streamproc.files.rows import Labelled
from streamproc.records.batch import ABSENT
from streamproc.records.leaks import giveaways
from streamproc.records.values import quoted
from streamproc.warming import warm_up

_SHARDS_COMPARED = (1, 4, 12)
_LEAKS_NAMED = 5
_NOTICES_SHOWN = 20


@dataclass(frozen=True)
class Figures:
    """How one model did, as `evaluate --json` prints it. A figure that is undefined is `None`."""

    model: str
    rows: int
    features: int
    events: int
    """The rows that were scored."""
    accuracy: float | None
    balanced_accuracy: float | None
    macro_f1: float | None
    calibration_error: float | None
    majority_accuracy: float | None
    last_label_accuracy: float | None
    cpu_us_per_event: float
    classes: dict[str, ClassScores]


class Evaluation:
    """With `what_if`, each model also runs with no delay, and on other numbers of shards."""

    def __init__(
        self,
        recording: Recording,
        settings: Settings,
        models: Sequence[str] = (),
        *,
        what_if: bool = False,
    ) -> None:
        options = recording.options
        self.recording = recording
        self.settings = settings
        self.baselines = BaselineScores(options)
        names = dict.fromkeys(models or [settings.model])
        self.trials = [Trial(name, settings, options) for name in names]
        self._leaks: list[str] = []
        self.undelayed: dict[str, Trial] = {}
        self.sharded: dict[str, dict[int, Trial]] = {}
        for trial in self.trials if what_if else ():
            self.undelayed[trial.model] = _undelayed(trial)
            counts = sorted({*_SHARDS_COMPARED, trial.shards})
            self.sharded[trial.model] = {count: _sharded(trial, count) for count in counts}

    def run(self) -> Iterator[Predicted]:
        """Read the recording to its end, giving the first model's predictions on the way."""
        varied = [each for trials in self.sharded.values() for each in trials.values()]
        first, *others = dict.fromkeys([*self.trials, *self.undelayed.values(), *varied])
        for rows in self.recording:
            if not first.rows:
                # Not before: a file that cannot be read is refused without waiting for this.
                for trial in self.trials:
                    warm_up(trial.settings)
                self._leaks = _leaks(rows)
            self.baselines.feed(rows)
            for trial in others:
                trial.feed(rows)
            yield first.feed(rows)
        for trial in self.trials:
            trial.finish()

    def figures(self) -> list[Figures]:
        return [self._figures(trial) for trial in self.trials]

    def notes(self) -> list[str]:
        notes = self.recording.notes()
        if not self.recording.features:
            notes.append("no column is a feature, so the models have nothing to go by")
        notes += [
            f"the label follows from {quoted(name)} alone. If that is only known once the outcome "
            "is, --ignore it"
            for name in self._leaks[:_LEAKS_NAMED]
        ]
        notices = [*dict.fromkeys(notice for trial in self.trials for notice in trial.notices)]
        notes += notices[:_NOTICES_SHOWN]
        if unshown := len(notices[_NOTICES_SHOWN:]):
            notes.append(f"and {unshown:,} more that a worker would log")
        first = self.trials[0]
        if (partitions := first.options.partition_count) < first.shards:
            notes.append(
                f"only {partitions:,} of the {first.shards:,} shards get rows, since a partition "
                "has one shard. Raise --partitions"
            )
        if self.recording.options.time and first.labels_after_the_end > first.labels_in_time:
            notes.append(
                f"{first.labels_after_the_end:,} labels come after the last row, too late to be "
                f"learned, and {first.labels_in_time:,} before it. Check --time and --label-time"
            )
        if not first.scores.events:
            notes.append(
                f"no row was scored: none with a label comes after the first "
                f"{self.recording.options.warmup:,}. Lower --warmup, and --delay with it"
            )
        elif self.recording.rows <= (wait := self._first_delayed_label()):
            notes.append(
                f"only the warm-up's labels came in time to be used: the next is due after row "
                f"{wait:,}. For so short a recording, lower --delay"
            )
        return notes

    def _first_delayed_label(self) -> int:
        options = self.recording.options
        return 0 if options.time else options.warmup + options.delay_rows

    def _figures(self, trial: Trial) -> Figures:
        scores = trial.scores
        return Figures(
            model=trial.model,
            rows=trial.rows,
            features=len(self.recording.features),
            events=scores.events,
            accuracy=scores.accuracy,
            balanced_accuracy=scores.balanced_accuracy,
            macro_f1=scores.macro_f1,
            calibration_error=scores.calibration_error,
            majority_accuracy=self.baselines.majority.accuracy,
            last_label_accuracy=self.baselines.last_label.accuracy,
            cpu_us_per_event=trial.cpu_us,
            classes=scores.by_class(self.recording.classes),
        )


def _leaks(rows: Labelled) -> list[str]:
    rows = rows.take(rows.labels.codes != ABSENT)
    columns = dict(zip(rows.fields, rows.numbers.T, strict=True))
    for name, (codes, _) in rows.texts.items():
        columns[name] = np.where(codes == ABSENT, columns[name], codes)
    return giveaways(columns.items(), rows.labels.codes) or []


def _undelayed(trial: Trial) -> Trial:
    options = replace(trial.options, delay=0, time=None, label_time=None)
    return trial if options == trial.options else Trial(trial.model, trial.settings, options)


def _sharded(trial: Trial, shards: int) -> Trial:
    """With more partitions too, if a shard would have none."""
    if shards == trial.shards:
        return trial
    options = replace(trial.options, partitions=max(trial.options.partition_count, shards))
    return Trial(trial.model, trial.settings.model_copy(update={"shards": shards}), options)
