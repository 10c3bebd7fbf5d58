"""NumPy's sums, products and means."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..calls.call import CALLS
from ..core.dtypes import BOOL, INT64, kind
from ..core.expression import Expression
from ..core.operation import Accuracy
from . import reduction_chunks
from .arguments import Axes
from .lines import Line, widest
from .reducing import reduction
from .reduction_chunks import in_two_steps

__all__ = ["mean", "nanmean", "nanprod", "nansum", "prod", "sum"]


def sum_of(line: Line) -> Expression:
    line = line.as_result()
    if line.result == BOOL:
        return line.with_initial(np.logical_or, line.reduce(np.logical_or, line.stored))
    total = line.sum(wraps=kind(line.result) == "i")
    return line.with_initial(np.add, total)


def product_of(line: Line) -> Expression:
    line = line.as_result()
    dtype = INT64 if kind(line.result) in "bi" else widest(line.stored.dtype)
    return line.with_initial(np.multiply, line.reduce(np.multiply, line.item, dtype))


@reduction(np.sum, sum_of, Accuracy.SUMMED, across_chunks=in_two_steps)
def sum(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """NumPy's `sum`. Floats are added in a wider type, and rounded once.

    >>> sum(np.ones((6000, 2), "float16"), axis=0).tolist()
    [6000.0, 6000.0]
    """
    return CALLS[type(a)](
        sum, (a, None if where is True else where, initial, out), (axis, dtype, keepdims)
    )


@reduction(
    np.nansum,
    lambda line: sum_of(line.without_nan()),
    Accuracy.SUMMED,
    across_chunks=lambda call, axes: in_two_steps(call, axes, sum),
)
def nansum(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """NumPy's `nansum`: the sum of the items that are not NaN.

    >>> nansum([[1, np.nan], [2, np.nan]], axis=0).tolist()
    [3.0, 0.0]
    """
    return CALLS[type(a)](
        nansum, (a, None if where is True else where, initial, out), (axis, dtype, keepdims)
    )


@reduction(np.prod, product_of, Accuracy.RELATIVE, across_chunks=in_two_steps)
def prod(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """NumPy's `prod`.

    >>> prod([[1, 2], [3, 4]], axis=1).tolist()
    [2, 12]
    """
    return CALLS[type(a)](
        prod, (a, None if where is True else where, initial, out), (axis, dtype, keepdims)
    )


@reduction(
    np.nanprod,
    lambda line: product_of(line.without_nan()),
    Accuracy.RELATIVE,
    across_chunks=lambda call, axes: in_two_steps(call, axes, prod),
)
def nanprod(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """NumPy's `nanprod`: the product of the items that are not NaN.

    >>> nanprod([[3, np.nan], [2, np.nan]], axis=0).tolist()
    [6.0, 1.0]
    """
    return CALLS[type(a)](
        nanprod, (a, None if where is True else where, initial, out), (axis, dtype, keepdims)
    )


@reduction(
    np.mean,
    lambda line: line.as_result().mean(),
    Accuracy.SUMMED,
    across_chunks=partial(reduction_chunks.mean, add=sum),
)
def mean(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    """NumPy's `mean`. An empty line gives NaN.

    >>> mean(np.uint8([[250, 1], [255, 2]]), axis=0).tolist()
    [252.5, 1.5]
    """
    return CALLS[type(a)](
        mean, (a, None if where is True else where, None, out), (axis, dtype, keepdims)
    )


@reduction(
    np.nanmean,
    lambda line: line.without_nan().as_result().mean(),
    Accuracy.SUMMED,
    across_chunks=partial(reduction_chunks.mean, add=sum, skips_nan=True),
)
def nanmean(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    """NumPy's `nanmean`. A line of only NaN gives NaN.

    >>> nanmean(np.float16([6e4, np.nan, 6e4])).tolist()
    60000.0
    """
    return CALLS[type(a)](
        nanmean, (a, None if where is True else where, None, out), (axis, dtype, keepdims)
    )
