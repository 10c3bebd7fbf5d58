"""NumPy's minima and maxima, and their indices."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..calls.call import CALLS
from ..core.expression import Expression, apply, where
from ..core.operation import Accuracy
from .arguments import Axes
from .lines import Line
from .reducers import extreme_index
from .reducing import reduction
from .reduction_chunks import first_index, in_two_steps

__all__ = ["argmax", "argmin", "max", "min", "nanargmax", "nanargmin", "nanmax", "nanmin", "ptp"]


def _extreme(ufunc: np.ufunc, line: Line) -> Expression:
    return line.with_initial(ufunc, line.reduce(ufunc, line.item))


def _range(line: Line) -> Expression:
    difference = line.reduce(np.maximum, line.item) - line.reduce(np.minimum, line.item)
    return difference if line.stored.dtype.kind == "V" else difference.astype(line.stored.dtype)


def _index(ufunc: np.ufunc, line: Line) -> Expression:
    return extreme_index(ufunc, line.item, line.long)


def _index_without_nan(ufunc: np.ufunc, worst: float, line: Line) -> Expression:
    """As in NumPy, NaN counts as the worst value."""
    item = where(~apply(np.isnan, line.item), line.item, worst) if line.may_hold_nan else line.item
    return extreme_index(ufunc, item, line.long)


_EXTREME: dict[str, Any] = {
    "accuracy": Accuracy.SAME_VALUE,
    "across_chunks": in_two_steps,
    "needs_items": True,
}
_ONLY_NAN = (
    lambda line: line.reduce(np.logical_and, apply(np.isnan, line.item)),
    "All-NaN slice encountered",
)


@reduction(np.max, partial(_extreme, np.maximum), **_EXTREME)
def max(
    a: Any,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """NumPy's `max`. A line with NaN gives NaN.

    >>> max([[2, 9], [np.nan, 1]], axis=1).tolist()
    [9.0, nan]
    """
    return CALLS[type(a)](
        max, (a, None if where is True else where, initial, out), (axis, None, keepdims)
    )


@reduction(np.min, partial(_extreme, np.minimum), **_EXTREME)
def min(
    a: Any,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """NumPy's `min`. A line with NaN gives NaN.

    >>> min([[2, 9], [4, 1]], axis=0).tolist()
    [2, 1]
    """
    return CALLS[type(a)](
        min, (a, None if where is True else where, initial, out), (axis, None, keepdims)
    )


@reduction(np.ptp, _range, Accuracy.SAME_VALUE, needs_items=True)
def ptp(a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Any:
    """NumPy's `ptp`: the maximum less the minimum, from one read. Integers wrap, as there.

    >>> ptp([[2, 9], [4, 1]], axis=0).tolist()
    [2, 8]
    """
    return CALLS[type(a)](ptp, (a, None, None, out), (axis, None, keepdims))


@reduction(np.nanmax, partial(_extreme, np.fmax), **_EXTREME)
def nanmax(
    a: Any,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """NumPy's `nanmax`. Only a line of nothing but NaN gives NaN.

    >>> nanmax([2, np.nan, 9]).tolist()
    9.0
    """
    return CALLS[type(a)](
        nanmax, (a, None if where is True else where, initial, out), (axis, None, keepdims)
    )


@reduction(np.nanmin, partial(_extreme, np.fmin), **_EXTREME)
def nanmin(
    a: Any,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """NumPy's `nanmin`. Only a line of nothing but NaN gives NaN.

    >>> nanmin([2, np.nan, 9]).tolist()
    2.0
    """
    return CALLS[type(a)](
        nanmin, (a, None if where is True else where, initial, out), (axis, None, keepdims)
    )


_index_reduction = partial(
    reduction,
    accuracy=Accuracy.SAME_VALUE,
    across_chunks=first_index,
    needs_items=True,
    one_axis=True,
)


@_index_reduction(np.argmax, partial(_index, np.maximum))
def argmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """NumPy's `argmax`: the index of the first NaN, or else of the first maximum.

    >>> argmax([[2, 9, 9], [1, np.nan, 5]], axis=1).tolist()
    [1, 1]
    """
    return CALLS[type(a)](argmax, (a, None, None, out), (axis, None, keepdims))


@_index_reduction(np.argmin, partial(_index, np.minimum))
def argmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """NumPy's `argmin`: the index of the first NaN, or else of the first minimum.

    >>> argmin([[2, 1], [1, 5]]).tolist()
    1
    """
    return CALLS[type(a)](argmin, (a, None, None, out), (axis, None, keepdims))


@_index_reduction(
    np.nanargmax,
    partial(_index_without_nan, np.maximum, -np.inf),
    refuses=_ONLY_NAN,
)
def nanargmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """NumPy's `nanargmax`. On floats it waits for the GPU, to raise for a line of only NaN.

    >>> nanargmax([2, np.nan, 9]).tolist()
    2
    """
    return CALLS[type(a)](nanargmax, (a, None, None, out), (axis, None, keepdims))


@_index_reduction(
    np.nanargmin,
    partial(_index_without_nan, np.minimum, np.inf),
    refuses=_ONLY_NAN,
)
def nanargmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """NumPy's `nanargmin`. On floats it waits for the GPU, to raise for a line of only NaN.

    >>> nanargmin([np.nan, 2, 9]).tolist()
    1
    """
    return CALLS[type(a)](nanargmin, (a, None, None, out), (axis, None, keepdims))
