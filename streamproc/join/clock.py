"""The join's clock: a running median of the events' timestamps, which never goes back.

A median, so that a device whose clock is years off does not expire every waiting event.
"""

from typing import Annotated, NamedTuple

from streamproc.arrays import Int64s
from streamproc.axes import By
from streamproc.compiled import kernel

WINDOW = 31
_QUORUM = 3


class Clock(NamedTuple):
    recent: Annotated[Int64s, By(WINDOW)]
    """The last `WINDOW` timestamps, as a ring."""
    ordered: Annotated[Int64s, By(WINDOW)]
    """The same ones, sorted."""
    ticks: Annotated[Int64s, By(1)]
    now: Annotated[Int64s, By(1)]


@kernel
def tick(clock: Clock, time: int) -> None:
    ticks, ordered = clock.ticks[0], clock.ordered
    size = min(ticks + 1, WINDOW)
    place = size - 1
    if ticks >= WINDOW:
        place = 0
        while ordered[place] != clock.recent[ticks % WINDOW]:
            place += 1
    while place + 1 < size and ordered[place + 1] < time:
        ordered[place] = ordered[place + 1]
        place += 1
    while place > 0 and ordered[place - 1] > time:
        ordered[place] = ordered[place - 1]
        place -= 1
    ordered[place] = time
    clock.recent[ticks % WINDOW] = time
    clock.ticks[0] += 1
    if size >= _QUORUM:
        clock.now[0] = max(clock.now[0], ordered[(size - 1) // 2])
