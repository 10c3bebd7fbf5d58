"""strided_slice."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..call import call
from ..operation import Job, operation
from . import operands
from .arguments import ArrayT, Integers, integer, plain
from .copies import copy_job, movable
from .operands import Operand

Bounds = Iterable[int | None]
Mask = int | Integers


def _entries(name: str, value: Any) -> list[int | None]:
    entries = plain(value)
    if not isinstance(entries, list | tuple | range):
        raise TypeError(f"{name} must be a sequence of integers, not {value!r}")
    return [
        entry if entry is None or type(entry) is int else integer(f"each entry of {name}", entry)
        for entry in entries
    ]


def _bits(name: str, value: Any) -> int:
    mask = plain(value)
    if not isinstance(mask, list | tuple):
        return integer(name, mask, least=0)
    bits = [plain(bit) for bit in mask]
    if any(not isinstance(bit, int) or bit not in (0, 1) for bit in bits):
        raise ValueError(f"{name} must be a bit field or a list of 0 and 1, not {value!r}")
    return sum([bit << position for position, bit in enumerate(bits)])


def _describe(
    x: Operand,
    out: Operand,
    *,
    begin: Any,
    end: Any,
    strides: Any,
    begin_mask: Any,
    end_mask: Any,
    ellipsis_mask: Any,
    new_axis_mask: Any,
    shrink_axis_mask: Any,
) -> Job:
    x = movable(x)
    starts, stops = _entries("begin", begin), _entries("end", end)
    steps = [None] * len(starts) if strides is None else _entries("strides", strides)
    if not len(starts) == len(stops) == len(steps):
        raise ValueError(f"begin {starts}, end {stops} and strides {steps} must be equally long")
    if 0 in steps:
        raise ValueError(f"strides {steps} must not hold a zero")
    open_start, open_stop = _bits("begin_mask", begin_mask), _bits("end_mask", end_mask)
    every = (1 << len(starts)) - 1
    ellipses = _bits("ellipsis_mask", ellipsis_mask) & every
    new_axes = _bits("new_axis_mask", new_axis_mask) & every & ~ellipses
    shrinks = _bits("shrink_axis_mask", shrink_axis_mask)
    if ellipses.bit_count() > 1:
        raise ValueError(f"ellipsis_mask {ellipsis_mask!r} may mark only one entry")
    spare = len(x.shape) - (every & ~ellipses & ~new_axes).bit_count()
    if spare < 0:
        raise IndexError(f"too many entries: {len(x.shape) - spare} for {len(x.shape)} axes")

    view: list[tuple[int, int]] = []  # extents and strides
    left, offset = list(zip(x.shape, x.strides, strict=True)), 0
    for entry, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        if ellipses >> entry & 1:
            view, left = view + left[:spare], left[spare:]
        elif new_axes >> entry & 1:
            view.append((1, 0))
        elif shrinks >> entry & 1:
            extent, stride = left.pop(0)
            if start is None or not -extent <= start < extent:
                raise IndexError(f"begin[{entry}] is {start}, which is no index of {extent} items")
            offset += start % extent * stride
        else:
            extent, stride = left.pop(0)
            start = None if open_start >> entry & 1 else start
            taken = range(extent)[start : None if open_stop >> entry & 1 else stop : step]
            offset += taken.start * stride
            view.append((len(taken), taken.step * stride if len(taken) > 1 else 0))
    view += left
    source = x.view([extent for extent, _ in view], [stride for _, stride in view], offset)
    return copy_job(source, operands.result(out, source.shape, x.dtype))


_STRIDED_SLICE = operation("strided_slice", _describe)


def strided_slice(
    x: ArrayT,
    begin: Bounds,
    end: Bounds,
    strides: Bounds | None = None,
    *,
    begin_mask: Mask = 0,
    end_mask: Mask = 0,
    ellipsis_mask: Mask = 0,
    new_axis_mask: Mask = 0,
    shrink_axis_mask: Mask = 0,
    out: ArrayT | None = None,
) -> ArrayT:
    """One NumPy basic index, in TensorFlow's or OpenVINO's terms, copied to a C-contiguous array.

    >>> strided_slice([[0, 1, 2], [3, 4, 5]], [1, None], [0, None], [1, -1], shrink_axis_mask=1)
    array([5, 4, 3])

    Entry i is the first that applies of: `...`, a new axis, the integer `begin[i]`, or a slice
    whose start or stop is open if its mask bit is set or it is None. A mask is a bit field or a
    list of 0 and 1, and numbers entries, not axes. Bounds on a GPU are read back, which waits.
    """
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    return call(_STRIDED_SLICE, (x, out), (begin, end, strides, *masks))
