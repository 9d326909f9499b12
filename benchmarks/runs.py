"""Our models' results through `streamproc.evaluate`, each measured once however many tables ask."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import numpy as np

from benchmarks import streams, twcdm
from streamproc.config import Settings
from streamproc.evaluation.frames import Result, evaluate


class Outcome(NamedTuple):
    """In percent, as a mean over seeds."""

    accuracy: float
    balanced_accuracy: float
    calibration_error: float
    hits: np.ndarray
    """By scored row."""

    @classmethod
    def of(cls, results: Iterable[Result]) -> "Outcome":
        each = [(r.accuracy, r.balanced_accuracy, r.calibration_error, _hits(r)) for r in results]
        return cls(*(100 * np.mean(figure, axis=0) for figure in zip(*each, strict=True)))


class Runs(NamedTuple):
    data: Path
    seeds: int

    def stream(
        self, name: str, model: str, delay: int = streams.DELAY, balance: bool = False, **options
    ) -> Outcome:
        return _on_stream(self, name, model, delay, balance, **options)

    def task(self, task: twcdm.Task, model: str = "twcdm", **options: object) -> float:
        """Accuracy on two streams. `twcdm` draws nothing at random, so it needs one seed."""
        return _on_task(task, model, 1 if model == "twcdm" else self.seeds, **options)


@cache
def _on_stream(runs: Runs, name: str, model: str, delay: int, balance: bool, **options) -> Outcome:
    file = streams.path(runs.data, name)
    settings = Settings(model=model, models={model: options}, balance=balance)
    return Outcome.of(
        evaluate(file, settings=settings, seed=seed, warmup=streams.WARMUP, delay=delay)
        for seed in range(runs.seeds)
    )


@cache
def _on_task(task: twcdm.Task, model: str, seeds: int, **options: object) -> float:
    return mean(100 * twcdm.run(task, model, seed, **options).accuracy for seed in range(seeds))


def _hits(result: Result) -> np.ndarray:
    return (np.array(result.predictions) == np.array(result.labels))[result.scored]
