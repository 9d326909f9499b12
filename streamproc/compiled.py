"""How per-event loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiler(**options: Any) -> Callable[[Function], Function]:
    # Reference counting is off: on tuples of arrays it costs more than the arithmetic does.
    # So a kernel allocates nothing, and its caller hands it outputs and scratch space.
    options |= {"_nrt": False, "cache": True, "nogil": True, "error_model": "numpy"}
    return cast(Callable[[Function], Function], numba.njit(**options))


def kernel(function: Function) -> Function:
    """Compile a function over arrays, numbers and named tuples of them."""
    return _compiler()(function)


def vector_kernel(function: Function) -> Function:
    """Compile a kernel whose sums may be reordered to use SIMD. Its inputs must be finite."""
    return _compiler(fastmath=True)(function)
