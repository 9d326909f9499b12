"""A cache of bounds-checked kernels, apart from the one that users and benchmarks run."""

import os


def use_checked_kernels(cache):
    """Set the environment for this process and its children. Call it before importing numba."""
    os.environ["NUMBA_BOUNDSCHECK"] = "1"
    os.environ["NUMBA_CACHE_DIR"] = str(cache)
