"""Cuts a feature into bins, so that the search for a split reads a histogram and not the rows."""

from typing import Annotated, NamedTuple

import numpy as np

from streamproc.arrays import Bytes, Float64s, Int32s
from streamproc.axes import By
from streamproc.compiled import kernel
from streamproc.learners.boosting.splits import between, sort_present

SAMPLE = 1024
"""How many rows choose a feature's bins."""

OTHER = 0
"""The bin of missing values, and of categories too rare for a bin of their own."""

# A prime stride visits distinct rows, and keeps step with no cycle in the stream.
_STRIDE = 2_654_435_761


class Bins(NamedTuple):
    """Every feature's bins, and the bin of every cell."""

    size: Annotated[Int32s, By("feature")]
    """`OTHER` included."""
    edge: Annotated[Float64s, By("feature", "bin")]
    """The greatest number in the bin, or its category."""
    code: Annotated[Bytes, By("row", "feature")]


@kernel
def cut(bins: Bins, feature: int, values: Float64s, categorical: bool, sample: Int32s) -> None:
    """Choose the bins of one feature, and put its `values` in them. `sample` is scratch."""
    sample = sample[: min(len(values), SAMPLE)]
    for place in range(len(sample)):
        sample[place] = place * _STRIDE % len(values)
    ordered = sample[: sort_present(sample, values)]
    edges = bins.edge[feature, 1:]
    if categorical:
        edges = edges[: _common_categories(values, ordered, edges)]
    else:
        edges = edges[: _quantiles(values, ordered, edges)]
    bins.size[feature] = 1 + len(edges)
    for row, value in enumerate(values):
        below = 0
        for place in range(len(edges)):
            below += edges[place] < value
        known = below < len(edges) and edges[below] == value if categorical else value == value
        bins.code[row, feature] = 1 + below if known else OTHER


@kernel
def _quantiles(values: Float64s, ordered: Int32s, edges: Float64s) -> int:
    """Fill `edges` so that bins hold about as many rows each, and count them."""
    count, start = 0, 0
    for end in range(1, len(ordered)):
        low, high = values[ordered[end - 1]], values[ordered[end]]
        # Rounding the share down gives a rare value beside a common one its own bin.
        share = (len(ordered) - start) // (len(edges) - count)
        ahead = values[ordered[min(end + share, len(ordered) - 1)]]
        if low < high and count < len(edges) - 1 and (end - start >= share or ahead == high):
            edges[count] = between(low, high)
            count, start = count + 1, end
    edges[count] = np.inf
    return count + 1


@kernel
def _common_categories(values: Float64s, ordered: Int32s, edges: Float64s) -> int:
    """Fill `edges` with the commonest categories that fit, in order, and count them."""
    least = 1
    while True:
        count, start = 0, 0
        for end in range(1, len(ordered) + 1):
            if end == len(ordered) or values[ordered[end]] != values[ordered[start]]:
                if end - start >= least:
                    edges[min(count, len(edges) - 1)] = values[ordered[start]]
                    count += 1
                start = end
        if count <= len(edges):
            return count
        least += 1
