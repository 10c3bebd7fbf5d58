"""NumPy's reductions on Dask arrays. Where chunks split a line, only statistics are gathered."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.dtypes import kind
from .lines import widest

if TYPE_CHECKING:
    from ..arrays.dask_arrays import Array, Axes, ChunkedCall

Function = Callable[..., Any]
# For lines that chunks split: the result, with the reduced axes kept.
AcrossChunks = Callable[["ChunkedCall", "Axes"], "Array"]


def reduce(across: AcrossChunks | None, call: ChunkedCall, axes: Axes) -> Array:
    if unknown := {*call.operands, *call.options} & {"where", "initial", "mean"}:
        raise TypeError(f"as in Dask, its arrays take no {' or '.join(sorted(unknown))}")
    x = call.x
    if all(x.numblocks[axis] == 1 for axis in axes):
        function = partial(call.function, **call.options | {"keepdims": True})
        result = call.map(function, x, {}, call.dtype, call.per_chunk(axes))
    elif across:
        result = across(call, axes).astype(call.dtype)
    else:
        result = _by_dask(call, axes)
    if call.options["keepdims"] or not axes:
        return result
    return result[tuple(0 if axis in axes else slice(None) for axis in range(x.ndim))]


def _by_dask(call: ChunkedCall, axes: Axes) -> Array:
    x, axis = call.x, call.options["axis"]
    function = getattr(call.library, call.function.__name__)
    result = function(x, axis=tuple(axis) if isinstance(axis, list | range) else axis)
    return result[tuple(None if each in axes else slice(None) for each in range(x.ndim))]


def first_index(call: ChunkedCall, axes: Axes) -> Array:
    """Dask's own. Of equal items in a whole array, it would find the first chunk's."""
    if len(axes) == 1:
        return _by_dask(call, axes)
    return getattr(call.library, call.function.__name__)(call.x.ravel())[(None,) * len(axes)]


def _as_statistic(x: Array, *, op: Function, **options: Any) -> Array:
    return op(x, keepdims=True, **options)[None]


def _finished(call: ChunkedCall, function: partial[Any], parts: Array, dtype: Any) -> Array:
    return call.map(function, parts, {}, dtype, parts.chunks[1:], range(1, parts.ndim))


def _wide(dtype: np.dtype) -> np.dtype:
    return widest(dtype) if kind(dtype) in "fc" else dtype


def in_two_steps(call: ChunkedCall, axes: Axes, then: Function | None = None) -> Array:
    """The call on each chunk, and `then` on those results, if not the same function again."""
    options = {"dtype": _wide(call.dtype)} if "dtype" in call.options else {}
    first = partial(_as_statistic, op=call.function, axis=axes, **options)
    parts = call.statistics(first, axes, 1, options.get("dtype", call.dtype))
    return call.combine(partial(then or call.function, keepdims=True, **options), parts, axes)[0]


def _total_and_count(x: Array, *, add: Function, skips_nan: bool, axis: Axes, dtype: Any) -> Array:
    options = {"axis": axis, "keepdims": True, "dtype": dtype}
    if skips_nan:
        numbers = x == x
        return np.stack([add(x, where=numbers, **options), add(numbers, **options)])
    total = add(x, **options)
    return np.stack([total, np.full_like(total, math.prod(x.shape[each] for each in axis))])


def _mean_of(parts: Array) -> Array:
    return parts[0] / parts[1].real


def mean(call: ChunkedCall, axes: Axes, add: Function, skips_nan: bool = False) -> Array:
    dtype = np.dtype(np.int64) if kind(call.dtype) in "bi" else widest(call.dtype)
    first = partial(_total_and_count, add=add, skips_nan=skips_nan, axis=axes, dtype=dtype)
    parts = call.combine(partial(add, keepdims=True), call.statistics(first, axes, 2, dtype), axes)
    return _finished(call, partial(_mean_of), parts, np.result_type(dtype, float))


def _moments(x: Array, *, variance: Function, axis: Axes, **options: Any) -> Array:
    """The total, the count, and the sum of the squared distances from the mean."""
    total, count = _total_and_count(x, axis=axis, **options)
    squares = count * variance(x, axis=axis, keepdims=True, dtype=np.float64)
    return np.stack([total, count, np.where(count == 0, 0, squares)])


def _joined_moments(parts: Array, *, add: Function, axis: int) -> Array:
    joined = add(parts, axis, keepdims=True)
    means = [each[0] / np.maximum(each[1].real, 1) for each in (parts, joined)]
    joined[2] += add(parts[1] * abs(means[0] - means[1]) ** 2, axis - 1, keepdims=True)
    return joined


def _spread_of(parts: Array, *, ddof: float, skips_nan: bool, root: bool) -> Array:
    freedom = parts[1].real - ddof
    variance = parts[2].real / np.where(freedom > 0, freedom, np.nan if skips_nan else 0)
    return np.sqrt(variance) if root else variance


def spread(
    call: ChunkedCall, axes: Axes, add: Function, variance: Function, skips_nan: bool, root: bool
) -> Array:
    dtype, skips_nan = widest(call.x.dtype), skips_nan and kind(call.x.dtype) in "fc"
    first = partial(
        _moments, variance=variance, add=add, skips_nan=skips_nan, axis=axes, dtype=dtype
    )
    parts = call.statistics(first, axes, 3, dtype)
    parts = call.combine(partial(_joined_moments, add=add), parts, axes)
    ddof = call.options.get("correction") or call.options["ddof"]
    return _finished(
        call, partial(_spread_of, ddof=ddof, skips_nan=skips_nan, root=root), parts, float
    )


def _norm_of_chunk(x: Array, *, op: Function, **options: Any) -> Array:
    halves = kind(x.dtype) == "f" and x.dtype.itemsize == 2  # too coarse to be rounded twice
    return _as_statistic(x.astype("float32") if halves else x, op=op, **options).astype("float64")


def norm(call: ChunkedCall, axes: Axes, add: Function) -> Array:
    """A norm is that of its parts' norms, except that order 0 is a count."""
    op, order, axis = call.function, call.options["ord"], call.options["axis"]
    parts = call.statistics(partial(_norm_of_chunk, op=op, ord=order, axis=axis), axes, 1, float)
    then = partial(add) if order == 0 else partial(op, ord=order if len(axes) == 1 else None)
    return call.combine(partial(then, keepdims=True), parts, axes)[0]
