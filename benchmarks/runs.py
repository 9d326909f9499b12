"""Our models' results through `streamproc.evaluate`, each measured once however many tables ask."""

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import streams, twcdm
from streamproc import learners
from streamproc.config import Settings
from streamproc.evaluation.frames import Result, evaluate

CACHE = streams.CACHE / "accuracy"
_LEARNERS = Path(learners.__file__).parent


class Outcome(NamedTuple):
    """In percent, as a mean over seeds."""

    accuracy: float
    balanced_accuracy: float
    calibration_error: float
    hits: np.ndarray
    """By scored row."""
    spread: float = 0.0
    """The standard deviation of the seeds' accuracies."""

    @classmethod
    def of(cls, results: Iterable[Result]) -> "Outcome":
        each = [(r.accuracy, r.balanced_accuracy, r.calibration_error, _hits(r)) for r in results]
        figures = [100 * np.array(figure) for figure in zip(*each, strict=True)]
        spread = figures[0].std(ddof=1) if len(each) > 1 else 0.0
        return cls(*(figure.mean(axis=0) for figure in figures), spread)


@dataclass(frozen=True)
class Runs:
    """With `reuse`, an earlier command's result stands if its learner and data are unchanged."""

    data: Path
    seeds: int
    reuse: bool = False
    _measured: set[Path] = field(default_factory=set)

    def stream(
        self, name: str, model: str, delay: int = streams.DELAY, balance: bool = False, **options
    ) -> Outcome:
        file = streams.path(self.data, name)
        settings = Settings(model=model, models={model: options}, balance=balance)
        protocol = {"warmup": streams.WARMUP, "delay": delay}
        return self._outcome(
            model,
            [file],
            (protocol, balance, options),
            lambda seed: evaluate(file, settings=settings, seed=seed, **protocol),
        )

    def task(self, task: twcdm.Task, model: str = "twcdm", delay: int = 0, **options) -> float:
        """Accuracy on two streams."""
        return self._outcome(
            model,
            task.files,
            (twcdm.WARMUP, delay, task.chunk, options),
            lambda seed: twcdm.run(task, model, seed, delay, **options),
        ).accuracy

    def _outcome(
        self, model: str, files: Sequence[Path], setup: object, run: Callable[[int], Result]
    ) -> Outcome:
        seeds = 1 if model == "twcdm" else self.seeds  # It draws nothing at random.
        key = repr((fingerprint(model), [_digest(file) for file in files], setup, seeds))
        saved = CACHE / model / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.npz"
        if saved not in self._measured and not (self.reuse and saved.exists()):
            streams.save(saved, Outcome.of(map(run, range(seeds))))
            self._measured.add(saved)
        return streams.restore(saved, Outcome)


@cache
def fingerprint(model: str) -> str:
    """A digest of a learner's source, and of all that it imports from `streamproc.learners`."""
    recipe = learners.BUILT_IN[model]
    files: set[Path] = set()
    unread = [recipe.path, "streamproc.learners.balance"]
    while unread:
        for part in re.findall(r"streamproc\.learners\.(\w+)", unread.pop()):
            new = {*_LEARNERS.glob(f"{part}.py"), *_LEARNERS.glob(f"{part}/**/*.py")} - files
            files |= new
            unread += [file.read_text("utf-8") for file in new]
    return repr((recipe, [_digest(file) for file in sorted(files)]))


@cache
def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _hits(result: Result) -> np.ndarray:
    return (np.array(result.predictions) == np.array(result.labels))[result.scored]
