"""An evaluation's figures as tables of text, for the terminal and for the report."""

import re
from typing import NamedTuple

from streamproc.evaluation.offline import Evaluation
from streamproc.evaluation.scores import Scores
from streamproc.files.kinds import Kind


class Grid(NamedTuple):
    head: list[str]
    rows: list[list[str]]


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def shown(name: str) -> str:
    """A class's name, with escapes if it could move a cursor or turn the text around it."""
    return name if name.isprintable() else repr(name)


def natural(name: str) -> str:
    """A key that sorts class 2 before class 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def setting(evaluation: Evaluation) -> list[str]:
    """What was read, and how its labels were released."""
    recording, options = evaluation.recording, evaluation.recording.options
    kinds = list(recording.features.values())
    text = f" ({kinds.count(Kind.CATEGORY):,} of text)" if Kind.CATEGORY in kinds else ""
    streams = f", {counted(len(recording.streams), 'stream')}" if recording.streams else ""
    late = "at their own times" if options.time else f"{counted(options.delay_rows, 'row')} late"
    shards = counted(evaluation.trials[0].shards, "shard")
    return [
        f"{counted(recording.rows, 'row')}, {counted(len(kinds), 'feature')}{text}{streams}, "
        f"{counted(len(recording.classes), 'class', 'classes')} in column {recording.label!r}.",
        f"{evaluation.trials[0].scores.events:,} scored after a warm-up of {options.warmup:,}, "
        f"with labels {late}, on {counted(options.partition_count, 'partition')} and {shards}.",
    ]


def overall(evaluation: Evaluation) -> Grid:
    """A row for each model, then for each baseline."""

    def row(name: str, scores: Scores, cost: str = "-") -> list[str]:
        shares = scores.accuracy, scores.balanced_accuracy, scores.macro_f1
        return [name, *map(percent, (*shares, scores.calibration_error)), cost]

    rows = [row(each.model, each.scores, f"{each.cpu_us:.1f}") for each in evaluation.trials]
    rows += [row(name, scores) for name, scores in evaluation.baselines.by_name().items()]
    head = ["Model", "Accuracy", "Balanced accuracy", "Macro F1", "Calibration error"]
    return Grid([*head, "CPU µs an event"], rows)


def by_class(evaluation: Evaluation) -> Grid:
    """A row for each class, with each model's recall and precision."""
    trials, classes = evaluation.trials, evaluation.recording.classes
    head = [f"{trial.model} {figure}" for trial in trials for figure in ("recall", "precision")]
    models = [trial.scores.by_class(classes) for trial in trials]
    rows = [
        [shown(name), f"{models[0][name].events:,}"]
        + [percent(share) for each in models for share in (each[name].recall, each[name].precision)]
        for name in sorted(classes, key=natural)
    ]
    return Grid(["Class", "Rows", *head], rows)
