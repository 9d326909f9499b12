"""Finding the records that make a pipeline raise, so that the rest can go on."""

from dataclasses import dataclass, field

from streamproc.arrays import State, copied
from streamproc.errors import StreamprocError
from streamproc.kafka.topology import Source
from streamproc.pipeline import Pipeline
from streamproc.records.batch import Batch

MOST_STRIKES = 20
_RECORDS_TO_FORGIVE_A_STRIKE = 100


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
        """The cause for each record that must be left out, by bisection on copies."""
        found: dict[int, str] = {}

        def after(state: State, start: int, stop: int) -> State:
            trial = Pipeline.restored(copied(state))
            try:
                trial.process(batch.take(slice(start, stop)))
            except Exception as error:
                if stop - start <= 1:
                    self.strike(error)
                    found[start] = f"the pipeline failed on it: {_name(error)}"
                    return state
            else:
                self.forgive(stop - start)
                return trial.state()
            del trial
            middle = (start + stop) // 2
            return after(after(state, start, middle), middle, stop)

        after(pipeline.state(), 0, len(batch.is_label))
        return found


def _name(error: Exception) -> str:
    """An error's text may quote a payload, which no log may hold."""
    return str(error) if isinstance(error, StreamprocError) else type(error).__name__
