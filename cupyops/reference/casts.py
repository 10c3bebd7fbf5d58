"""The copies that may change the dtype."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .arithmetic import multiply_add
from .conventions import Array, float_types, ready_to_cast

_quiet_copyto = np.errstate(all="ignore")(np.copyto)  # quicker than entering it each time


def ascontiguousarray(a: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """`numpy.ascontiguousarray`, without its warnings."""
    with np.errstate(all="ignore"):
        if dtype is None:
            return np.ascontiguousarray(a)
        if _drops_imaginary(a, np.dtype(dtype)):
            return np.array(ready_to_cast(np.real(a), dtype), dtype, order="C", ndmin=1)
        return np.ascontiguousarray(ready_to_cast(a, dtype), dtype)


def copyto(dst: Array, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    """`numpy.copyto`, without its warnings."""
    rule: Any = casting.lower()
    if rule == "unsafe" and _drops_imaginary(src, dst.dtype):
        src = np.real(src)
    ready = ready_to_cast(src, dst.dtype)
    if ready is not src:  # the rule is about the dtype that was given
        src, rule = ready, "unsafe"
    # NumPy's own overlap check misses 1-d views of unequal strides.
    if isinstance(src, np.ndarray) and np.may_share_memory(dst, src):
        src = src.copy("K")
    if isinstance(where, np.ndarray) and np.may_share_memory(dst, where):
        where = where.copy("K")
    _quiet_copyto(dst, src, rule, where=where)


def convert(
    x: ArrayLike,
    dtype: DTypeLike,
    *,
    scale: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    out: Array | None = None,
) -> Array:
    """`x * scale + offset`; to an integer dtype, rounded half to even and saturated."""
    x = np.asarray(x)
    result = np.empty(x.shape, dtype) if out is None else out
    to_integer = result.dtype.kind in "iu"
    with np.errstate(all="ignore"):
        plain = scale is None and offset is None
        if not plain and all(map(is_whole, (x, scale, offset, result))):
            values = _whole_multiply_add(x, scale, offset, result.dtype)
        elif plain and result.dtype.name == "bfloat16":
            values = x  # the working type may not hold a 64-bit integer
        elif plain and to_integer and x.dtype.kind in "iu":
            source, target = np.iinfo(x.dtype), np.iinfo(result.dtype)
            limits = np.array([max(source.min, target.min), min(source.max, target.max)], x.dtype)
            values = np.clip(x, limits[0], limits[1])
        else:
            _, working = float_types(x, np.empty(0, result.dtype))
            values = multiply_add(x, scale, offset, working)
            if to_integer:
                _saturate(values.copy("K") if values is x else values, result)
                return result
        copyto(result, values, "unsafe")
    return result


def is_whole(operand: Any) -> bool:
    """Whether an operand of `convert` leaves its arithmetic exact. An absent one does."""
    if isinstance(operand, int):
        return abs(operand) < 2**64
    return operand is None or np.asarray(operand).dtype.kind in "biu"


def _whole_multiply_add(x: Array, scale: Any, offset: Any, dtype: np.dtype) -> Array:
    """The exact `x * scale + offset`, clamped to the range of `dtype`."""
    scale, offset = (
        default if each is None else each if isinstance(each, int) else np.asarray(each)
        for each, default in ((scale, 1), (offset, 0))
    )
    reach = _magnitude(x) * _magnitude(scale) + _magnitude(offset)
    holder = np.dtype("i4" if reach < 2**31 else "u8" if reach >= 2**63 and dtype == "u8" else "i8")
    values = x.astype(holder)
    values *= _wrapped(scale, holder)
    values += _wrapped(offset, holder)
    wraps = None
    if reach >= 2**63:
        # The low 64 bits are right, and a float64 estimate is near enough to tell the rest.
        estimate = x * np.asarray(scale, np.float64) + np.asarray(offset, np.float64)
        wraps = np.rint((estimate - values) / 2.0**64)
    if dtype.kind == "b":
        return np.asarray(values != 0 if wraps is None else (values != 0) | (wraps != 0))
    held, target = np.iinfo(holder), np.iinfo(dtype)
    low, high = np.array([max(held.min, target.min), min(held.max, target.max)], holder)
    np.clip(values, low, high, out=values)
    if wraps is not None:
        np.copyto(values, low, where=wraps < 0)
        np.copyto(values, high, where=wraps > 0)
    return values


def _magnitude(operand: int | Array) -> int:
    """A bound on the magnitude of the items, and at least 1."""
    if isinstance(operand, int):
        return max(1, abs(operand))
    if operand.itemsize <= 2:
        return 1 << 8 * operand.itemsize
    return max(-int(operand.min(initial=0)), int(operand.max(initial=1)))


def _wrapped(operand: int | Array, holder: np.dtype) -> Array:
    """The low bits of the items."""
    array = np.array(operand % 2**64, np.uint64) if isinstance(operand, int) else operand
    return array.astype(holder, copy=False)


def _saturate(values: Array, result: Array) -> None:
    """Rounds float `values`, which are overwritten, into the integer array `result`."""
    limits = np.iinfo(result.dtype)
    np.rint(values, out=values)
    np.copyto(values, 0, where=np.isnan(values))
    np.clip(values, float(limits.min), float(limits.max), out=values)
    np.copyto(result, values, casting="unsafe")
    if limits.bits == 64:  # the upper limit is no float64, and was rounded up out of range
        np.copyto(result, result.dtype.type(limits.max), where=values == float(limits.max))


def _drops_imaginary(source: Any, target: np.dtype) -> bool:
    return target.kind not in "cb" and np.iscomplexobj(source)
