"""The softmax family on Dask arrays. Where chunks split a line, only statistics are gathered."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .arguments import axis_numbers
from .copies import convert
from .operands import float_type, working_type

if TYPE_CHECKING:
    from ..arrays.dask_arrays import Array, Axes, ChunkedCall

Function = Callable[..., Any]


def _take_axes(call: ChunkedCall) -> tuple[Axes, bool]:
    """Resolves the option `axis` in place. Gives the axes, and whether chunks split any."""
    x, options = call.x, call.options
    axes = options["axis"] = tuple(axis_numbers(options["axis"], options.pop("format"), x.ndim))
    return axes, any(x.numblocks[axis] > 1 for axis in axes)


def _stacked_logsumexp(a: Array, *, logsumexp: Function, **options: Any) -> Array:
    result = logsumexp(a, **options)
    return np.stack(result) if options["return_sign"] else result[None]


def _merged_logsumexp(parts: Array, **options: Any) -> Array:
    return _stacked_logsumexp(parts[0], b=parts[1] if len(parts) == 2 else None, **options)


def log_of_sum(call: ChunkedCall) -> Any:
    (axes, split), options, dtype = _take_axes(call), call.options, call.dtype
    keepdims, signed = options["keepdims"], bool(options["return_sign"])
    final = {"axis": axes, "keepdims": True, "return_sign": signed, "dtype": dtype}
    final["logsumexp"] = call.function
    first = options | final
    if split:
        # Weighted terms may cancel, which would magnify the rounding of float32 partial sums.
        weighted = "b" in call.operands or "b" in options
        wide = np.dtype("float64") if weighted else working_type(float_type(call.x.dtype), dtype)
        first |= {"dtype": wide, "return_sign": weighted}
    function = partial(_stacked_logsumexp, **first)
    result = call.statistics(function, axes, 1 + first["return_sign"], first["dtype"])
    if split:
        result = call.merge(partial(_merged_logsumexp, **final), result, axes, dtype, 1 + signed)
    index = [0 if axis in axes and not keepdims else slice(None) for axis in range(call.x.ndim)]
    return (result[(0, *index)], result[(1, *index)]) if signed else result[(0, *index)]


def _chunk_mass(
    x: Array,
    *,
    logsumexp: Function,
    dtype: Any,
    scale: Any = None,
    bias: Any = None,
    **options: Any,
) -> Array:
    """A chunk's logsumexp, as a rounded value and the remainder.

    Large logits leave no bits in one number for the log of their sum.
    """
    if scale is not None or bias is not None:
        x = convert(x, dtype, scale=scale, offset=bias)
    shape = [1 if axis in options["axis"] else extent for axis, extent in enumerate(x.shape)]
    masses = np.empty_like(x, dtype, "C", shape=(2, *shape))
    options |= {"keepdims": True, "dtype": dtype}
    rounded = logsumexp(x, out=masses[0], **options)
    logsumexp(x, bias=-rounded, out=masses[1], **options)
    return masses


def _chunk_shares(masses: Array, *, op: Function, axis: Axes) -> Array:
    """Each chunk's share of its line, or the log of it."""
    rounded, remainder = masses.astype("float64")
    with np.errstate(invalid="ignore", over="ignore"):
        logs = rounded - rounded.max(axis, keepdims=True) + np.nan_to_num(remainder)
    return op(logs, axis, dtype=masses.dtype)


def _scaled_to_share(
    x: Array, *, op: Function, logs: bool, shares: Array, place: Axes, dtype: Any, **options: Any
) -> Array:
    """A chunk's part of the result: its own distribution, weighted by its share of the line."""
    index = [slice(None)] * x.ndim
    for axis in options["axis"]:
        if shares.shape[axis] > 1:
            index[axis] = slice(place[axis], place[axis] + 1)
    share = shares[tuple(index)]
    nothing, where = -math.inf if logs else 0.0, options.pop("where", None)
    # Alone, a chunk of -inf would give NaN. Masked, it gives nothing, as its share says.
    inside = share != nothing if where is None else (share != nothing) & where
    own = op(x, where=inside, dtype=share.dtype, **options)
    result = convert(own, dtype, **{"offset" if logs else "scale": share})
    if where is not None:  # A line's NaN does not reach the entries outside.
        np.copyto(result, nothing, where=np.logical_not(where), casting="unsafe")
    return result


def normalize(logsumexp: Function, logs: bool, call: ChunkedCall) -> Array:
    """softmax, or with `logs` log_softmax."""
    (axes, split), x, op = _take_axes(call), call.x, call.function
    if not split:
        return call.chunkwise()
    working = working_type(float_type(x.dtype), call.dtype)
    function = partial(_chunk_mass, logsumexp=logsumexp, **call.options | {"dtype": working})
    masses = call.statistics(function, axes, 2, working)
    shares = call.merge(partial(_chunk_shares, op=op, axis=axes), masses, axes, working)
    if any(shares.chunks[n] != x.chunks[n] for n in range(x.ndim) if n not in axes):
        shares = shares.rechunk(call.per_chunk(axes))  # they were too large to keep together
    function = partial(_scaled_to_share, op=op, logs=logs, **call.options | {"dtype": call.dtype})
    operands = call.operands | {"shares": shares, "place": call.places()}
    return call.map(function, x, operands, call.dtype)
