"""Where a stream's mistakes part from the other streams': TW-CDM's drift region, for any model.

The paper warps accuracies since the start of a chunk. These curves are of the mistakes in a moving
window, which places the start better, less each stream's usual rate, since some are harder.
"""

from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Array, Bools, Float64s, Int64s
from streamproc.axes import By, blank
from streamproc.compiled import kernel
from streamproc.learners.twcdm.warping import Warping, drift_region

LABELS = 512
"""A fall takes about half as many to prove, so these reach back before it began."""
_LABELS_A_TIME = 16
_WINDOW = 64
_LEAST_EXCESS = 0.1
"""How much higher the rate of mistakes must be in the region than the others' is."""
_MOST_OTHERS = 32


class Trails(NamedTuple):
    """By watched stream: rings of its last `LABELS` labels."""

    labels: Annotated[Int64s, By("row")]
    """How many there have been."""
    wrong: Annotated[Bools, By("row", LABELS)]
    times: Annotated[Int64s, By("row", LABELS // _LABELS_A_TIME)]
    """The event's timestamp, for the first of every `_LABELS_A_TIME`."""

    def region(self, row: int, usual: Float64s) -> dict[str, float] | None:
        """`usual` is each row's rate of mistakes. Streams that fall together have no region."""
        full = np.flatnonzero(self.labels >= LABELS)
        others = full[full != row][:_MOST_OTHERS]
        if not len(others):
            return None
        own = self._in_order(row) - usual[row]
        reference = np.mean([self._in_order(other) - usual[other] for other in others], axis=0)
        run = max(_warped_runs(own, reference), key=lambda run: own[run].sum())
        if len(run) < _WINDOW or (own - reference)[run].mean() < _LEAST_EXCESS:
            return None
        # The newest labels have overwritten the time of the very oldest.
        places = self.labels[row] + np.maximum(run[[0, -1]], _LABELS_A_TIME)
        start, end = sorted(self.times[row, places % LABELS // _LABELS_A_TIME].tolist())
        accuracy = round(1 - float(self._in_order(row)[run].mean()), 3)
        return {"from": start, "to": end, "labels": len(run), "accuracy": accuracy}

    def _in_order(self, row: int) -> Bools:
        return np.asarray(np.roll(self.wrong[row], -self.labels[row]))


@kernel
def note_verdict(trails: Trails, row: int, wrong: bool, time: int) -> None:
    place = trails.labels[row] % LABELS
    trails.wrong[row, place] = wrong
    if place % _LABELS_A_TIME == 0:
        trails.times[row, place // _LABELS_A_TIME] = time
    trails.labels[row] += 1


def warm_up() -> None:
    """Compile the warping, which is otherwise first needed in the middle of an incident."""
    _warped_runs(np.zeros(2), np.zeros(2))


def _warped_runs(own: Float64s, other: Float64s) -> list[Array]:
    """The unbroken stretches of the region."""
    points = np.empty(len(own), np.int32)
    sums = [np.convolve(each, np.ones(_WINDOW))[: len(own)] for each in (own, other)]
    curves = np.array(sums, np.float32)
    size = drift_region(blank(Warping, {"point": len(own)}), curves[0], curves[1], points)
    points = points[:size][::-1]
    return np.split(points, np.flatnonzero(np.diff(points) > 1) + 1)
