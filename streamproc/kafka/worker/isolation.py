"""Finding the records that make a pipeline raise, so that the rest can go on."""

import traceback
from dataclasses import dataclass, field

import numpy as np

from streamproc import snapshot
from streamproc.arrays import Bools, copied
from streamproc.errors import StreamprocError
from streamproc.kafka.topology import Source
from streamproc.pipeline import Pipeline
from streamproc.records.batch import Batch

MOST_STRIKES = 20
_RECORDS_TO_FORGIVE_A_STRIKE = 100
_STEPS = 128


class Failed(Exception):
    """The pipeline raised partway through a batch, so it must be recovered."""


@dataclass
class Suspicion:
    """What is known of a shard's failures. It outlives the shard's recoveries."""

    until: dict[Source, int] = field(default_factory=dict)
    """The end of the batch that failed. Until there, batches are tried on a copy first."""
    strikes: float = 0

    def covers(self, positions: dict[Source, int]) -> bool:
        return any(positions.get(source, 0) < end for source, end in self.until.items())

    def forgive(self, records: int) -> None:
        self.strikes = max(0, self.strikes - records / _RECORDS_TO_FORGIVE_A_STRIKE)

    def strike(self, error: Exception) -> None:
        self.strikes += 1
        if self.strikes > MOST_STRIKES or isinstance(error, MemoryError):
            raise StreamprocError(
                f"the pipeline keeps failing, so the fault is not in the records: {_name(error)}. "
                "Fix or change the model, and start the worker again"
            ) from error

    def culprits(self, pipeline: Pipeline, batch: Batch) -> dict[int, str]:
        """The cause for each record that must be left out.

        Each trial takes a new copy of the pipeline up to the stretch that is known to fail, and
        then through it in smaller steps. So there is never more than one copy.
        """
        found: dict[int, str] = {}
        size = len(batch.is_label)
        good, start, stop = np.ones(size, np.bool_), 0, size
        while start < size:
            step = -(-(stop - start) // _STEPS)
            reached, error = _trial(pipeline, batch, good, range(start, stop, step))
            self.forgive(reached - start)
            if error is None:
                start, stop = stop, size
            elif step > 1:
                start, stop = reached, min(reached + step, stop)
            else:
                self.strike(error)
                found[reached], good[reached] = f"the pipeline failed on it: {_name(error)}", False
                start, stop = reached + 1, size
        return found


def _trial(
    pipeline: Pipeline, batch: Batch, good: Bools, steps: range
) -> tuple[int, Exception | None]:
    """Where the first step that fails on a copy begins, and its error; or else where they end."""
    trial, start = snapshot.restored(copied(pipeline.state())), steps.start
    try:
        trial.process(batch.take(np.flatnonzero(good[:start])))
        for start in steps:
            trial.process(batch.take(slice(start, min(start + steps.step, steps.stop))))
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # They hold the copy.
        del trial
        return start, error
    return steps.stop, None


def _name(error: Exception) -> str:
    """An error's text may quote a payload, which no log may hold."""
    return str(error) if isinstance(error, StreamprocError) else type(error).__name__
