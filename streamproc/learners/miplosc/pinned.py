"""Calling a kernel without numba's look at the types of its arguments."""

from typing import Any, cast

import numba

from streamproc.compiled import Function


def pinned(kernel: Function) -> Function:
    """`kernel`, held to the types of its first call.

    Telling the types of forty arrays takes longer than a row's work, which counts when rows come
    one at a time. Nothing is checked, so every array must be one that the learner made itself.
    """
    dispatcher: Any = kernel
    entry = None if hasattr(kernel, "compile") else kernel  # As under NUMBA_DISABLE_JIT.

    def call(*arguments: object) -> object:
        nonlocal entry
        entry = entry or dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return entry(*arguments)

    return cast(Function, call)
