"""NumPy's tile and repeat."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..calls.call import CALLS
from ..core import problems
from ..core.dtypes import INT64, kind
from ..core.layout import Array, Shape, dense_strides
from ..core.operation import Accuracy, HostValues, Job, declare
from ..core.values import as_array
from ..reference import numpy_moves
from . import operands
from .arguments import ArrayT, Integers, axis_number, integer, listed
from .copies import copy_job, movable
from .gathering import flattened
from .operands import Indices, Input

__all__ = ["repeat", "tile"]


def _broadcast_copy(source: Array, spread: Shape, shape: Shape) -> Job:
    """`source` is broadcast to `spread`, which is then reshaped."""
    result = operands.result(None, shape, source.dtype)
    target = result.view(spread, dense_strides(spread, source.dtype.itemsize))
    return copy_job(source, target, result)


def _describe_tile(A: Input, *, reps: Any) -> Job:
    array, counts = movable(A), [integer("reps", count, least=0) for count in listed(reps)]
    array = array.expand(range(len(counts) - len(array.shape)))
    pairs = list(zip([1] * (len(array.shape) - len(counts)) + counts, array.shape, strict=True))
    spread = tuple([extent for pair in pairs for extent in pair])
    shape = tuple([count * extent for count, extent in pairs])
    return _broadcast_copy(array.expand(range(0, len(spread), 2)), spread, shape)


def _encode_ends(name: str, dtype: Any, value: Any) -> bytes:
    return np.asarray(value, dtype).tobytes()


def _describe_repeat(a: Input, ends: Indices, *, repeats: Any, axis: Any) -> Job:
    """With `ends`, the running sum of a count for each position, `repeats` is their total."""
    array, count = movable(a), integer("repeats", repeats, least=0)
    flat = axis is None or not array.shape
    source, source_axes = flattened(array) if flat else (array, ())
    along = axis_number(axis or 0, len(source.shape))
    before, length, after = source.shape[:along], source.shape[along], source.shape[along + 1 :]
    if ends is None:
        place = len(array.shape) if flat else along + 1
        spread = (*array.shape[:place], count, *array.shape[place:])
        return _broadcast_copy(array.expand([place]), spread, (*before, length * count, *after))
    if ends.shape != (length,):
        raise ValueError(f"repeats must have 1 or {length} counts, not {ends.shape[0]}")
    if isinstance(ends, HostValues):
        ends = operands.host_array(ends, INT64, _encode_ends)
    result = operands.result(None, (*before, count, *after), array.dtype)
    arrays = {"X": source.view(result.shape, source.strides), "OUT": result, "ENDS": ends}
    gather = problems.gathering(arrays, {along: problems.Bend(0, length)}, None, source_axes)
    return Job([result], [gather] if result.size else [], [ends])


def _ends_and_total(repeats: Any) -> tuple[Any, int]:
    """No ends for a single count. This waits for counts that are on a GPU."""
    on_host = isinstance(repeats, np.ndarray) or not hasattr(repeats, "tolist")
    counts = as_array("repeats", repeats if on_host else repeats.tolist())
    if counts.size and kind(counts.dtype) not in "bi":
        raise TypeError(
            f"repeat: repeats must be integers, not {counts.dtype}: their sum decides the shape"
        )
    if counts.ndim > 1 or (counts < 0).any():
        raise ValueError("repeat: repeats must be one count or a list of them, and not negative")
    if counts.size == 1:
        return None, int(counts.item())
    return np.cumsum(counts, dtype=INT64), int(counts.sum(dtype=float))


def _repeat_in_dask(
    dask: Any, a: Any, repeats: int, ends: Any = None, axis: int | None = None
) -> Any:
    a = dask.ravel(a) if axis is None else a
    if ends is None:
        return dask.repeat(a, repeats, axis or 0)
    return dask.take(a, np.arange(len(ends)).repeat(np.diff(ends, prepend=0)), axis or 0)


@declare(
    _describe_tile,
    reference=np.tile,
    accuracy=Accuracy.EXACT,
    example=lambda samples: ((samples.frame, (2, 3, 1)), {}),
    in_dask=lambda dask, array, reps: dask.tile(array, reps),
)
def tile(A: ArrayT, reps: int | Integers) -> ArrayT:
    """NumPy's `tile`.

    >>> tile([1, 2], (2, 2)).tolist()
    [[1, 2, 1, 2], [1, 2, 1, 2]]
    """
    return CALLS[type(A)](tile, (A,), (reps,))


@declare(
    _describe_repeat,
    reference=numpy_moves.repeat,
    accuracy=Accuracy.EXACT,
    example=lambda samples: ((samples.frame, [2, 0, 3]), {"axis": 2}),
    in_dask=_repeat_in_dask,
)
def repeat(a: ArrayT, repeats: Any, axis: int | None = None) -> ArrayT:
    """NumPy's `repeat`, with one count or one for each position. It waits for counts on the GPU.

    >>> repeat([4, 5, 6, 7], [0, 2, 0, 1]).tolist()
    [5, 5, 7]
    """
    ends, total = (None, repeats) if type(repeats) is int else _ends_and_total(repeats)
    return CALLS[type(a)](repeat, (a, ends), (total, axis))
