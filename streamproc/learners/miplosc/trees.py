"""Online bagging (Oza and Russell, 2001) of Hoeffding trees (Domingos and Hulten, 2000)."""

from typing import NamedTuple

import numpy as np

from streamproc.arrays import Float32s, Float64s, Int32s, Int64s, UInt64s, grown, roomy
from streamproc.compiled import inline_kernel, vector_kernel
from streamproc.learners.miplosc.leaves import LEVELS, Leaves, add_vote, clear, learn
from streamproc.learners.miplosc.lessons import Lessons
from streamproc.learners.miplosc.splits import choose_split, weigh_left
from streamproc.learners.random import generator, poisson
from streamproc.steps import PREDICT, Shape, Stateful

GRACE = 200
"""The weight that a leaf learns between attempts to split."""
MAX_DEPTH = 32
MAX_LEAVES = 1024
"""For each tree. The trees of a forest draw on one pool."""
MAX_BYTES = 128 * 2**20
"""Of all the leaves. It stops the trees sooner where rows are wide or classes many."""


class Branches(NamedTuple):
    """A link is a leaf's index, or the complement (`~`) of a branch's index."""

    links: Int32s
    """Each tree's root; then each branch's left and right."""
    column: Int32s
    value: Float32s
    size: Int64s
    """One number. Each branch adds a leaf, so the leaves in use are this many plus the trees."""


class Forest(NamedTuple):
    branches: Branches
    leaves: Leaves
    depth: Int32s
    """By leaf."""
    random: UInt64s


class BaggedTrees(Stateful[Forest]):
    """The paper's classifier, H. A single tree is not bagged: it learns every row once."""

    def __init__(self, trees: int, seed: int) -> None:
        self.trees = trees
        branches = Branches(
            links=np.arange(trees, dtype=np.int32),
            column=np.zeros(0, np.int32),
            value=np.zeros(0, np.float32),
            size=np.zeros(1, np.int64),
        )
        self.arrays = Forest(branches, Leaves.empty(), np.zeros(0, np.int32), generator(seed))

    @property
    def leaf_count(self) -> int:
        return self.trees + int(self.arrays.branches.size[0])

    def grow(self, shape: Shape) -> None:
        codes = int(np.count_nonzero(shape.categorical))
        self._sizes = shape.classes, shape.width - codes, codes
        leaf_bytes = 4 * shape.classes * (5 * (shape.width - codes) + LEVELS * codes)
        self._max_leaves = min(self.trees * MAX_LEAVES, MAX_BYTES // max(leaf_bytes, 1))
        self._numeric = np.flatnonzero(~shape.categorical)
        self._scores = np.zeros(shape.classes)
        self._make_room()

    def run(self, lessons: Lessons, probabilities: Float32s) -> int:
        lessons, total = lessons.without_categories(self._numeric), 0
        while True:
            taken, answered = _run(
                self.arrays, lessons, probabilities, self._scores, self.trees, self._max_leaves
            )
            total += answered
            if taken == len(lessons.label):
                return total
            lessons, probabilities = lessons.take(slice(taken, None)), probabilities[answered:]
            self._make_room()

    def _make_room(self) -> None:
        """Room for every tree to split once more."""
        branches, leaves, depth, random = self.arrays
        room = roomy(self.leaf_count + self.trees, len(depth))
        branches = branches._replace(
            links=grown(branches.links, 2 * room),
            column=grown(branches.column, room),
            value=grown(branches.value, room),
        )
        self.arrays = Forest(branches, leaves.grown(room, *self._sizes), grown(depth, room), random)


@vector_kernel
def _run(
    forest: Forest,
    lessons: Lessons,
    probabilities: Float32s,
    scores: Float64s,
    trees: int,
    max_leaves: int,
) -> tuple[int, int]:
    """Gives the lessons taken and the predictions made. It stops early when it needs room."""
    branches, leaves = forest.branches, forest.leaves
    answered = 0
    for row, label in enumerate(lessons.label):
        if branches.size[0] + 2 * trees > len(forest.depth):
            return row, answered
        numbers, codes = lessons.point[row], lessons.codes[row]
        if label == PREDICT:
            votes = probabilities[answered]
            for tree in range(trees):
                leaf = branches.links[_descend(branches, trees, tree, numbers, codes)]
                add_vote(leaves, leaf, numbers, codes, scores, votes)
            _normalise(votes)
            answered += 1
            continue
        for tree in range(trees):
            weight = poisson(forest.random, 1.0) if trees > 1 else 1
            if weight > 0:
                link = _descend(branches, trees, tree, numbers, codes)
                leaf = branches.links[link]
                learn(leaves, leaf, numbers, codes, label, weight, scores)
                if leaves.untried[leaf] >= GRACE and branches.size[0] + trees < max_leaves:
                    _try_to_split(forest, trees, link, scores)
    return len(lessons.label), answered


@inline_kernel
def _descend(branches: Branches, trees: int, tree: int, numbers: Float32s, codes: Int32s) -> int:
    """Where in `links` the row's leaf is."""
    link = tree
    while branches.links[link] < 0:
        branch = ~branches.links[link]
        column, value = branches.column[branch], branches.value[branch]
        right = numbers[column] > value if column >= 0 else codes[~column] % LEVELS != value
        link = trees + 2 * branch + right
    return link


@inline_kernel
def _try_to_split(forest: Forest, trees: int, link: int, weights: Float64s) -> None:
    """If the leaf splits, it starts again as the left child."""
    branches, leaves = forest.branches, forest.leaves
    left = branches.links[link]
    leaves.untried[left] = 0
    if forest.depth[left] >= MAX_DEPTH:
        return
    split = choose_split(leaves, left, weights)
    if split.merit == 0:
        return
    branch = branches.size[0]
    right = trees + branch
    branches.size[0] += 1
    branches.column[branch], branches.value[branch] = split.column, split.value
    branches.links[link] = ~branch
    branches.links[trees + 2 * branch] = left
    branches.links[trees + 2 * branch + 1] = right
    forest.depth[left] = forest.depth[right] = forest.depth[left] + 1

    weigh_left(leaves, left, split.column, split.value, weights)
    for label in range(len(weights)):
        leaves.weight[right, label] = max(leaves.seen[left, label] - weights[label], 0.0)
    clear(leaves, left, weights)


@inline_kernel
def _normalise(votes: Float32s) -> None:
    total = 0.0
    for vote in votes:
        total += vote
    for label in range(len(votes)):
        votes[label] = votes[label] / total if total > 0 else 1 / len(votes)
