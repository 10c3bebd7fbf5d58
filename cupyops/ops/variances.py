"""NumPy's variances and standard deviations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..calls.call import CALLS
from ..core.dtypes import FLOAT64
from ..core.expression import Expression, apply, number, where
from ..core.operation import Accuracy, Job
from ..reference import numpy_reductions
from . import operands, reduction_chunks
from .arguments import Axes
from .lines import Line
from .operands import Input, Output, Single
from .reducing import Definition, reduced_axes, reduction, reduction_job
from .sums import sum

__all__ = ["nanstd", "nanvar", "std", "var"]


def _describe(
    definition: Definition,
    a: Input,
    where: Single,
    mean: Single,
    out: Output,
    *,
    axis: Any,
    dtype: Any,
    keepdims: Any,
    ddof: Any,
    correction: Any,
) -> Job:
    if correction is not None:
        if ddof != 0:
            raise ValueError("ddof and correction can't be provided simultaneously")
        ddof = correction
    if not isinstance(ddof, int | float):
        raise TypeError(f"ddof must be a number, not {ddof!r}")
    a = operands.array(a, "bifc")
    along = reduced_axes(axis, len(a.shape))
    return reduction_job(
        definition, a, along, dtype, keepdims, out, where, mean=mean, DDOF=float(ddof)
    )


def _variance(line: Line) -> Expression:
    count, squares = line.spread()
    return squares / apply(np.maximum, count - number("DDOF", FLOAT64).astype(count.dtype), 0)


def _variance_without_nan(line: Line) -> Expression:
    """Too few items give NaN, where `var` gives infinity."""
    line = line.without_nan()
    if not line.may_hold_nan:
        return _variance(line)
    return where(number("DDOF", FLOAT64) < line.spread()[0], _variance(line), np.nan)


def _spread[F: Callable[..., Any]](
    numpy: Callable[..., Any], skips_nan: bool = False, root: bool = False
) -> Callable[[F], F]:
    def define(line: Line) -> Expression:
        variance = _variance_without_nan(line) if skips_nan else _variance(line)
        return apply(np.sqrt, variance) if root else variance

    def across_chunks(call: Any, axes: tuple[int, ...]) -> Any:
        variance = nanvar if skips_nan else var
        return reduction_chunks.spread(call, axes, sum, variance, skips_nan, root)

    return reduction(
        numpy,
        define,
        Accuracy.RELATIVE,
        _describe,
        numpy_reductions.spread,
        across_chunks,
        keeps_fortran_order=False,
    )


@_spread(np.var)
def var(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> Any:
    """NumPy's `var`, in one pass, and accurate however far the mean is from zero.

    >>> f"{var(2**24 - np.float32([4, 3, 1])):.6f}"
    '1.555556'
    """
    return CALLS[type(a)](
        var,
        (a, None if where is True else where, mean, out),
        (axis, dtype, keepdims, ddof, correction),
    )


@_spread(np.std, root=True)
def std(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> Any:
    """NumPy's `std`: the square root of `var`.

    >>> std([[1, 5], [3, 5]], axis=0).tolist()
    [1.0, 0.0]
    """
    return CALLS[type(a)](
        std,
        (a, None if where is True else where, mean, out),
        (axis, dtype, keepdims, ddof, correction),
    )


@_spread(np.nanvar, skips_nan=True)
def nanvar(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> Any:
    """NumPy's `nanvar`: the variance of the items that are not NaN.

    >>> nanvar([1, np.nan, 3], ddof=1).tolist()
    2.0
    """
    return CALLS[type(a)](
        nanvar,
        (a, None if where is True else where, mean, out),
        (axis, dtype, keepdims, ddof, correction),
    )


@_spread(np.nanstd, skips_nan=True, root=True)
def nanstd(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> Any:
    """NumPy's `nanstd`: the square root of `nanvar`.

    >>> nanstd([1, np.nan, 3]).tolist()
    1.0
    """
    return CALLS[type(a)](
        nanstd,
        (a, None if where is True else where, mean, out),
        (axis, dtype, keepdims, ddof, correction),
    )
