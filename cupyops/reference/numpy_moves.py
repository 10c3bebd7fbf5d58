"""NumPy's own moves, given their arguments in the forms that it insists on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .conventions import Array, deliver, ready_to_cast


def join(
    function: Callable[..., Array],
    arrays: Sequence[Array],
    axis: int | None = 0,
    out: Array | None = None,
    dtype: Any = None,
    casting: str = "",
) -> Array:
    if dtype is None:
        dtype = np.result_type(*{np.asarray(a).dtype for a in arrays}) if out is None else out.dtype
    pieces = [ready_to_cast(piece, dtype) for piece in arrays]
    return deliver(function(pieces, axis, dtype=dtype, casting="unsafe"), dtype, out)


def take(
    a: Array, indices: Any, axis: int | None = None, out: Array | None = None, mode: str = "raise"
) -> Any:
    indices = np.asarray(indices).astype(np.intp, copy=False)
    if mode.lower() == "wrap" and np.size(a):  # NumPy takes a step for each time round
        indices = indices % np.size(a, axis if np.ndim(a) else None)
    result = np.take(a, indices, axis, mode=mode.lower())  # type: ignore[call-overload]
    return result if out is None else deliver(result, out.dtype, out)


def take_along_axis(arr: Array, indices: Any, axis: int | None = -1) -> Array:
    return np.take_along_axis(np.asarray(arr), np.asarray(indices).astype(np.intp), axis)


def pad(array: Array, pad_width: Any, mode: str = "constant", constant_values: Any = None) -> Array:
    array, options = np.asarray(array), {}
    if constant_values is not None:
        with np.errstate(all="ignore"):
            values = np.asarray(ready_to_cast(constant_values, array.dtype))
            options["constant_values"] = values.astype(array.dtype)
    widths = pad_width if isinstance(pad_width, dict) else np.asarray(pad_width, np.intp)
    return np.pad(array, widths, mode.lower(), **options) if array.ndim else array.copy()  # type: ignore[call-overload, no-any-return]


def repeat(a: Array, repeats: Any, axis: int | None = None, ends: Array | None = None) -> Array:
    """`ends`, the running sum of the counts, takes their place."""
    counts = np.asarray(repeats).astype(np.intp) if ends is None else np.diff(ends, prepend=0)
    return np.repeat(a, counts, axis)
