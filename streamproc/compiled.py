"""How per-event loops are compiled."""

import inspect
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import xxhash
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

from streamproc import limits

Function = TypeVar("Function", bound=Callable[..., Any])

# Reference counting is off: on tuples of arrays it costs more than the arithmetic does.
# So a kernel allocates nothing, and its caller hands it outputs and scratch space.
# Passing such a tuple also costs more than a small kernel's work, so calls are inlined.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "forceinline": True}

log = logging.getLogger(__name__)


def kernel(function: Function) -> Function:
    """Compile a function over arrays, numbers and named tuples of them."""
    return _compile(function)


def vector_kernel(function: Function) -> Function:
    """Compile a kernel whose sums may be reordered to use SIMD. Its inputs must be finite."""
    return _compile(function, fastmath=True)


def inline_kernel(function: Function) -> Function:
    """A part of a `vector_kernel`. Called from Python, it is plain Python.

    That saves compiling an entry point for Python, which takes longer than a small body does.
    """
    register_jitable(fastmath=True, **_OPTIONS)(function)
    return function


def _compile(function: Function, **options: Any) -> Function:
    # numba would not notice a change in a kernel called from another file, and would run the old
    # code. It names a cache entry after the function, so the name carries what the code rests on.
    function.__qualname__ += f"_{_fingerprint(function.__module__)}"
    options |= {"nogil": True, **_OPTIONS}
    dispatcher: Any = numba.njit(**options)(function)
    with suppress(RuntimeError, OSError):  # With nowhere to write a cache, each start compiles.
        dispatcher._cache = _OptionalCache(function)  # type: ignore[no-untyped-call]
    return cast(Function, dispatcher)


class _OptionalCache(FunctionCache):
    """What `cache=True` installs, except that a full disk or a damaged file only costs time."""

    has_warned = False

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with self._ignoring_failure("read"):
            return super().load_overload(sig, target_context)  # type: ignore[no-untyped-call]
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with self._ignoring_failure("write"):
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]

    @contextmanager
    def _ignoring_failure(self, verb: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Unpickling a damaged file can raise anything.
            # A damaged index would fail every later save, and one that was written without its
            # data could name another signature's file.
            with suppress(OSError):
                Path(self._cache_file._index_path).unlink()
            if not _OptionalCache.has_warned:
                _OptionalCache.has_warned = True
                log.warning(
                    f"cannot {verb} numba's cache in {self.cache_path} ({error}), so compiling "
                    "without it. If this recurs, free some space or set NUMBA_CACHE_DIR"
                )


@cache
def _fingerprint(module: str) -> str:
    """A digest of a module's source, and of every module of ours that it takes a name from."""
    found, unread = {limits.__name__}, [module]
    while unread:
        found.add(name := unread.pop())
        for value in vars(sys.modules[name]).values():
            home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
            if str(home).startswith(f"{__package__}.") and home not in found:
                unread.append(home)
    sources = (Path(inspect.getfile(sys.modules[name])).read_bytes() for name in sorted(found))
    return xxhash.xxh32_hexdigest(b"".join(sources))
