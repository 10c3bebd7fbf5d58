"""NumPy's order statistics, with the ties, infinities and digits that it leaves open settled."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from .conventions import Array, deliver_reduced, is_float


def _items(a: Any) -> Array:
    """A bool's byte may be any but 0 for True."""
    array = np.asarray(a)
    return array != 0 if array.dtype.kind == "b" else array


def _sortable(a: Any) -> Array:
    items = _items(a)
    return items.astype(np.float32) if items.dtype.kind == "V" else items


def argsort(a: Array, axis: int | None = -1, descending: bool = False, **ignored: Any) -> Array:
    keys = np.atleast_1d(_sortable(a))
    if descending:  # NaN stays last
        keys = -keys if keys.dtype.kind == "f" else ~keys
    return np.argsort(keys, axis, kind="stable")


def sort(a: Array, axis: int | None = -1, descending: bool = False, **ignored: Any) -> Array:
    return np.take_along_axis(_items(a), argsort(a, axis, descending), axis)


def top_k(
    a: Array, k: int, axis: int | None = -1, mode: str = "largest", sorted: bool = True
) -> tuple[Array, Array]:
    a, axis = (np.ravel(a), 0) if axis is None else (np.asarray(a), axis)
    indices = argsort(a, axis, mode.lower() == "largest").take(range(k), axis)
    return np.take_along_axis(_items(a), indices, axis), indices


@cache
def quantile_type(function: Any, dtype: np.dtype, q_type: np.dtype | None, method: str) -> np.dtype:
    """Raises as NumPy does. A `q_type` of None is Python's float. bfloat16 goes as float16 does."""
    sample = np.ones((1, 1), np.float16 if dtype.kind == "V" else dtype)
    if function in (np.median, np.nanmedian):
        found = np.median(sample, 0).dtype
    else:
        found = function(
            sample, 1.0 if q_type is None else np.ones(1, q_type), 0, method=method
        ).dtype
    return dtype if dtype.kind == "V" and found == np.float16 else found


def q_type_of(q: Any) -> np.dtype | None:
    """Integers count as floats, so that the result's dtype does not hang on the type of 50."""
    if type(q) in (int, float, bool):
        return None
    dtype = getattr(q, "dtype", None)
    return dtype if isinstance(dtype, np.dtype) and dtype.kind == "f" else np.dtype(float)


def _quantiles(skips_nan: bool, a: Array, shares: Array, method: str, **options: Any) -> Any:
    function: Callable[..., Any] = np.nanquantile if skips_nan else np.quantile
    if method in ("lower", "higher", "nearest"):
        return function(a, shares, method=method, **options)
    wide = a.astype(np.result_type(a.dtype, float), copy=False)
    values = function(wide, shares, method=method, **options)
    if np.isfinite(values).all():
        return values
    # NumPy's step from one item to the next overflows, or is inf - inf.
    low, high = (function(wide, shares, method=end, **options) for end in ("lower", "higher"))
    halves = function(wide / 2, shares, method=method, **options) * 2
    between = np.where(np.isfinite(low) & np.isfinite(high), halves, low + high)
    return np.where(low == high, low, np.where(np.isfinite(values), values, between))


def quantile(
    function: Any,
    a: Array,
    q: Any = 0.5,
    axis: Any = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    q_type: Any = ...,
) -> Any:
    """`function` is NumPy's median, quantile or percentile, or the nan form of one."""
    a, name, method = np.asarray(a), function.__name__, method.lower()
    dtype = quantile_type(
        function, a.dtype.newbyteorder("="), q_type_of(q) if q_type is ... else q_type, method
    )
    shares = np.asarray(q, float) / (100 if name.endswith("percentile") else 1)
    axis = tuple(axis) if isinstance(axis, list | range) else axis
    options: dict[str, Any] = {"axis": axis if a.ndim else None, "keepdims": keepdims}
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        if not a.size or not shares.size:
            values = np.full((*shares.shape, *np.shape(np.sum(a != 0, **options))), np.nan)
        elif name.endswith("median"):  # of two items, their mean is rounded only once
            low, high = (
                _quantiles(name == "nanmedian", _sortable(a), shares, end, **options).astype(float)
                for end in ("lower", "higher")
            )
            values = np.where(low == high, low, low / 2 + high / 2)
        else:
            items = _sortable(a).astype(np.uint8) if a.dtype.kind == "b" else _sortable(a)
            values = _quantiles(name.startswith("nan"), items, shares, method, **options)
        return deliver_reduced(
            values, out.dtype if out is not None and is_float(dtype) else dtype, out
        )
