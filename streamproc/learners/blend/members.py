"""The members. Each has the `sizes` and `places` of its own axes, and can `vote` on a page."""

from typing import NamedTuple

from streamproc.axes import blank
from streamproc.learners.blend.bayes import Bayes
from streamproc.learners.blend.neighbours import Neighbours
from streamproc.learners.blend.network import Habits, Network
from streamproc.learners.blend.page import SPAN
from streamproc.learners.blend.trees import Trees

# span, recency, replays, young replays, rate, hidden boost, decay, averaging, scale
HABITS = {
    "context": Habits(SPAN, 2, 2, 6, 0.03, 1.0, 1e-3, 300, 0.3, context=True),
    "context_curves": Habits(SPAN, 2, 1, 3, 0.03, 1.5, 5e-4, 300, 0.3, context=True, curves=True),
    "steady_curves": Habits(SPAN, 1, 3, 12, 0.03, 4.0, 3e-4, 1500, 0.5, curves=True),
    "recent_curves": Habits(1200, 3, 3, 3, 0.025, 2.0, 5e-5, 80, 1.0, curves=True),
    "recent": Habits(2000, 4, 8, 8, 0.04, 4.0, 2e-5, 100, 1.0),
    "smooth": Habits(1000, 4, 1, 4, 0.008, 1.0, 2e-3, 100, 0.3),
    "quick": Habits(400, 2, 2, 6, 0.012, 1.0, 1e-3, 1, 1.0),
}


class Members(NamedTuple):
    context: Network
    context_curves: Network
    steady_curves: Network
    recent_curves: Network
    recent: Network
    smooth: Network
    quick: Network
    neighbours: Neighbours
    bayes: Bayes
    trees: Trees

    @classmethod
    def empty(cls, seed: int) -> "Members":
        networks = {
            name: Network.empty(habits, seed, purpose)
            for purpose, (name, habits) in enumerate(HABITS.items())
        }
        return cls(
            **networks, neighbours=Neighbours.empty(), bayes=blank(Bayes), trees=Trees.empty()
        )
