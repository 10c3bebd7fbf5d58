"""softmax, log_softmax, logsumexp and softmax_argmax."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..call import CALLS
from ..layout import Array, Shape
from ..operation import Job, operation
from ..problems import FLOAT32, FLOAT64, reduction
from . import operands
from .arguments import ArrayT, AxisLike, as_dtype, axis_numbers, flag
from .operands import Operand


def float_type(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype of a result computed from arrays of these dtypes."""
    floats = {
        dtype if operands.kind(dtype) == "f" else FLOAT32 if dtype.itemsize <= 2 else FLOAT64
        for dtype in dtypes
    }
    return floats.pop() if len(floats) == 1 else working_type(*floats)


def working_type(*floats: np.dtype[Any]) -> np.dtype[Any]:
    return FLOAT64 if FLOAT64 in floats else FLOAT32


class Logits(NamedTuple):
    """`x * scale + bias` inside `where`, and the types that follow from it."""

    x: Array
    modifiers: dict[str, Array | None]
    dtype: np.dtype[Any]
    real: np.dtype[Any]


def _logits(
    x: Operand, scale: Operand, bias: Operand, where: Operand, dtype: Any, b: Operand = None
) -> Logits:
    x = operands.array(x, "bif")
    natural = float_type(x.dtype)
    if isinstance(b, Array):
        natural = float_type(x.dtype, operands.array(b, "bif").dtype)
    result = natural if dtype is None else operands.check_kind("dtype", as_dtype(dtype), "f")
    real = working_type(natural, result)
    if b is not None:
        try:
            x = x.broadcast(np.broadcast_shapes(x.shape, b.shape))
        except ValueError:
            raise ValueError(f"b of shape {b.shape} does not broadcast with a") from None
    modifiers = {
        "SCALE": operands.scalar(scale, real),
        "BIAS": operands.values(bias, real),
        "WHERE": operands.values(where, operands.BOOL, most=1, kinds="b"),
        "WEIGHT": operands.values(b, real, most=1),
    }
    for modifier in filter(None, modifiers.values()):
        modifier.broadcast(x.shape)
    return Logits(x, modifiers, result, real)


def _describe_normalize(
    policy: str,
    x: Operand,
    scale: Operand,
    bias: Operand,
    where: Operand,
    out: Operand,
    *,
    axis: Any,
    format: Any,
    dtype: Any,
) -> Job:
    x, modifiers, dtype, real = _logits(x, scale, bias, where, dtype)
    along = axis_numbers(axis, format, len(x.shape))
    out = operands.result(out, x.shape, dtype, x.memory_order())
    cast = {"X": x, "OUT": out, **modifiers}
    todo = [reduction(policy, real, cast, along)] if x.size else []
    return Job([out], todo, list(modifiers.values()), may_replace=("x",))


def _without(shape: Shape, axes: list[int]) -> Shape:
    return tuple([extent for axis, extent in enumerate(shape) if axis not in axes])


def _order_without(x: Array, axes: list[int]) -> list[int] | None:
    """The input's memory order without these axes, as NumPy's reductions keep it."""
    order, kept = x.memory_order(), [axis for axis in range(len(x.shape)) if axis not in axes]
    return None if order is None else [kept.index(axis) for axis in order if axis in kept]


def _describe_logsumexp(
    a: Operand,
    b: Operand,
    scale: Operand,
    bias: Operand,
    where: Operand,
    out: Operand,
    out_sign: Operand,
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
    cast = {"X": x, **modifiers, **dict(zip(("RESULT", "EXTRA"), views, strict=False))}
    todo = [reduction("LogSumExp", real, cast, along)] if results[0].size else []
    return Job(results, todo, list(modifiers.values()))


def _describe_argmax(
    x: Operand,
    scale: Operand,
    bias: Operand,
    where: Operand,
    out_index: Operand,
    out_probability: Operand,
    *,
    axis: Any,
    index_dtype: Any,
    format: Any,
    dtype: Any,
) -> Job:
    x, modifiers, dtype, real = _logits(x, scale, bias, where, dtype)
    along = axis_numbers(axis, format, len(x.shape))
    index_dtype = operands.check_kind("index_dtype", as_dtype(index_dtype), "i")
    length = int(np.prod([x.shape[axis] for axis in along]))
    if not length:
        raise ValueError(f"axis {axis!r} is empty, so it has no maximum")
    if length - 1 > np.iinfo(index_dtype).max:
        raise ValueError(f"index_dtype {index_dtype} cannot number {length} items; use a wider one")
    shape, order = _without(x.shape, along), _order_without(x, along)
    index = operands.result(out_index, shape, index_dtype, order, "out_index")
    probability = operands.result(out_probability, shape, dtype, order, "out_probability")
    cast = {"X": x, **modifiers, "RESULT": index.expand(along), "EXTRA": probability.expand(along)}
    todo = [reduction("SoftmaxArgmax", real, cast, along, numbered=True)] if x.size else []
    return Job([index, probability], todo, list(modifiers.values()))


_SOFTMAX = operation("softmax", partial(_describe_normalize, "Softmax"))
_LOG_SOFTMAX = operation("log_softmax", partial(_describe_normalize, "LogSoftmax"))
_LOGSUMEXP = operation("logsumexp", _describe_logsumexp)
_ARGMAX = operation("softmax_argmax", _describe_argmax)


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
    return CALLS[type(x)](_SOFTMAX, (x, scale, bias, where, out), (axis, format, dtype))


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
    return CALLS[type(x)](_LOG_SOFTMAX, (x, scale, bias, where, out), (axis, format, dtype))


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
        _LOGSUMEXP, (a, b, scale, bias, where, *_LOGSUMEXP.pair(out, return_sign)), options
    )


def softmax_argmax(
    x: ArrayT,
    axis: AxisLike,
    *,
    index_dtype: DTypeLike = "int64",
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
    return CALLS[type(x)](_ARGMAX, (x, scale, bias, where, *_ARGMAX.pair(out)), options)
