"""How per-event loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, **options: Any) -> Function:
    # Reference counting is off: on tuples of arrays it costs more than the arithmetic does.
    # So a kernel allocates nothing, and its caller hands it outputs and scratch space.
    options |= {"_nrt": False, "nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # There is nowhere to write a cache, so each start compiles.
        return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """Compile a function over arrays, numbers and named tuples of them."""
    return _compile(function)


def vector_kernel(function: Function) -> Function:
    """Compile a kernel whose sums may be reordered to use SIMD. Its inputs must be finite."""
    return _compile(function, fastmath=True)
