"""Which streams are active, and which hold one of the seats that bound the state.

A seat is a stream's chunk and tree. Time is counted in labels, over all streams.
"""

from typing import Annotated, NamedTuple

from streamproc.arrays import Float64s, Int32s, Int64s
from streamproc.axes import By
from streamproc.compiled import kernel

NO_SEAT = -1

EPOCH = 4000
"""A stream is active if it had a label in this run of labels, or the one before."""

# A seat changes hands only when its holder has been silent for this many of the newcomer's usual
# gaps. If the least recent lost it, streams that outnumber the seats would never fill a chunk.
_PATIENCE = 32


class Roster(NamedTuple):
    seats: int
    """The bound on seats."""
    now: Annotated[Int64s, By(1)]
    heard: Annotated[Int64s, By(2)]
    """How many streams had a label in this epoch, and in the last."""
    last: Annotated[Int64s, By("stream")]
    """When its last label came, or 0."""
    gap: Annotated[Float64s, By("stream")]
    """The running mean of the time between its labels, or 0 before the second."""
    seat: Annotated[Int32s, By("stream", fill=NO_SEAT, holds="seat")]
    holder: Annotated[Int32s, By("seat", holds="stream")]
    """Its stream."""
    offers: Annotated[Int64s, By(1)]
    """How many times a stream has asked for a seat. The seats are offered in turn."""

    @property
    def streams(self) -> int:
        """How many are active."""
        return int(self.heard.max())

    @property
    def taken(self) -> int:
        return min(int(self.offers[0]), self.seats)


@kernel
def active(roster: Roster) -> int:
    streams: int = max(roster.heard[0], roster.heard[1])
    return streams


@kernel
def hear(roster: Roster, stream: int) -> None:
    """Note a label of `stream`."""
    into_epoch = roster.now[0] % EPOCH
    if into_epoch == 0:
        roster.heard[0], roster.heard[1] = 0, roster.heard[0]
    roster.heard[0] += roster.last[stream] <= roster.now[0] - into_epoch
    roster.now[0] += 1
    if roster.last[stream]:
        gap, usual = roster.now[0] - roster.last[stream], roster.gap[stream]
        roster.gap[stream] = usual + (gap - usual) / 8 if usual else gap
    roster.last[stream] = roster.now[0]


@kernel
def take_seat(roster: Roster, stream: int) -> bool:
    """Offer the next seat to a stream that has none, and say whether it got it."""
    seat, taken = roster.offers[0] % roster.seats, roster.offers[0] >= roster.seats
    roster.offers[0] += 1
    if taken:
        holder = roster.holder[seat]
        if not 0 < _PATIENCE * roster.gap[stream] < roster.now[0] - roster.last[holder]:
            return False
        roster.seat[holder] = NO_SEAT
    roster.seat[stream], roster.holder[seat] = seat, stream
    return True
