import numpy as np
import pytest
from scipy import stats

from streamproc.learners.random import generator, integer, poisson, uniform


def test_uniform_numbers_are_uniform():
    random = generator(0)
    assert stats.kstest([uniform(random) for _ in range(5000)], "uniform").pvalue > 0.01


def test_integers_cover_their_range_and_no_more():
    random = generator(0)
    assert {integer(random, 5) for _ in range(200)} == {0, 1, 2, 3, 4}


@pytest.mark.parametrize("mean", [0.0, 1.0, 3.5])
def test_poisson_counts_have_their_mean_as_mean_and_variance(mean):
    random = generator(0)
    counts = [poisson(random, mean) for _ in range(10_000)]
    assert (np.mean(counts), np.var(counts)) == pytest.approx((mean, mean), rel=0.05)


def test_seed_and_purpose_fix_the_sequence():
    draws = [uniform(generator(*key)) for key in [(0, 0), (0, 0), (0, 1), (1, 0)]]
    assert draws[0] == draws[1]
    assert len(set(draws)) == 3
