"""Serves CuPy's running sums, medians, quantiles and sorts."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import cupy
import numpy as np

from ..core.dtypes import kind
from ..ops import quantiles, scans, sorts
from ..reference.order import q_type_of, quantile_type
from .costs import LEAST_ORDER_ITEMS, LEAST_SCAN_ITEMS, LONGEST_SORT
from .reductions import checked_axes
from .serving import ARGUMENTS, DTYPE, FOREIGN, Override, ndarray
from .verifying import Ours, call_of

Op = Callable[..., Any]
STRIDES = "CuPy's result would have other strides"


def _obstacle(a: Any, axis: Any, kinds: str, several_axes: bool = False) -> str | None:
    if type(a) is not ndarray:
        return FOREIGN
    if not checked_axes(axis, a.ndim) or not a.size or (type(axis) is tuple and not several_axes):
        return ARGUMENTS
    return None if kind(a.dtype) in kinds and a.dtype.kind != "V" else DTYPE


def _axis_last(op: Op, a: Any, axis: int, **options: Any) -> Ours:
    """With the result's lines contiguous, as CuPy leaves them."""
    ours = call_of(op, cupy.moveaxis(a, axis, -1), axis=-1, **options)

    def umpire() -> Callable[[Any, Any], None]:
        judge = ours.umpire()
        return lambda result, same: judge(np.moveaxis(result, axis, -1), same)

    return ours._replace(run=lambda: cupy.moveaxis(ours.run(), -1, axis), umpire=umpire)


def _scan(op: Op, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Ours | str:
    if reason := _obstacle(a, axis, "bifc"):
        return reason
    if out is not None:
        return ARGUMENTS
    if dtype is not None and (np.dtype(dtype).kind in "bV" or not np.can_cast(a.dtype, dtype)):
        return DTYPE
    if axis is not None and 1 in a.shape and axis % a.ndim < a.ndim - 1:
        return STRIDES
    if axis is not None and 0 < axis % a.ndim < a.ndim - 1:
        return _axis_last(op, a, axis, dtype=dtype)
    return call_of(op, a, axis=axis, dtype=dtype)


def _median(
    op: Op,
    a: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: Any = False,
    keepdims: Any = False,
) -> Ours | str:
    if reason := _obstacle(a, axis, "bif", several_axes=True):
        return reason
    if keepdims and op is quantiles.nanmedian:
        return STRIDES
    return ARGUMENTS if out is not None else call_of(op, a, axis=axis, keepdims=keepdims)


def _quantile(
    op: Op,
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: Any = False,
    method: Any = "linear",
    keepdims: Any = False,
) -> Ours | str:
    if reason := _obstacle(a, axis, "if", several_axes=True):
        return reason
    if out is not None or isinstance(q, ndarray) or method not in quantiles.METHODS:
        return ARGUMENTS
    shares = np.asarray(q) if isinstance(q, list | tuple) else q
    if np.ndim(shares) and np.size(shares) <= bool(keepdims):
        return ARGUMENTS  # CuPy would drop the axis of q
    shares = shares / 100 if op is quantiles.percentile else shares
    theirs = np.result_type(a.dtype, shares) if method in ("linear", "midpoint") else a.dtype
    if theirs != quantile_type(getattr(np, op.__name__), a.dtype, q_type_of(q), method):
        return DTYPE
    return call_of(op, a, q, axis=axis, method=method, keepdims=keepdims)


def _ordered(op: Op, a: Any, axis: Any, **options: Any) -> Ours | str:
    if reason := _obstacle(a, axis, "bif"):
        return reason
    if (a.size if axis is None else a.shape[axis]) > LONGEST_SORT:
        return "its lines are too long to sort on chip"
    if op in (sorts.argsort, sorts.argpartition) and axis is not None:
        return _axis_last(op, a, axis, **options)
    return call_of(op, a, axis=axis, **options)


def _sort(
    op: Op, a: Any, axis: Any = -1, kind: Any = None, *, descending: Any = False
) -> Ours | str:
    """Only some versions of CuPy have `descending`."""
    return _ordered(op, a, axis) if kind in (None, "stable") and not descending else ARGUMENTS


def _partition(op: Op, a: Any, kth: Any, axis: Any = -1) -> Ours | str:
    return _ordered(op, a, axis, kth=kth) if type(kth) in (int, tuple, list) else ARGUMENTS


def _overrides(signature: Op, least_items: int, *ops: Op) -> dict[str, Override]:
    return {op.__name__: Override(partial(signature, op), least_items) for op in ops}


# CuPy's nancumsum and nancumprod, and the methods cumsum and cumprod, call the functions.
METHODS = {
    **_overrides(_sort, LEAST_ORDER_ITEMS, sorts.argsort),
    **_overrides(_partition, LEAST_ORDER_ITEMS, sorts.argpartition),
}
FUNCTIONS = {
    **_overrides(_scan, LEAST_SCAN_ITEMS, scans.cumsum, scans.cumprod),
    **_overrides(_median, LEAST_ORDER_ITEMS, quantiles.median, quantiles.nanmedian),
    **_overrides(_quantile, LEAST_ORDER_ITEMS, quantiles.quantile, quantiles.percentile),
    **_overrides(_sort, LEAST_ORDER_ITEMS, sorts.sort),
    **_overrides(_partition, LEAST_ORDER_ITEMS, sorts.partition),
}
