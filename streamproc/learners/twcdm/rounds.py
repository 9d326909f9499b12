"""Which streams take part in a round of labels, and their shares of its pool."""

from typing import Annotated, NamedTuple

from streamproc.arrays import Float64s, Int32s, Int64s
from streamproc.axes import By
from streamproc.compiled import kernel

LONGEST_ROUND = 4000


class Round(NamedTuple):
    ended: Annotated[Int64s, By(1)]
    """How many rounds came before it."""
    labels: Annotated[Int64s, By(1)]
    size: Annotated[Int64s, By(1)]
    seats: Annotated[Int32s, By(LONGEST_ROUND, holds="seat")]
    """The first `size` are those with a full chunk and a label in this round."""
    attended: Annotated[Int32s, By("seat")]
    """Its labels in this round."""
    share: Annotated[Float64s, By("seat")]
    """Its part of the labels in the last round that it attended."""
    share_during: Annotated[Int64s, By("seat")]
    """The round that followed that one."""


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
