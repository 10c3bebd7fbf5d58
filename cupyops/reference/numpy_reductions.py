"""NumPy's own reductions, in a wider type where the documented accuracy needs one.

Each function here takes NumPy's function first, and then that one's arguments.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from .conventions import Array, deliver, deliver_reduced, reduced_axes

Function = Callable[..., Any]

# A running float64 sum of this many terms is within 1e-12 even if every rounding goes one way.
_RUN = 4096
# Each function that leaves NaN out, and the one that it equals where there can be none.
_WITHOUT_NAN: dict[Function, Function] = {
    np.nansum: np.sum,
    np.nanprod: np.prod,
    np.nanmean: np.mean,
    np.nanvar: np.var,
    np.nanstd: np.std,
}


def _is_bfloat16(dtype: np.dtype) -> bool:
    return dtype.kind == "V"  # no other such dtype gets here


@cache
def _takes_dtype(function: Function) -> bool:
    return "dtype" in inspect.signature(function).parameters


@cache
def result_type(function: Function, source: np.dtype, wanted: np.dtype | None) -> np.dtype:
    """Raises as NumPy does. bfloat16 goes wherever float16 would."""
    sample = np.ones((1, 1), np.float16 if _is_bfloat16(source) else source)
    if wanted is None:
        found: np.dtype = function(sample, axis=0).dtype
        return source if _is_bfloat16(source) and found == np.float16 else found
    if wanted.kind in "biu":
        function(sample.real, axis=0, dtype=wanted)
    return wanted


def type_before(out: np.dtype, result: np.dtype) -> np.dtype:
    """The type of a result on its way to `out`, so that floats are rounded only there."""
    if out == result or result.kind in "biu":
        return result
    return np.dtype(np.complex128 if result.kind == "c" else np.float64)


def _result_type_of(function: Function, a: Any, dtype: Any, out: Any) -> np.dtype:
    wanted = None if dtype is None else np.dtype(dtype)
    result = result_type(function, np.asarray(a).dtype.newbyteorder("="), wanted)
    return type_before(out.dtype, result) if out is not None and wanted is None else result


def _wide(dtype: np.dtype, a: Any, axis: Any) -> np.dtype:
    """NumPy sums pairwise only along the innermost axis, so other long lines need more digits."""
    if dtype.kind in "biu":
        dtype = np.dtype(np.float64)
    wide = np.result_type(np.float32 if _is_bfloat16(dtype) else dtype, np.float64)
    if np.finfo(wide).bits > 64 or dtype.itemsize < wide.itemsize:
        return wide
    axes = reduced_axes(axis, a.ndim)
    innermost = axes == tuple(range(a.ndim - len(axes), a.ndim)) and a.flags.c_contiguous
    long = math.prod(a.shape[axis] for axis in axes) > _RUN and not innermost
    return np.result_type(wide, np.longdouble) if long else wide


def _prepared(a: Any, axis: Any, options: dict[str, Any]) -> tuple[Array, Any]:
    """Also drops the options that were left at their defaults, which some functions lack."""
    a = np.asarray(a)
    for name in [name for name, value in options.items() if value is None]:
        del options[name]
    if options.get("where") is True:
        del options["where"]
    if "initial" in options:
        options["initial"] = np.reshape(options["initial"], ())[()]
    axis = tuple(axis) if isinstance(axis, list | range) else axis
    return a.astype(np.float32) if _is_bfloat16(a.dtype) else a, axis if a.ndim else None


def reduce(
    function: Function, a: Any, axis: Any = None, dtype: Any = None, out: Any = None, **options: Any
) -> Any:
    result = _result_type_of(function, a, dtype, out)
    a, axis = _prepared(a, axis, options)
    skips_nan = function in _WITHOUT_NAN
    with np.errstate(all="ignore"):
        if "initial" in options:
            options["initial"] = np.array(options["initial"], result).tolist()
        if _takes_dtype(function):
            if a.dtype.kind == "c" and result.kind not in "bc":
                a = np.where(np.isnan(a.imag), np.nan, a.real) if skips_nan else a.real
            if result.kind in "biu":
                wide = np.dtype(f"{result.kind}8") if result.kind != "b" else result
                cast = dtype is not None and not np.can_cast(a.dtype, result)
                if cast and skips_nan and a.dtype.kind in "fc":
                    options["where"] = options.get("where", True) & ~np.isnan(a)
                a = a.astype(result) if cast else a
                options["dtype"] = wide
            else:
                # A float32 sum that is asked for in float64 needs what a float64 sum needs.
                options["dtype"] = _wide(result, a, axis)
        values = function(a, axis=axis, **options)
        return deliver_reduced(deliver_reduced(values, result, None), result, out)


def scan(function: Function, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    result = _result_type_of(function, a, dtype, out)
    a, axis = _prepared(a, axis, {})
    if function in (np.nancumsum, np.nancumprod) and a.dtype.kind in "fc":
        a = np.where(np.isnan(a), function is np.nancumprod, a)
    with np.errstate(all="ignore"):
        a = a.real if result.kind not in "bc" else a
        if result.kind in "biu":
            wide = result
        else:  # NumPy adds one after the other
            long = np.size(a, axis) > _RUN and result.itemsize >= 8
            wide = np.result_type(_wide(result, a, ()), np.longdouble if long else float)
        return deliver(deliver(function(a, axis, wide), result, None), result, out)


def spread(
    function: Function, a: Any, axis: Any = None, dtype: Any = None, out: Any = None, **options: Any
) -> Any:
    """For variances, which do not change if an item of the line is subtracted first."""
    result = _result_type_of(function, a, dtype, out)
    a, axis = _prepared(a, axis, options)
    wide = _wide(a.dtype, a, axis)
    if a.dtype.kind in "biu":
        function = _WITHOUT_NAN.get(function, function)
    inside = {"axis": axis, "keepdims": True, "where": options.get("where", True)}
    with np.errstate(all="ignore"):
        if "mean" in options:
            moved = a.astype(np.result_type(wide, options["mean"]))
        elif a.dtype.kind in "iu":
            least = np.min(a, initial=np.iinfo(a.dtype).max, **inside)
            moved = np.asarray(np.subtract(a, least, dtype=np.uint64, casting="unsafe"), wide)
        elif a.dtype.kind == "b":
            moved = a.astype(wide)
        else:
            moved = np.subtract(a, np.fmax.reduce(a, initial=np.nan, **inside), dtype=wide)
            if np.isinf(a).any():  # which must spoil its line, and not pass for missing
                moved = np.where(np.isnan(moved) & ~np.isnan(a), np.inf, moved)
        values = function(moved, axis=axis, **options)
        return deliver_reduced(deliver_reduced(values, result, None), result, out)


def norm(
    function: Function, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False
) -> Any:
    result = _result_type_of(function, x, None, None)
    x, axis = _prepared(x, axis, {})
    wide = _wide(x.dtype, x, axis)
    with np.errstate(all="ignore"):
        values = function(x.astype(wide, copy=False), ord, axis, keepdims)
        if result == np.float64 and not np.all((values > 1e-140) & (values < 1e140)):
            # Squares may have left float64's range.
            values = function(x.astype(np.result_type(wide, np.longdouble)), ord, axis, keepdims)
        return deliver_reduced(values, result, None)
