"""Check a scan or an order statistic against NumPy, on an even sample of its lines."""

import inspect
import math
import warnings
from typing import Any

import cupy
import numpy as np

from perf.arrays import gather
from perf.cases import SCANS, Array
from perf.check_reductions import sample_of, widened
from perf.reductions import is_inexact
from perf.timing import Call
from perf.tolerances import Expected, allowance, tolerance

MOST_ITEMS = 2**21


def _lines(array: Array, axis: int | None, sample: slice) -> np.ndarray:
    moved = array if axis is None else cupy.moveaxis(array, axis, -1)
    length = array.size if axis is None else moved.shape[-1]
    rows = gather(moved).reshape(-1, length)[sample]
    return gather(rows).get().reshape(rows.shape)


def _expected(name: str, rows: np.ndarray, options: dict[str, Any]) -> Expected:
    if name in SCANS:
        scan = getattr(np, name)
        return Expected(scan(rows, 1), scan(abs(rows), 1) if is_inexact(rows.dtype) else None)
    if name == "top_k":  # NaN comes last
        flip = np.negative if is_inexact(rows.dtype) else np.invert
        return Expected(flip(np.sort(flip(rows), 1)[:, : options["k"]]), None)
    if name.endswith("sort"):
        return Expected(getattr(np, name)(rows, 1, kind="stable"), None)
    shares = [options["q"]] if "q" in options else []
    values = getattr(np, name)(rows.astype("float64"), *shares, axis=1).reshape(-1, 1)
    return Expected(values, np.nanmax(abs(rows.astype("float64")), 1, keepdims=True))


def count_wrong(call: Call, result: Array, loose: bool = False) -> int:
    """How many results are outside the documented accuracy, or far outside it if `loose`."""
    bound = inspect.signature(call.function).bind(*call.args, **call.kwargs)
    bound.apply_defaults()
    name, x, axis = call.function.__name__, call.args[0], bound.arguments["axis"]
    length = x.size if axis is None else x.shape[axis]
    sample = sample_of(x.size // length, math.ceil(MOST_ITEMS / length))
    if result.ndim < x.ndim and axis is not None:
        result = cupy.expand_dims(result, axis)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        values, magnitude = _expected(name, widened(_lines(x, axis, sample)), bound.arguments)
        actual = widened(_lines(result, axis, sample))
        rounded = widened(values.astype(result.dtype))
        good = (actual == rounded) | (np.isnan(actual) & np.isnan(rounded))
        if magnitude is not None:
            magnitude = np.where(np.isfinite(magnitude), magnitude, 0.0)
            allowed = allowance(result.dtype, magnitude, tolerance(result.dtype), loose)
            good |= abs(actual - values) <= allowed
    return good.size - int(good.sum())
