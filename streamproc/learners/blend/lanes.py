"""A value of 64 floats that kernels keep in vector registers.

numba unrolls a short loop over an array and then leaves it scalar. The same arithmetic on `Lanes`
is several times as fast, and needs no particular processor: LLVM cuts the value to fit the
registers that there are. `+`, `-` and `*` work lane by lane. Every number must be finite, and all
of this exists only inside kernels.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from streamproc.arrays import Float32s

WIDTH = 64
Lanes: TypeAlias = Float32s
"""To the type checker, which then knows the operators."""
Table: TypeAlias = Float32s
"""Rows of `WIDTH` floats."""

_cgutils: Any = cgutils
_Model: Any = models.PrimitiveModel
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, WIDTH)
_ZEROS = ir.Constant(_VECTOR, None)
_TABLE = types.Array(types.float32, 2, "C")


class LanesType(types.Type):
    """`Lanes`, to numba."""


_LANES = LanesType("Lanes")
register_model(LanesType)(lambda manager, kind: _Model(manager, kind, _VECTOR))


def _instruction(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turns a function that emits LLVM code into one that kernels can call."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return emit(context, builder, *values)

        typed = result(*arguments), generate
        typers = lambda _, a: typed, lambda _, a, b: typed, lambda _, a, b, c: typed
        return intrinsic(typers[len(arguments) - 1])

    return define


def _address(context: Any, builder: Any, rows: Any, row: Any) -> Any:
    array = context.make_array(_TABLE)(context, builder, rows)
    first, checked = [row, context.get_constant(types.intp, 0)], context.enable_boundscheck
    pointer = _cgutils.get_item_pointer(context, builder, _TABLE, array, first, boundscheck=checked)
    return builder.bitcast(pointer, _VECTOR.as_pointer())


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = _cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, values, fastmath=("fast",))


@_instruction(_LANES, _TABLE, types.intp)
def load(context: Any, builder: Any, rows: Any, row: Any) -> Any:
    """`rows[row]`."""
    return builder.load(_address(context, builder, rows, row), align=4)


@_instruction(types.none, _TABLE, types.intp, _LANES)
def store(context: Any, builder: Any, rows: Any, row: Any, lanes: Any) -> Any:
    """`rows[row] = lanes`."""
    builder.store(lanes, _address(context, builder, rows, row), align=4)
    return context.get_dummy_value()


@_instruction(_LANES, types.float32)
def spread(_: Any, builder: Any, number: Any) -> Any:
    """`number` in every lane."""
    first = builder.insert_element(_ZEROS, number, _INT(0))
    return builder.shuffle_vector(first, _ZEROS, ir.Constant(ir.VectorType(_INT, WIDTH), None))


@_instruction(types.float32, _LANES)
def total(_: Any, builder: Any, lanes: Any) -> Any:
    return _call(builder, "vector.reduce.fadd", _FLOAT, _FLOAT(0), lanes)


@_instruction(types.float32, _LANES)
def least(_: Any, builder: Any, lanes: Any) -> Any:
    return _call(builder, "vector.reduce.fmin", _FLOAT, lanes)


@_instruction(_LANES, _LANES)
def magnitude(_: Any, builder: Any, lanes: Any) -> Any:
    return _call(builder, "fabs", _VECTOR, lanes)


@_instruction(_LANES, _LANES, _LANES)
def smaller(_: Any, builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


@_instruction(_LANES, _LANES, _LANES)
def where_positive(_: Any, builder: Any, test: Any, lanes: Any) -> Any:
    """`lanes` where `test` is above 0, and 0 elsewhere."""
    return builder.select(builder.fcmp_ordered(">", test, _ZEROS), lanes, _ZEROS)


def _define_operator(symbol: Callable[..., Any], name: str) -> None:
    @_instruction(_LANES, _LANES, _LANES)
    def apply(_: Any, builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, name)(left, right, flags=("fast",))

    def choose(left, right):  # type: ignore[no-untyped-def]  # numba compares the signatures.
        return (lambda left, right: apply(left, right)) if left == right == _LANES else None

    overload(symbol, jit_options={"forceinline": True})(choose)


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
