"""softmax, log_softmax, logsumexp and softmax_argmax."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .arithmetic import multiply_add, total
from .conventions import Array, deliver, deliver_reduced, float_types, reduced_axes


def softmax(
    x: ArrayLike,
    axis: Any = None,
    *,
    scale: Any = None,
    bias: ArrayLike | None = None,
    where: ArrayLike | None = None,
    format: str | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """`exp(z) / sum(exp(z))` for `z = x * scale + bias`, and 0 outside `where`."""
    x = np.asarray(x)
    axes = reduced_axes(axis, x.ndim, format)
    dtype, working = float_types(x, dtype=dtype)
    with np.errstate(all="ignore"):
        terms = _below_peak(_logits(x, scale, bias, where, working), axes)
        np.exp(terms, out=terms)
        terms *= (1 / total(terms, axes)).astype(working)
        return deliver(_fill_outside(terms, where, 0), dtype, out)


def log_softmax(
    x: ArrayLike,
    axis: Any = None,
    *,
    scale: Any = None,
    bias: ArrayLike | None = None,
    where: ArrayLike | None = None,
    format: str | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """`z - log(sum(exp(z)))` for `z = x * scale + bias`, and -inf outside `where`."""
    x = np.asarray(x)
    axes = reduced_axes(axis, x.ndim, format)
    dtype, working = float_types(x, dtype=dtype)
    with np.errstate(all="ignore"):
        values = _below_peak(_logits(x, scale, bias, where, working), axes)
        # The peak's own 1 would swamp the other terms, so it is left for log1p to add.
        ties = np.equal(values, 0, out=np.empty_like(values))
        terms = np.exp(values)
        terms -= ties
        values -= np.log1p(total(terms, axes) + (total(ties, axes) - 1)).astype(working)
        return deliver(_fill_outside(values, where, -np.inf), dtype, out)


def logsumexp(
    a: ArrayLike,
    axis: Any = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
    *,
    scale: Any = None,
    bias: ArrayLike | None = None,
    where: ArrayLike | None = None,
    format: str | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
) -> Any:
    """`log(sum(b * exp(z)))`; with `return_sign`, the log of its magnitude and its sign."""
    a = np.asarray(a)
    inputs = [a] if b is None or np.isscalar(b) else [a, np.asarray(b)]
    dtype, working = float_types(*inputs, dtype=dtype)
    with np.errstate(all="ignore"):
        if b is not None:
            b = np.asarray(b).astype(working, copy=False)
            a = np.broadcast_to(a, np.broadcast_shapes(a.shape, b.shape))
            where = b != 0 if where is None else np.logical_and(where, b != 0)
            b = np.where(where, b, 0)
        axes = reduced_axes(axis, a.ndim, format)
        z = _logits(a, scale, bias, where, working)
        # A finite shift lets infinities through as they are.
        largest = np.finfo(np.float64).max
        shift = np.clip(_peak(z, axes), -largest, largest)
        powers = np.subtract(z, shift, out=np.empty_like(z, np.float64), dtype=np.float64)
        if b is None:
            logs, sums = _log_of_sum(powers, shift, axes)
        else:
            logs, sums = _log_of_weighted_sum(powers, b, shift, axes)
        if not keepdims:
            logs, sums = logs.squeeze(axes), sums.squeeze(axes)
        if not return_sign:
            logs = logs if b is None else np.where(sums < 0, np.nan, logs)
            return deliver_reduced(logs, dtype, out)
        log_out, sign_out = (None, None) if out is None else out
        return (
            deliver_reduced(logs, dtype, log_out),
            deliver_reduced(np.sign(sums), dtype, sign_out),
        )


def _log_of_sum(powers: Array, shift: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """`shift + log(sum(exp(powers)))`, and the sum. Overwrites `powers`, whose peak is 0."""
    terms = np.exp(powers, out=powers)
    sums = total(terms, axes)
    logs = np.asarray(np.log(sums))
    # A lone peak's 1 swamps the other terms. That shows only near zero, so few lines go twice.
    swamped = (sums < 2) & (np.abs(shift) < 1)
    if swamped.any():
        lines = np.moveaxis(terms, axes, range(-len(axes), 0))[swamped.squeeze(axes)]
        lines -= lines == 1
        logs[swamped] = np.log1p(total(lines, tuple(range(1, lines.ndim)))).ravel()
    logs += shift
    return logs, sums


def _log_of_weighted_sum(
    powers: Array, b: Array, shift: Array, axes: tuple[int, ...]
) -> tuple[Array, Array]:
    """As `_log_of_sum`, for the sum's magnitude. The sum is given only up to a positive factor."""
    # An extreme weight's size moves into its power, so that the largest term is in range.
    # Ordinary weights stay as they are, and their ties exact.
    exponents = np.frexp(b)[1] - 1
    moved = exponents - np.fmod(exponents, 16)
    if moved.any():
        b = np.ldexp(b, -moved)
        powers += moved * math.log(2)
        top = np.nan_to_num(_peak(powers, axes), posinf=0, neginf=0)
        powers -= top
        shift = shift + top
    at_peak = powers == 0
    terms = np.exp(powers, out=powers)
    terms *= b
    np.copyto(terms, 0, where=at_peak)
    ties, rest = total(np.where(at_peak, b, 0), axes), total(terms, axes)
    sums = np.asarray(ties + rest)
    excess = np.sign(sums) * ((ties - np.sign(sums)) + rest)
    logs = np.where(np.abs(sums) < 0.5, np.log(np.abs(sums)), np.log1p(excess))
    return np.asarray(logs + shift), sums


def softmax_argmax(
    x: ArrayLike,
    axis: Any,
    *,
    index_dtype: DTypeLike | None = None,
    scale: Any = None,
    bias: ArrayLike | None = None,
    where: ArrayLike | None = None,
    format: str | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
) -> tuple[Any, Any]:
    """The first largest entry's index, counted in C order over the axes, and its softmax."""
    x = np.asarray(x)
    axes = reduced_axes(axis, x.ndim, format)
    dtype, working = float_types(x, dtype=dtype)
    with np.errstate(all="ignore"):
        z = _logits(x, scale, bias, where, working)
        index = _argmax(z, axes)
        terms = _below_peak(z, axes)
        probability = 1 / total(np.exp(terms, out=terms), axes).squeeze(axes)
        if where is not None:
            inside = np.broadcast_to(where, x.shape)
            # In a line of -inf, the entries outside tie with those inside.
            index = np.where(_peak(z, axes).squeeze(axes) == -np.inf, _argmax(inside, axes), index)
            probability = np.where(inside.any(axes), probability, 0)
        index_out, probability_out = (None, None) if out is None else out
        return (
            deliver_reduced(index, "int64" if index_dtype is None else index_dtype, index_out),
            deliver_reduced(probability, dtype, probability_out),
        )


def _logits(x: Array, scale: Any, bias: Any, where: Any, working: np.dtype) -> Array:
    z = multiply_add(x, scale, bias, working)
    if where is None:
        return z
    return _fill_outside(z.copy("K") if z is x else z, where, -np.inf)


def _fill_outside(values: Array, where: Any, filler: float) -> Array:
    if where is not None:
        np.copyto(values, filler, where=np.logical_not(where))
    return values


def _peak(z: Array, axes: tuple[int, ...]) -> Array:
    return np.asarray(z.max(axes, keepdims=True, initial=-np.inf), np.float64)


def _below_peak(z: Array, axes: tuple[int, ...]) -> Array:
    """A new array in the dtype and the memory order of `z`."""
    return np.subtract(z, _peak(z, axes).astype(z.dtype), out=np.empty_like(z))


def _argmax(values: Array, axes: tuple[int, ...]) -> Any:
    lines = np.moveaxis(values, axes, range(-len(axes), 0))
    length = math.prod(values.shape[axis] for axis in axes)
    return lines.reshape(*lines.shape[: values.ndim - len(axes)], length).argmax(-1)
