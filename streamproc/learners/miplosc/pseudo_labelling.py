"""Algorithm 2: a label for an event that has none yet, where that is safe."""

from streamproc.arrays import Float32s
from streamproc.compiled import inline_kernel
from streamproc.learners.miplosc.clusters import Clusters, measure, nearer_than_others, next_nearest

UNRELIABLE = -1


@inline_kernel
def immediate_pseudo_label(truth: Clusters, point: Float32s, k: int) -> int:
    """The class of the `k` nearest micro-clusters of M_T if they agree, or else `UNRELIABLE`."""
    if truth.size[0] < k:
        return UNRELIABLE
    measure(truth, point)
    label = int(truth.label[next_nearest(truth)])
    return label if 1 + nearer_than_others(truth, label) >= k else UNRELIABLE
