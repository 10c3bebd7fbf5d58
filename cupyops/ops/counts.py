"""NumPy's any, all and count_nonzero."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..calls.call import CALLS
from ..core.dtypes import BOOL
from ..core.expression import Expression
from ..core.operation import Accuracy
from .arguments import Axes
from .lines import Line
from .reducing import reduction
from .reduction_chunks import in_two_steps
from .sums import sum

__all__ = ["all", "any", "count_nonzero"]


def _truth(ufunc: np.ufunc, line: Line) -> Expression:
    return line.reduce(ufunc, line.stored.astype(BOOL))


@reduction(np.any, partial(_truth, np.logical_or), Accuracy.SAME_VALUE, across_chunks=in_two_steps)
def any(
    a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    """NumPy's `any`. NaN and subnormal numbers are true.

    >>> any(np.float32([[0, 1e-40], [0, 0]]), axis=1).tolist()
    [True, False]
    """
    return CALLS[type(a)](
        any, (a, None if where is True else where, None, out), (axis, None, keepdims)
    )


@reduction(np.all, partial(_truth, np.logical_and), Accuracy.SAME_VALUE, across_chunks=in_two_steps)
def all(
    a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    """NumPy's `all`. NaN and subnormal numbers are true.

    >>> all([[1, 0], [1, 2]], axis=0).tolist()
    [True, False]
    """
    return CALLS[type(a)](
        all, (a, None if where is True else where, None, out), (axis, None, keepdims)
    )


@reduction(
    np.count_nonzero,
    lambda line: line.count(line.stored.astype(BOOL)),
    Accuracy.SAME_VALUE,
    across_chunks=partial(in_two_steps, then=sum),
)
def count_nonzero(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """NumPy's `count_nonzero`.

    >>> count_nonzero([[1, 0], [1, 2]], axis=0).tolist()
    [2, 1]
    """
    return CALLS[type(a)](count_nonzero, (a, None, None, None), (axis, None, keepdims))
