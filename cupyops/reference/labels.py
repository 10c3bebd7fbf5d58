"""one_hot."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .conventions import Array, deliver, ready_to_cast


def as_integers(labels: ArrayLike) -> Array:
    """Labels in an integer dtype, which compares by value with any Python integer."""
    labels = np.asarray(labels)
    return labels if labels.dtype.kind in "iu" else labels.astype(np.uint8)


def one_hot(
    indices: ArrayLike,
    num_classes: int,
    *,
    axis: int = -1,
    dtype: DTypeLike = "float32",
    on_value: Any = 1,
    off_value: Any = 0,
    invalid: str = "off",
    out: Array | None = None,
) -> Array:
    """`on_value` where the position along a new axis equals the index, else `off_value`."""
    indices, classes, invalid = as_integers(indices), int(num_classes), invalid.lower()
    axis = int(axis) % (indices.ndim + 1)
    flat = indices.ravel()
    valid = (flat >= (-classes if invalid == "wrap" else 0)) & (flat < classes)
    if invalid == "raise" and not valid.all():
        raise IndexError(
            f"one_hot: index {flat[valid.argmin()]} in indices of shape {indices.shape} "
            f"is outside [0, {classes})"
        )

    with np.errstate(all="ignore"):
        on, off = (np.array(ready_to_cast(each, dtype), dtype) for each in (on_value, off_value))
    before, after = indices.shape[:axis], indices.shape[axis:]
    shape = (*before, classes, *after)
    result = np.full(shape, off) if any(off.tobytes()) else np.zeros(shape, dtype)
    places = np.flatnonzero(valid)
    if places.size:
        plane = math.prod(after)
        outer, inner = np.divmod(places, plane)
        # NumPy's negative indices are ONNX's wrap.
        result.reshape(-1, classes, plane)[outer, flat[places].astype(np.intp), inner] = on
    return deliver(result, dtype, out)
