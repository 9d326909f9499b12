import tracemalloc

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from streamproc.config import Settings
from streamproc.kafka.worker.isolation import Suspicion
from streamproc.learners.miplosc import Miplosc
from streamproc.pipeline import Pipeline
from tests.batches import batch_of

POISON = 666


@pytest.fixture(scope="module", autouse=True)
def poisoned():
    run = Miplosc.run

    def failing(self, steps):
        if (steps.x == POISON).any():
            raise ZeroDivisionError
        return run(self, steps)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Miplosc, "run", failing)
        yield


def events(ids, bad=()):
    return batch_of([{"id": id, "x": POISON if id in bad else np.sin(id)} for id in ids])


@settings(max_examples=10)
@given(st.integers(1, 300), st.sets(st.integers(0, 299), max_size=4))
@example(300, {0, 1, 299})
def test_exactly_the_records_that_fail_are_found(size, bad):
    pipeline = Pipeline(Settings(model="wait"))
    found = Suspicion().culprits(pipeline, events(range(size), bad))
    assert (set(found), pipeline.join.arrivals) == ({id for id in bad if id < size}, 0)


def test_search_takes_one_copy_beside_the_state():
    pipeline = Pipeline(Settings(model="wait"))
    pipeline.process(events(range(10_000, 60_000)))
    size = sum(array.nbytes for array in pipeline.state().values())
    batch = events(range(1024), bad={500, 1023})
    tracemalloc.start()
    try:
        assert list(Suspicion().culprits(pipeline, batch)) == [500, 1023]
        assert tracemalloc.get_traced_memory()[1] < 1.5 * size
    finally:
        tracemalloc.stop()
