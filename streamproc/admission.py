"""How many new fields or classes a shard takes between two reviews.

Each one widens every waiting event and slows every later one, and a producer's bug can bring
thousands. So only a few are taken at first sight. The rest must be seen again.
"""

from dataclasses import dataclass

import numpy as np

from streamproc.arrays import Array

PROOF = 3
"""Sightings after which a name is no stray."""
ON_SIGHT = 8
CROWD = 50
"""So many sightings passed over are more than the proof of a few real names takes."""
_TURNS, _TURNS_WHEN_YOUNG = 32, 256


@dataclass
class Quota:
    room: int
    """How many fit in memory beside the waiting events."""
    on_sight: int
    """How many of those need no proof."""
    squeezed: int
    """How many more may be taken, with proof, at the expense of waiting events."""
    turns: int
    """How many records may bring some. Each copies the state."""
    passed_over: int = 0
    """Sightings of names that were not taken."""
    taken: int = 0

    @classmethod
    def of(cls, free: int, room: int, squeezed: int, is_young: bool) -> "Quota":
        """With so many `free` below the limit. A young shard is still meeting its names."""
        room = max(min(room, free), 0)
        squeezed = min(squeezed, ON_SIGHT, free - room)
        if is_young:
            return cls(room, max(free // 2, ON_SIGHT), squeezed, _TURNS_WHEN_YOUNG)
        return cls(room, ON_SIGHT, squeezed, _TURNS)

    def reserve(self, taken: int, limit: int) -> None:
        """The first record's names are all taken, and leave so much less below the limit."""
        self.room, self.squeezed = max(min(self.room, limit - taken), 0), 0

    def grant(self, sightings: Array) -> list[int]:
        """Which of one record's new names to take, given how often each has been seen."""
        taken = []
        is_proven = sightings >= PROOF
        hopeful = is_proven | bool(self.on_sight and self.room)
        for index in np.flatnonzero(hopeful).tolist() if self.turns else ():
            if self.room and (is_proven[index] or self.on_sight):
                self.room -= 1
                self.on_sight -= not is_proven[index]
            elif self.squeezed and is_proven[index]:
                self.squeezed -= 1
            elif self.room or self.squeezed:
                continue
            else:
                break
            taken.append(index)
        self.turns -= bool(taken)
        self.taken += len(taken)
        self.passed_over += len(sightings) - len(taken)
        return taken
