"""The general reducers of cuda_src/reduce/reducers/, as expressions."""

from __future__ import annotations

import numpy as np

from ..core.dtypes import INT64, UINT64, DType, kind
from ..core.expression import Expression, Reducer, reduced


def accumulate(
    ufunc: np.ufunc,
    value: Expression,
    dtype: DType,
    mask: Expression | None = None,
    partial: DType | None = None,
) -> Expression:
    """`ufunc.reduce` in `dtype`. Batches of up to 32 values are combined in the type `partial`."""
    parameters = ufunc, dtype if partial is None else partial, dtype
    reducer = Reducer("accumulate.cuh", "Accumulate", max(dtype.itemsize, 4), parameters)
    reducer = reducer._replace(registers=max(dtype.itemsize - 4, 0) // 2)
    return reduced(reducer, "total", dtype, value, mask)


def extreme_index(ufunc: np.ufunc, value: Expression, long: bool) -> Expression:
    """Of the first NaN, or else of the first extreme. A `long` line has 2**31 items or more."""
    position = UINT64 if long else np.dtype("uint32")
    size = 2 * max(value.dtype.itemsize, position.itemsize)
    reducer = Reducer("extreme_index.cuh", "ExtremeIndex", size, (ufunc, position), numbered=True)
    return reduced(reducer._replace(item_registers=0.25), "index", INT64, value)


def moments(value: Expression, dtype: DType, mask: Expression | None) -> tuple[Expression, ...]:
    """The count of real values, and the sum of their squared distances from their mean."""
    assert kind(value.dtype) != "c"
    size = 4 * dtype.itemsize
    reducer = Reducer("moments.cuh", "Moments", size, (dtype,), registers=size * 3 // 4)
    return tuple(reduced(reducer, each, dtype, value, mask) for each in ("count", "squares"))
