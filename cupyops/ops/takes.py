"""NumPy's take and take_along_axis."""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Any

import numpy as np

from ..calls.call import CALLS
from ..core import problems
from ..core.dtypes import INT64, DType, check_kind
from ..core.layout import Array, Axes
from ..core.operation import Accuracy, HostValues, Job, declare
from ..reference import numpy_moves
from . import operands
from .arguments import ArrayT, axis_number, choice
from .copies import movable
from .gathering import flattened
from .operands import Indices, Input, Operand, Output
from .ranges import raise_if_found, range_check

__all__ = ["take", "take_along_axis"]

MODES = {word: word for word in ("raise", "wrap", "clip")}


def _in_words(extent: int) -> str:
    return f"the range of an axis of size {extent}"


def _encode_indices(extent: int | None, name: str, dtype: DType, value: Any) -> bytes:
    """With an `extent`, they must be within it."""
    indices = np.asarray(value)
    if indices.size:
        check_kind(name, indices.dtype, "bi")
    if extent is not None:
        for index in indices.ravel().tolist():
            raise_if_found(_in_words(extent), not -extent <= index < extent, index)
    return indices.astype(dtype).tobytes()


def _indices(operand: Operand, extent: int, mode: str) -> Array:
    if isinstance(operand, HostValues):
        checked = extent if mode == "raise" else None
        return operands.host_array(operand, INT64, partial(_encode_indices, checked))
    return operands.array(operand, "bi", "indices")


def _source(a: Operand, axis: Any) -> tuple[Array, Axes, int]:
    array = movable(a)
    if axis is None or not array.shape:
        return *flattened(array), axis_number(axis or 0, 1)
    return array, (), axis_number(axis, len(array.shape))


def _taking(
    source: Array,
    source_axes: Axes,
    along: int,
    strides: tuple[int, ...],
    given: Array,
    indices: Array,
    result: Array,
    mode: str,
) -> Job:
    """`strides` are the source's along the result's axes, and `indices` those `given`, spread."""
    extent, hosts = source.shape[along], [given]
    if not result.size:
        return Job([result], [], hosts)
    if not extent:
        raise IndexError("cannot take items from an empty axis")
    chosen = problems.Choice(
        extent, source.strides[along], extent * (mode != "clip"), mode == "wrap"
    )
    arrays = {"X": source.view(result.shape, strides), "OUT": result, "INDEX": indices}
    gather = problems.gathering(arrays, {}, chosen, source_axes)
    if mode != "raise" or given.encode:
        return Job([result], [gather], hosts)
    check = range_check(given, range(-extent, extent), _in_words(extent))
    return Job([result], [gather], guard=check)


def _describe_take(a: Input, indices: Indices, out: Output, *, axis: Any, mode: Any) -> Job:
    source, source_axes, along = _source(a, axis)
    mode = choice("mode", mode, MODES)
    given = _indices(indices, source.shape[along], mode)
    shape, strides, rank = source.shape, source.strides, len(given.shape)
    result = operands.result(out, (*shape[:along], *given.shape, *shape[along + 1 :]), source.dtype)
    strides = (*strides[:along], *[0] * rank, *strides[along + 1 :])
    spread = given.expand(range(rank, rank + len(shape) - along - 1))
    job = _taking(source, source_axes, along, strides, given, spread, result, mode)
    return job if out else _unguarded(job)


def _unguarded(job: Job) -> Job:
    """A new result may be written before the verdict, so the GPU need not wait for the host."""
    if job.guard is None:
        return job
    return job.guard._replace(results=job.results, problems=[*job.guard.problems, *job.problems])


def describe_along_axis(mode: str, arr: Input, indices: Indices, *, axis: Any) -> Job:
    source, source_axes, along = _source(arr, axis)
    given = _indices(indices, source.shape[along], mode)
    if indices and indices.dtype.kind == "b" and prod(indices.shape):
        raise IndexError("indices must be integers, not bools")
    if len(given.shape) != len(source.shape):
        raise ValueError(f"indices must have {len(source.shape)} axes, not shape {given.shape}")
    lines = source.view(
        [1 if n == along else e for n, e in enumerate(source.shape)], source.strides
    )
    try:
        shape = np.broadcast_shapes(lines.shape, given.shape)
    except ValueError:
        raise IndexError(f"indices of shape {given.shape} do not broadcast with arr") from None
    strides = [0 if n == along else s for n, s in enumerate(lines.broadcast_strides(shape))]
    result = operands.result(None, shape, source.dtype)
    return _unguarded(
        _taking(source, source_axes, along, tuple(strides), given, given, result, mode)
    )


def _take_in_dask(dask: Any, a: Any, indices: Any, axis: int | None = None) -> Any:
    # To Dask, bools would be a mask.
    indices = (indices if hasattr(indices, "astype") else np.asarray(indices)).astype(np.intp)
    return dask.take(dask.ravel(a) if axis is None else a, indices[()], axis or 0)


@declare(
    _describe_take,
    reference=numpy_moves.take,
    accuracy=Accuracy.EXACT,
    example=lambda samples: ((samples.rows, samples.labels), {"axis": 1, "mode": "clip"}),
    in_dask=_take_in_dask,
)
def take(
    a: ArrayT, indices: Any, axis: int | None = None, out: ArrayT | None = None, mode: str = "raise"
) -> ArrayT:
    """NumPy's `take`. The mode "raise" waits for indices that are on the GPU.

    >>> take([[1, 2, 3], [4, 5, 6]], [-1, 0], axis=1).tolist()
    [[3, 1], [6, 4]]
    """
    return CALLS[type(a)](take, (a, indices, out), (axis, mode))


@declare(
    partial(describe_along_axis, "raise"),
    reference=numpy_moves.take_along_axis,
    accuracy=Accuracy.EXACT,
    example=lambda samples: ((samples.rows, samples.labels[:, None]), {"axis": 1}),
)
def take_along_axis(arr: ArrayT, indices: Any, axis: int | None = -1) -> ArrayT:
    """NumPy's `take_along_axis`. It waits for indices that are on the GPU, to check their range.

    >>> take_along_axis([[1, 2, 3], [4, 5, 6]], [[2], [0]]).tolist()
    [[3], [4]]
    """
    return CALLS[type(arr)](take_along_axis, (arr, indices), (axis,))
