"""Kernels that are compiled into their callers."""

from typing import cast

from numba.extending import register_jitable

from streamproc.compiled import Function


def inline_kernel(function: Function) -> Function:
    """A part of a `vector_kernel`. Called from Python, it is plain Python.

    Passing a large tuple of arrays costs more than a small kernel's work, and compiling a Python
    entry point for one takes longer than compiling its body. This avoids both.
    """
    options = {"_nrt": False, "fastmath": True, "forceinline": True, "error_model": "numpy"}
    return cast(Function, register_jitable(**options)(function))
