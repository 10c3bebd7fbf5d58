"""Serves CuPy's reductions, and the softmax family of cupyx."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from math import inf, prod
from typing import Any

import cupy
import numpy as np

from ..core.dtypes import kind
from ..ops import counts, extremes, sums, variances
from ..ops.arguments import axis_numbers
from ..ops.norm import norm
from ..ops.softmax import log_softmax, logsumexp, softmax
from ..reference.numpy_reductions import result_type
from .costs import Steps, reduction_gains
from .report import SMALL
from .serving import ARGUMENTS, DTYPE, FOREIGN, Override, ndarray
from .settings import SETTINGS
from .verifying import Ours, call_of

Op = Callable[..., Any]
_INTEGERS = (int, np.integer)


def checked_axes(axis: Any, rank: int) -> tuple[int, ...]:
    listed = axis if type(axis) is tuple else () if axis is None else (axis,)
    if not all(isinstance(each, _INTEGERS) and type(each) is not bool for each in listed):
        raise TypeError
    return tuple(axis_numbers(None if axis is None else tuple(map(int, listed)), None, rank))


def _reduce(op: Op, steps: Steps, kinds: str, a: Any, axis: Any, **options: Any) -> Ours | str:
    if type(a) is not ndarray:
        return FOREIGN
    shape, flags = a.shape, a.flags
    along = checked_axes(axis, len(shape))
    if not along or not a.size:
        return "there is nothing to reduce"
    dense = flags.c_contiguous or flags.f_contiguous
    if not SETTINGS.all_sizes and not reduction_gains(steps, shape, a.strides, along, dense):
        return SMALL
    if kind(a.dtype) not in kinds:
        return DTYPE
    if a.dtype.kind == "V" and op in (norm, *_SPREADS):
        return DTYPE  # of bfloat16, some versions of CuPy give float64
    leading = along[-1] + 1 == len(along) < len(shape)
    has_order = len(shape) > 2 or options.get("keepdims")
    if flags.f_contiguous and not flags.c_contiguous and leading and has_order:
        return "the order of CuPy's result depends on its settings"
    dtype, out = options.get("dtype"), options.get("out")
    if dtype is not None:
        options["dtype"] = dtype = np.dtype(dtype)
        if kind(a.dtype) + kind(dtype) not in ("ff", "if", "bf", *("ii", "bi") * (op in _TOTALS)):
            return DTYPE
        if dtype.itemsize < min(a.dtype.itemsize, 4) or (op in _SPREADS and dtype.itemsize < 4):
            return DTYPE  # CuPy would round the items to it first
        if op in (variances.nanvar, variances.nanstd) and dtype != a.dtype:
            return DTYPE  # CuPy's result would not have it
    if out is not None and (
        type(out) is not ndarray
        or out.dtype != result_type(getattr(np, op.__name__), a.dtype, dtype)
    ):
        return ARGUMENTS
    ddof = options.get("ddof", 0)
    if not isinstance(ddof, _INTEGERS) or ddof >= prod([shape[each] for each in along]):
        return ARGUMENTS
    return call_of(op, a, axis=axis, **options)


def _total(
    reduce: Op, a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    return reduce(a, axis, dtype=dtype, out=out, keepdims=keepdims)


def _spread(
    reduce: Op,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    return reduce(a, axis, dtype=dtype, out=out, ddof=ddof, keepdims=keepdims)


def _extreme(reduce: Op, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return reduce(a, axis, out=out, keepdims=keepdims)


def _index(
    reduce: Op, a: Any, axis: Any = None, out: Any = None, dtype: Any = None, keepdims: Any = False
) -> Any:
    return reduce(a, axis, out=out, keepdims=keepdims) if dtype is None else ARGUMENTS


def _count(reduce: Op, a: Any, axis: Any = None) -> Any:
    return reduce(a, axis)


def _warn_of_nan(run: Callable[[], Any]) -> Any:
    result = run()
    if cupy.isnan(result).any():  # CuPy waits here too
        warnings.warn("All-NaN slice encountered", RuntimeWarning, stacklevel=1)
    return result


def _nan_extreme(
    reduce: Op, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    ours = reduce(a, axis, out=out, keepdims=keepdims)
    return ours if isinstance(ours, str) else ours._replace(run=partial(_warn_of_nan, ours.run))


def _norm(reduce: Op, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    if ord not in (None, 1, 2, inf, "fro"):
        return ARGUMENTS
    return reduce(x, axis, ord=ord, keepdims=keepdims)


def _in_c_order(reduce: Op, x: Any, axis: Any = None, **options: Any) -> Any:
    if type(x) is ndarray and not x.flags.c_contiguous:
        return "our result would keep the input's order, and CuPy's does not"
    return reduce(x, axis, **options)


def _softmax(reduce: Op, x: Any, axis: Any = None) -> Any:
    return _in_c_order(reduce, x, axis)


def _logsumexp(
    reduce: Op,
    a: Any,
    axis: Any = None,
    b: Any = None,
    keepdims: Any = False,
    return_sign: Any = False,
) -> Any:
    return (
        ARGUMENTS
        if b is not None or return_sign
        else _in_c_order(reduce, a, axis, keepdims=keepdims)
    )


def _overrides(signature: Op, steps: Steps, kinds: str, *ops: Op) -> dict[str, Override]:
    return {
        op.__name__: Override(
            partial(signature, partial(_reduce, op, steps, kinds)), steps.least_items
        )
        for op in ops
    }


_TOTALS = (sums.sum, sums.prod, sums.nansum, sums.nanprod)
_SPREADS = (variances.var, variances.std, variances.nanvar, variances.nanstd)

METHODS = {
    **_overrides(_total, Steps(), "bifc", sums.sum, sums.prod),
    **_overrides(_total, Steps(2), "bifc", sums.mean),
    **_overrides(_spread, Steps(4, 2, False), "bif", variances.var),
    **_overrides(_spread, Steps(5, 2, False), "bif", variances.std),
    **_overrides(_extreme, Steps(), "bif", extremes.min, extremes.max),
    **_overrides(_extreme, Steps(3, 2), "if", extremes.ptp),
    **_overrides(_extreme, Steps(), "bifc", counts.any, counts.all),
    **_overrides(_index, Steps(), "bif", extremes.argmin, extremes.argmax),
}
FUNCTIONS = {
    **_overrides(_total, Steps(), "fc", sums.nansum, sums.nanprod, sums.nanmean),
    **_overrides(_spread, Steps(3, 3, False), "f", variances.nanvar, variances.nanstd),
    **_overrides(_nan_extreme, Steps(), "f", extremes.nanmin, extremes.nanmax),
    **_overrides(_count, Steps(), "bifc", counts.count_nonzero),
    "linalg.norm": _overrides(_norm, Steps(2), "bifc", norm)["norm"],
}
SPECIAL_FUNCTIONS = {
    **_overrides(_softmax, Steps(6, 4), "f", softmax, log_softmax),
    **_overrides(_logsumexp, Steps(6, 4), "f", logsumexp),
}
