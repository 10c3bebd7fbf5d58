"""NumPy's roll, fftshift and ifftshift."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..calls.call import CALLS
from ..core import problems
from ..core.layout import Array, dense_strides
from ..core.operation import Accuracy, Job, declare
from . import operands
from .arguments import ArrayT, Axes, Integers, axis_number, integer, listed
from .copies import copy_job, movable
from .gathering import flattened
from .operands import Input


def _integers(name: str, value: Any) -> list[int]:
    return [integer(name, int(one) if type(one) is bool else one) for one in listed(value)]


def _like(a: Array) -> Array:
    """As CuPy's empty_like."""
    axes = range(len(a.shape))
    if a.is_dense() or a.is_dense(axes):
        return operands.result(None, a.shape, a.dtype, None if a.is_dense() else axes)
    order = sorted(axes, key=lambda axis: (abs(a.strides[axis]), -axis))
    return operands.result(None, a.shape, a.dtype, order)


def _rolled(a: Array, shifts: list[tuple[int, int]] | int) -> Job:
    """Takes pairs of an axis and a shift, or one shift for the flattened array."""
    if isinstance(shifts, int):
        result = operands.result(None, a.shape, a.dtype)
        (source, source_axes), shifts = flattened(a), [(0, shifts)]
        target = result.view(source.shape, dense_strides(source.shape, a.dtype.itemsize))
    else:
        source, source_axes, result = a, (), _like(a)
        target = result
    totals = [0] * len(source.shape)
    for axis, shift in shifts:
        totals[axis] += shift
    bends = {
        axis: problems.Bend(-total % length, length, length)
        for axis, (total, length) in enumerate(zip(totals, source.shape, strict=True))
        if a.size and total % length
    }
    if not bends:
        return copy_job(a, result)
    return Job(
        [result], [problems.gathering({"X": source, "OUT": target}, bends, None, source_axes)]
    )


def _describe_roll(a: Input, *, shift: Any, axis: Any) -> Job:
    a, shifts = movable(a), _integers("shift", shift)
    if axis is None:
        return _rolled(a, sum(shifts))
    axes = [axis_number(each, len(a.shape)) for each in _integers("axis", axis)]
    if len(axes) == 1 or len(shifts) == 1:
        return _rolled(a, [(axis, shift) for axis in axes for shift in shifts])
    if len(axes) != len(shifts):
        raise ValueError(
            f"shift {shift} and axis {axis} must be equally long, or one a single value"
        )
    return _rolled(a, list(zip(axes, shifts, strict=True)))


def _describe_shift(sign: int, x: Input, *, axes: Any) -> Job:
    x, rank = movable(x), len(operands.array(x).shape)
    along = range(rank) if axes is None else [axis_number(n, rank) for n in _integers("axes", axes)]
    return _rolled(x, [(axis, sign * (x.shape[axis] // 2)) for axis in along])


def _roll_in_dask(dask: Any, a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return dask.roll(a, sum(_integers("shift", shift)))
    return dask.roll(a, *[each.tolist() for each in np.broadcast_arrays(shift, np.ravel(axis))])


@declare(
    _describe_roll,
    reference=np.roll,
    accuracy=Accuracy.EXACT,
    example=lambda samples: ((samples.maps, (3, -5), (2, 3)), {}),
    in_dask=_roll_in_dask,
)
def roll(a: ArrayT, shift: int | Integers, axis: Axes = None) -> ArrayT:
    """NumPy's `roll`.

    >>> roll([[1, 2, 3], [4, 5, 6]], 1, axis=1).tolist()
    [[3, 1, 2], [6, 4, 5]]
    """
    return CALLS[type(a)](roll, (a,), (shift, axis))


@declare(
    partial(_describe_shift, 1),
    reference=np.fft.fftshift,
    accuracy=Accuracy.EXACT,
    example=lambda samples: ((samples.rows,), {}),
    in_dask=lambda dask, x, **options: dask.fft.fftshift(x, **options),
)
def fftshift(x: ArrayT, axes: Axes = None) -> ArrayT:
    """NumPy's `fft.fftshift`: moves the frequency zero to the middle.

    >>> fftshift([0, 1, 2, -2, -1]).tolist()
    [-2, -1, 0, 1, 2]
    """
    return CALLS[type(x)](fftshift, (x,), (axes,))


@declare(
    partial(_describe_shift, -1),
    reference=np.fft.ifftshift,
    accuracy=Accuracy.EXACT,
    example=lambda samples: ((samples.rows,), {"axes": 1}),
    in_dask=lambda dask, x, **options: dask.fft.ifftshift(x, **options),
)
def ifftshift(x: ArrayT, axes: Axes = None) -> ArrayT:
    """NumPy's `fft.ifftshift`, which undoes `fftshift`.

    >>> ifftshift([-2, -1, 0, 1, 2]).tolist()
    [0, 1, 2, -2, -1]
    """
    return CALLS[type(x)](ifftshift, (x,), (axes,))
