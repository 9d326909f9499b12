"""Named tuples of arrays whose fields declare their axes, as in `Annotated[Float64s, By("class")]`.

From that one declaration, arrays are made, resized, reindexed, measured and checked when restored.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, TypeAlias, TypeVar, get_args, get_type_hints

import numpy as np

from streamproc.arrays import Array, Int64s, State, grown

Sizes: TypeAlias = Mapping[str, Any]
"""The length of each axis. Under a field's name, those that hold within that field."""
Places: TypeAlias = Mapping[str, Any]
"""Likewise, for the axes that change: where each new position was before, or `GONE`."""
GONE = -1

T = TypeVar("T", bound=tuple[Any, ...])


class By:
    """An array's axes: each a name or a length. `holds` names the axis that its values index."""

    is_stored = True

    def __init__(
        self, *axes: str | int, fill: float = 0, holds: str | None = None, dtype: Any = None
    ) -> None:
        self.axes, self.fill, self.holds, self.dtype = axes, fill, holds, dtype

    def shape(self, sizes: Sizes) -> tuple[int, ...]:
        return tuple([axis if isinstance(axis, int) else sizes.get(axis, 0) for axis in self.axes])


class Scratch(By):
    """An array that is not stored, because it is working space or can be derived."""

    is_stored = False


class Misshapen(ValueError):
    """A stored array is not what its declaration says."""


def blank(kind: type[T], sizes: Sizes | None = None, **given: Any) -> T:
    """A new `kind`. Fields that are no declared arrays must be `given`."""
    sizes = sizes or {}
    for name, field in _fields(kind).items():
        if name in given:
            continue
        if isinstance(field, By):
            given[name] = _filled(field, field.shape(sizes))
        elif hasattr(field, "_fields"):
            given[name] = blank(field, _within(sizes, name))
    return kind(**given)


def resized(arrays: T, sizes: Sizes) -> T:
    """With every axis cut or extended to its size."""

    def resize(_: str, by: By, array: Array, sizes: Sizes) -> Array:
        if (shape := by.shape(sizes)) == array.shape:
            return array
        kept = grown(array[tuple(map(slice, shape))], *shape, fill=by.fill)
        return kept if kept.base is None else kept.copy()

    return _mapped(arrays, sizes, resize)


def reindexed(arrays: T, places: Places) -> T:
    """With positions moved or dropped. What pointed to a dropped one becomes `GONE`."""

    def reindex(_: str, by: By, array: Array, places: Places) -> Array:
        for number, axis in enumerate(by.axes):
            if (index := places.get(str(axis))) is not None:
                array = _taken(array, index, number, by)
        if (index := places.get(by.holds or "")) is not None:
            array = renumbered(array, index)
        return array

    return _mapped(arrays, places, reindex)


def renumbered(numbers: Array, kept: Array) -> Array:
    """Each number's position in `kept`, or `GONE`. Negative numbers stay."""
    new = np.full(max(numbers.max(initial=0), kept.max(initial=0)) + 2, GONE, numbers.dtype)
    new[kept] = np.arange(len(kept))
    return np.where(numbers < 0, numbers, new.take(numbers, mode="clip"))


def stored(arrays: Any) -> State:
    """The live arrays that are state, by dotted name."""
    return {name: array for name, by, array, _ in declared(arrays, {}) if by.is_stored}


def restored(template: T, state: Mapping[str, Array]) -> T:
    """The inverse of `stored`. It takes over the arrays, and the rest from `template`."""

    def take(name: str, by: By, array: Array, _: Sizes) -> Array:
        if not by.is_stored:
            return array
        if name not in state:
            raise Misshapen(f"{name} is missing")
        if (state[name].dtype, state[name].ndim) != (array.dtype, array.ndim):
            raise Misshapen(f"{name} has another type")
        return state[name]

    return _mapped(template, {}, take)


def check(arrays: Any, sizes: Sizes) -> None:
    """Kernels check no bounds, so a stored array must have exactly its declared shape."""
    for name, by, array, own in declared(arrays, sizes):
        if by.is_stored and array.shape != by.shape(own):
            raise Misshapen(f"{name} has the shape {array.shape}, not {by.shape(own)}")


def like(template: Array, state: Mapping[str, Array], name: str) -> Array:
    """A stored array that is in no named tuple, checked against one of its type and shape."""
    if (state[name].dtype, state[name].shape) != (template.dtype, template.shape):
        raise Misshapen(f"{name} has another type or shape")
    return state[name]


def footprint(arrays: Any, sizes: Sizes) -> int:
    """The bytes that the arrays would take at these sizes."""
    every = declared(arrays, sizes)
    return sum(math.prod(by.shape(own)) * array.itemsize for _, by, array, own in every)


def declared(arrays: Any, sizes: Sizes, prefix: str = "") -> Iterator[tuple[str, By, Array, Sizes]]:
    """Each declared array's dotted name, its declaration, itself, and the sizes that hold there."""
    for (name, field), value in zip(_fields(arrays.__class__).items(), arrays, strict=True):
        if isinstance(field, By):
            yield prefix + name, field, value, sizes
        elif hasattr(field, "_fields"):
            yield from declared(value, _within(sizes, name), f"{prefix}{name}.")


def _mapped(arrays: T, sizes: Sizes, change: Callable[..., Array], prefix: str = "") -> T:
    values = []
    for (name, field), value in zip(_fields(arrays.__class__).items(), arrays, strict=True):
        if isinstance(field, By):
            value = change(prefix + name, field, value, sizes)
        elif hasattr(field, "_fields"):
            value = _mapped(value, _within(sizes, name), change, f"{prefix}{name}.")
        values.append(value)
    return type(arrays)(*values)


@cache
def _fields(kind: Any) -> dict[str, Any]:
    """Each field's declaration, or else its type."""
    fields = get_type_hints(kind, include_extras=True)
    for name, hint in fields.items():
        for by in getattr(hint, "__metadata__", ()):
            if by.dtype is None:
                by.dtype = _element(hint.__origin__)
            fields[name] = by
    return fields


def _element(hint: Any) -> Any:
    """The type of an `NDArray`'s elements, which numpy's versions nest differently."""
    return _element(inner[-1]) if (inner := get_args(hint)) else hint


def _within(sizes: Sizes, field: str) -> Sizes:
    inner = sizes.get(field)
    return {**sizes, **inner} if isinstance(inner, dict) else sizes


def _filled(by: By, shape: tuple[int, ...]) -> Array:
    return np.full(shape, by.fill, by.dtype) if by.fill else np.zeros(shape, by.dtype)


def _taken(array: Array, index: Int64s, axis: int, by: By) -> Array:
    is_new = (index < 0) | (index >= array.shape[axis])
    if is_new.all():
        return _filled(by, (*array.shape[:axis], len(index), *array.shape[axis + 1 :]))
    taken: Array = array.take(index, axis, mode="clip")
    taken[(*[slice(None)] * axis, is_new)] = by.fill
    return taken
