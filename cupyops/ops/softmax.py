"""softmax, log_softmax, logsumexp and softmax_argmax."""

from __future__ import annotations

from functools import cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .. import reference
from ..calls.call import CALLS
from ..core.dtypes import BOOL, INT64, DType, as_dtype, check_kind
from ..core.expression import Each, Expression, Load, Reducer, load, multiply_add, reduced
from ..core.formula import Formula
from ..core.layout import Array, Shape
from ..core.operation import Accuracy, Job, declare, pair
from ..core.problems import reduction
from . import operands, softmax_chunks
from .arguments import ArrayT, AxisLike, axis_numbers, flag
from .operands import Input, Operand, Output, Single, Values, float_type, working_type


class Logits(NamedTuple):
    """`x * scale + bias` inside `where`, and the types that follow from it."""

    x: Array
    modifiers: dict[str, Array]
    dtype: DType
    real: DType


def _logits(
    x: Operand, scale: Operand, bias: Operand, where: Operand, dtype: Any, b: Operand = None
) -> Logits:
    x = operands.array(x, "bif")
    natural = float_type(x.dtype)
    if isinstance(b, Array) or (b and b.shape):
        natural = float_type(x.dtype, check_kind("b", b.dtype, "bif"))
    result = natural if dtype is None else check_kind("dtype", as_dtype(dtype), "f")
    real = working_type(natural, result)
    if not (scale or bias or where or b):
        return Logits(x, {}, result, real)
    if b is not None:
        try:
            x = x.broadcast(np.broadcast_shapes(x.shape, b.shape))
        except ValueError:
            raise ValueError(f"b of shape {b.shape} does not broadcast with a") from None
    modifiers = {
        "SCALE": operands.scalar(scale, real),
        "BIAS": operands.values(bias, real),
        "WHERE": operands.values(where, BOOL, most=1, kinds="b"),
        "WEIGHT": operands.values(b, real, most=1),
    }
    given = {name: modifier for name, modifier in modifiers.items() if modifier}
    for modifier in given.values():
        modifier.broadcast(x.shape)
    return Logits(x, given, result, real)


def _inputs(real: DType, *modifiers: str) -> list[Expression]:
    """A reducer's: the logit, and the mask if there is one."""
    z = load("X", real)
    if "SCALE" in modifiers or "BIAS" in modifiers:
        scale = load("SCALE", real, Each.CALL) if "SCALE" in modifiers else 1
        z = multiply_add(z, scale, load("BIAS", real) if "BIAS" in modifiers else 0)
    return [z, load("WHERE", BOOL)] if "WHERE" in modifiers else [z]


@cache
def _normalizing(name: str, fields: int, real: DType, *modifiers: str) -> Formula:
    reducer = Reducer("softmax.cuh", name, fields * real.itemsize)
    return Formula({"OUT": reduced(reducer, "emit", real, *_inputs(real, *modifiers))})


@cache
def _log_of_sum(real: DType, signed: bool, *modifiers: str) -> Formula:
    weights, inputs = (Load("WEIGHT", Each.ITEM),), _inputs(real, *modifiers)
    reducer = Reducer("log_sum.cuh", "LogSumExp", 3 * real.itemsize, loads=weights)
    if "WEIGHT" in modifiers:
        reducer = reducer._replace(item_registers=1)
    methods = {"RESULT": "log_of_magnitude", "SIGN": "sign"} if signed else {"RESULT": "log"}
    return Formula({name: reduced(reducer, each, real, *inputs) for name, each in methods.items()})


@cache
def _first_maximum(real: DType, *modifiers: str) -> Formula:
    size, inputs = 16 + 2 * real.itemsize, _inputs(real, *modifiers)
    reducer = Reducer(
        "softmax_argmax.cuh", "SoftmaxArgmax", size, item_registers=0.25, numbered=True
    )
    index = reduced(reducer, "index", INT64, *inputs)
    return Formula({"INDEX": index, "PROBABILITY": reduced(reducer, "probability", real, *inputs)})


def _describe_normalize(
    reducer: str,
    fields: int,
    x: Input,
    scale: Values,
    bias: Values,
    where: Single,
    out: Output,
    *,
    axis: Any,
    format: Any,
    dtype: Any,
) -> Job:
    x, modifiers, dtype, real = _logits(x, scale, bias, where, dtype)
    along = axis_numbers(axis, format, len(x.shape))
    out = operands.result(out, x.shape, dtype, x.memory_order())
    formula = _normalizing(reducer, fields, real, *modifiers)
    todo = [reduction(formula, {"X": x, "OUT": out, **modifiers}, along)] if x.high else []
    return Job([out], todo, list(modifiers.values()), may_replace=("x",))


def _without(shape: Shape, axes: list[int]) -> Shape:
    return tuple([extent for axis, extent in enumerate(shape) if axis not in axes])


def _order_without(x: Array, axes: list[int]) -> list[int] | None:
    """The input's memory order without these axes, as NumPy's reductions keep it."""
    order, kept = x.memory_order(), [axis for axis in range(len(x.shape)) if axis not in axes]
    return None if order is None else [kept.index(axis) for axis in order if axis in kept]


def _describe_logsumexp(
    a: Input,
    b: Single,
    scale: Values,
    bias: Values,
    where: Single,
    out: Output,
    out_sign: Output,
    *,
    axis: Any,
    keepdims: Any,
    return_sign: Any,
    format: Any,
    dtype: Any,
) -> Job:
    x, modifiers, dtype, real = _logits(a, scale, bias, where, dtype, b)
    along = axis_numbers(axis, format, len(x.shape))
    kept_shape = tuple([1 if axis in along else n for axis, n in enumerate(x.shape)])
    shape = kept_shape if flag("keepdims", keepdims) else _without(x.shape, along)
    order = _order_without(x, [] if keepdims else along)
    results = [operands.result(out, shape, dtype, order)]
    if flag("return_sign", return_sign):
        results.append(operands.result(out_sign, shape, dtype, order, "out_sign"))
    views = [result if keepdims else result.expand(along) for result in results]
    arrays = {"X": x, **modifiers, **dict(zip(("RESULT", "SIGN"), views, strict=False))}
    todo = (
        [reduction(_log_of_sum(real, bool(return_sign), *modifiers), arrays, along)]
        if results[0].size
        else []
    )
    return Job(results, todo, list(modifiers.values()))


def _describe_argmax(
    x: Input,
    scale: Values,
    bias: Values,
    where: Single,
    out_index: Output,
    out_probability: Output,
    *,
    axis: Any,
    index_dtype: Any,
    format: Any,
    dtype: Any,
) -> Job:
    x, modifiers, dtype, real = _logits(x, scale, bias, where, dtype)
    along = axis_numbers(axis, format, len(x.shape))
    index_dtype = (
        INT64 if index_dtype is None else check_kind("index_dtype", as_dtype(index_dtype), "i")
    )
    length = prod([x.shape[axis] for axis in along])
    if not length:
        raise ValueError(f"axis {axis!r} is empty, so it has no maximum")
    if length - 1 > np.iinfo(index_dtype).max:
        raise ValueError(f"index_dtype {index_dtype} cannot number {length} items; use a wider one")
    shape, order = _without(x.shape, along), _order_without(x, along)
    index = operands.result(out_index, shape, index_dtype, order, "out_index")
    probability = operands.result(out_probability, shape, dtype, order, "out_probability")
    arrays = {
        "X": x,
        **modifiers,
        "INDEX": index.expand(along),
        "PROBABILITY": probability.expand(along),
    }
    todo = [reduction(_first_maximum(real, *modifiers), arrays, along)] if x.size else []
    return Job([index, probability], todo, list(modifiers.values()))


@declare(
    _describe_logsumexp,
    reference=reference.logsumexp,
    accuracy=Accuracy.LOG_SUM,
    example=lambda samples: ((samples.rows, 0), {}),
    on_chunks=softmax_chunks.log_of_sum,
)
def logsumexp(
    a: Any,
    axis: AxisLike = None,
    b: Any = None,
    keepdims: bool = False,
    return_sign: bool = False,
    *,
    scale: Any = None,
    bias: Any = None,
    where: Any = None,
    format: str | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
) -> Any:
    """`log(sum(b * exp(z)))` over `axis`, as in SciPy; the other arguments are `softmax`'s.

    >>> logsumexp([[0.0, 0.0]], axis=1, b=[1.0, -2.0], return_sign=True)
    (array([0.]), array([-1.]))

    With `return_sign`, it returns the logarithm of the sum's magnitude and the sum's sign, and
    `out` is a pair. Without, a negative sum gives NaN.
    """
    options = (axis, keepdims, return_sign, format, dtype)
    return CALLS[type(a)](
        logsumexp, (a, b, scale, bias, where, *pair("logsumexp", out, return_sign)), options
    )


@declare(
    partial(_describe_normalize, "Softmax", 2),
    reference=reference.softmax,
    accuracy=Accuracy.PROBABILITY,
    example=lambda samples: ((samples.rows, -1), {"scale": 0.5, "where": samples.rows > -3}),
    on_chunks=partial(softmax_chunks.normalize, logsumexp, False),
)
def softmax(
    x: ArrayT,
    axis: AxisLike = None,
    *,
    scale: Any = None,
    bias: Any = None,
    where: Any = None,
    format: str | None = None,
    dtype: DTypeLike | None = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """`exp(z) / sum(exp(z))` over `axis`, where `z = x * scale + bias`.

    >>> softmax(np.log([[1.0, 3.0], [2.0, 2.0]]), axis=-1).round(6).tolist()
    [[0.25, 0.75], [0.5, 0.5]]

    `axis` is an integer, a tuple, letters of `format`, or None for the whole array. `bias` and the
    bool mask `where` broadcast to `x`; entries outside the mask count for nothing and give 0.
    `out` may be `x` itself.
    """
    return CALLS[type(x)](softmax, (x, scale, bias, where, out), (axis, format, dtype))


@declare(
    partial(_describe_normalize, "LogSoftmax", 3),
    reference=reference.log_softmax,
    accuracy=Accuracy.PROBABILITY,
    example=lambda samples: ((samples.maps, 1), {}),
    on_chunks=partial(softmax_chunks.normalize, logsumexp, True),
)
def log_softmax(
    x: ArrayT,
    axis: AxisLike = None,
    *,
    scale: Any = None,
    bias: Any = None,
    where: Any = None,
    format: str | None = None,
    dtype: DTypeLike | None = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """The logarithm of `softmax`, with the same arguments. Tiny results keep their digits.

    >>> f"{log_softmax(np.float32([0, -18, -18]))[0]:.3e}"
    '-3.046e-08'
    """
    return CALLS[type(x)](log_softmax, (x, scale, bias, where, out), (axis, format, dtype))


@declare(
    _describe_argmax,
    reference=reference.softmax_argmax,
    accuracy=Accuracy.PROBABILITY,
    example=lambda samples: ((samples.maps, 1), {}),
)
def softmax_argmax(
    x: ArrayT,
    axis: AxisLike,
    *,
    index_dtype: DTypeLike | None = None,
    scale: Any = None,
    bias: Any = None,
    where: Any = None,
    format: str | None = None,
    dtype: DTypeLike | None = None,
    out: tuple[ArrayT, ArrayT] | None = None,
) -> tuple[ArrayT, ArrayT]:
    """The index and the value of the first maximum of `softmax`, which is never stored.

    >>> softmax_argmax([[0.0, 5.0, 5.0, -np.inf]], axis=1, where=[False, True, True, True])
    (array([1]), array([0.5]))

    A line with NaN gives its first NaN, with probability NaN; one wholly outside `where` gives
    index 0, with probability 0. Several axes are numbered together in C order.
    """
    options = (axis, index_dtype, format, dtype)
    return CALLS[type(x)](
        softmax_argmax, (x, scale, bias, where, *pair("softmax_argmax", out)), options
    )
