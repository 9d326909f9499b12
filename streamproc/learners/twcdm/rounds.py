"""Which streams take part in a round of labels, and their shares of its pool."""

from typing import NamedTuple

import numpy as np

from streamproc.arrays import Float64s, Int32s, Int64s, grown
from streamproc.compiled import kernel

LONGEST_ROUND = 4000


class Round(NamedTuple):
    ended: Int64s
    """How many rounds came before it."""
    labels: Int64s
    size: Int64s
    seats: Int32s
    """The first `size` are those with a full chunk and a label in this round."""
    attended: Int32s
    """By seat: its labels in this round."""
    share: Float64s
    """By seat: its part of the labels in the last round that it attended."""
    share_during: Int64s
    """By seat: the round that followed that one."""

    @classmethod
    def empty(cls) -> "Round":
        return cls(
            ended=np.zeros(1, np.int64),
            labels=np.zeros(1, np.int64),
            size=np.zeros(1, np.int64),
            seats=np.zeros(LONGEST_ROUND, np.int32),
            attended=np.zeros(0, np.int32),
            share=np.zeros(0),
            share_during=np.zeros(0, np.int64),
        )

    def grown(self, seats: int) -> "Round":
        return self._replace(
            attended=grown(self.attended, seats),
            share=grown(self.share, seats),
            share_during=grown(self.share_during, seats),
        )


@kernel
def attend(current: Round, seat: int) -> None:
    if current.attended[seat] == 0:
        current.seats[current.size[0]] = seat
        current.size[0] += 1
    current.attended[seat] += 1


@kernel
def close(current: Round) -> None:
    """Note each stream's share, and start the next round."""
    current.ended[0] += 1
    for seat in current.seats[: current.size[0]]:
        current.share[seat] = current.attended[seat] / current.labels[0]
        current.share_during[seat] = current.ended[0]
        current.attended[seat] = 0
    current.labels[0] = current.size[0] = 0


@kernel
def handicap(current: Round, seat: int) -> float:
    """By how much the other streams outnumber this one in the base model's pool.

    Its tree gets that much weight beyond lambda. Otherwise a slow stream, or one among many, could
    never outvote the base model. It is 0 for the paper's two equal streams.
    """
    share: float = current.share[seat] if current.share_during[seat] == current.ended[0] else 0.0
    return max(1 - 2 * share, 0.0)
