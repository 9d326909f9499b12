import numpy as np

from streamproc.learners.miplosc.lessons import NO_CODE, Preparer
from streamproc.steps import PREDICT, Shape
from tests.learners.steps import delayed


def test_a_row_is_learned_with_its_gaps_filled_as_when_it_was_predicted():
    random = np.random.default_rng(0)
    x = np.column_stack([random.normal(1e9, 3, 2000), random.integers(5, size=2000)])
    x[::4] = np.nan
    steps, preparer = delayed(x, np.zeros(2000, int)), Preparer()
    preparer.grow(Shape(np.array([False, True]), 1, 1, 51))
    lessons = preparer.run(steps)
    asked, taught = steps.label == PREDICT, steps.label != PREDICT
    np.testing.assert_allclose(lessons.point[taught][500:], lessons.point[asked][500:], atol=0.15)
    np.testing.assert_array_equal(lessons.codes[taught], lessons.codes[asked])
    assert lessons.codes[taught][[0, 4], 0].tolist() == [NO_CODE, x[3, 1]]
