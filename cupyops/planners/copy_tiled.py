"""Plans copy_tiled.cu: lays the box that copy_box.py chose out in shared memory and on threads."""

from __future__ import annotations

from math import gcd
from typing import NamedTuple

from ..layout import CHUNK, SECTOR, Axis
from ..limits import Limits
from ..problems import OUT, Copy, X
from . import copy_box
from .copy_direct import transform_settings
from .launch import (
    WARP,
    Declined,
    Launch,
    axis_words,
    ceil_div,
    divider,
    floor_power_of_two,
    index_type,
    launch,
    round_up,
    threads_for,
)

# Measured on an H100.
THREADS = 256
MAX_THREADS = 320
MIN_BLOCKS = 5
BATCH = 8


class Dimension(NamedTuple):
    """A whole axis or a window of the tile."""

    size: int
    axis: int  # its fastest


class Side(NamedTuple):
    """The runs of the source or of the target."""

    outside: list[int]  # the whole axes that number the runs
    whole_count: int
    first_window_count: int
    number: int
    low: int
    length: int
    grain: int  # what all runs' addresses and lengths are multiples of, up to a sector
    steps: dict[int, int]  # how many runs apart the steps of each dimension outside them are


def _side(problem: Copy, box: copy_box.Box, dimensions: list[Dimension], side: int) -> Side:
    axes, in_run, array = problem.axes, box.in_run[side], problem.arrays[side]
    low, length, number, steps = 0, array.dtype.itemsize, 1, {}
    counts = [1, 1, 1]  # from whole axes and from each window
    outside = []
    aligning = [axis.strides[side] for n, axis in enumerate(axes) if n not in in_run]
    for size, axis in dimensions:
        if axis in in_run:
            reach = (size - 1) * axes[axis].strides[side]
            low += min(reach, 0)
            length += abs(reach)
        elif axis in box.whole:
            outside.append(axis)
            steps[axis] = number
            number = counts[0] = number * size
    for position, window in enumerate(box.windows):
        if window.axes and window.axes[0] not in in_run:
            steps[window.axes[0]] = number
            number *= window.size
            counts[position + 1] = window.size
        elif window.size < window.extent:
            stride = axes[window.axes[0]].strides[side]
            aligning += (window.size - window.overlap) * stride, window.extent * stride
    grain = gcd(SECTOR, array.phase + low, length, *aligning)
    return Side(outside, counts[0], counts[1], number, low, length, grain, steps)


def _spread(dimensions: list[Dimension], walk: Dimension, items: int, itemsize: int) -> int:
    """How many threads share a walk."""
    spread = max(1, round(THREADS * walk.size / items))
    if walk is dimensions[0]:
        # Runs are whole chunks apart, so a warp that reads over eight of them shares banks.
        spread = max(spread, 4 if itemsize < 8 else 2)
    return min(spread, walk.size)


def _target_pitch(target: Side, lanes: list[Dimension], itemsize: int) -> int:
    """A pitch that gives the runs which one warp writes to different banks."""
    runs = threads = 1
    for size, axis in lanes:
        size = min(size, WARP // threads)
        threads *= size
        runs *= size if axis in target.steps else 1
    width = max(4, min(CHUNK, floor_power_of_two(WARP // runs) * itemsize), itemsize)
    return (ceil_div(target.length, width) | 1) * width


def tiled(problem: Copy, limits: Limits) -> list[Launch]:
    axes, arrays = problem.axes, problem.arrays
    if arrays[X].encode:
        raise Declined("the source is on the host")
    chain = copy_box.chains(problem)
    box = copy_box.choose(problem, chain)
    itemsize = arrays[OUT].dtype.itemsize

    # Neighbouring threads take neighbouring items of the source.
    dimensions = [Dimension(axes[number].extent, number) for number in box.whole]
    dimensions += [Dimension(window.size, window.axes[0]) for window in box.windows if window.axes]
    order = box.in_run[X] + box.whole + box.windows[1].axes
    dimensions.sort(key=lambda dimension: order.index(dimension.axis))
    source, target = _side(problem, box, dimensions, X), _side(problem, box, dimensions, OUT)
    walk = max([dimension for dimension in dimensions if dimension.axis in box.in_run[X]])
    items = 1
    for dimension in dimensions:
        items *= dimension.size
    spread = _spread(dimensions, walk, items, itemsize)
    lanes = [Dimension(spread, d.axis) if d is walk else d for d in dimensions]

    source_slots = ceil_div(source.length + max(0, CHUNK - source.grain), CHUNK)
    source_pitch = (source_slots | 1) * CHUNK
    target_pitch = _target_pitch(target, lanes, itemsize)
    unit_axes = []
    for size, axis in lanes:
        run_step = source.steps.get(axis, 0)
        fields = [0] * len(arrays) if run_step else list(axes[axis].strides)
        in_target = target.steps.get(axis, 0) * target_pitch
        fields[OUT] = in_target or axes[axis].strides[OUT]
        unit_axes.append(Axis(size, (*fields, run_step, axis == walk.axis)))
        if axis == walk.axis:
            walk_strides = [field * spread for field in fields]
    units = items // walk.size * spread

    target_table = 8 * source.number * (len(arrays) if len(arrays) > 2 else 1)
    source_start = round_up(target_table + 8 * target.number, CHUNK)
    target_start = source_start + source.number * source_pitch
    shared_bytes = round_up(target_start + target.number * target_pitch, CHUNK) + CHUNK
    if shared_bytes > limits.shared_per_block:
        raise Declined("its tile does not fit in shared memory")
    if any(array.high - array.low >= 2**31 for array in arrays[2:]):
        raise Declined("the scale or the offset spans 2 GiB")

    gaps = chain.gap in box.in_run[OUT]
    used, period = 0, 1
    if gaps:
        inner = axes[chain.gap - 1]
        used = inner.extent * inner.strides[OUT] if chain.gap else itemsize
        period = axes[chain.gap].strides[OUT]
        target_slots = target.length // itemsize
    else:
        target_slots = ceil_div(target.length + SECTOR - target.grain, SECTOR) * 2

    pool: list[Axis] = []

    def group(numbers: list[int]) -> tuple[int, int]:
        pool.extend([axes[number] for number in numbers])
        return len(pool) - len(numbers), len(numbers)

    geometry: list[int] = []
    blocks, overlapping = 1, -1
    for position, window in enumerate(box.windows):
        geometry += group(window.axes)
        geometry += divider(window.tiles)
        geometry += window.size - window.overlap, window.extent - window.size
        blocks *= window.tiles
        overlapping = position if window.overlap else overlapping
    tiled_axes = order + box.windows[0].axes
    batch = [number for number in range(len(axes)) if number not in tiled_axes]
    for number in batch:
        blocks *= axes[number].extent
    geometry += group(batch)
    # Tiles that run at the same time should be neighbours on both sides.
    geometry += box.windows[1].tiles <= box.windows[0].tiles, overlapping, target.grain < CHUNK
    for side, slots, memory in (
        (source, source_slots, (0, source_start, source_pitch)),
        (target, target_slots, (target_table, target_start, target_pitch)),
    ):
        geometry += group(side.outside)
        geometry += divider(side.whole_count) + divider(side.first_window_count)
        geometry += side.number, side.length, *divider(slots), *memory, side.low
    geometry += used, *divider(period), units, walk.size, spread, *walk_strides
    geometry += axis_words(unit_axes) + axis_words(pool)
    capacity = round_up(len(pool), 8)
    geometry += [0] * ((capacity - len(pool)) * (3 + len(arrays)))

    settings = transform_settings(problem) | {
        "MAX_THREADS": MAX_THREADS,
        "MIN_BLOCKS": min(MIN_BLOCKS, limits.threads_per_multiprocessor // MAX_THREADS),
        "BATCH": BATCH,
        "UNIT_RANK": len(unit_axes),
        "AXES": capacity,
        "GAPS": gaps,
        "AFFINE_VARIES": any(walk_strides[2:]),
        "Index": index_type(max(box.windows[0].extent, box.windows[1].extent)),
    }
    threads = max(THREADS // 2, threads_for(units, MAX_THREADS))
    return [launch("copy_tiled", problem, settings, geometry, blocks, threads, shared_bytes)]
