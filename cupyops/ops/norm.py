"""NumPy's linalg.norm, for vectors and as the Frobenius norm."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from ..calls.call import CALLS
from ..core.dtypes import BOOL, FLOAT64, kind
from ..core.expression import Expression, apply, number, parts, where
from ..core.operation import Accuracy, Job
from ..reference import numpy_reductions
from . import operands, reduction_chunks
from .arguments import Axes
from .lines import Line, squared_magnitude, widest
from .operands import Input
from .reducing import Definition, reduced_axes, reduction, reduction_job
from .sums import sum

RESCALE = 2.0**600  # brings the squares of any float64 that is too large or too small into range


def _euclidean(line: Line) -> Expression:
    item = line.item.astype(line.float_type)
    if kind(line.stored.dtype) in "bi" or parts(line.item)[0].dtype != FLOAT64:
        return apply(np.sqrt, line.reduce(np.add, squared_magnitude(item)))

    def sum_of_squares(scale: float) -> Expression:
        first, *other = [part * scale if scale != 1 else part for part in parts(item)]
        squares = first * first + other[0] * other[0] if other else first * first
        return line.reduce(np.add, squares)

    plain, shrunk, grown = map(sum_of_squares, (1, 1 / RESCALE, RESCALE))
    tiny, finite = plain < 2.0**-900, plain < math.inf
    root = apply(np.sqrt, where(tiny, grown, where(finite, plain, shrunk)))
    return where(tiny, root * (1 / RESCALE), where(finite, root, root * RESCALE))


def _magnitude(line: Line) -> Expression:
    if kind(line.item.dtype) == "f":
        return apply(np.absolute, line.item)
    return apply(np.absolute, line.item.astype(widest(line.item.dtype)))


def _of_any_order(line: Line) -> Expression:
    order = number("ORDER", FLOAT64)
    total = line.reduce(np.add, apply(np.power, _magnitude(line), order))
    return apply(np.power, total, apply(np.divide, 1, order))


_ORDERS = {
    2: _euclidean,
    1: lambda line: line.reduce(np.add, _magnitude(line), FLOAT64),
    0: lambda line: line.count(line.stored.astype(BOOL)),
    math.inf: lambda line: apply(np.maximum, line.reduce(np.maximum, _magnitude(line)), 0),
    -math.inf: lambda line: line.reduce(np.minimum, _magnitude(line)),
}


def _describe(definition: Definition, x: Input, *, ord: Any, axis: Any, keepdims: Any) -> Job:
    x = operands.array(x, "bifc")
    along = reduced_axes(axis, len(x.shape))
    if (ord is not None or axis is not None) and len(along) not in (1, 2):
        raise ValueError(f"Improper number of dimensions to norm: {len(along)}")
    if ord is None or (len(along) == 2 and ord in ("fro", "f")):
        ord = 2
    elif len(along) == 2:
        raise ValueError(f"of the matrix norms only Frobenius's is supported, not {ord!r}")
    elif not isinstance(ord, int | float):
        raise ValueError(f"Invalid norm order {ord!r} for vectors")
    define = _ORDERS.get(ord, _of_any_order)
    definition = definition._replace(define=define, needs_items=ord == -math.inf)
    return reduction_job(definition, x, along, None, keepdims, ORDER=float(ord))


@reduction(
    np.linalg.norm,
    _euclidean,
    Accuracy.RELATIVE,
    _describe,
    numpy_reductions.norm,
    partial(reduction_chunks.norm, add=sum),
)
def norm(x: Any, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False) -> Any:
    """NumPy's `linalg.norm` of vectors, or of matrices by Frobenius. Squares do not overflow.

    >>> norm(np.float16([300, 400])).tolist()
    500.0
    """
    return CALLS[type(x)](norm, (x,), (ord, axis, keepdims))
