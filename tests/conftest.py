import os
import uuid
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from testbed import numba_cache
from testbed.broker import CACHE, NoBroker, any_broker

numba_cache.use_checked_kernels(CACHE / "numba")
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
for variable in [name for name in os.environ if name.upper().startswith("STREAMPROC_")]:
    del os.environ[variable]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Tests that run side by side share one broker and one compilation."""
    if config.getoption("numprocesses") and not hasattr(config, "workerinput"):
        stack = ExitStack()
        config.add_cleanup(stack.close)
        try:
            os.environ["TEST_KAFKA_BROKERS"] = stack.enter_context(any_broker())
        except NoBroker as error:
            raise pytest.UsageError(error) from None
        numba_cache.fill()


@pytest.fixture(scope="session")
def brokers():
    """The address of a real Apache Kafka."""
    with any_broker() as address:
        yield address


@pytest.fixture
def unique():
    """A name for topics and apps that no other test uses."""
    return f"t{uuid.uuid4().hex[:10]}"
