"""strided_slice."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from .. import reference
from ..calls.call import CALLS
from ..core.layout import Shape
from ..core.operation import Accuracy, Job, View, declare
from . import operands
from .arguments import ArrayT, Integers, integer
from .copies import copy_job, movable
from .operands import Input, Output

if TYPE_CHECKING:
    from ..arrays.dask_arrays import ChunkedCall

Bounds = Iterable[int | None]
Mask = int | Integers


def _entries(name: str, entries: Any) -> list[int | None]:
    if not isinstance(entries, list | tuple | range):
        raise TypeError(f"{name} must be a sequence of integers, not {entries!r}")
    for entry in entries:
        if type(entry) is not int and entry is not None:
            integer(f"each entry of {name}", entry)
    return list(entries)


def _bits(name: str, mask: Any) -> int:
    if not isinstance(mask, list | tuple):
        return integer(name, mask, least=0)
    if any(not isinstance(bit, int) or bit not in (0, 1) for bit in mask):
        raise ValueError(f"{name} must be a bit field or a list of 0 and 1, not {mask!r}")
    return sum([bit << position for position, bit in enumerate(mask)])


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


def _is_plain_crop(shape: Shape, begin: Any, end: Any, masks: tuple[Any, ...]) -> bool:
    """Such a crop may move at every call, and needs none of the time that `basic_index` takes."""
    if not (type(begin) is type(end) in (tuple, list) and len(begin) == len(end) <= len(shape)):
        return False
    return {*map(type, (*begin, *end, *masks))} == {int} and not any(masks)


def _select(
    shape: Shape,
    steps: Shape,
    begin: Any,
    end: Any,
    strides: Any,
    begin_mask: Any,
    end_mask: Any,
    ellipsis_mask: Any,
    new_axis_mask: Any,
    shrink_axis_mask: Any,
) -> View:
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    index: Iterable[int | slice | None]
    if strides is None and _is_plain_crop(shape, begin, end, masks):
        index = map(slice, begin, end)
    else:
        index = basic_index(shape, begin, end, strides, *masks)
    extents, taken_steps, offset, axis = [], [], 0, 0
    for entry in index:
        if isinstance(entry, slice):
            taken, step = range(shape[axis])[entry], steps[axis]
            extent = len(taken)
            extents.append(extent)
            taken_steps.append(taken.step * step if extent > 1 else 0)
            offset += taken.start * step if extent else 0
            axis += 1
        elif entry is None:
            extents.append(1)
            taken_steps.append(0)
        else:
            offset += entry * steps[axis]
            axis += 1
    return (*extents, *shape[axis:]), (*taken_steps, *steps[axis:]), offset


def _describe(x: Input, out: Output) -> Job:
    x = movable(x)
    return copy_job(x, operands.result(out, x.shape, x.dtype))


def _on_chunks(call: ChunkedCall) -> Any:
    """Dask indexes by views, a task for each chunk. What it can leave to the copy saves those."""
    x, inner = call.x, list[Any]()
    outer, blocks = [], iter(x.numblocks)
    for entry in basic_index(x.shape, **call.options):
        whole = entry is not None and next(blocks) == 1 and isinstance(entry, slice)
        outer.append(slice(None) if whole else entry)
        if not isinstance(entry, int):
            inner.append(entry if whole else slice(None))
    view = x if all(entry == slice(None) for entry in outer) else x[tuple(outer)]
    inner += [slice(None)] * (view.ndim - len(inner))
    pairs = zip(view.chunks, inner, strict=True)
    chunks = tuple(tuple(len(range(size)[entry]) for size in sizes) for sizes, entry in pairs)
    bounds = ([getattr(entry, part) for entry in inner] for part in ("start", "stop", "step"))
    function = partial(call.function, **dict(zip(("begin", "end", "strides"), bounds, strict=True)))
    return call.map(function, view, {}, call.dtype, chunks)


@declare(
    _describe,
    select=_select,
    reference=reference.strided_slice,
    accuracy=Accuracy.EXACT,
    example=lambda samples: ((samples.frame, [3, 80, None], [60, 1, None], [1, -2, -1]), {}),
    on_chunks=_on_chunks,
)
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
    return CALLS[type(x)](strided_slice, (x, out), (begin, end, strides, *masks))
