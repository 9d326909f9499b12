"""Which events go on waiting when too many do.

Those that are older than labels are seen to take go first, but a sample of them stays, which shows
when labels begin to take longer. If the others do not fit either, an even sample of them stays:
dropping the oldest would drop each just before its label comes. Ages are counted in events.
"""

import math
from typing import Annotated, NamedTuple

from streamproc.arrays import Float64s, Int64s
from streamproc.axes import By, Scratch
from streamproc.compiled import kernel

DUE, OVERDUE = 0, 1
_BINS_AN_OCTAVE = 16
_OCTAVES = 40
_AGES, _RANKS = _OCTAVES * _BINS_AN_OCTAVE, 2 * _OCTAVES * _BINS_AN_OCTAVE
_IN_TIME = 0.999
"""The share of labels that the usual wait covers."""
_SLACK, _OVERDUE_SHARE = 1 / 16, 1 / 16
"""Of the places: those that a thinning frees, and those that overdue events may always have."""
_FADING = 1 - 1 / 64
_GOLDEN_RATIO = 0.6180339887498949


class Thinning(NamedTuple):
    ages: Annotated[Float64s, By(_AGES)]
    """A histogram of the ages at which labels came, as if no event had been dropped."""
    usual_wait: Annotated[Float64s, By(1, fill=math.inf)]
    """This and the next are as of the last thinning."""
    cutoff: Annotated[Int64s, By(2, fill=_RANKS)]
    """For events that are `DUE` and `OVERDUE`: the rank from which they are dropped."""
    ranks: Annotated[Int64s, Scratch(2, _RANKS)]


@kernel
def note_age(thinning: Thinning, age: int) -> None:
    """A label came for an event of this age. It also stands for those that were dropped."""
    is_overdue = age > thinning.usual_wait[0]
    cutoff, weight = thinning.cutoff[int(is_overdue)], 1.0
    if cutoff < _RANKS:
        least_dropped = 2.0 ** (cutoff / _BINS_AN_OCTAVE - _OCTAVES)
        weight = min(max((age if is_overdue else 1) / least_dropped, 1.0), 1e9)
    thinning.ages[min(int(math.log2(age + 1) * _BINS_AN_OCTAVE), _AGES - 1)] += weight


@kernel
def begin(thinning: Thinning) -> None:
    """Next, `tally` every waiting event, then `set_cutoffs`, then ask which `is_dropped`."""
    ages = thinning.ages
    for place in range(_AGES):
        ages[place] = ages[place] * _FADING if ages[place] > 1e-100 else 0.0
    thinning.usual_wait[0] = usual_wait(thinning)
    thinning.ranks[:] = 0


@kernel
def usual_wait(thinning: Thinning) -> float:
    total, place, covered = thinning.ages.sum(), 0, 0.0
    while covered < _IN_TIME * total:
        covered += thinning.ages[place]
        place += 1
    return float(2.0 ** ((place + 1) / _BINS_AN_OCTAVE)) if total else math.inf


@kernel
def tally(thinning: Thinning, arrival: int, age: int) -> None:
    kind, rank = _rank(thinning, arrival, age)
    thinning.ranks[kind, rank] += 1


@kernel
def set_cutoffs(thinning: Thinning, places: int) -> None:
    room = places - int(places * _SLACK)
    reserved = min(thinning.ranks[OVERDUE].sum(), int(places * _OVERDUE_SHARE))
    room -= _cut(thinning, DUE, room - reserved)
    _cut(thinning, OVERDUE, room)


@kernel
def is_dropped(thinning: Thinning, arrival: int, age: int) -> bool:
    kind, rank = _rank(thinning, arrival, age)
    return bool(rank >= thinning.cutoff[kind])


@kernel
def _cut(thinning: Thinning, kind: int, room: int) -> int:
    """Keep the lowest ranks that fit, and count their events."""
    rank = kept = 0
    while rank < _RANKS and kept + thinning.ranks[kind, rank] <= room:
        kept += thinning.ranks[kind, rank]
        rank += 1
    thinning.cutoff[kind] = rank
    return kept


@kernel
def _rank(thinning: Thinning, arrival: int, age: int) -> tuple[int, int]:
    """An overdue event's chance to stay falls as one over its age."""
    is_overdue = age > thinning.usual_wait[0]
    # Multiples of the golden ratio spread evenly, and fall in step with no cycle of devices.
    draw = (arrival % 2**32 + 1) * _GOLDEN_RATIO % 1 * (age if is_overdue else 1)
    rank = (math.log2(draw + 2.0**-_OCTAVES) + _OCTAVES) * _BINS_AN_OCTAVE
    return int(is_overdue), min(int(rank), _RANKS - 1)
