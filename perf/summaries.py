"""Exact or float64 values of the common reductions, from one kernel for every dtype and length.

CuPy's own reductions would compile for each function and dtype, and crawl on long lines.
"""

import cupy
import numpy as np

from perf.arrays import item_type, launch
from perf.cases import Array
from perf.reductions import Reduction, is_inexact
from perf.tolerances import Expected

SUMMARY = np.dtype(
    [(name, "int64") for name in ("count", "nonzero", "lowest_at", "highest_at")]
    + [(name, "uint64") for name in ("integer_sum", "integer_product")]
    + [(name, "float64") for name in ("magnitudes", "squares", "shifted_squares")]
    + [(name, "complex128") for name in ("sum", "shifted_sum", "product", "lowest", "highest")]
)
PIECES = 2**16  # over all lines: enough to fill a GPU, and few enough for the host to merge


def summarize(lines: Array) -> np.ndarray:
    """A SUMMARY of each piece of each row. A row's items must be adjacent."""
    rows, length = lines.shape
    pieces = min(length, max(1, PIECES // rows))
    out = cupy.empty(rows * pieces * SUMMARY.itemsize, "uint8")
    layout = (lines.strides[0], length, pieces, *item_type(lines.dtype))
    launch("summaries", "summarize", rows * pieces, out, lines, *layout)
    return out.get().view(SUMMARY).reshape(rows, pieces)


def expected(reduction: Reduction, lines: Array) -> Expected | None:
    """Each row's result, or None if it does not follow from a summary."""
    if set(reduction.options) - {"axis", "keepdims", "ddof"}:
        return None
    pieces, dtype = summarize(lines), reduction.dtype
    name = reduction.name.removeprefix("nan")

    def field(key: str) -> np.ndarray:
        return pieces[key] if dtype.kind == "c" else pieces[key].real

    def total(key: str) -> np.ndarray:
        return field(key).sum(axis=1)

    def position(key: str, best_piece: np.ndarray) -> np.ndarray:
        return pieces[key][np.arange(len(pieces)), best_piece]

    def item(values: np.ndarray) -> np.ndarray:
        return np.where(count > 0, values, np.nan).astype(dtype)

    count = total("count")
    if name == reduction.name and (count < reduction.length).any():
        return None  # Its NaNs count.
    match name:
        case "sum" if is_inexact(dtype):
            return Expected(total("sum"), total("magnitudes"))
        case "sum":
            return Expected(total("integer_sum"), None)
        case "prod" if is_inexact(dtype):
            product = field("product").prod(axis=1)
            return Expected(product, abs(product))
        case "prod":
            return Expected(field("integer_product").prod(axis=1), None)
        case "mean":
            return Expected(total("sum") / count, total("magnitudes") / count)
        case "var" | "std":
            deviations = total("shifted_squares") - abs(total("shifted_sum")) ** 2 / count
            variance = deviations / np.maximum(count - reduction.options.get("ddof", 0), 0)
            spread = variance if name == "var" else np.sqrt(variance)
            return Expected(spread, spread)
        case "linalg.norm":
            norm = np.sqrt(total("squares"))
            return Expected(norm, norm)
        case "min":
            return Expected(item(field("lowest").min(axis=1)), None)
        case "max":
            return Expected(item(field("highest").max(axis=1)), None)
        case "ptp":
            lowest, highest = field("lowest").min(axis=1), field("highest").max(axis=1)
            return Expected(item(highest) - item(lowest), None)
        case "argmin":
            return Expected(position("lowest_at", field("lowest").argmin(axis=1)), None)
        case "argmax":
            return Expected(position("highest_at", field("highest").argmax(axis=1)), None)
        case "any":
            return Expected(total("nonzero") > 0, None)
        case "all":
            return Expected(total("nonzero") == count, None)
        case "count_nonzero":
            return Expected(total("nonzero"), None)
    return None
