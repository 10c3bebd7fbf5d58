"""reorder, ascontiguousarray, copyto and convert."""

from __future__ import annotations

from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from .. import reference
from ..calls.call import CALLS
from ..core import problems
from ..core.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    INT128,
    RAW_ITEMS,
    DType,
    as_dtype,
    check_kind,
    kind,
)
from ..core.expression import Each, load, multiply_add, saturate, where
from ..core.formula import Formula
from ..core.layout import Array
from ..core.operation import Accuracy, HostValues, Job, declare
from ..reference.conventions import ready_to_cast
from . import operands
from .arguments import ArrayT, choice, format_letters, letters
from .operands import Input, Operand, Output, Single, Target, Values

if TYPE_CHECKING:
    from ..arrays.dask_arrays import ChunkedCall

CASTINGS = {word: word for word in ("no", "equiv", "safe", "same_kind", "unsafe")}


def movable(operand: Operand, name: str = "the input") -> Array:
    array = operands.array(operand, name=name)
    if array.dtype.itemsize not in RAW_ITEMS or array.dtype.hasobject:
        raise TypeError(f"{array.name} must have plain items of 1, 2, 4, 8 or 16 bytes")
    return array


@cache
def _cast(dtype: DType) -> Formula:
    return Formula({"OUT": load("X", dtype)})


def cast_for(source: Array, dtype: DType) -> Formula | None:
    if source.dtype == dtype:
        return None
    check_kind(source.name, source.dtype, "bifc")
    return _cast(check_kind("the result's dtype", dtype, "bifc"))


@cache
def _masked(dtype: DType) -> Formula:
    return Formula({"OUT": where(load("WHERE", BOOL), load("X", dtype), load("OLD", dtype))})


def copy_job(source: Array, target: Array, result: Array | None = None) -> Job:
    """Copies to `target`, which is `result` or a view of it."""
    formula = cast_for(source, target.dtype)
    source = source.broadcast(target.shape)
    todo = [problems.mapping(formula, source, target)] if target.size else []
    return Job([result or target], todo, [source])


def _describe_reorder(x: Input, out: Output, *, source: Any, target: Any) -> Job:
    x = movable(x)
    old = format_letters("source", source, len(x.shape))
    new = format_letters("target", target, len(x.shape))
    if set(old) != set(new):
        raise ValueError(f"source {source!r} and target {target!r} must name the same axes")
    view = x.transpose([old.index(letter) for letter in new])
    return copy_job(view, operands.result(out, view.shape, x.dtype))


def _describe_ascontiguousarray(a: Input, *, dtype: Any) -> Job:
    a = movable(a)
    dtype = a.dtype if dtype is None else as_dtype(dtype)
    if a.shape and dtype == a.dtype and a.is_dense() and a.residue % dtype.itemsize == 0:
        return Job([a], [])
    return copy_job(a, operands.result(None, a.shape or (1,), dtype))


def _encode_fill(casting: Any, name: str, dtype: DType, value: Any) -> bytes:
    item = np.empty((), dtype)
    np.copyto(item, value, casting)
    ready = ready_to_cast(value, dtype)
    if ready is not value:  # the rule is about the value that was given
        np.copyto(item, ready, "unsafe")
    return item.tobytes()


def _copyto_job(source: Array, target: Array, mask: Array | None) -> Job:
    job = copy_job(source, target)
    if mask is None:
        return job
    mask, written = mask.broadcast(target.shape), target
    if source.dtype == target.dtype:
        raw = RAW_ITEMS[target.dtype.itemsize]
        source, written = source._replace(dtype=raw), target._replace(dtype=raw)
    # Where tiles overlap, the second store to an item gives what the first did.
    problem = problems.mapping(_masked(written.dtype), source, written, WHERE=mask, OLD=written)
    todo = [problem] * len(job.problems)
    return Job([target], todo, [*job.host_operands, mask], keeps_output=True)


def _describe_copyto(dst: Target, src: Single, where: Single, *, casting: Any) -> Job:
    dst = movable(dst)
    dst = operands.result(dst, dst.shape, dst.dtype)
    rule: Any = choice("casting", casting, CASTINGS)
    mask = operands.values(where, BOOL, most=1, kinds="b")
    if isinstance(src, HostValues) and set(src.shape) <= {1}:
        value = operands.host_array(src, dst.dtype, partial(_encode_fill, rule))
        return _copyto_job(value.view((), ()), dst, mask)
    src = movable(src, "src")
    if not np.can_cast(src.dtype, dst.dtype, rule):
        raise TypeError(f"cannot cast {src.dtype} to {dst.dtype} by the rule {rule!r}")
    extra = max(0, len(src.shape) - len(dst.shape))
    if src.shape[:extra] == (1,) * extra:  # NumPy drops these
        src = src.view(src.shape[extra:], src.strides[extra:])
    return _copyto_job(src, dst, mask)


def _encode_integer(name: str, dtype: DType, value: int) -> bytes:
    if abs(value) >= 2**64:
        raise OverflowError(f"{name} {value} is beyond 2**64; pass it as a float")
    return value.to_bytes(dtype.itemsize, "little", signed=True)


def _whole_values(operand: Operand) -> Array | None:
    if isinstance(operand, HostValues) and operand.dtype == INT128:
        return operands.host_array(operand, INT128, _encode_integer)
    return operand and operands.values(operand, operand.dtype)


def _is_whole(dtype: DType) -> bool:
    return dtype == INT128 or kind(dtype) in "bi"


@cache
def _conversion(source: DType, dtype: DType, working: DType | None, *given: bool) -> Formula:
    """`given` says which of the scale and the offset there are."""
    value = load("X", source if working is None else working)
    if any(given):
        scale, offset = (load(name, value.dtype, Each.ITEM) for name in ("SCALE", "OFFSET"))
        # Adding -0 keeps the sign of a zero.
        value = multiply_add(value, scale if given[0] else 1, offset if given[1] else -0.0)
    return Formula({"OUT": saturate(value, dtype)})


def _describe_convert(x: Input, scale: Values, offset: Values, out: Output, *, dtype: Any) -> Job:
    x = operands.array(x, "bif")
    dtype = check_kind("dtype", as_dtype(dtype), "bif")
    given = [each.dtype for each in (scale, offset) if each is not None]
    working: DType | None
    if not given and (kind(dtype) != "i" or _is_whole(x.dtype)):
        working = None  # a single rounding or clamp
    elif all(map(_is_whole, (x.dtype, dtype, *given))):
        product = x.dtype.itemsize + (scale.dtype.itemsize if scale else 0)
        narrow = product < 8 and (offset is None or offset.dtype.itemsize < 8)
        working, scale, offset = INT64 if narrow else INT128, *map(_whole_values, (scale, offset))
    else:
        wide = any(side.itemsize > (4 if kind(side) == "f" else 2) for side in (x.dtype, dtype))
        working = FLOAT64 if wide else FLOAT32
        scale, offset = operands.values(scale, working), operands.values(offset, working)
    others = {name: a for name, a in (("SCALE", scale), ("OFFSET", offset)) if isinstance(a, Array)}
    for operand in others.values():
        operand.broadcast(x.shape)
    out = operands.result(out, x.shape, dtype)
    formula = None
    if others or x.dtype != dtype:
        formula = _conversion(x.dtype, dtype, working, "SCALE" in others, "OFFSET" in others)
    todo = [problems.mapping(formula, x, out, **others)] if x.size else []
    return Job([out], todo, list(others.values()), may_replace=(x.name,))


def _reorder_chunks(call: ChunkedCall) -> Any:
    source, target = (letters(name, call.options[name]) for name in ("source", "target"))
    axes = [source.index(letter) for letter in target]
    return call.chunkwise(tuple(call.x.chunks[axis] for axis in axes), axes)


@declare(
    _describe_reorder,
    reference=reference.reorder,
    accuracy=Accuracy.EXACT,
    example=lambda samples: ((samples.frame, "HWC", "CHW"), {}),
    on_chunks=_reorder_chunks,
)
def reorder(x: ArrayT, source: str, target: str, *, out: ArrayT | None = None) -> ArrayT:
    """Copies `x`, whose axes are `source`, into a C-contiguous array whose axes are `target`.

    >>> reorder(np.zeros((1, 4, 5, 3)), "NHWC", "NCHW").shape
    (1, 3, 4, 5)
    """
    return CALLS[type(x)](reorder, (x, out), (source, target))


@declare(
    _describe_ascontiguousarray,
    reference=reference.ascontiguousarray,
    accuracy=Accuracy.CAST,
    example=lambda samples: ((samples.rows.T,), {}),
)
def ascontiguousarray(a: ArrayT, dtype: DTypeLike | None = None) -> ArrayT:
    """NumPy's: a C-contiguous array of at least one axis, which is `a` itself if that will do.

    >>> ascontiguousarray(np.arange(6).reshape(2, 3).T, "int8").strides
    (2, 1)
    """
    return CALLS[type(a)](ascontiguousarray, (a,), (dtype,))


@declare(
    _describe_copyto,
    reference=reference.copyto,
    accuracy=Accuracy.CAST,
    example=lambda samples: ((np.zeros((1001, 40), np.float32)[:, :37], samples.rows.T), {}),
)
def copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    """NumPy's: copies `src`, an array or a number, into any view `dst`. They may overlap.

    >>> x = np.arange(4).reshape(2, 2)
    >>> copyto(x, x.T)
    >>> x.tolist()
    [[0, 2], [1, 3]]
    """
    return CALLS[type(dst)](copyto, (dst, src, None if where is True else where), (casting,))


@declare(
    _describe_convert,
    reference=reference.convert,
    accuracy=Accuracy.ONE_UNIT,
    example=lambda samples: ((samples.frame.transpose(2, 0, 1), "float16"), {"scale": 1 / 255}),
    on_chunks=lambda call: call.chunkwise(),
)
def convert(
    x: ArrayT, dtype: DTypeLike, *, scale: Any = None, offset: Any = None, out: ArrayT | None = None
) -> ArrayT:
    """`x * scale + offset` of any view as `dtype`, in one pass. Integers round and saturate.

    >>> convert([-0.5, 0.5, 2.0], "uint8", scale=255).tolist()
    [0, 128, 255]

    `scale` and `offset` broadcast to `x`. Halves round to even, and NaN gives 0.
    """
    return CALLS[type(x)](convert, (x, scale, offset, out), (dtype,))
