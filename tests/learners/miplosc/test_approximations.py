import math

import numpy as np
import pytest
from scipy import stats

from streamproc.learners.miplosc.approximations import exp, log, normal_cdf


@pytest.mark.parametrize(
    ("ours", "exact", "inputs"),
    [
        (exp, math.exp, [0, -1e30, *-np.geomspace(1e-6, 100, 500)]),
        (log, math.log, [1, 2**0.5, *np.geomspace(1e-12, 1e15, 500)]),
        (normal_cdf, stats.norm.cdf, [0, -1e12, 1e12, *np.linspace(-9, 9, 500)]),
    ],
)
def test_each_is_as_close_as_it_says(ours, exact, inputs):
    inputs = np.float32(inputs)
    np.testing.assert_allclose([*map(ours, inputs)], [*map(exact, inputs)], rtol=0, atol=1e-5)
