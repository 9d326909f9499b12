"""Online bagging (Oza and Russell, 2001) of Hoeffding trees (Domingos and Hulten, 2000)."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from streamproc import axes, limits
from streamproc.arrays import Float32s, Int32s, UInt64s, roomy
from streamproc.axes import By, Places, Sizes, blank, resized
from streamproc.compiled import inline_kernel, vector_kernel
from streamproc.learners.miplosc.branches import FAR, Indices, Nodes, branch, descend
from streamproc.learners.miplosc.leaves import LEVELS, Ballot, Leaves, clear, learn, vote
from streamproc.learners.miplosc.lessons import Lessons
from streamproc.learners.miplosc.pinned import pinned
from streamproc.learners.miplosc.splits import NO_SPLIT, Search, choose_split, weigh_left
from streamproc.learners.random import generator, uniform
from streamproc.steps import PREDICT, Kept, Shape, Stateful

GRACE = 200
"""The weight that a leaf learns between attempts to split."""
MAX_DEPTH = 32
MAX_LEAVES = 1024
"""For each tree. The trees of a forest draw on one pool."""
MAX_BYTES = 128 * 2**20
"""Of all the leaves. It stops the trees sooner where rows are wide or classes many."""
_POISSON = np.cumsum([1 / math.e / math.factorial(count) for count in range(7)])
_POISSON_WEIGHTS = np.searchsorted(_POISSON, (np.arange(4096) + 0.5) / 4096).astype(np.uint8)
"""Poisson(1) as a table to draw from, since a loop that counts costs a mispredicted branch."""


class Forest(NamedTuple):
    nodes: Nodes
    leaves: Leaves
    random: Annotated[UInt64s, By(1)]


class Workspace(NamedTuple):
    row: Float32s
    """As nodes test it. Categories count down from its end, so no column moves as it widens."""
    at: Indices
    """By tree: a node or a leaf."""
    weight: Indices
    ballot: Ballot
    search: Search


class BaggedTrees(Stateful[Forest]):
    """The paper's classifier, H. A single tree is not bagged: it learns every row once."""

    def __init__(self, trees: int, seed: int) -> None:
        self.trees = trees
        self.arrays = blank(Forest, nodes=Nodes.roots(trees), random=generator(seed))
        self.grow(self.shape)

    @property
    def leaf_count(self) -> int:
        return self.trees + int(self.arrays.nodes.splits[0])

    def sizes(self, shape: Shape) -> Sizes:
        return self._sizes(shape, len(self.arrays.leaves.untried))

    def places(self, kept: Kept) -> Places:
        flags = self.shape.categorical
        numbers, categories = (
            np.flatnonzero(np.isin(np.flatnonzero(kind), kept.columns)) for kind in (~flags, flags)
        )
        return kept.places(self.shape) | {"number": numbers, "category": categories}

    def footprint(self, shape: Shape) -> int:
        """With the leaves that it may come to have."""
        leaves = max(self.leaf_count, self._most_leaves(shape))
        return axes.footprint(self.arrays, self._sizes(shape, leaves))

    def narrow(self, kept: Kept) -> None:
        places, last = self.places(kept), limits.FEATURES - 1
        numbers, categories = places["number"], places["category"]
        now = np.append(np.arange(len(numbers)), last - np.arange(len(categories)))
        self.arrays.nodes.renumber(np.append(numbers, last - categories), now)
        self.arrays.leaves.leave_out_all_but(numbers)
        super().narrow(kept)

    def grow(self, shape: Shape) -> None:
        self.shape, self._max_leaves = shape, self._most_leaves(shape)
        self._numeric = np.flatnonzero(~shape.categorical)
        self._scratch = Workspace(
            row=np.zeros(limits.FEATURES, np.float32),
            at=np.zeros(self.trees, np.uint32),
            weight=np.zeros(self.trees, np.uint32),
            ballot=Ballot.blank(shape.classes, self.trees),
            search=Search.blank(shape.width),
        )
        self._make_room()

    def run(self, lessons: Lessons, probabilities: Float32s) -> int:
        lessons, total = lessons.without_categories(self._numeric), 0
        while True:
            taken, answered = _run(
                self.arrays, self._scratch, lessons, probabilities, self._max_leaves
            )
            total += answered
            if taken == len(lessons.label):
                return total
            lessons, probabilities = lessons.take(slice(taken, None)), probabilities[answered:]
            self._make_room()

    def _make_room(self) -> None:
        """Room for every tree to split once more."""
        room = roomy(self.leaf_count + self.trees, len(self.arrays.leaves.untried))
        self.arrays = resized(self.arrays, self._sizes(self.shape, room))

    def _sizes(self, shape: Shape, leaves: int) -> Sizes:
        codes = int(np.count_nonzero(shape.categorical))
        columns = {"number": shape.width - codes, "category": codes}
        return shape.sizes | columns | {"leaf": leaves, "node": 2 * leaves}

    def _most_leaves(self, shape: Shape) -> int:
        codes = int(np.count_nonzero(shape.categorical))
        leaf_bytes = 4 * shape.classes * (5 * (shape.width - codes) + LEVELS * codes)
        return min(self.trees * MAX_LEAVES, MAX_BYTES // max(leaf_bytes, 1))


@pinned
@vector_kernel
def _run(
    forest: Forest, scratch: Workspace, lessons: Lessons, probabilities: Float32s, max_leaves: int
) -> tuple[int, int]:
    """Gives the lessons taken and the predictions made. It stops early when it needs room."""
    answered = 0
    for row, label in enumerate(lessons.label):
        if forest.nodes.splits[0] + 2 * len(scratch.at) > len(forest.leaves.untried):
            return row, answered
        numbers, codes = lessons.point[row], lessons.codes[row]
        for column in range(len(numbers)):
            scratch.row[column] = numbers[column]
        for column in range(len(codes)):
            scratch.row[limits.FEATURES - 1 - column] = codes[column] % LEVELS
        if label == PREDICT:
            _predict(forest, scratch, numbers, codes, probabilities[answered])
            answered += 1
        else:
            _learn(forest, scratch, numbers, codes, label, max_leaves)
    return len(lessons.label), answered


@inline_kernel
def _predict(
    forest: Forest, scratch: Workspace, numbers: Float32s, codes: Int32s, votes: Float32s
) -> None:
    at = scratch.at
    for tree in range(len(at)):
        at[tree] = tree
    descend(forest.nodes, scratch.row, at)
    for tree in range(len(at)):
        at[tree] = forest.nodes.leaf[at[tree]]
    vote(forest.leaves, at, numbers, codes, scratch.ballot, votes)
    total = 0.0
    for share in votes:
        total += share
    for label in range(len(votes)):
        votes[label] = votes[label] / total if total > 0 else 1 / len(votes)


@inline_kernel
def _learn(
    forest: Forest,
    scratch: Workspace,
    numbers: Float32s,
    codes: Int32s,
    label: int,
    max_leaves: int,
) -> None:
    nodes, leaves, random = forest
    trees, taught = len(scratch.at), 0
    for tree in range(trees):
        weight = _POISSON_WEIGHTS[int(uniform(random) * 4096)] if trees > 1 else 1
        scratch.at[taught], scratch.weight[taught] = tree, weight
        taught += weight > 0
    descend(nodes, scratch.row, scratch.at[:taught])
    for index in range(taught):
        node = scratch.at[index]
        leaf = nodes.leaf[node]
        learn(leaves, leaf, numbers, codes, label, scratch.weight[index])
        if leaves.untried[leaf] >= GRACE:
            leaves.untried[leaf] = 0
            if trees + nodes.splits[0] < max_leaves and nodes.depth[node] < MAX_DEPTH:
                _try_to_split(forest, trees, node, scratch.search)


@inline_kernel
def _try_to_split(forest: Forest, trees: int, node: int, search: Search) -> None:
    nodes, leaves = forest.nodes, forest.leaves
    left = nodes.leaf[node]
    column = choose_split(leaves, left, search)
    if column == NO_SPLIT:
        return
    value, category = search.best[column], column - leaves.mean.shape[2]
    if category < 0:
        right = branch(nodes, trees, node, column, -FAR, value)
    else:
        right = branch(nodes, trees, node, limits.FEATURES - 1 - category, value, value)
    for label in range(leaves.seen.shape[1]):
        weigh_left(leaves, left, label, search.best, True, search.left)
        clear(leaves, right, label, max(leaves.seen[left, label] - search.left[column], 0.0))
        clear(leaves, left, label, search.left[column])
