"""One ufunc, `where`, `clip` or cast of up to three operands, as CuPy does it.

These are not public functions: programs reach them through `accelerate`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..core import problems
from ..core.dtypes import BOOL, DType, check_kind
from ..core.expression import (
    Expression,
    apply,
    clip,
    computing_type,
    load,
    truncate,
    where,
)
from ..core.formula import Formula
from ..core.layout import Array, Shape
from ..core.operation import Accuracy, HostValues, Job, Operation
from . import operands
from .operands import Operand, Output, Single

# An operand's dtype, or int, float or complex for a number of Python's, which promotes weakly.
Type = DType | type


class Loop(NamedTuple):
    """A function, the dtypes that its operands are cast to, and its result's."""

    function: Callable[..., Any]  # a ufunc, or NumPy's where, clip or copy
    inputs: tuple[DType, ...]
    result: DType

    def expression(self, *values: Expression) -> Expression:
        if self.function is np.copy:
            return values[0]
        if self.function is np.where:
            return where(*[v.astype(dtype) for v, dtype in zip(values, self.inputs, strict=True)])
        pairs = zip(values, self.inputs, strict=True)
        cast = [truncate(value, dtype).astype(computing_type(dtype)) for value, dtype in pairs]
        if isinstance(self.function, np.ufunc):
            return apply(self.function, *cast).astype(self.result)
        check_kind("what is clipped", self.result, "bif")
        return clip(*cast).astype(self.result)


def resolve(
    function: Callable[..., Any], types: Sequence[Type], dtype: DType | None = None
) -> Loop:
    """By NumPy 2's rules. `dtype` is as for a ufunc."""
    if isinstance(function, np.ufunc):
        signature = (None,) * function.nin + (dtype,)
        *inputs, result = function.resolve_dtypes((*types, None), signature=signature)
        return Loop(function, tuple(inputs), result)
    conditions = (BOOL,) * (function is np.where)
    values = [each() if isinstance(each, type) else each for each in types[len(conditions) :]]
    result = np.result_type(*values) if dtype is None else dtype
    return Loop(function, conditions + (result,) * len(values), result)


def encode_number(name: str, dtype: DType, value: Any) -> bytes:
    try:
        with np.errstate(over="raise"):
            return np.array(value, dtype).tobytes()
    except FloatingPointError:
        raise OverflowError(f"{value} is beyond the range of {dtype}") from None


def operand_names(count: int, leader: int) -> list[str]:
    return ["X" if place == leader else f"OPERAND_{place}" for place in range(count)]


@cache
def _formula(loop: Loop, leader: int, out: DType, *dtypes: DType) -> Formula | None:
    if loop.function is np.copy and dtypes == (out,):
        return None
    values = map(load, operand_names(len(dtypes), leader), dtypes)
    return Formula({"OUT": truncate(loop.expression(*values), out)})


def leading_operand(inputs: list[Array], out: Array) -> int:
    """The operand that a kernel may stage: one that lies across the result, or else the largest."""
    long_axes = [axis for axis, extent in enumerate(out.shape) if extent > 1]
    fastest = min(long_axes, key=lambda axis: abs(out.strides[axis]), default=None)

    def need(place: int) -> tuple[int, int]:
        array = inputs[place]
        across = fastest is not None and abs(array.broadcast_strides(out.shape)[fastest])
        return array.size, across

    return max(range(len(inputs)), key=need) if len(inputs) > 1 else 0


def _broadcast_shape(arrays: list[Array]) -> Shape:
    shapes = {array.shape for array in arrays} - {()}
    return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)


def input_array(operand: Operand, dtype: DType) -> Array:
    if isinstance(operand, HostValues) and not operand.shape:
        return operands.host_array(operand, dtype, encode_number)
    return operands.array(operand, "bifc")


def _describe(loop: Loop, first: Single, second: Single, third: Single, out: Output) -> Job:
    inputs = list(map(input_array, (first, second, third), loop.inputs))
    if isinstance(out, Array):
        result = operands.result(out, out.shape, check_kind("out", out.dtype, "bifc"))
    else:
        result = operands.result(out, _broadcast_shape(inputs), loop.result)
    leader = leading_operand(inputs, result)
    formula = _formula(loop, leader, result.dtype, *[array.dtype for array in inputs])
    named = dict(zip(operand_names(len(inputs), leader), inputs, strict=True))
    problem = problems.mapping(formula, named.pop("X"), result, **named)
    replaceable = tuple([array.name for array in inputs])
    return Job([result], [problem] if result.size else [], inputs, replaceable)


@cache
def operation(loop: Loop) -> Operation:
    """Takes three operands and `out`, with None for those left out. Casts to `out` are unsafe."""
    return Operation(loop.function, partial(_describe, loop), loop.function, Accuracy.CAST)
