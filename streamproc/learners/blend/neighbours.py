"""A vote among the nearest of the latest labelled rows, in which age counts as distance."""

from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Float32s, Int32s, blocks
from streamproc.axes import By, Places, Scratch, Sizes, blank
from streamproc.compiled import inline_kernel, vector_kernel
from streamproc.learners.blend import lanes
from streamproc.learners.blend.lanes import WIDTH, Lanes, Table, load, magnitude, spread
from streamproc.learners.blend.page import ROWS, Page
from streamproc.learners.blend.rows import ONE, Cells, Layout
from streamproc.steps import PREDICT

KEPT = 512
NEAREST = 7
AGEING = 0.5 / KEPT
"""The oldest row seems half as far again as it is."""
PRIOR_VOTES = 0.3
_BLOCKS = KEPT // WIDTH
_FAR = np.float32(1e30)


class Neighbours(NamedTuple):
    cells: Annotated[Table, By("block", WIDTH)]
    """A ring of `KEPT` rows, by cell and then by block, so that a block is measured at once."""
    labels: Annotated[Int32s, By(KEPT, holds="class")]
    ring: Annotated[Table, Scratch(_BLOCKS, WIDTH)]
    """Each row's place in the ring."""
    distances: Annotated[Table, Scratch(1, WIDTH)]
    """Of one block."""
    nearest: Annotated[Float32s, Scratch(NEAREST)]
    """The least distances, in order."""
    voters: Annotated[Int32s, Scratch(NEAREST)]
    """Their labels."""

    @classmethod
    def empty(cls) -> "Neighbours":
        return blank(cls, ring=np.arange(KEPT, dtype=np.float32).reshape(_BLOCKS, WIDTH))

    def sizes(self, layout: Layout, classes: int) -> Sizes:
        return {"block": _BLOCKS * len(layout.categorical)}

    def places(self, layout: Layout, narrower: Layout, places: Places) -> Places:
        return {"block": blocks(places["cell"], _BLOCKS)}

    @property
    def rows(self) -> Table:
        """A view of the ring, by row and cell."""
        return self.cells.reshape(-1, KEPT).T

    def vote(self, page: Page, votes: Float32s) -> None:
        _vote(self, page, votes)


@vector_kernel
def _vote(neighbours: Neighbours, page: Page, votes: Float32s) -> None:
    answered, learned = 0, page.learned
    for label in page.label:
        if label == PREDICT:
            _search(neighbours, page.layout, page.asked[answered], learned)
            _tally(neighbours, min(learned, NEAREST), votes[answered])
            answered += 1
        else:
            block, lane = divmod(learned % KEPT, WIDTH)
            for cells in (page.layout.values, page.layout.categories):
                for cell in cells:
                    neighbours.cells[cell * _BLOCKS + block, lane] = page.rows[learned % ROWS, cell]
            neighbours.labels[learned % KEPT] = label
            learned += 1


@inline_kernel
def _search(neighbours: Neighbours, layout: Layout, row: Cells, learned: int) -> None:
    nearest, voters, newest = neighbours.nearest, neighbours.voters, (learned - 1) % KEPT
    nearest[:] = _FAR
    # The newest rows tend to be the nearest, so starting there leaves few to insert.
    for back in range(_BLOCKS):
        block = (newest // WIDTH - back) % _BLOCKS
        distances = _measure(neighbours, layout, row, block, newest)
        if lanes.least(distances) >= nearest[NEAREST - 1]:
            continue
        lanes.store(neighbours.distances, 0, distances)
        for lane in range(min(WIDTH, learned - block * WIDTH)):
            distance, rank = neighbours.distances[0, lane], NEAREST - 1
            if distance < nearest[rank]:
                while rank > 0 and nearest[rank - 1] > distance:
                    nearest[rank], voters[rank] = nearest[rank - 1], voters[rank - 1]
                    rank -= 1
                nearest[rank], voters[rank] = distance, neighbours.labels[block * WIDTH + lane]


@inline_kernel
def _measure(neighbours: Neighbours, layout: Layout, row: Cells, block: int, newest: int) -> Lanes:
    """A block's Manhattan distances, stretched by age. None is 0, and other levels are 1 apart."""
    distances: Lanes = spread(1)
    for cell in layout.values:
        distances += magnitude(load(neighbours.cells, cell * _BLOCKS + block) - spread(row[cell]))
    for cell in layout.categories:
        gaps = magnitude(load(neighbours.cells, cell * _BLOCKS + block) - spread(row[cell]))
        distances += lanes.where_positive(gaps, spread(ONE))
    ahead = load(neighbours.ring, block) - spread(newest)
    ages = lanes.where_positive(ahead, spread(KEPT)) - ahead
    distances += distances * spread(AGEING) * ages
    return distances


@inline_kernel
def _tally(neighbours: Neighbours, found: int, out: Float32s) -> None:
    total = PRIOR_VOTES
    out[:] = PRIOR_VOTES / len(out)
    for rank in range(found):
        vote = neighbours.nearest[0] / neighbours.nearest[rank]
        out[neighbours.voters[rank]] += vote
        total += vote
    for label in range(len(out)):
        out[label] /= total
