"""NumPy's pad."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from ..calls.call import CALLS
from ..core import problems
from ..core.dtypes import DType, check_kind
from ..core.layout import Array, whole_array
from ..core.limits import MAX_HOST_VALUES
from ..core.operation import Accuracy, HostValues, Job, declare
from ..core.problems import Bend
from ..reference import numpy_moves
from ..reference.conventions import ready_to_cast
from . import operands
from .arguments import ArrayT, axis_number, choice
from .copies import cast_for, copy_job, movable
from .operands import Input, Operand, Values


def _periodic(before: int, length: int, period: int, mirror: int = 0) -> Bend:
    return Bend(-before % period, length, period, mirror)


# Each takes the width before an axis, and its length.
MODES: dict[str, Callable[[int, int], Bend]] = {
    "constant": Bend,
    "edge": Bend,
    "reflect": lambda before, n: _periodic(before, n, max(2 * n - 2, 1), 2 * n - 2),
    "symmetric": lambda before, n: _periodic(before, n, 2 * n, 2 * n - 1),
    "wrap": lambda before, n: _periodic(before, n, n),
}


def _widths(pad_width: Any, rank: int) -> list[list[int]]:
    if isinstance(pad_width, dict):
        named = {axis_number(axis, rank): width for axis, width in pad_width.items()}
        return [_widths(named.get(axis, 0), 1)[0] for axis in range(rank)]
    widths = np.asarray(pad_width)
    if widths.dtype.kind not in "iu":
        raise TypeError(f"pad_width must be integers, not {pad_width!r}")
    if (widths < 0).any():
        raise ValueError(f"pad_width {pad_width} has a negative width")
    try:
        return np.broadcast_to(widths, (rank, 2)).tolist()  # type: ignore[no-any-return]
    except ValueError:
        raise ValueError(f"pad_width {pad_width} does not broadcast to {rank} pairs") from None


def _encode_fill(name: str, dtype: DType, value: Any) -> bytes:
    check_kind(name, np.asarray(value).dtype, "bifc")
    with np.errstate(all="ignore"):
        return np.asarray(ready_to_cast(value, dtype)).astype(dtype).tobytes()


def _fill(values: Operand, dtype: DType) -> tuple[Array, list[problems.Problem]]:
    """The values in the array's dtype, and the cast that gives them."""
    if isinstance(values, HostValues) and prod(values.shape) <= MAX_HOST_VALUES:
        return operands.host_array(values, dtype, _encode_fill), []
    given = operands.array(values)
    if given.dtype == dtype:
        return given, []
    cast = whole_array("cast constant_values", given.shape, dtype)
    return cast, [problems.mapping(cast_for(given, dtype), given, cast)]


def _describe(array: Input, constant_values: Values, *, pad_width: Any, mode: Any) -> Job:
    array = movable(array)
    bend, axes = choice("mode", mode, MODES), range(len(array.shape))
    widths, fill = _widths(pad_width, len(axes)), None
    casts: list[problems.Problem] = []
    if mode.lower() == "constant":
        given, casts = _fill(constant_values, array.dtype)
        fill = given.view((len(axes), 2), given.broadcast_strides((len(axes), 2)))
    elif constant_values is not None:
        raise ValueError(f"mode {mode!r} takes no constant_values")
    padded = [axis for axis in axes if any(widths[axis])]
    if fill is None and not all(array.shape[axis] for axis in padded):
        raise ValueError("only the mode 'constant' can extend an empty axis")
    shape = tuple([extent + sum(pair) for extent, pair in zip(array.shape, widths, strict=True)])
    fortran = array.is_dense(axes) and not array.is_dense()
    result = operands.result(None, shape, array.dtype, axes if fortran else None)
    if not padded or not result.size:
        job = copy_job(array, result) if result.size else Job([result], [])
        return job._replace(host_operands=[fill])
    bends = {n: bend(widths[n][0], array.shape[n])._replace(axis=n) for n in padded}
    arrays = {"X": array.view(shape, array.strides), "OUT": result, "FILL": fill}
    return Job([result], [*casts, problems.gathering(arrays, bends)], [fill])


@declare(
    _describe,
    reference=numpy_moves.pad,
    accuracy=Accuracy.EXACT,
    example=lambda samples: ((samples.frame, ((2, 3), (7, 7), (0, 0)), "reflect"), {}),
    in_dask=lambda dask, array, pad_width, **options: dask.pad(
        array, _widths(pad_width, array.ndim), **options
    ),
)
def pad(
    array: ArrayT, pad_width: Any, mode: str = "constant", *, constant_values: Any = None
) -> ArrayT:
    """NumPy's `pad`, in the modes constant, edge, reflect, symmetric and wrap, at any width.

    >>> pad([1, 2, 3], (1, 4), "reflect").tolist()
    [2, 1, 2, 3, 2, 1, 2, 3]
    """
    if constant_values is None and isinstance(mode, str) and mode.lower() == "constant":
        constant_values = 0
    return CALLS[type(array)](pad, (array, constant_values), (pad_width, mode))
