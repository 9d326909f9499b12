"""Algorithm 3: synthetic points that win back a region which was learned under the wrong class."""

import math

from streamproc.arrays import Float32s, Int64s, UInt64s
from streamproc.compiled import inline_kernel
from streamproc.learners.miplosc.clusters import Clusters, measure, next_nearest, radius
from streamproc.learners.random import poisson, uniform


@inline_kernel
def oriented_synthetic_correction(
    used: Clusters,
    centre: Float32s,
    label: int,
    random: UInt64s,
    neighbours: Int64s,
    synthetic: Float32s,
) -> int:
    """Write points around the cluster that a mismatch began at `centre`, and say how many.

    `neighbours` is scratch space for k clusters of M_U. The fewer of them share the `label`, the
    worse the classifier knows this region, and the more points it gets.
    """
    k = min(len(neighbours), used.size[0] - 1)
    measure(used, centre)
    next_nearest(used)  # The new cluster itself.
    alike = 0
    for _ in range(k):
        neighbours[alike] = next_nearest(used)
        alike += used.label[neighbours[alike]] == label

    count = min(poisson(random, (k - alike) / 2) + 1, len(synthetic))  # Equation 1.
    for index in range(count):
        _point_towards(used, centre, neighbours[:alike], random, synthetic[index])
    return count


@inline_kernel
def _point_towards(
    used: Clusters, centre: Float32s, neighbours: Int64s, random: UInt64s, point: Float32s
) -> None:
    """Equation 2: a point within the radius, in the sector that `neighbours` span."""
    point[:] = 0
    for neighbour in neighbours:
        alpha = uniform(random)
        for column in range(len(point)):
            point[column] += alpha * (used.centre[column, neighbour] - centre[column])
    squares = 0.0
    for value in point:
        squares += value * value
    beta = uniform(random)
    stretch = beta * radius(len(point)) / math.sqrt(squares) if squares > 0 else 0.0
    for column in range(len(point)):
        point[column] = centre[column] + stretch * point[column]
