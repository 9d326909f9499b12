"""`evaluate` for Python: on data frames or files, with every prediction kept in memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from streamproc.arrays import Bools, Float32s, grown
from streamproc.config import Settings
from streamproc.errors import StreamprocError, unknown
from streamproc.evaluation.offline import Evaluation, Figures
from streamproc.evaluation.report import page
from streamproc.files.chunks import Source
from streamproc.files.frame import Frame
from streamproc.files.options import DataOptions
from streamproc.files.recording import Recording
from streamproc.files.source import File
from streamproc.records.batch import Coded
from streamproc.validation import validated

_WHOLE = ("warmup", "delay", "partitions", "header")


@dataclass(frozen=True)
class Result(Figures):
    """A model's figures, and what it predicted for each row, warm-up included."""

    notes: list[str]
    """What was skipped, or read in a way that may not have been meant."""
    labels: list[str | None] = field(repr=False)
    predictions: list[str | None] = field(repr=False)
    probabilities: Float32s = field(repr=False)
    """A column for each of `classes`, in their order."""
    scored: Bools = field(repr=False)


def evaluate(
    data: Any,
    model: str | None = None,
    *,
    balance: bool | None = None,
    seed: int | None = None,
    shards: int | None = None,
    settings: Settings | None = None,
    report: str | Path | None = None,
    **options: Any,
) -> Result:
    """Score a model as `streamproc evaluate` does.

    `data` is a pandas or polars data frame, a path, or a list of these as parallel streams.
    `options` are those of `DataOptions`, such as `label="verdict"` or `delay=200`.
    """
    if not isinstance(model, str | None):
        raise StreamprocError("`model` takes one model's name; call `evaluate` once for each")
    given = {"model": model, "balance": balance, "seed": seed, "shards": shards}
    flags = {name: value for name, value in given.items() if value is not None}
    settings = validated(Settings, dict(settings or Settings()) | flags)
    reading = _data_options(options)
    parts = data if isinstance(data, list | tuple) and data else [data]
    recording = Recording(_sources(parts, settings, reading), settings, reading)
    evaluation = Evaluation(recording, settings, what_if=report is not None)
    predicted = list(evaluation.run())
    if report is not None:
        Path(report).write_bytes(page(evaluation))
    classes = recording.classes
    return Result(
        **vars(evaluation.figures()[0]),
        notes=evaluation.notes(),
        labels=Coded(np.concatenate([part.truth for part in predicted]), classes).texts(),
        predictions=Coded(np.concatenate([part.label for part in predicted]), classes).texts(),
        probabilities=np.vstack([grown(part.probabilities, 0, len(classes)) for part in predicted]),
        scored=np.concatenate([part.scored for part in predicted]),
    )


def _data_options(given: dict[str, Any]) -> DataOptions:
    known = [each.name for each in fields(DataOptions)]
    for name, value in given.items():
        if name in ("predictions", "save"):
            raise StreamprocError(
                f"only the command has --{name}. Here, the result holds every prediction"
            )
        if name not in known:
            raise StreamprocError(unknown("option", name, known))
        if value is None:
            continue
        if name in _WHOLE and not isinstance(value, Integral):
            hint = "; for a span of time, use `time` and `label_time`" if name == "delay" else ""
            raise StreamprocError(f"`{name}` takes a whole number, not {value!r}{hint}")
        # A frame's columns may be named by numbers, and are read under their text.
        if name == "ignore":
            several = isinstance(value, Iterable) and not isinstance(value, str)
            given[name] = list(map(str, value if several else [value]))
        elif name not in _WHOLE:
            given[name] = str(value)
    return DataOptions(**{name: value for name, value in given.items() if value is not None})


def _sources(parts: Sequence[Any], settings: Settings, options: DataOptions) -> list[Source]:
    return [
        File(Path(part), options, settings.features)
        if isinstance(part, str | PathLike)
        else Frame(part, f"frame {number}" if len(parts) > 1 else "the frame")
        for number, part in enumerate(parts, 1)
    ]
