import os
import uuid

import pytest
from hypothesis import HealthCheck, settings

from testbed.broker import CACHE, any_broker
from testbed.numba_cache import use_checked_kernels

use_checked_kernels(CACHE / "numba")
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


@pytest.fixture(scope="session")
def brokers():
    """The address of a real Apache Kafka."""
    with any_broker() as address:
        yield address


@pytest.fixture
def unique():
    """A name for topics and apps that no other test uses."""
    return f"t{uuid.uuid4().hex[:10]}"
