"""The documented accuracy, and the looser one that peers are held to."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

from perf.cases import Array

PEER_RELATIVE = 0.05
PEER_ABSOLUTE = 0.01  # Of the largest magnitude: peers round 16-bit values between their passes.


class Expected(NamedTuple):
    values: Array
    magnitude: Array | None  # What the tolerance is relative to. None asks for equality.


def unit(dtype: np.dtype) -> float:
    return float(ml_dtypes.finfo(dtype).eps)


def tolerance(dtype: np.dtype) -> float:
    """The `t` of docs/api.md."""
    return {16: unit(dtype), 32: 2e-5, 64: 1e-12}[ml_dtypes.finfo(dtype).bits]


def allowance(dtype: np.dtype, magnitude: Array, relative: float, loose: bool) -> Array:
    """The largest error of results of `dtype`. The magnitudes must be finite."""
    limits = ml_dtypes.finfo(dtype)
    working = np.finfo("float64" if limits.bits == 64 else "float32")
    absolute = max(float(working.smallest_normal), float(limits.smallest_subnormal))
    if loose:
        relative, absolute = PEER_RELATIVE, absolute + PEER_ABSOLUTE * float(magnitude.max())
    return magnitude * relative + absolute
