"""The copies that may change the dtype."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .arithmetic import multiply_add
from .conventions import Array, float_types

_quiet_copyto = np.errstate(all="ignore")(np.copyto)  # quicker than entering it each time


def ascontiguousarray(a: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """`numpy.ascontiguousarray`, without its warnings."""
    with np.errstate(all="ignore"):
        if dtype is not None and _drops_imaginary(a, np.dtype(dtype)):
            return np.array(np.real(a), dtype, order="C", ndmin=1)
        return np.ascontiguousarray(a, dtype)


def copyto(dst: Array, src: Any, casting: str = "same_kind") -> None:
    """`numpy.copyto`, without its warnings."""
    rule: Any = casting.lower()
    if rule == "unsafe" and _drops_imaginary(src, dst.dtype):
        src = np.real(src)
    # NumPy's own overlap check misses 1-d views of unequal strides.
    if isinstance(src, np.ndarray) and np.may_share_memory(dst, src):
        src = src.copy("K")
    _quiet_copyto(dst, src, rule)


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
        if to_integer and x.dtype.kind in "iu" and scale is None and offset is None:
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
