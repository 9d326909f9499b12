"""The C library's heap."""

import ctypes
import sys


def trim() -> None:
    """Give freed memory back to the system. glibc keeps what lies between blocks in use."""
    if sys.platform == "linux" and (malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        malloc_trim(0)
