"""strided_slice."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..call import CALLS
from ..layout import Array, Shape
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


def basic_index(
    shape: Shape,
    begin: Any,
    end: Any,
    strides: Any,
    begin_mask: Any,
    end_mask: Any,
    ellipsis_mask: Any,
    new_axis_mask: Any,
    shrink_axis_mask: Any,
) -> list[int | slice | None]:
    """The index that the arguments spell, checked against `shape`, with its ellipsis written out.

    >>> basic_index((4, 5), [0, -1], [0, 0], None, 0, 0, 0b01, 0, 0b10)
    [slice(None, None, None), 4]

    Integers are not negative, and every empty slice is 0:0, since libraries disagree on a backward
    slice that starts before the first item. Trailing axes may have no entry.
    """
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
    spare = len(shape) - (every & ~ellipses & ~new_axes).bit_count()
    if spare < 0:
        raise IndexError(f"too many entries: {len(shape) - spare} for {len(shape)} axes")

    index: list[int | slice | None] = []
    left = list(shape)
    for entry, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        if ellipses >> entry & 1:
            index, left = index + [slice(None)] * spare, left[spare:]
        elif new_axes >> entry & 1:
            index.append(None)
        elif shrinks >> entry & 1:
            extent = left.pop(0)
            if start is None or not -extent <= start < extent:
                raise IndexError(f"begin[{entry}] is {start}, which is no index of {extent} items")
            index.append(start % extent)
        else:
            start = None if open_start >> entry & 1 else start
            taken = slice(start, None if open_stop >> entry & 1 else stop, step)
            index.append(taken if range(left.pop(0))[taken] else slice(0, 0))
    return index


def _indexed(x: Array, index: list[int | slice | None]) -> Array:
    shape, strides, offset, axis = [], [], 0, 0
    for entry in index:
        if entry is None:
            shape.append(1)
            strides.append(0)
            continue
        if isinstance(entry, slice):
            taken = range(x.shape[axis])[entry]
            shape.append(len(taken))
            strides.append(taken.step * x.strides[axis] if len(taken) > 1 else 0)
            entry = taken.start
        offset += entry * x.strides[axis]
        axis += 1
    return x.view((*shape, *x.shape[axis:]), (*strides, *x.strides[axis:]), offset)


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
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    source = _indexed(x, basic_index(x.shape, begin, end, strides, *masks))
    return copy_job(source, operands.result(out, source.shape, x.dtype))


_STRIDED_SLICE = operation("strided_slice", _describe, takes_lists=True)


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
    return CALLS[type(x)](_STRIDED_SLICE, (x, out), (begin, end, strides, *masks))
