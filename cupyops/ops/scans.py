"""NumPy's cumsum and cumprod."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..calls.call import CALLS
from ..core import problems
from ..core.dtypes import DType, as_dtype, check_kind
from ..core.expression import Expression, load
from ..core.formula import Formula
from ..core.layout import dense_strides
from ..core.operation import Accuracy, Job, declare
from ..reference import numpy_reductions
from . import operands
from .arguments import ArrayT, axis_number
from .lines import Line
from .operands import Input, Output
from .sums import product_of, sum_of

__all__ = ["cumprod", "cumsum", "nancumprod", "nancumsum"]

Define = Callable[[Line], Expression]


@cache
def _formula(define: Define, source: DType, result: DType, long: bool) -> Formula:
    return Formula({"OUT": define(Line(load("X", source), None, result, long, ())).astype(result)})


def _describe(numpy: Any, define: Define, a: Input, out: Output, *, axis: Any, dtype: Any) -> Job:
    x = operands.array(a, "bifc")
    wanted = None if dtype is None else check_kind("dtype", as_dtype(dtype), "bifc")
    dtype = numpy_reductions.result_type(numpy, x.dtype, wanted)
    if out is not None and wanted is None:
        dtype = numpy_reductions.type_before(out.dtype, dtype)
    if axis is None or not x.shape:
        axis_number(axis or 0, 1)
        result = operands.result(out, (x.size,), dtype, casts=True)
        target = result.view(x.shape, dense_strides(x.shape, result.strides[0]))
        along = list(range(len(x.shape)))
    else:
        along = [axis_number(axis, len(x.shape))]
        result = target = operands.result(out, x.shape, dtype, casts=True)
    formula = _formula(define, x.dtype, dtype, x.size >= 2**31)
    scan = problems.scanning(formula, x, target, along)
    return Job([result], [scan] if x.size else [], may_replace=(x.name,))


def _scan[F: Callable[..., Any]](
    numpy: Any, define: Define, accuracy: Accuracy
) -> Callable[[F], F]:
    return declare(
        partial(_describe, numpy, define),
        reference=partial(numpy_reductions.scan, numpy),
        accuracy=accuracy,
        example=lambda samples: ((1 + samples.rows / 400,), {"axis": 1}),
        in_dask=lambda dask, a, axis=None, **rest: getattr(dask, numpy.__name__)(a, axis, **rest),
    )


@_scan(np.cumsum, sum_of, Accuracy.SUMMED)
def cumsum(
    a: ArrayT, axis: int | None = None, dtype: DTypeLike | None = None, out: ArrayT | None = None
) -> ArrayT:
    """NumPy's `cumsum`. Floats are added in a wider type, and each result is rounded once.

    >>> cumsum(np.ones(6000, "float16"))[-1].item()
    6000.0
    """
    return CALLS[type(a)](cumsum, (a, out), (axis, dtype))


@_scan(np.nancumsum, lambda line: sum_of(line.without_nan()), Accuracy.SUMMED)
def nancumsum(
    a: ArrayT, axis: int | None = None, dtype: DTypeLike | None = None, out: ArrayT | None = None
) -> ArrayT:
    """NumPy's `nancumsum`, which takes NaN for 0.

    >>> nancumsum([1, np.nan, 2]).tolist()
    [1.0, 1.0, 3.0]
    """
    return CALLS[type(a)](nancumsum, (a, out), (axis, dtype))


@_scan(np.cumprod, product_of, Accuracy.RELATIVE)
def cumprod(
    a: ArrayT, axis: int | None = None, dtype: DTypeLike | None = None, out: ArrayT | None = None
) -> ArrayT:
    """NumPy's `cumprod`.

    >>> cumprod([[1, 2], [3, 4]], axis=0).tolist()
    [[1, 2], [3, 8]]
    """
    return CALLS[type(a)](cumprod, (a, out), (axis, dtype))


@_scan(np.nancumprod, lambda line: product_of(line.without_nan()), Accuracy.RELATIVE)
def nancumprod(
    a: ArrayT, axis: int | None = None, dtype: DTypeLike | None = None, out: ArrayT | None = None
) -> ArrayT:
    """NumPy's `nancumprod`, which takes NaN for 1.

    >>> nancumprod([2, np.nan, 3]).tolist()
    [2.0, 2.0, 6.0]
    """
    return CALLS[type(a)](nancumprod, (a, out), (axis, dtype))
