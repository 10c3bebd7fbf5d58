"""Plans copy_tiled.cu: lays the box that box.py chose out in shared memory and on threads."""

from __future__ import annotations

from math import gcd
from typing import NamedTuple

from ...core.layout import CHUNK, SECTOR, Axis
from ...core.problems import OUT, Map, X
from ..launch import (
    WARP,
    Declined,
    Launch,
    Source,
    axis_words,
    ceil_div,
    divider,
    group_shift,
    index_type,
    launch,
    require_alignment,
    round_up,
    threads_for,
)
from ..tuning import Tuning
from . import walk as walks
from .box import Box, choose

SOURCE = Source("map/copy_tiled.cu", ("ON", "OFF"))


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


def _side(problem: Map, box: Box, dimensions: list[tuple[int, int]], side: int) -> Side:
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
        elif axis in box.whole and axes[axis].strides[side]:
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
            step, last_start = window.size - window.overlap, window.extent - window.size
            aligning += step * stride, last_start * stride
    grain = gcd(SECTOR, array.residue + low, length, *aligning)
    return Side(outside, counts[0], counts[1], number, low, length, grain, steps)


def _target_pitch(target: Side, itemsize: int) -> int:
    """An odd multiple of what a warp writes to one run, so that runs start on different banks."""
    width = CHUNK if target.number <= 8 or itemsize >= 4 or target.grain >= CHUNK else 4 * itemsize
    return (ceil_div(target.length, width) | 1) * width


def tiled(problem: Map, tuning: Tuning) -> list[Launch]:
    if problem.in_place:
        raise Declined("its tiles overlap, so it cannot work in place")
    problem = problem.widened()
    return [box_launch(problem, tuning, choose(problem, tuning, []))]


def box_launch(
    problem: Map, tuning: Tuning, box: Box, classes: int | None = None, wrap: bool = False
) -> Launch:
    """For one_hot, `classes` is the position of the axis along which each label is spread."""
    axes, arrays, chain = problem.axes, problem.arrays, box.chains
    if arrays[X].encode:
        raise Declined("the source is on the host")
    require_alignment(problem)
    itemsize, limits = arrays[OUT].dtype.itemsize, tuning.limits
    fewest_threads, most_threads = tuning.copy_threads

    # The size and the fastest axis of each whole axis and window, in the source's order.
    parts = [(axes[number].extent, number) for number in box.whole]
    parts += [(window.size, window.axes[0]) for window in box.windows if window.axes]
    order = box.in_run[X] + box.whole + box.windows[1].axes
    parts.sort(key=lambda part: order.index(part[1]))
    source, target = _side(problem, box, parts, X), _side(problem, box, parts, OUT)
    source_pitch = (ceil_div(source.length + max(0, CHUNK - source.grain), CHUNK) | 1) * CHUNK
    target_pitch = _target_pitch(target, itemsize)

    dimensions, items, line = [], 1, (0, 0, 0)
    for size, axis in parts:
        runs, strides = source.steps.get(axis, 0), axes[axis].strides
        source_step = runs * source_pitch or strides[X]
        target_step = target.steps.get(axis, 0) * target_pitch or strides[OUT]
        if axis == classes:
            line = size, target_step, size * wrap
            continue
        dimensions.append(walks.Dimension(size, source_step, target_step, runs, strides[2:]))
        items *= size
    walk = walks.choose(dimensions, items, (arrays[X].dtype.itemsize, itemsize), tuning)
    units = items // walk.along.size * walk.spread
    unit_axes = []
    for size, source_step, target_step, runs, strides, walked in walk.units:
        # Another run's place, and its other operands, are looked up in the table.
        fields = (
            (0, target_step, *[0] * len(strides)) if runs else (source_step, target_step, *strides)
        )
        unit_axes.append(Axis(size, (*fields, runs, walked)))
    step = walk.along.part(1, walk.spread)
    walk_strides = step.source_step, step.target_step, *step.strides

    has_others = classes is None and len(arrays) > 2
    target_table = 8 * source.number * (len(arrays) if has_others else 1)
    source_start = round_up(target_table + 8 * target.number, 128)
    target_start = source_start + source.number * source_pitch
    shared_bytes = round_up(target_start + target.number * target_pitch, CHUNK) + CHUNK
    if shared_bytes > limits.shared_per_block:
        raise Declined("its tile does not fit in shared memory")
    if any(array.high - array.low >= 2**31 for array in arrays[2:]):
        raise Declined("an operand spans 2 GiB")

    gaps = []  # the bytes that are used of each period, from the longest
    for number in filter(box.in_run[OUT].__contains__, reversed(chain.gaps)):
        inner = axes[number - 1]
        used = inner.extent * inner.strides[OUT] if number else itemsize
        gaps.append((used, axes[number].strides[OUT]))
    threads = max(fewest_threads, threads_for(units, most_threads))
    shifted = target.grain < CHUNK or (target.number > 1 and target_pitch % CHUNK > 0)
    # Whether some sector is written only in part.
    prefetches = gcd(target.grain, *[gcd(*gap) for gap in gaps]) < SECTOR
    prefetches &= bool(gaps) or target.number > 1
    target_shift, prefetch_shift = group_shift(target.number, target.length, threads, tuning), 0
    if gaps:  # a thread stores one item at a time, and a group whole sectors
        target_shift = group_shift(
            target.number, target.length * CHUNK // itemsize, threads, tuning
        )
        target_shift = max(target_shift, (SECTOR // itemsize).bit_length() - 1)
        prefetch_shift = group_shift(
            target.number, target.length * CHUNK // SECTOR, threads, tuning
        )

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
    geometry += (
        box.windows[1].tiles <= box.windows[0].tiles,
        overlapping,
        shifted,
        prefetches,
        prefetch_shift,
        target.grain < CHUNK,
    )
    for side, shift, memory in (
        (
            source,
            group_shift(source.number, source.length, threads, tuning),
            (0, source_start, source_pitch),
        ),
        (target, target_shift, (target_table, target_start, target_pitch)),
    ):
        geometry += group(side.outside)
        geometry += divider(side.whole_count) + divider(side.first_window_count)
        geometry += side.number, side.length, shift, *memory, side.low
    for used, period in gaps or [(0, 1)]:
        inverse = ceil_div(2**32, period)
        geometry += period, inverse, min(used * inverse, 2**32) - 1
    geometry += *line, units, walk.along.size, walk.spread, *walk_strides
    geometry += axis_words(unit_axes) + axis_words(pool)
    capacity = round_up(len(pool) or 1, 8)
    geometry += [0] * ((capacity - len(pool)) * (3 + len(arrays)))

    index = index_type(max(box.windows[0].extent, box.windows[1].extent))
    resident = tuning.copy_blocks - (has_others or index.itemsize > 4)  # which take more registers
    settings = {
        "MAX_THREADS": most_threads,
        "MIN_BLOCKS": min(resident, limits.threads_per_multiprocessor // most_threads),
        "BATCH": min(tuning.batch, tuning.copy_batch_bytes // arrays[X].dtype.itemsize),
        "UNIT_RANK": len(unit_axes),
        "AXES": capacity,
        "GAPS": len(gaps),
        "GAP_LANES": min(1 << target_shift, WARP) if gaps else 1,
        "WHOLE_CACHE_LINES": source.length >= 512 or len(chain.source) == len(axes),
        "OTHERS_VARY": any(walk_strides[2:]),
        "Index": index,
    }
    return launch(SOURCE, problem, settings, geometry, blocks, threads, shared_bytes)
