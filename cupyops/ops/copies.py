"""reorder, ascontiguousarray, copyto and convert."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import problems
from ..call import CALLS
from ..layout import Array
from ..operation import HostValues, Job, operation
from ..reference.conventions import ready_to_cast
from . import operands
from .arguments import ArrayT, as_dtype, choice, format_letters
from .operands import Operand

CASTINGS = {word: word for word in ("no", "equiv", "safe", "same_kind", "unsafe")}


def movable(operand: Operand, name: str = "the input") -> Array:
    array = operands.array(operand, name=name)
    if array.dtype.itemsize not in problems.RAW_ITEMS or array.dtype.hasobject:
        raise TypeError(f"{array.name} must have plain items of 1, 2, 4, 8 or 16 bytes")
    return array


def copy_job(source: Array, target: Array, result: Array | None = None) -> Job:
    """Copies to `target`, which is `result` or a view of it."""
    if source.dtype != target.dtype:
        operands.check_kind(source.name, source.dtype, "bifc")
        operands.check_kind("the result's dtype", target.dtype, "bifc")
    source = source.broadcast(target.shape)
    return Job([result or target], [problems.copy(source, target)] if target.size else [], [source])


def _describe_reorder(x: Operand, out: Operand, *, source: Any, target: Any) -> Job:
    x = movable(x)
    old = format_letters("source", source, len(x.shape))
    new = format_letters("target", target, len(x.shape))
    if set(old) != set(new):
        raise ValueError(f"source {source!r} and target {target!r} must name the same axes")
    view = x.transpose([old.index(letter) for letter in new])
    return copy_job(view, operands.result(out, view.shape, x.dtype))


def _describe_ascontiguousarray(a: Operand, *, dtype: Any) -> Job:
    a = movable(a)
    dtype = a.dtype if dtype is None else as_dtype(dtype)
    if a.shape and dtype == a.dtype and a.is_dense() and a.phase % dtype.itemsize == 0:
        return Job([a], [])
    return copy_job(a, operands.result(None, a.shape or (1,), dtype))


def _encode_fill(casting: Any, name: str, dtype: np.dtype[Any], value: Any) -> bytes:
    item = np.empty((), dtype)
    np.copyto(item, value, casting)
    ready = ready_to_cast(value, dtype)
    if ready is not value:  # the rule is about the value that was given
        np.copyto(item, ready, "unsafe")
    return item.tobytes()


def _describe_copyto(dst: Operand, src: Operand, *, casting: Any) -> Job:
    dst = movable(dst)
    dst = operands.result(dst, dst.shape, dst.dtype)
    rule: Any = choice("casting", casting, CASTINGS)
    if isinstance(src, HostValues) and not src.shape:
        return copy_job(operands.host_array(src, dst.dtype, partial(_encode_fill, rule)), dst)
    src = movable(src, "src")
    if not np.can_cast(src.dtype, dst.dtype, rule):
        raise TypeError(f"cannot cast {src.dtype} to {dst.dtype} by the rule {rule!r}")
    extra = max(0, len(src.shape) - len(dst.shape))
    if src.shape[:extra] == (1,) * extra:  # NumPy drops these
        src = src.view(src.shape[extra:], src.strides[extra:])
    return copy_job(src, dst)


def _describe_convert(
    x: Operand, scale: Operand, offset: Operand, out: Operand, *, dtype: Any
) -> Job:
    x = operands.array(x, "bif")
    dtype = operands.check_kind("dtype", as_dtype(dtype), "bif")
    wide = any(
        side.itemsize > (4 if operands.kind(side) == "f" else 2) for side in (x.dtype, dtype)
    )
    real = problems.FLOAT64 if wide else problems.FLOAT32
    scale, offset = operands.values(scale, real), operands.values(offset, real)
    for operand in filter(None, (scale, offset)):
        operand.broadcast(x.shape)
    out = operands.result(out, x.shape, dtype)
    todo = [problems.copy(x, out, real, scale, offset)] if x.size else []
    return Job([out], todo, [scale, offset])


_REORDER = operation("reorder", _describe_reorder)
_ASCONTIGUOUSARRAY = operation("ascontiguousarray", _describe_ascontiguousarray)
_COPYTO = operation("copyto", _describe_copyto)
_CONVERT = operation("convert", _describe_convert)


def reorder(x: ArrayT, source: str, target: str, *, out: ArrayT | None = None) -> ArrayT:
    """Copies `x`, whose axes are `source`, into a C-contiguous array whose axes are `target`.

    >>> reorder(np.zeros((1, 4, 5, 3)), "NHWC", "NCHW").shape
    (1, 3, 4, 5)
    """
    return CALLS[type(x)](_REORDER, (x, out), (source, target))


def ascontiguousarray(a: ArrayT, dtype: DTypeLike | None = None) -> ArrayT:
    """NumPy's: a C-contiguous array of at least one axis, which is `a` itself if that will do.

    >>> ascontiguousarray(np.arange(6).reshape(2, 3).T, "int8").strides
    (2, 1)
    """
    return CALLS[type(a)](_ASCONTIGUOUSARRAY, (a,), (dtype,))


def copyto(dst: Any, src: Any, casting: str = "same_kind") -> None:
    """NumPy's: copies `src`, an array or a number, into any view `dst`. They may overlap.

    >>> x = np.arange(4).reshape(2, 2)
    >>> copyto(x, x.T)
    >>> x.tolist()
    [[0, 2], [1, 3]]
    """
    CALLS[type(dst)](_COPYTO, (dst, src), (casting,))


def convert(
    x: ArrayT, dtype: DTypeLike, *, scale: Any = None, offset: Any = None, out: ArrayT | None = None
) -> ArrayT:
    """`x * scale + offset` of any view as `dtype`, in one pass. Integers round and saturate.

    >>> convert([-0.5, 0.5, 2.0], "uint8", scale=255).tolist()
    [0, 128, 255]

    `scale` and `offset` broadcast to `x`. Halves round to even, and NaN gives 0.
    """
    return CALLS[type(x)](_CONVERT, (x, scale, offset, out), (dtype,))
