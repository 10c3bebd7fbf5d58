"""Check a reduction's result on all of its lines, or on an even sample if there are many."""

import math

import numpy as np

from perf import summaries
from perf.arrays import gather
from perf.cases import Array
from perf.reductions import Reduction, find, is_inexact
from perf.tolerances import Expected, allowance, tolerance

MOST_LINES = 2**14


def count_wrong(reduction: Reduction, x: Array, result: Array, loose: bool = False) -> int:
    """How many lines are outside the documented accuracy, or far outside it if `loose`."""
    dtype, count = reduction.result_dtype(), x.size // reduction.length
    if result.shape != reduction.result_shape or (result.dtype != dtype and not loose):
        return count
    kept = [axis for axis in range(x.ndim) if axis not in reduction.axes]
    sample = sample_of(count)
    lines = gather(x.transpose(*kept, *reduction.axes)).reshape(count, -1)[sample]
    actual = gather(gather(result)[sample]).get()
    with np.errstate(all="ignore"):
        values, magnitude = summaries.expected(reduction, lines) or _from_numpy(reduction, lines)
        actual, rounded = widened(actual.astype(dtype)), widened(values.astype(dtype))
        good = (actual == rounded) | (np.isnan(actual) & np.isnan(rounded))
        if magnitude is not None:
            magnitude = np.where(np.isfinite(magnitude), magnitude, 0.0)
            good |= abs(actual - values) <= allowance(dtype, magnitude, tolerance(dtype), loose)
    return good.size - int(good.sum())


def sample_of(count: int, most: int = MOST_LINES) -> slice:
    """Ends on the last line, with a step that falls in with no axis and no tile."""
    step = -(-count // most)
    while math.gcd(step, 2 * count) > 1:
        step += 1
    return slice((count - 1) % step, None, step)


def widened(values: np.ndarray) -> np.ndarray:
    if not is_inexact(values.dtype):
        return values
    return values.astype("complex128" if values.dtype.kind == "c" else "float64")


def _from_numpy(reduction: Reduction, lines: Array) -> Expected:
    """Serves any function and option, but is slow."""
    rows, axis = widened(gather(lines).get()).reshape(lines.shape), 1
    if isinstance(reduction.options.get("axis"), tuple):
        rows = rows.reshape(-1, *(reduction.shape[place] for place in reduction.axes))
        axis = tuple(range(1, rows.ndim))
    function, options = find(np, reduction.name), reduction.options | {"axis": axis}
    inexact = is_inexact(reduction.result_dtype())
    if inexact:
        options.pop("dtype", None)
    values = function(rows, **options).reshape(-1)
    if not inexact:
        return Expected(values, None)
    return Expected(values, np.maximum(abs(values), function(abs(rows), **options).reshape(-1)))
