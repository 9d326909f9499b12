"""Kernels that are compiled into their callers."""

from streamproc.compiled import Function, _compile


def inline_kernel(function: Function) -> Function:
    """Compile a `vector_kernel` for an inner loop, where passing its arrays would cost the most."""
    return _compile(function, fastmath=True, forceinline=True)
