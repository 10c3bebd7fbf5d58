"""The rules that the functions share: axes, formats, result types and out=."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

_TO_CLDNN = str.maketrans("ncdhw", "bfzyx")


def letters(format: str) -> str:
    """A format in clDNN's letters."""
    return format.lower().translate(_TO_CLDNN)


def reduced_axes(axis: Any, rank: int, format: str | None = None) -> tuple[int, ...]:
    """The axes that `axis` names, in ascending order."""
    if axis is None or rank == 0:
        return tuple(range(rank))
    if isinstance(axis, str):
        return tuple(sorted(letters(format or "").index(letter) for letter in letters(axis)))
    return tuple(sorted(int(entry) % rank for entry in np.ravel(axis)))


def is_float(dtype: np.dtype) -> bool:
    return dtype.kind == "f" or dtype.name == "bfloat16"


def as_float(dtype: np.dtype) -> np.dtype:
    """The float type that stands in for a real dtype."""
    if is_float(dtype):
        return dtype
    return np.dtype(np.float32 if dtype.itemsize <= 2 else np.float64)


def float_types(*inputs: Array, dtype: DTypeLike | None = None) -> tuple[np.dtype, np.dtype]:
    """The result's dtype and the working type."""
    floats = {as_float(array.dtype) for array in inputs}
    result = None if dtype is None else np.dtype(dtype)
    if result is None and len(floats) == 1:
        (result,) = floats
    double = any(each is not None and each.itemsize == 8 for each in (*floats, result))
    working = np.dtype(np.float64 if double else np.float32)
    return working if result is None else result, working


def ready_to_cast(values: Any, dtype: DTypeLike) -> Any:
    """`values`, or for bfloat16 a stand-in that ml_dtypes casts to what one rounding would give.

    It goes through float32, and takes a bool's byte for its value.
    """
    dtype = np.dtype(dtype)
    if dtype.kind != "V" or dtype.name != "bfloat16":
        return values
    if isinstance(values, int):  # it may be too long for an array
        dropped = max(0, values.bit_length() - 52)
        values = math.ldexp((values >> dropped) | bool(values % (1 << dropped)), dropped)
    values = np.asarray(values).real
    if values.dtype.kind == "b":
        return np.asarray(values.view(np.uint8) != 0)
    if values.dtype.kind not in "iuf" or values.itemsize <= (4 if values.dtype.kind == "f" else 2):
        return values
    with np.errstate(all="ignore"):
        single = values.astype(np.float32)
        # Rounding to odd matters only where the nearest float32 is a tie between two bfloat16s.
        ties = single.view(np.uint32) & 0xFFFF == 0x8000
        exact, tie = values[ties], single[ties]
        widened = tie.astype(values.dtype)
        side = np.where(exact > widened, np.inf, np.where(exact < widened, -np.inf, tie))
        single[ties] = np.nextafter(tie, side)
    return single


def deliver(values: Any, dtype: DTypeLike, out: Array | None) -> Array:
    """Rounds `values`, which share no memory with an argument, into the result."""
    if out is None:
        return np.asarray(ready_to_cast(values, dtype)).astype(dtype, copy=False)
    np.copyto(out, ready_to_cast(values, out.dtype), casting="unsafe")
    return out


def deliver_reduced(values: Any, dtype: DTypeLike, out: Array | None) -> Any:
    """As `deliver`, but a new 0-d result is a scalar, as from NumPy's own reductions."""
    result = deliver(values, dtype, out)
    return result[()] if out is None and result.ndim == 0 else result
