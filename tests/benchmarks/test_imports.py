from importlib import import_module
from pkgutil import walk_packages

import pytest

import benchmarks

IN_ANOTHER_ENVIRONMENT = "benchmarks.worker.quix_job"
MODULES = [each.name for each in walk_packages(benchmarks.__path__, "benchmarks.")]


@pytest.mark.parametrize("name", [name for name in MODULES if name != IN_ANOTHER_ENVIRONMENT])
def test_benchmark_follows_the_code_that_it_imports(name):
    assert import_module(name).__name__ == name
