"""A cache of bounds-checked kernels, apart from the one that users and benchmarks run."""

import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context


def use_checked_kernels(cache):
    """Set the environment for this process and its children. Call it before importing numba."""
    os.environ["NUMBA_BOUNDSCHECK"] = "1"
    os.environ["NUMBA_CACHE_DIR"] = str(cache)


def fill():
    """Compile every model, so that tests which run side by side do not each do it."""
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        list(pool.map(_compile, ["miplosc", "twcdm", "blend"]))


def _compile(model):
    from streamproc.config import Settings
    from streamproc.warming import warm_up

    warm_up(Settings(model=model))
