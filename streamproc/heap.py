"""Python's and the C library's memory management, set for work in batches."""

import ctypes
import gc
import sys

import numpy as np


def tune() -> None:
    """For the whole process, which is why the commands do this and the library does not."""
    # A batch is many thousands of short-lived objects, none of them in a cycle.
    gc.set_threshold(200_000)
    # glibc hands large blocks back to the system, and every batch would fault them in again.
    # Once it has seen a block this large freed, it keeps smaller ones (see mallopt(3)).
    np.empty(31 * 2**20, np.uint8)


def trim() -> None:
    """Give freed memory back to the system. glibc keeps what lies between blocks in use."""
    if sys.platform == "linux" and (malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        malloc_trim(0)
