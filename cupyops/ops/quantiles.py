"""NumPy's medians, quantiles and percentiles."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..calls.call import CALLS
from ..core import problems
from ..core.dtypes import kind
from ..core.operation import Accuracy, Job, declare
from ..reference import order
from . import operands
from .arguments import Axes, choice, flag
from .operands import Input, Output
from .reducing import reduced_axes

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

# In the order of cuda_src/order/results.cuh.
METHODS = ("linear", "lower", "higher", "midpoint", "nearest")


def _shares(q: Any, whole: int) -> np.ndarray[Any, Any]:
    shares = np.asarray(q)
    if kind(shares.dtype) not in "bif":
        raise TypeError(f"q must be real numbers, not {q!r}")
    if shares.ndim > 1:
        raise ValueError("q must be a scalar or have one axis")
    if not ((shares >= 0) & (shares <= whole)).all():
        raise ValueError(f"q must be in the range [0, {whole}], not {q}")
    return shares / whole


def _describe(
    numpy: Any, a: Input, out: Output, *, q: Any, q_type: Any, axis: Any, method: Any, keepdims: Any
) -> Job:
    x, name = operands.array(a, "bif"), numpy.__name__
    method = choice("method", method, {word: word for word in METHODS})
    shares = _shares(q, 100 if name.endswith("percentile") else 1)
    along, dtype = (
        reduced_axes(axis, len(x.shape)),
        order.quantile_type(numpy, x.dtype, q_type, method),
    )
    kept = [n for n in range(len(x.shape)) if n not in along]
    shape = [x.shape[n] for n in kept]
    if (
        any(not x.shape[n] for n in along)
        and 0 not in shape
        and not name.startswith(("nan", "median"))
    ):
        raise IndexError("an empty line has no quantile")
    if flag("keepdims", keepdims):
        shape = [1 if n in along else extent for n, extent in enumerate(x.shape)]
    result = operands.result(out, (*shares.shape, *shape), dtype, casts=True)
    if not result.size:
        return Job([result], [])
    step, *strides = result.strides if shares.ndim else (0, *result.strides)
    strides = [strides[n] for n in kept] if keepdims else strides
    written = result.view((shares.size, *[x.shape[n] for n in kept]), (step, *strides))
    problem = problems.ordering(x, along, QUANTILES=written)._replace(
        shares=tuple(shares.ravel().tolist()),
        method=METHODS.index(method),
        skips_nan=name.startswith("nan"),
    )
    return Job([result], [problem])


def _in_dask(name: str, dask: Any, a: Any, **options: Any) -> Any:
    options.pop("q_type", None)
    if name.endswith("percentile"):  # Dask's own is an estimate
        name, options["q"] = name.replace("percentile", "quantile"), np.divide(options["q"], 100)
    return getattr(dask, name)(a, **{"axis": tuple(range(a.ndim))} | options)


def _quantile[F: Callable[..., Any]](numpy: Any) -> Callable[[F], F]:
    q = () if numpy.__name__.endswith("median") else ([0.25, 0.9],)
    return declare(
        partial(_describe, numpy),
        reference=partial(order.quantile, numpy),
        accuracy=Accuracy.QUANTILE,
        derived=("q_type",),
        example=lambda samples: ((samples.rows, *q), {"axis": 0 if "nan" in numpy.__name__ else 1}),
        in_dask=partial(_in_dask, numpy.__name__),
    )


@_quantile(np.median)
def median(
    a: Any,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Any:
    """NumPy's `median`. The input is never overwritten.

    >>> median([[1, 9, 2], [4, 3, 8]], axis=1).tolist()
    [2.0, 4.0]
    """
    return CALLS[type(a)](median, (a, out), (0.5, None, axis, "midpoint", keepdims))


@_quantile(np.nanmedian)
def nanmedian(
    a: Any,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Any:
    """NumPy's `nanmedian`, which leaves NaN out.

    >>> nanmedian([1, np.nan, 2]).item()
    1.5
    """
    return CALLS[type(a)](nanmedian, (a, out), (0.5, None, axis, "midpoint", keepdims))


@_quantile(np.quantile)
def quantile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Any:
    """NumPy's `quantile`, with the methods linear, lower, higher, midpoint and nearest.

    >>> quantile([1, 2, 3, 5], [0.5, 1]).tolist()
    [2.5, 5.0]
    """
    return CALLS[type(a)](quantile, (a, out), (q, order.q_type_of(q), axis, method, keepdims))


@_quantile(np.nanquantile)
def nanquantile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Any:
    """NumPy's `nanquantile`, which leaves NaN out.

    >>> nanquantile([1, np.nan, 3], [0.25]).tolist()
    [1.5]
    """
    return CALLS[type(a)](nanquantile, (a, out), (q, order.q_type_of(q), axis, method, keepdims))


@_quantile(np.percentile)
def percentile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Any:
    """NumPy's `percentile`, whose `q` goes from 0 to 100.

    >>> percentile([1, 2, 3, 5], [50], method="lower").tolist()
    [2]
    """
    return CALLS[type(a)](percentile, (a, out), (q, order.q_type_of(q), axis, method, keepdims))


@_quantile(np.nanpercentile)
def nanpercentile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Any:
    """NumPy's `nanpercentile`, which leaves NaN out.

    >>> nanpercentile([1, np.nan, 3], [25]).tolist()
    [1.5]
    """
    return CALLS[type(a)](nanpercentile, (a, out), (q, order.q_type_of(q), axis, method, keepdims))
