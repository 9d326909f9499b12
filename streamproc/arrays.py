"""State as named arrays: the types, growing, saving and restoring."""

from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np
import orjson
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Bools: TypeAlias = NDArray[np.bool_]
Bytes: TypeAlias = NDArray[np.uint8]
Int32s: TypeAlias = NDArray[np.int32]
Int64s: TypeAlias = NDArray[np.int64]
UInt64s: TypeAlias = NDArray[np.uint64]
Float32s: TypeAlias = NDArray[np.float32]
Float64s: TypeAlias = NDArray[np.float64]
State: TypeAlias = dict[str, Array]

A = TypeVar("A", bound=Array)


def grown(array: A, *shape: int, fill: float = 0) -> A:
    """`array` with its leading axes at least as long as `shape`; new cells hold `fill`."""
    wanted = (*map(max, array.shape, shape), *array.shape[len(shape) :])
    if wanted == array.shape:
        return array
    # The system backs zeros with memory only once they are written to.
    larger: Any = np.full(wanted, fill, array.dtype) if fill else np.zeros(wanted, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    result: A = larger
    return result


def roomy(needed: int, capacity: int) -> int:
    """A capacity for `needed` items, reached in few steps so that growing costs linear time."""
    return capacity if needed <= capacity else max(needed, capacity + capacity // 2)


def blocks(numbers: Int64s, size: int) -> Int64s:
    """The positions that make up each of these blocks of `size`. A negative block's are too."""
    return (numbers[:, None] * size + np.arange(size)).ravel()


def flatten(arrays: Any) -> State:
    """The arrays in a named tuple, nested ones too, by dotted name. Other fields are left out."""
    state: State = {}
    for name, value in arrays._asdict().items():
        if isinstance(value, np.ndarray):
            state[name] = value
        elif hasattr(value, "_asdict"):
            state |= prefixed(name, flatten(value))
    return state


def prefixed(prefix: str, state: Mapping[str, Array]) -> State:
    """`state` as one section of a larger state."""
    return {f"{prefix}.{name}": array for name, array in state.items()}


def section(prefix: str, state: Mapping[str, Array]) -> State:
    """The inverse of `prefixed`."""
    start = f"{prefix}."
    return {name[len(start) :]: array for name, array in state.items() if name.startswith(start)}


def copied(state: Mapping[str, Array]) -> State:
    """A state that later steps do not change."""
    return {name: array.copy() for name, array in state.items()}


def to_array(value: object) -> Bytes:
    """Names and other plain data, as an array."""
    return np.frombuffer(orjson.dumps(value), np.uint8)


def from_array(array: Array) -> Any:
    """The inverse of `to_array`."""
    return orjson.loads(array.tobytes())
