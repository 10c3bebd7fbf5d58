"""Arithmetic that NumPy lacks: a fused multiply-add, and sums that stay accurate on any axis."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .conventions import Array

# A running float64 sum of this many terms is within 1e-12 even if every rounding goes one way.
_RUN = 4096
_PIECE = 2**13  # items


def total(terms: Array, axes: tuple[int, ...]) -> Array:
    """The float64 sum over `axes`, which are kept with length 1."""
    # NumPy sums pairwise only along the innermost axis, so long lines go in runs.
    if len(axes) < terms.ndim and math.prod(terms.shape[axis] for axis in axes) > _RUN:
        axis = max(axes, key=lambda axis: terms.shape[axis])
        lines = np.moveaxis(terms, axis, 0)
        run = min(len(lines), _RUN // 4)
        count = len(lines) // run
        sums = lines[: count * run].reshape(count, run, *lines.shape[1:]).sum(1, np.float64)
        sums[0] += lines[count * run :].sum(0, np.float64)
        return total(np.moveaxis(sums, 0, axis), axes)
    return np.asarray(terms.sum(axes, np.float64, keepdims=True))


def multiply_add(x: Array, scale: Any, offset: Any, working: np.dtype) -> Array:
    """`x * scale + offset`, rounded once to `working`; `x` itself if there is nothing to do."""
    if scale is None and offset is None:
        return x.astype(working, copy=False)
    scale, offset = (
        None if operand is None else np.asarray(operand).astype(working, copy=False)
        for operand in (scale, offset)
    )
    if scale is not None and scale.size == 1:  # it may have more axes than x
        scale = scale.reshape(())
    result = np.empty_like(x, working)
    if x.dtype.kind == "V":  # bfloat16
        x = x.astype(working)
    if offset is None:
        np.multiply(x, scale, out=result, dtype=working, casting="unsafe")
    elif scale is None:
        np.add(x, offset, out=result, dtype=working, casting="unsafe")
    else:
        fuse = _fuse_double
        if working == np.float32:
            fuse = _unfused if _is_exact_in_double(x.dtype, scale, offset) else _fuse_single
        # Buffered pieces keep the many temporaries in the cache.
        with np.nditer(
            [x, *[a.astype(np.float64, copy=False) for a in (scale, offset)], result],
            ["external_loop", "buffered", "zerosize_ok"],
            [["readonly"], ["readonly"], ["readonly"], ["writeonly"]],
            [np.float64, np.float64, np.float64, working],
            casting="unsafe",
            buffersize=_PIECE,
        ) as pieces:
            for x_piece, scale_piece, offset_piece, result_piece in pieces:
                result_piece[...] = fuse(x_piece, scale_piece, offset_piece)
    return result


def _is_exact_in_double(dtype: np.dtype, scale: Array, offset: Array) -> bool:
    """Whether integers of this dtype, times float32 scales and plus offsets, fit in 53 bits."""
    if dtype.kind not in "biu":
        return False
    sizes = np.abs(np.append(scale, offset))
    least = float(sizes.min(where=sizes != 0, initial=np.inf))
    return float(sizes.max(initial=0)) <= least * 2.0 ** (53 - 25 - 8 * dtype.itemsize)


def _unfused(x: Array, scale: Array, offset: Array) -> Array:
    result = x * scale
    result += offset
    return result


def _fuse_single(x: Array, scale: Array, offset: Array) -> Array:
    result = _unfused(x, scale, offset)  # the product is exact, as both factors are float32
    # A sum that was rounded onto a float32 tie must step off it, or it would be rounded twice.
    (ties,) = (result.view(np.uint64) << np.uint64(35) == np.uint64(1 << 63)).nonzero()
    if ties.size:
        error = _error_of_sum(x[ties] * scale[ties], offset[ties])
        result[ties] += np.sign(error) * np.abs(np.spacing(result[ties]))
    return result


def _fuse_double(x: Array, scale: Array, offset: Array) -> Array:
    product = x * scale
    (x_high, x_low), (scale_high, scale_low) = _halves(x), _halves(scale)
    error = x_high * scale_high - product + x_high * scale_low + x_low * scale_high
    error += x_low * scale_low
    error += _error_of_sum(product, offset)
    result = product + offset
    return np.add(result, error, out=result, where=np.isfinite(error) & (error != 0))


def _halves(value: Array) -> tuple[Array, Array]:
    """Veltkamp's split into two parts whose products are exact."""
    spread = value * (2.0**27 + 1)
    high = spread - (spread - value)
    return high, value - high


def _error_of_sum(first: Array, second: Array) -> Array:
    """What `first + second` loses to rounding (Knuth's two-sum)."""
    rounded = first + second
    second_part = rounded - first
    return (first - (rounded - second_part)) + (second - second_part)
