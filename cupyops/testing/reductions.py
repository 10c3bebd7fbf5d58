"""Holds the reductions with NumPy's names to their accuracy, against NumPy in its widest floats."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.dtypes import kind
from ..core.operation import Accuracy, Operation
from ..reference.conventions import Array
from .tolerances import allowance, is_close, require, require_types

CLASSES = (Accuracy.SAME_VALUE, Accuracy.RELATIVE, Accuracy.SUMMED)


def _widest(values: Any) -> Array:
    values = np.asarray(values)
    if kind(values.dtype) == "c":
        return values.astype(np.clongdouble)
    return (values.astype(np.float32) if values.dtype.kind == "V" else values).astype(np.longdouble)


def _is_same_value(result: Array, expected: Array) -> Any:
    """Zeros of either sign are alike, and so are all NaNs."""
    if kind(expected.dtype) in "bi":
        return result == expected
    result, expected = _widest(result), _widest(expected)
    return (result == expected) | (np.isnan(result) & np.isnan(expected))


def check(op: Operation, results: list[Array], arguments: dict[str, Any], out: Any) -> None:
    own = np.asarray(op.reference(**arguments))
    dtype = own.dtype if out is None else out.dtype
    require_types(op.name, results, (own.shape, dtype))
    (result,) = results
    if op.accuracy is Accuracy.SAME_VALUE or kind(own.dtype) in "bi":
        expected = own.astype(dtype)
        return require(_is_same_value(result, expected), op.name, result, expected)

    items = _widest(arguments[op.first])
    wide = arguments | {op.first: items}
    if wide.get("initial") is not None:
        wide["initial"] = np.array(wide["initial"], own.dtype)
    if wide.get("dtype") is not None:
        wide["dtype"] = _widest(own).dtype
    exact = size = np.asarray(op.reference(**wide))
    if op.accuracy is Accuracy.SUMMED:
        terms = {name: np.abs(wide[name]) for name in ("initial",) if wide.get(name) is not None}
        size = op.reference(**wide | terms | {op.first: np.abs(items), "dtype": None})
    # A result goes into `out` through its own type, so the coarser of the two decides.
    parts = own.real.dtype, result.real.dtype
    allowed = np.maximum(*[allowance(np.abs(size), part, np.dtype(np.float64)) for part in parts])
    if kind(dtype) == "c" and kind(own.dtype) == "c":  # which part is spoilt depends on the order
        spoilt = ~np.isfinite(result) & ~np.isfinite(exact.astype(own.dtype))
    else:
        spoilt = np.isinf(result.real.astype(float)) & (exact.real.astype(parts[0]) == result.real)
    good = is_close(result.real, exact.real, allowed) & is_close(result.imag, exact.imag, allowed)
    require(good | spoilt, op.name, result, exact)
