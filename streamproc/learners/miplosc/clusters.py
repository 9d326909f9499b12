"""A micro-cluster system: a small, fading map of where each class has lately been.

Every cluster has the same radius. One that is fitted to its points shrinks towards zero, and then
nothing falls inside a cluster and no mismatch is ever found.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Float32s, Int32s, Int64s
from streamproc.axes import By, Scratch, reindexed, renumbered
from streamproc.compiled import inline_kernel

RADIUS = 0.25
"""As a share of the norm of the columns' standard deviations."""
PURITY = 0.95
DECAY = 0.9977
"""Of a weight, for each true label. So a spell without labels does not empty the system."""
EXPIRY = 0.01
MOST = 1024
"""Clusters in a system. A power of two, since `_least` keeps an index in so many low bits."""
_FAR = np.float32(1e30)


class Clusters(NamedTuple):
    size: Annotated[Int64s, By(1)]
    """One number: the clusters in use, which come first."""
    centre: Annotated[Float32s, By("column", "cluster")]
    """By column and then cluster, so that distances vectorise."""
    label: Annotated[Int32s, By("cluster")]
    points: Annotated[Float32s, By("cluster")]
    """How many it has absorbed."""
    own: Annotated[Float32s, By("cluster")]
    """The faded weight of those points. With `foreign`, this is the paper's weight table."""
    foreign: Annotated[Float32s, By("cluster")]
    """The faded weight of the points of other classes that fell inside."""
    distance: Annotated[Float32s, Scratch("cluster")]
    """Squared, from the point last given to `measure`."""

    def of_classes(self, kept: Int64s, capacity: int) -> "Clusters":
        """Only the clusters of these classes, as far as they fit."""
        chosen = np.flatnonzero(np.isin(self.label[: self.size[0]], kept))[:capacity]
        clusters = reindexed(self, {"cluster": chosen})
        return clusters._replace(
            size=np.array([len(chosen)]), label=renumbered(clusters.label, kept)
        )


@inline_kernel
def radius(width: int) -> float:
    return RADIUS * math.sqrt(width)


@inline_kernel
def measure(clusters: Clusters, point: Float32s) -> None:
    """Begin a search from `point`. Each `next_nearest` then gives one more neighbour."""
    distance = clusters.distance[: clusters.size[0]]
    distance[:] = 0
    # Four columns a pass, since reading and writing `distance` is most of a pass's cost.
    in_fours = len(point) // 4 * 4
    for first in range(0, in_fours, 4):
        a, b, c, d = point[first], point[first + 1], point[first + 2], point[first + 3]
        centre = clusters.centre[first:]
        for cluster in range(len(distance)):
            pair = (centre[0, cluster] - a) ** 2 + (centre[1, cluster] - b) ** 2
            distance[cluster] += (
                pair + (centre[2, cluster] - c) ** 2 + (centre[3, cluster] - d) ** 2
            )
    for column in range(in_fours, len(point)):
        value, centres = point[column], clusters.centre[column]
        for cluster in range(len(distance)):
            distance[cluster] += (centres[cluster] - value) ** 2


@inline_kernel
def next_nearest(clusters: Clusters) -> int:
    """The nearest cluster that this search has not given yet. There must be one."""
    nearest = _least(clusters.distance, clusters.size[0])
    clusters.distance[nearest] = _FAR
    return nearest


@inline_kernel
def nearer_than_others(clusters: Clusters, label: int) -> int:
    """How many of the clusters left in this search come before the first of another class."""
    count, wanted = clusters.size[0], np.int32(label)
    # As integers, for the reason that `_least` gives.
    rival = _bits(_FAR)
    for cluster in range(count):
        distance = _bits(clusters.distance[cluster])
        rival = min(rival, _bits(_FAR) if clusters.label[cluster] == wanted else distance)
    nearer = np.int32(0)
    for cluster in range(count):
        nearer = np.int32(nearer + (_bits(clusters.distance[cluster]) < rival))
    return int(nearer)


@inline_kernel
def update(clusters: Clusters, point: Float32s, label: int) -> bool:
    """Take in a labelled point. True if that removed a cluster of another class: a mismatch.

    The cause of a mismatch always starts a new cluster, centred on itself.
    """
    if clusters.size[0] > 0:
        measure(clusters, point)
        nearest = _least(clusters.distance, clusters.size[0])
        if clusters.distance[nearest] <= radius(len(point)) ** 2:
            if clusters.label[nearest] == label:
                _absorb(clusters, nearest, point)
                return False
            clusters.foreign[nearest] += 1
            own = clusters.own[nearest]
            if own < PURITY * (own + clusters.foreign[nearest]):
                _start(clusters, nearest, point, label)
                return True
    _start(clusters, _vacancy(clusters), point, label)
    return False


@inline_kernel
def fade(clusters: Clusters, labels: int) -> None:
    """Apply the decay of so many labels, and remove the clusters that have expired."""
    factor = np.float32(DECAY**labels)
    for cluster in range(clusters.size[0] - 1, -1, -1):
        clusters.own[cluster] *= factor
        # Cutting the tail keeps denormal numbers, which are slow, out of the weights.
        clusters.foreign[cluster] = max(clusters.foreign[cluster] * factor, 1e-20)
        if clusters.own[cluster] < EXPIRY:
            clusters.size[0] -= 1
            _move(clusters, clusters.size[0], cluster)


@inline_kernel
def _least(values: Float32s, count: int) -> int:
    """The index of the least of some non-negative values, to four significant digits.

    Such floats sort as their bits do. With the index in the lowest bits, a plain integer minimum
    finds it, and that vectorises where a search for an index does not.
    """
    least = np.int32(2**31 - 1)
    for index in range(count):
        least = min(least, np.int32(_bits(values[index]) & -MOST | index))
    return int(least) & (MOST - 1)


@inline_kernel
def _bits(value: np.float32) -> np.int32:
    return np.float32(value).view(np.int32)


@inline_kernel
def _vacancy(clusters: Clusters) -> int:
    """A place for a new cluster: in a full system, that of the most faded one."""
    count = int(clusters.size[0])
    if count == len(clusters.label):
        return _least(clusters.own, count)
    clusters.size[0] += 1
    return count


@inline_kernel
def _start(clusters: Clusters, cluster: int, point: Float32s, label: int) -> None:
    for column in range(len(point)):
        clusters.centre[column, cluster] = point[column]
    clusters.label[cluster] = label
    clusters.points[cluster] = clusters.own[cluster] = 1
    clusters.foreign[cluster] = 0


@inline_kernel
def _absorb(clusters: Clusters, cluster: int, point: Float32s) -> None:
    clusters.points[cluster] += 1
    clusters.own[cluster] += 1
    rate = np.float32(1) / clusters.points[cluster]
    for column in range(len(point)):
        gap = point[column] - clusters.centre[column, cluster]
        clusters.centre[column, cluster] += rate * gap


@inline_kernel
def _move(clusters: Clusters, source: int, target: int) -> None:
    for column in range(len(clusters.centre)):
        clusters.centre[column, target] = clusters.centre[column, source]
    clusters.label[target] = clusters.label[source]
    clusters.points[target] = clusters.points[source]
    clusters.own[target] = clusters.own[source]
    clusters.foreign[target] = clusters.foreign[source]
