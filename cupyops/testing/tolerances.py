"""How far a result may lie from the exact value, and the report when it lies further."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..reference.conventions import Array, is_float

_RELATIVE = {"float32": 2e-5, "float64": 1e-12}
# The bits after the point, and the exponent of the smallest normal.
_FORMATS = {
    "float16": (10, -14),
    "bfloat16": (7, -126),
    "float32": (23, -126),
    "float64": (52, -1022),
}


def unit(magnitude: Any, dtype: np.dtype) -> Array:
    """One unit in the last place of `dtype` at `magnitude`."""
    bits, lowest = _FORMATS[dtype.name]
    exponent = np.frexp(np.maximum(magnitude, 2.0**lowest))[1] - 1
    return np.ldexp(1.0, exponent - bits)


def allowance(magnitude: Any, dtype: np.dtype, working: np.dtype) -> Array:
    """The documented error of a `dtype` result whose terms have the size `magnitude`."""
    relative = np.maximum(unit(magnitude, dtype), _RELATIVE.get(dtype.name, 0) * magnitude)
    return np.maximum(relative, np.finfo(working).tiny)


def is_close(result: Array, exact: Any, allowed: Any) -> Array:
    """Where `result` is within `allowed` of `exact`. NaN and infinities match only themselves."""
    wide = result.astype(np.float64)
    near = np.isfinite(wide) & (np.abs(wide - exact) <= allowed)
    # A finite value may lie beyond the result's range.
    furthest = np.asarray(exact + np.copysign(allowed, wide)).astype(result.dtype)
    overflowed = np.isinf(wide) & (furthest.astype(np.float64) == wide)
    same = (wide == exact) | (np.isnan(wide) & np.isnan(exact))
    return same | (np.isfinite(exact) & (near | overflowed))


def has_same_bits(result: Array, expected: Array) -> Array:
    if result.tobytes() == expected.tobytes():
        return np.ones(result.shape, bool)
    raw = f"V{result.dtype.itemsize}"
    return np.asarray(result.view(raw) == expected.view(raw))


def has_same_value(result: Array, expected: Array) -> Array:
    """As `has_same_bits`, but for NaN payloads, which a cast need not keep."""
    if result.dtype.kind == "c":
        real = has_same_value(result.real, expected.real)
        return real & has_same_value(result.imag, expected.imag)
    same = has_same_bits(result, expected)
    return same | (np.isnan(result) & np.isnan(expected)) if is_float(result.dtype) else same


def require(good: Any, what: str, result: Array, expected: Any) -> None:
    """Raises AssertionError, with the first wrong item, unless `good` is true everywhere."""
    good = np.asarray(good)
    if not good.all():
        first = tuple(int(i) for i in np.unravel_index(good.argmin(), good.shape))
        raise AssertionError(
            f"{what}: {good.size - np.count_nonzero(good)} of {good.size} items differ from the "
            f"reference ({result.dtype}, shape {result.shape}); "
            f"at {first}, got {result[first]!r} for {np.asarray(expected)[first]!r}"
        )


def require_types(name: str, results: list[Array], *wanted: tuple[Any, Any]) -> None:
    found = [(each.shape, each.dtype) for each in results]
    expected = [(shape, np.dtype(dtype)) for shape, dtype in wanted]
    if found != expected:
        raise AssertionError(f"{name}: got the shapes and dtypes {found}, not {expected}")
