"""Algorithm 1, as a rewriter of steps.

The micro-clusters never read the classifier. So MIPLOSC can stand in front of any classifier, and
only add pseudo-labelled and synthetic learn steps to those that pass through.
"""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from streamproc.arrays import Float32s, Int32s, Int64s, UInt64s
from streamproc.axes import By, Sizes, blank
from streamproc.compiled import inline_kernel, vector_kernel
from streamproc.learners.base import Figure, Options
from streamproc.learners.miplosc.clusters import MOST, Clusters, fade, update
from streamproc.learners.miplosc.correction import oriented_synthetic_correction
from streamproc.learners.miplosc.lessons import Lessons
from streamproc.learners.miplosc.pinned import pinned
from streamproc.learners.miplosc.pseudo_labelling import UNRELIABLE, immediate_pseudo_label
from streamproc.learners.random import generator
from streamproc.steps import PREDICT, Kept, Shape, Stateful

WARM_UP = 300
"""The labels that the micro-clusters take in before anything is concluded from them."""
MOST_CREDIT = 1000
"""Each true label pays for one pseudo-label, and so many can be saved up.

Otherwise, once labels stop or grow rare, the classifier is taught little but the classes' cores.
"""
FADE_EVERY = 32
MOST_SYNTHETIC = 16
"""For one mismatch."""
PART = 2048
"""Lessons are handed on in parts of about this many, which stay in the processor's cache."""


class StageOptions(Options):
    pseudo_labels: bool = Field(True, description="Learn reliable pseudo-labels at once.")
    corrections: bool = Field(True, description="Learn synthetic points after a mismatch.")
    neighbours: int = Field(7, ge=1, le=25, description="The paper's k.")
    clusters_per_class: int = Field(
        64, ge=1, le=MOST, description=f"A system holds so many a class, and {MOST} at most."
    )


class Counts(NamedTuple):
    labels: Annotated[Int64s, By(1)]
    credit: Annotated[Int64s, By(1)]
    pseudo_labels: Annotated[Int64s, By(1)]
    confirmed: Annotated[Int64s, By(1)]
    refuted: Annotated[Int64s, By(1)]
    mismatches: Annotated[Int64s, By(1)]
    synthetic: Annotated[Int64s, By(1)]


class Memory(NamedTuple):
    truth: Clusters
    """M_T: true labels only."""
    used: Clusters
    """M_U: all that the classifier has been taught."""
    pseudo_label: Annotated[Int32s, By("slot", fill=UNRELIABLE, holds="class")]
    """Until the true label comes."""
    counts: Counts
    random: Annotated[UInt64s, By(1)]


class Plan(NamedTuple):
    """The options as kernels take them, with scratch space."""

    pseudo_labels: bool
    corrections: bool
    neighbours: Int64s
    """Its length is k."""
    synthetic: Float32s


class Stage(Stateful[Memory]):
    def __init__(self, options: StageOptions, seed: int) -> None:
        self.options = options
        self.arrays = blank(Memory, random=generator(seed, purpose=1))

    @property
    def is_on(self) -> bool:
        return self.options.pseudo_labels or self.options.corrections

    def sizes(self, shape: Shape) -> Sizes:
        options, capacity = self.options, self._capacity(shape.classes)
        return shape.sizes | {
            "truth": {"cluster": capacity * options.pseudo_labels},
            "used": {"cluster": capacity * options.corrections},
            "slot": shape.slots * options.pseudo_labels,
        }

    def narrow(self, kept: Kept) -> None:
        memory, left = self.arrays, (kept.classes, self._capacity(len(kept.classes)))
        truth, used = memory.truth.of_classes(*left), memory.used.of_classes(*left)
        self.arrays = memory._replace(truth=truth, used=used)
        super().narrow(kept)

    def _capacity(self, classes: int) -> int:
        return min(self.options.clusters_per_class * classes, MOST)

    def grow(self, shape: Shape) -> None:
        super().grow(shape)
        options = self.options
        self._plan = Plan(
            options.pseudo_labels,
            options.corrections,
            neighbours=np.zeros(options.neighbours, np.int64),
            synthetic=np.zeros((MOST_SYNTHETIC, shape.width), np.float32),
        )

    def rewrite(self, lessons: Lessons, slots: Int32s) -> Iterator[Lessons]:
        """The lessons with those that MIPLOSC adds, in one or more parts."""
        if not self.is_on:
            yield lessons
            return
        slots = np.ascontiguousarray(slots, np.int32)
        while True:
            room = min(2 * len(slots), PART) + MOST_SYNTHETIC
            out = Lessons.empty(room, lessons.point.shape[1], lessons.codes.shape[1])
            taken, written = miplosc(self.arrays, self._plan, lessons, slots, out)
            yield out.take(slice(written))
            if taken == len(slots):
                return
            lessons, slots = lessons.take(slice(taken, None)), slots[taken:]

    def figures(self) -> list[Figure]:
        if not self.is_on:
            return []
        memory, counts = self.arrays, self.arrays.counts
        clusters = "micro_clusters", "Micro-clusters of true labels (truth), or of all (used)."
        checked = "pseudo_labels_checked_total", "Pseudo-labels whose true label has come."
        warming_up = int(counts.labels[0] < WARM_UP)
        return [
            Figure("warming_up", f"1 until the micro-clusters have {WARM_UP} labels.", warming_up),
            Figure(*clusters, memory.truth.size.item(), (("system", "truth"),)),
            Figure(*clusters, memory.used.size.item(), (("system", "used"),)),
            Figure("pseudo_labels_total", "Pseudo-labels learned.", counts.pseudo_labels.item()),
            Figure(*checked, counts.confirmed.item(), (("result", "right"),)),
            Figure(*checked, counts.refuted.item(), (("result", "wrong"),)),
            Figure("mismatches_total", "Label mismatches corrected.", counts.mismatches.item()),
            Figure("synthetic_points_total", "Synthetic points learned.", counts.synthetic.item()),
        ]


@pinned
@vector_kernel
def miplosc(
    memory: Memory, plan: Plan, lessons: Lessons, slots: Int32s, out: Lessons
) -> tuple[int, int]:
    """Algorithm 1. Gives the lessons taken and those written: it stops when `out` may overflow."""
    written = 0
    for row, label in enumerate(lessons.label):
        if written + 1 + MOST_SYNTHETIC > len(out.label):
            return row, written
        point, codes, slot = lessons.point[row], lessons.codes[row], slots[row]
        written = _write(out, written, label, point, codes)
        if label == PREDICT:
            pseudo_label = _on_event(memory, plan, point, slot)
            if pseudo_label != UNRELIABLE:
                written = _write(out, written, pseudo_label, point, codes)
        else:
            for index in range(_on_label(memory, plan, point, slot, label)):
                written = _write(out, written, label, plan.synthetic[index], codes)
    return len(slots), written


@inline_kernel
def _on_event(memory: Memory, plan: Plan, point: Float32s, slot: int) -> int:
    """Lines 4 to 7. Gives the pseudo-label for the classifier to learn, or `UNRELIABLE`."""
    if not plan.pseudo_labels:
        return UNRELIABLE
    counts, label = memory.counts, UNRELIABLE
    if counts.labels[0] >= WARM_UP and counts.credit[0] > 0:
        label = immediate_pseudo_label(memory.truth, point, len(plan.neighbours))
    memory.pseudo_label[slot] = label
    if label != UNRELIABLE:
        counts.credit[0] -= 1
        counts.pseudo_labels[0] += 1
        if plan.corrections:
            update(memory.used, point, label)
    return label


@inline_kernel
def _on_label(memory: Memory, plan: Plan, point: Float32s, slot: int, label: int) -> int:
    """Lines 12 to 19. Gives the number of points in `plan.synthetic` to be learned."""
    counts = memory.counts
    counts.labels[0] += 1
    counts.credit[0] = min(counts.credit[0] + 1, MOST_CREDIT)
    if counts.labels[0] % FADE_EVERY == 0:
        fade(memory.truth, FADE_EVERY)
        fade(memory.used, FADE_EVERY)
    if plan.pseudo_labels:
        _check_pseudo_label(memory, slot, label)
        update(memory.truth, point, label)
    if not plan.corrections:
        return 0
    mismatch = update(memory.used, point, label)
    if not mismatch or counts.labels[0] < WARM_UP:
        return 0
    count = oriented_synthetic_correction(
        memory.used, point, label, memory.random, plan.neighbours, plan.synthetic
    )
    for index in range(count):
        update(memory.used, plan.synthetic[index], label)
    counts.mismatches[0] += 1
    counts.synthetic[0] += count
    return count


@inline_kernel
def _check_pseudo_label(memory: Memory, slot: int, label: int) -> None:
    if memory.pseudo_label[slot] == label:
        memory.counts.confirmed[0] += 1
    elif memory.pseudo_label[slot] != UNRELIABLE:
        memory.counts.refuted[0] += 1
    memory.pseudo_label[slot] = UNRELIABLE


@inline_kernel
def _write(out: Lessons, row: int, label: int, point: Float32s, codes: Int32s) -> int:
    out.label[row] = label
    for column in range(len(point)):
        out.point[row, column] = point[column]
    for column in range(len(codes)):
        out.codes[row, column] = codes[column]
    return row + 1
