"""NumPy's concatenate and stack."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..calls.call import call_on_pieces
from ..core import problems
from ..core.dtypes import DType, as_dtype
from ..core.layout import Array, dense_strides
from ..core.operation import Accuracy, Job, declare
from ..reference import numpy_moves
from . import operands
from .arguments import ArrayT, axis_number, choice
from .copies import CASTINGS, cast_for, movable
from .operands import Operand, Output, Pieces

__all__ = ["concatenate", "stack"]


def _result_type(pieces: list[Array], out: Operand, dtype: Any, casting: Any) -> DType:
    rule: Any = choice("casting", casting, CASTINGS)
    if out is not None and dtype is not None:
        raise TypeError("give out or dtype, but not both")
    dtypes = dict.fromkeys([piece.dtype for piece in pieces])
    if out is not None:
        result = movable(out).dtype
    else:
        result = np.result_type(*dtypes) if dtype is None else as_dtype(dtype)
    for each in dtypes:
        if not np.can_cast(each, result, rule):
            raise TypeError(f"cannot cast {each} to {result} by the rule {rule!r}")
    return result


def _flattened(pieces: list[Array], out: Operand, dtype: DType) -> Job:
    starts = [0, *accumulate(piece.size for piece in pieces)]
    result = operands.result(out, (starts.pop(),), dtype)
    (stride,), todo = result.strides, []
    for piece, start in zip(pieces, starts, strict=True):
        target = result.view(piece.shape, dense_strides(piece.shape, stride), start * stride)
        if piece.size:
            todo.append(problems.mapping(cast_for(piece, dtype), piece, target))
    return Job([result], todo)


def _joined(pieces: list[Array], along: int, out: Operand, dtype: DType) -> Job:
    first = pieces[0]
    before, after = first.shape[:along], first.shape[along + 1 :]
    by_dtype: dict[DType, list[tuple[Array, int]]] = {}
    start = 0
    for piece in pieces:
        shape = piece.shape
        if len(shape) != len(first.shape) or (shape[:along], shape[along + 1 :]) != (before, after):
            raise ValueError(
                f"{piece.name} has shape {shape}, but must match {first.shape} off axis {along}"
            )
        if 0 not in shape:
            by_dtype.setdefault(piece.dtype, []).append((piece, start))
        start += shape[along]
    result = operands.result(out, (*before, start, *after), dtype)
    todo = []
    for placed in by_dtype.values():
        group, starts = zip(*placed, strict=True)
        todo.append(problems.Join(result, group, starts, along, cast_for(group[0], dtype)))
    return Job([result], todo)


def _describe_concatenate(
    arrays: Pieces, out: Output, *, axis: Any, dtype: Any, casting: Any
) -> Job:
    pieces = [movable(each, "each of arrays") for each in arrays]
    dtype = _result_type(pieces, out, dtype, casting)
    if axis is None:
        if not all(piece.is_dense() for piece in pieces):
            return _flattened(pieces, out, dtype)
        pieces, axis = [piece.view([piece.size], [piece.dtype.itemsize]) for piece in pieces], 0
    if not pieces[0].shape:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    return _joined(pieces, axis_number(axis, len(pieces[0].shape)), out, dtype)


def _describe_stack(arrays: Pieces, out: Output, *, axis: Any, dtype: Any, casting: Any) -> Job:
    pieces = [movable(each, "each of arrays") for each in arrays]
    for piece in pieces:
        if piece.shape != pieces[0].shape:
            raise ValueError(f"{piece.name} has shape {piece.shape}, but all must have the same")
    along = axis_number(axis, len(pieces[0].shape) + 1)
    dtype = _result_type(pieces, out, dtype, casting)
    return _joined([piece.expand([along]) for piece in pieces], along, out, dtype)


@declare(
    _describe_concatenate,
    reference=partial(numpy_moves.join, np.concatenate),
    accuracy=Accuracy.SAME_ITEMS,
    example=lambda samples: (((samples.rows, samples.rows[:, :7]),), {"axis": 1}),
    in_dask=lambda dask, arrays, **options: dask.concatenate(arrays, **options),
)
def concatenate(
    arrays: Sequence[ArrayT],
    axis: int | None = 0,
    out: ArrayT | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> ArrayT:
    """NumPy's `concatenate`, of any number of arrays.

    >>> concatenate([[[1], [2]], [[3.5], [4]]], axis=1).tolist()
    [[1.0, 3.5], [2.0, 4.0]]
    """
    return call_on_pieces(concatenate, arrays, (out,), (axis, dtype, casting))


@declare(
    _describe_stack,
    reference=partial(numpy_moves.join, np.stack),
    accuracy=Accuracy.SAME_ITEMS,
    example=lambda samples: ((tuple(samples.frame.transpose(2, 0, 1)[::-1]),), {"axis": -1}),
    in_dask=lambda dask, arrays, **options: dask.stack(arrays, **options),
)
def stack(
    arrays: Sequence[ArrayT],
    axis: int = 0,
    out: ArrayT | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> ArrayT:
    """NumPy's `stack`, of any number of arrays.

    >>> stack([[1, 2], [3, 4]], axis=-1).tolist()
    [[1, 3], [2, 4]]
    """
    return call_on_pieces(stack, arrays, (out,), (axis, dtype, casting))
