"""A vote among the nearest of the latest labelled rows, in which age counts as distance."""

from typing import NamedTuple

import numpy as np

from streamproc.arrays import Float32s, Int32s, Int64s, grown
from streamproc.compiled import kernel, vector_kernel
from streamproc.learners.blend.rows import ONE, Cells, Layout

ROWS = 1024
NEAREST = 11
_AGEING = np.float32(1 / ROWS)
"""The oldest row seems twice as far away as it is."""
_MISMATCH = np.float32(ONE)
"""The distance between two levels of a category."""
_PRIOR_VOTES = 0.3


class Neighbours(NamedTuple):
    """A ring of rows, stored by column so that distances vectorise."""

    count: Int64s
    values: Float32s
    categories: Cells
    labels: Int32s
    distance: Float32s
    nearest: Int32s

    @classmethod
    def empty(cls) -> "Neighbours":
        return cls(
            count=np.zeros(1, np.int64),
            values=np.zeros((0, ROWS), np.float32),
            categories=np.zeros((0, ROWS), np.int16),
            labels=np.zeros(ROWS, np.int32),
            distance=np.zeros(ROWS, np.float32),
            nearest=np.zeros(NEAREST, np.int32),
        )

    def grown(self, layout: Layout) -> "Neighbours":
        return self._replace(
            values=grown(self.values, len(layout.values)),
            categories=grown(self.categories, len(layout.categories)),
        )


@kernel
def learn(neighbours: Neighbours, layout: Layout, row: Cells, label: int) -> None:
    place = neighbours.count[0] % ROWS
    for number, cell in enumerate(layout.values):
        neighbours.values[number, place] = row[cell]
    for category, cell in enumerate(layout.categories):
        neighbours.categories[category, place] = row[cell]
    neighbours.labels[place] = label
    neighbours.count[0] += 1


@kernel
def predict(neighbours: Neighbours, layout: Layout, row: Cells, out: Float32s) -> None:
    _measure(neighbours, layout, row)
    distance, total = neighbours.distance, _PRIOR_VOTES
    out[:] = _PRIOR_VOTES / len(out)
    nearest = neighbours.nearest[: min(neighbours.count[0], NEAREST)]
    _select(distance, neighbours.count[0], nearest)
    for place in nearest:
        vote = distance[nearest[0]] / distance[place]
        out[neighbours.labels[place]] += vote
        total += vote
    for label in range(len(out)):
        out[label] /= total


@vector_kernel
def _measure(neighbours: Neighbours, layout: Layout, row: Cells) -> None:
    """Work out every row's Manhattan distance, stretched by its age. None is 0."""
    distance = neighbours.distance
    distance[:] = 1
    for number, cell in enumerate(layout.values):
        column, value = neighbours.values[number], np.float32(row[cell])
        for place in range(ROWS):
            distance[place] += abs(column[place] - value)
    for category, cell in enumerate(layout.categories):
        levels, own = neighbours.categories[category], row[cell]
        for place in range(ROWS):
            distance[place] += _MISMATCH if levels[place] != own else np.float32(0)
    newest = (neighbours.count[0] - 1) % ROWS
    for place in range(ROWS):
        age = np.int32((newest - place) & (ROWS - 1))
        distance[place] *= np.float32(1) + _AGEING * np.float32(age)


@kernel
def _select(distance: Float32s, count: int, nearest: Int32s) -> None:
    """Fill `nearest` with the places of the least distances, in order."""
    found, bound = 0, np.float32(np.inf)
    # The newest rows tend to be the nearest, so starting there leaves few to insert.
    for age in range(min(count, ROWS)):
        place = (count - 1 - age) & (ROWS - 1)
        if distance[place] < bound:
            found = min(found + 1, len(nearest))
            rank = found - 1
            while rank > 0 and distance[nearest[rank - 1]] > distance[place]:
                nearest[rank] = nearest[rank - 1]
                rank -= 1
            nearest[rank] = place
            if found == len(nearest):
                bound = distance[nearest[-1]]
