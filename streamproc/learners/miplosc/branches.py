"""The shape of a forest, and how a row finds its leaf in every tree at once."""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamproc.arrays import Float32s, Int64s
from streamproc.axes import GONE, By, renumbered
from streamproc.compiled import inline_kernel

Indices = NDArray[np.uint32]
"""Unsigned, which spares a kernel the test for an index that counts from the end."""
FAR = 1e30


class Nodes(NamedTuple):
    """The nodes of all the trees, the roots first.

    A row goes from a node to its `child`, or to the node after that if its value in `column` is
    not from `low` to `high`. A leaf is its own child, and lets every value through.
    """

    splits: Annotated[Int64s, By(1)]
    """One number. Each split adds two nodes, and one leaf."""
    column: Annotated[Indices, By("node")]
    low: Annotated[Float32s, By("node")]
    high: Annotated[Float32s, By("node")]
    child: Annotated[Indices, By("node")]
    leaf: Annotated[Indices, By("node")]
    """Where a leaf's statistics are."""
    depth: Annotated[Indices, By("node")]

    @classmethod
    def roots(cls, trees: int) -> "Nodes":
        own, everything = np.arange(trees, dtype=np.uint32), np.full(trees, FAR, np.float32)
        return cls(
            np.zeros(1, np.int64), 0 * own, -everything, everything, own, own.copy(), 0 * own
        )

    def renumber(self, kept: Int64s, now: Int64s) -> None:
        """The columns `kept` are `now` others. A test of any other sends rows where a gap went."""
        position = renumbered(self.column.astype(np.int64), kept)
        is_gone = position == GONE
        takes_gaps = (self.low == -FAR) & (self.high >= 0)
        self.low[is_gone], self.high[is_gone] = np.where(takes_gaps[is_gone], -FAR, FAR), FAR
        self.column[:] = np.append(now, 0)[position]


@inline_kernel
def descend(nodes: Nodes, row: Float32s, at: Indices) -> None:
    """Move each of `at` from a root to the row's leaf.

    They go in step, so that the processor overlaps their waits for memory and guesses no branch.
    """
    moved = True
    while moved:
        moved = False
        for tree in range(len(at)):
            node = at[tree]
            value = row[nodes.column[node]]
            at[tree] = nodes.child[node] + ((value < nodes.low[node]) | (value > nodes.high[node]))
            moved |= at[tree] != node


@inline_kernel
def branch(nodes: Nodes, trees: int, node: int, column: int, low: float, high: float) -> int:
    """Turn a leaf into a test. The first child keeps its statistics; gives those of the second."""
    first, new_leaf = trees + 2 * nodes.splits[0], trees + int(nodes.splits[0])
    for child in (first, first + 1):
        nodes.child[child], nodes.depth[child] = child, nodes.depth[node] + 1
        nodes.column[child], nodes.low[child], nodes.high[child] = 0, -FAR, FAR
    nodes.leaf[first], nodes.leaf[first + 1] = nodes.leaf[node], new_leaf
    nodes.child[node], nodes.column[node] = first, column
    nodes.low[node], nodes.high[node] = low, high
    nodes.splits[0] += 1
    return new_leaf
