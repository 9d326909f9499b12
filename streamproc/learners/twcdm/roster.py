"""Which streams are active, and which hold one of the seats that bound the state.

A seat is a stream's chunk and tree. Time is counted in labels, over all streams.
"""

from typing import NamedTuple

import numpy as np

from streamproc.arrays import Float64s, Int32s, Int64s, grown, roomy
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
    now: Int64s
    heard: Int64s
    """How many streams had a label in this epoch, and in the last."""
    last: Int64s
    """By stream: when its last label came, or 0."""
    gap: Float64s
    """By stream: the running mean of the time between its labels, or 0 before the second."""
    seat: Int32s
    holder: Int32s
    """By seat: its stream."""
    offers: Int64s
    """How many times a stream has asked for a seat. The seats are offered in turn."""

    @classmethod
    def empty(cls, seats: int) -> "Roster":
        return cls(
            seats=seats,
            now=np.zeros(1, np.int64),
            heard=np.zeros(2, np.int64),
            last=np.zeros(0, np.int64),
            gap=np.zeros(0),
            seat=np.zeros(0, np.int32),
            holder=np.zeros(0, np.int32),
            offers=np.zeros(1, np.int64),
        )

    def grown(self, streams: int, seats: int) -> "Roster":
        """With room for `streams`, and at most `seats`. The holders of the others lose them."""
        streams, seats = roomy(streams, len(self.seat)), min(seats, self.seats)
        seat = np.where(self.seat < seats, self.seat, NO_SEAT) if seats < self.seats else self.seat
        return self._replace(
            seats=seats,
            last=grown(self.last, streams),
            gap=grown(self.gap, streams),
            seat=grown(seat, streams, fill=NO_SEAT),
            holder=grown(self.holder, min(streams, seats))[:seats],
        )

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
