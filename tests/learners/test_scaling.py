import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from streamproc.axes import blank
from streamproc.learners.scaling import FENCE, Scaler, observe, standardise


def scaled(x, streams=1):
    """Each row as it was filled and as it was standardised, on arrival."""
    x = np.array(x, float).reshape(len(x), -1)
    scaler = blank(Scaler, {"column": x.shape[1], "stream": streams})
    filled, z = np.zeros_like(x), np.zeros(x.shape, np.float32)
    for row in range(len(x)):
        observe(scaler, row % streams, x[row], filled[row])
        standardise(scaler, filled[row], z[row])
    return filled.squeeze(), z.squeeze()


def test_scores_approach_those_of_the_whole_sample():
    x = np.random.default_rng(0).normal(1e9, 3, size=2000)
    np.testing.assert_allclose(scaled(x)[1][-100:], ((x - x.mean()) / x.std())[-100:], atol=0.05)


def test_a_gap_takes_its_own_streams_last_value():
    filled, z = scaled([1, np.nan, np.nan, 20, np.nan, np.nan], streams=2)
    np.testing.assert_array_equal(filled, [1, np.nan, 1, 20, 1, 20])
    assert z[1] == 0


@pytest.mark.parametrize("row", [0, 1, 2, 15, 16, 500])
@pytest.mark.parametrize("spike", [1e308, -1e308, 4294967284])
def test_a_spike_hardly_moves_later_scores(row, spike):
    x = np.random.default_rng(0).normal(size=2000)
    clean = scaled(x)[1]
    x[row] = spike
    assert np.abs(scaled(x)[1] - clean)[1000:].mean() < 0.04


def test_a_spike_in_a_constant_column_does_not_set_its_scale():
    x = np.concatenate([np.zeros(50), [1e308], np.random.default_rng(0).normal(size=1000)])
    assert scaled(x)[1][-500:].std() == pytest.approx(1, abs=0.15)


def test_a_rare_flag_stands_out():
    flag = np.arange(3000) % 200 == 199
    z = scaled(flag)[1][1000:]
    assert z[flag[1000:]].min() > 5 > np.abs(z[~flag[1000:]]).max()


@given(arrays(float, (40, 2), elements=st.floats(allow_infinity=False)))
def test_scores_are_always_within_the_fence(x):
    assert np.abs(scaled(x)[1]).max() <= FENCE
