import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamproc.config import Settings
from streamproc.features.error_codes import ErrorCodes
from streamproc.pipeline import Pipeline
from streamproc.steps import PREDICT, Shape, Steps
from tests.batches import batch_of

ROWS = 10_000


def masked(values):
    codes, zeros = ErrorCodes(), np.zeros(len(values), np.int32)
    codes.grow(Shape(np.zeros(1, np.bool_), 0, 1, 1))
    codes.mask(steps := Steps(zeros + PREDICT, zeros, zeros, np.array(values, float)[:, None]))
    return np.isnan(steps.x[:, 0])


def predicted_right(model, truth, sent):
    """For each row, and the notices. The label says whether the true value is above 5."""
    records = []
    for id, value in enumerate(sent.tolist()):
        records.append({"id": id, "vib": value})
        records += [(id - 100, str(truth[id - 100] > 5))] if id >= 100 else []
    outcome = Pipeline(Settings(model=model)).process(batch_of(records))
    made = outcome.predictions[0]
    return np.take(made.classes, made.label) == (truth > 5).astype(str), outcome.notices


@pytest.mark.parametrize("model", ["blend", "miplosc"])
@pytest.mark.parametrize("code", [65535, -9999, -500, 3.4e38])
def test_clean_rows_are_predicted_as_if_there_were_no_code(model, code):
    random = np.random.default_rng(1)
    truth, is_code = random.uniform(0, 10, ROWS), random.random(ROWS) < 0.05
    right, [notice] = predicted_right(model, truth, np.where(is_code, code, truth))
    assert right[500:][~is_code[500:]].mean() >= (0.98 if model == "blend" else 0.95)
    assert notice.startswith(f"{code:.15g} in 'vib' is taken for an error code")


@pytest.mark.parametrize("start", [0, 2000])
@pytest.mark.parametrize("code", [65535, 1234567])
def test_an_outage_leaves_no_trace(start, code):
    truth = np.random.default_rng(1).uniform(0, 10, ROWS)
    sent = truth.copy()
    sent[start : start + 300] = code if start else 65535
    right, _ = predicted_right("blend", truth, sent)
    after = max(start + 300, 800)
    assert min(right[after : after + 1000].mean(), right[after:].mean()) >= 0.98


@settings(max_examples=60)
@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 1e3, 1e-3, -1]),
    st.sampled_from([0, 500, -1e6]),
    st.sampled_from([0, 1, 6]),
    st.integers(20, 3000),
)
def test_a_change_of_level_or_unit_is_followed(seed, factor, shift, decimals, at):
    values = np.random.default_rng(seed).normal(20, 3, 6000).round(decimals)
    values[at:] = values[at:] * factor + shift
    assert masked(values).sum() <= 2


@given(st.integers(0, 2**32), st.sampled_from([65535, -32768, -999.9, 6553.5, 9999, -1e4, 1e6]))
def test_nearly_every_code_is_masked_and_nothing_else(seed, code):
    random = np.random.default_rng(seed)
    values, is_code = random.normal(20, 3, 6000), random.random(6000) < random.uniform(0.01, 0.5)
    found = masked(np.where(is_code, code, values))
    assert not found[~is_code].any()
    assert found[is_code][100:].all()


def test_real_values_that_repeat_are_no_codes():
    random = np.random.default_rng(0)
    running, rare = random.normal(400, 1, 9000), random.random(9000) < 0.03
    for values in (
        np.where(rare, 0, running),  # A machine is off.
        np.where(rare, 20, running),  # It is cold.
        np.where(rare, 50, random.integers(3, size=9000)),  # A setting.
        np.append([0] * 20, np.where(rare, 9999, 0)),  # A status.
        np.repeat(
            np.append(0.01 + random.random(99) / 1000, 0.42 + random.random(9) / 1000), 48
        ),  # Held.
        np.append([1001.2, 999.9, 999.9, 999.9], running),  # A pressure.
        np.arange(70_000),  # A counter.
        np.where(rare, random.exponential(5, 9000).round(1), 0),  # Rain.
    ):
        assert not masked(values).any()
