"""NumPy's sort, argsort, partition, argpartition and top_k."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np  # noqa: F401 - for the examples

from ..calls.call import CALLS
from ..core import problems
from ..core.dtypes import INT64
from ..core.layout import Array
from ..core.operation import Accuracy, Job, declare
from ..reference import order
from . import operands
from .arguments import ArrayT, Integers, axis_number, choice, flag, integer, listed
from .operands import Input

__all__ = ["argpartition", "argsort", "partition", "sort", "top_k"]

KINDS = {word: word for word in ("quicksort", "mergesort", "heapsort", "stable", "introselect")}


def _length(x: Array, axis: Any) -> int:
    return x.size if axis is None else x.shape[axis_number(axis, len(x.shape))]


def _ordered(x: Array, axis: Any, count: int, descending: bool, *names: str) -> Job:
    """The first `count` of each line, as the results of these names."""
    along = list(range(len(x.shape))) if axis is None else [axis_number(axis, len(x.shape))]
    place = along[0] if axis is not None else 0
    shape = [extent for n, extent in enumerate(x.shape) if n not in along]
    shape.insert(place, count)
    dtypes = {"VALUES": x.dtype, "INDICES": INT64}
    results = [operands.result(None, tuple(shape), dtypes[name], name=name) for name in names]
    axes = [place, *[n for n in range(len(shape)) if n != place]]
    written = {array.name: array.transpose(axes) for array in results}
    problem = problems.ordering(x, along, **written)._replace(descending=descending)
    return Job(results, [problem] if results[0].size else [])


def _describe_sort(name: str, a: Input, *, axis: Any, kind: Any, descending: Any, kth: Any) -> Job:
    x = operands.array(a, "bif")
    if name == "INDICES" and not x.shape:
        x = x.expand([0])
    length = _length(x, axis)
    if kind is not None:
        choice("kind", kind, KINDS)
    for place in listed(kth):
        if not -length <= integer("kth", place) < length and x.size:
            raise ValueError(f"kth {place} is out of bounds for {length} items")
    return _ordered(x, axis, length, flag("descending", descending), name)


def _describe_top_k(a: Input, *, k: Any, axis: Any, mode: Any) -> Job:
    x = operands.array(a, "bif")
    if integer("k", k, least=0) > _length(x, axis):
        raise ValueError(f"k {k} is out of bounds for {_length(x, axis)} items")
    largest = choice("mode", mode, {"largest": True, "smallest": False})
    return _ordered(x, axis, k, largest, "VALUES", "INDICES")


def _sorting[F: Callable[..., Any]](name: str, *example: Any, **options: Any) -> Callable[[F], F]:
    return declare(
        partial(_describe_sort, name),
        reference=order.sort if name == "VALUES" else order.argsort,
        accuracy=Accuracy.EXACT,
        example=lambda samples: ((samples.rows, *example), options),
    )


@_sorting("VALUES")
def sort(
    a: ArrayT,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> ArrayT:
    """NumPy's `sort`. It is always stable, with NaN last and -0.0 equal to 0.0.

    >>> sort([3, np.nan, 1, 2]).tolist()
    [1.0, 2.0, 3.0, nan]
    """
    return CALLS[type(a)](sort, (a,), (axis, kind, descending, ()))


@_sorting("INDICES", axis=0)
def argsort(
    a: ArrayT,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> ArrayT:
    """NumPy's `argsort`. It is always stable, with NaN last and -0.0 equal to 0.0.

    >>> argsort([3, 1, 3, 2], descending=True).tolist()
    [0, 2, 3, 1]
    """
    return CALLS[type(a)](argsort, (a,), (axis, kind, descending, ()))


@_sorting("VALUES", 3, axis=0)
def partition(
    a: ArrayT, kth: int | Integers, axis: int | None = -1, kind: str | None = None
) -> ArrayT:
    """NumPy's `partition`. Each line comes back sorted, which is one of the right answers.

    >>> partition([3, 4, 2, 1], 1).tolist()
    [1, 2, 3, 4]
    """
    return CALLS[type(a)](partition, (a,), (axis, kind, False, kth))


@_sorting("INDICES", -3)
def argpartition(
    a: ArrayT, kth: int | Integers, axis: int | None = -1, kind: str | None = None
) -> ArrayT:
    """NumPy's `argpartition`. It gives what `argsort` does, which is one of the right answers.

    >>> argpartition([3, 4, 2, 1], 1).tolist()
    [3, 2, 0, 1]
    """
    return CALLS[type(a)](argpartition, (a,), (axis, kind, False, kth))


@declare(
    _describe_top_k,
    reference=order.top_k,
    accuracy=Accuracy.EXACT,
    example=lambda samples: ((samples.rows, 5), {}),
)
def top_k(
    a: ArrayT, k: int, *, axis: int | None = -1, mode: str = "largest", sorted: bool = True
) -> tuple[ArrayT, ArrayT]:
    """The values and indices of each line's `k` largest or smallest items, always in order.

    NaN comes last in either mode, and of equal items the first wins.

    >>> [each.tolist() for each in top_k([1, 7, np.nan, 7], 3)]
    [[7.0, 7.0, 1.0], [1, 3, 0]]
    """
    return CALLS[type(a)](top_k, (a,), (k, axis, mode))
