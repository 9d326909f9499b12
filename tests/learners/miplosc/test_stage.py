"""The compiled stage against plain readings of the paper's algorithms, a step at a time."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.optimize import nnls

from streamproc.learners.miplosc.clusters import DECAY, EXPIRY, PURITY, RADIUS
from streamproc.learners.miplosc.lessons import Lessons
from streamproc.learners.miplosc.stage import FADE_EVERY, WARM_UP, Stage, StageOptions
from streamproc.steps import PREDICT, Shape
from tests.learners.steps import blobs, delayed

K = 7


@dataclass
class Cluster:
    centre: np.ndarray
    label: int
    points: float = 1
    own: float = 1
    foreign: float = 0


class System:
    """Micro-clusters as a list. It starts as a copy of the compiled system."""

    def __init__(self, arrays):
        fields = (arrays.centre.T.astype(float), *(array.tolist() for array in arrays[2:6]))
        self.clusters = [Cluster(*each) for each in zip(*fields, strict=True)][: arrays.size[0]]
        self.capacity, self.radius = len(arrays.label), RADIUS * len(arrays.centre) ** 0.5
        self.outcomes = Counter()

    def nearest(self, point, k):
        centres = np.reshape([cluster.centre for cluster in self.clusters], (-1, len(point)))
        return [self.clusters[i] for i in np.argsort(np.linalg.norm(centres - point, axis=1))[:k]]

    def remove(self, cluster):
        self.clusters = [other for other in self.clusters if other is not cluster]

    def fade(self):
        for cluster in self.clusters:
            cluster.own *= DECAY**FADE_EVERY
            cluster.foreign *= DECAY**FADE_EVERY
            if cluster.own < EXPIRY:
                self.outcomes["expired"] += 1
                self.remove(cluster)

    def update(self, point, label):
        outcome = "started"
        for cluster in self.nearest(point, 1):
            if np.linalg.norm(cluster.centre - point) > self.radius:
                continue
            if cluster.label == label:
                cluster.points, cluster.own = cluster.points + 1, cluster.own + 1
                cluster.centre = cluster.centre + (point - cluster.centre) / cluster.points
                outcome = "absorbed"
            else:
                cluster.foreign += 1
                outcome = "tolerated"
                if cluster.own / (cluster.own + cluster.foreign) < PURITY:
                    self.remove(cluster)
                    outcome = "mismatch"
        if outcome != "absorbed":
            if len(self.clusters) == self.capacity:
                self.outcomes["evicted"] += 1
                least = min(cluster.own for cluster in self.clusters)
                self.remove(next(each for each in self.clusters if each.own <= least * 1.0001))
            self.clusters.append(Cluster(point.astype(float), label))
        self.outcomes[outcome] += 1
        return outcome

    def table(self):
        rows = [[*c.centre, c.label, c.points, c.own, c.foreign] for c in self.clusters]
        return np.array(sorted(rows))


def pseudo_label(truth, point):
    """Algorithm 2."""
    labels = [cluster.label for cluster in truth.nearest(point, K)]
    return labels[:1] if len(labels) == K and len(set(labels)) == 1 else []


def check_correction(used, centre, label, synthetic):
    """Equation 2. Gives k_c."""
    neighbours = used.nearest(centre, K + 1)[1:]
    spokes = [each.centre - centre for each in neighbours if each.label == label]
    for offset in synthetic - centre:
        assert np.linalg.norm(offset) <= used.radius + 1e-5
        outside_the_sector = nnls(np.transpose(spokes), offset)[1] if spokes else abs(offset).sum()
        assert outside_the_sector < 1e-4
    return len(spokes)


def follow(x, y, **options):
    """Take each step in the stage and in the reference, and hold them to the same result."""
    steps, stage = delayed(x, y), Stage(StageOptions(**options), seed=0)
    stage.grow(Shape(np.zeros(x.shape[1], np.bool_), int(y.max()) + 1, 1, 51))
    codes = np.zeros((len(steps.label), 0), np.int32)
    lessons = Lessons(steps.label, steps.x.astype(np.float32), codes)
    outcomes, corrections, labels = Counter(), [], 0
    for step, (label, point) in enumerate(zip(lessons.label, lessons.point, strict=True)):
        truth, used = System(stage.arrays.truth), System(stage.arrays.used)
        one = slice(step, step + 1)
        [out] = stage.rewrite(lessons.take(one), steps.slot[one])
        assert (out.label[0], *out.point[0]) == (label, *point)
        added = out.take(slice(1, None))
        if label == PREDICT:
            assert added.label.tolist() == (pseudo_label(truth, point) if labels >= WARM_UP else [])
            assert (added.point == point).all()
            outcomes["pseudo-label"] += len(added.label)
        else:
            labels += 1
            for system in (truth, used):
                if labels % FADE_EVERY == 0:
                    system.fade()
            truth.update(point, label)
            mismatch = used.update(point, label) == "mismatch" and labels >= WARM_UP
            assert set(added.label) == ({label} if mismatch else set())
            if mismatch:
                alike = check_correction(used, point, label, added.point)
                corrections.append((alike, len(added.label)))
        for each, its_label in zip(added.point, added.label, strict=True):
            used.update(each, its_label)
        for system, arrays in ((truth, stage.arrays.truth), (used, stage.arrays.used)):
            assert np.allclose(system.table(), System(arrays).table(), atol=1e-4), step
        outcomes += truth.outcomes + used.outcomes
    return outcomes, corrections


def drifting(rows, width, spread):
    """Three classes that move elsewhere after a fifth of the rows."""
    x, y = blobs(rows, width, spread=spread)
    x[rows // 5 :] = 0.5 - x[rows // 5 :]
    return x / x.std(axis=0), y


def test_every_step_is_the_papers_through_a_drift():
    outcomes, corrections = follow(*drifting(2300, width=2, spread=0.6))
    assert all(map(outcomes.get, ["started", "absorbed", "mismatch", "expired", "pseudo-label"]))
    alike, points = np.transpose(corrections)
    assert points.min() == 1
    assert points.mean() == pytest.approx(np.mean((K - alike) / 2 + 1), rel=0.1)  # Equation 1.
    assert points[alike < 3].mean() > points[alike >= 3].mean() + 1


def test_a_heavy_cluster_outlasts_a_stray_label():
    x, y = blobs(400, width=2, classes=2, spread=0.05)
    y[50::50] ^= 1
    assert follow(x, y)[0]["tolerated"] > 0


def test_a_full_system_gives_up_its_most_faded_cluster():
    outcomes, _ = follow(*drifting(700, width=6, spread=2), clusters_per_class=10)
    assert outcomes["evicted"] > 100
