"""Describes the tiles of tiling.cuh, and lays staged arrays out in shared memory."""

from __future__ import annotations

from math import gcd
from typing import Any, NamedTuple

from ..layout import CHUNK, SECTOR, Array, Axes, Axis, count, linear_prefix
from ..problems import OUT, X
from .launch import axis_words, ceil_div, divider, index_type, round_up

COLUMN, ITEM, SLAB = range(3)
DIRECT, RUN_PER_ITEM, RUN_PER_SLAB, ONE_RUN = range(4)


class Levels(NamedTuple):
    columns: Axes
    items: Axes
    slabs: Axes
    batch: Axes = ()


def staged_levels(kept: Axes, items: Axes, leader: int, rows: bool) -> Levels:
    """Groups the kept axes so that the array `leader` has a single stride on each level."""
    columns = 0 if rows else linear_prefix(kept, leader)
    slabs = columns + linear_prefix(kept[columns:], leader)
    return Levels(kept[:columns], items, kept[columns:slabs], kept[slabs:])


class Cut(NamedTuple):
    extent: int
    size: int
    step: int
    tiles: int


def cut(extent: int, most: int, multiple: int = 1, overlap: int = 0) -> Cut:
    """Equal tiles of about `most` at the most, whose step is a multiple of `multiple`."""
    if extent <= most:
        return Cut(extent, max(extent, 1), max(extent, 1), 1)
    tiles = ceil_div(extent - overlap, max(most - overlap, 1))
    step = round_up(ceil_div(extent - overlap, tiles), multiple)
    if step + overlap >= extent:
        return Cut(extent, extent, extent, 1)
    return Cut(extent, step + overlap, step, ceil_div(extent - overlap, step))


def sector_items(array: Array) -> int:
    return SECTOR // array.dtype.itemsize


def columns_fill_sectors(array: Array, position: int, levels: Levels) -> bool:
    """Whether each run of all the columns starts and ends on a sector's edge."""
    outer = [axis.strides[position] for level in levels[ITEM:] for axis in level]
    return gcd(array.phase, count(levels.columns) * array.dtype.itemsize, *outer) % SECTOR == 0


class Stage(NamedTuple):
    placement: int = DIRECT
    pitches: tuple[int, ...] = (0, 0, 0)
    below: int = 0  # bytes before and from the first item
    above: int = 0
    slots: int = 1
    ragged: bool = False


def _stage(array: Array, position: int, levels: Levels, cuts: list[Cut], padded: bool) -> Stage:
    writes = position == OUT
    span, below, pitches, placement = array.dtype.itemsize, 0, [0, 0, 0], ONE_RUN
    aligning = [axis.strides[position] for axis in levels.batch]
    for level, (extent, size, step, tiles) in enumerate(cuts):
        if extent == 1:
            continue
        axes = levels[level]
        if linear_prefix(axes, position) < len(axes):
            return Stage()
        stride = axes[0].strides[position]
        # Loading a small gap between slabs costs less than a run for each.
        slack = min(span // 2, SECTOR) if level == SLAB else 0
        joins = stride == span if writes else abs(stride) <= span + slack
        if size == 1:
            aligning.append(stride)
        elif placement == ONE_RUN and joins and not (padded and level == SLAB):
            pitches[level] = stride
            span += (size - 1) * abs(stride)
            below += (size - 1) * max(-stride, 0)
            if tiles > 1:
                aligning += step * stride, size * stride, extent * stride
        elif placement != ONE_RUN or span == array.dtype.itemsize:
            return Stage()
        else:
            placement, run_stride = level, stride
            aligning.append(stride)
    grain = gcd(SECTOR, array.phase - below, span, *aligning)
    above = span - below
    if placement != ONE_RUN:
        # The chunks that cover neighbouring runs must not meet.
        least = span + (CHUNK - 1 if grain < CHUNK or padded else 0)
        pitches[placement] = least + (run_stride - least) % CHUNK
        above += (cuts[placement].size - 1) * pitches[placement]
    if writes:
        slots = ceil_div(span + SECTOR - grain, SECTOR) * 2
    else:
        slots = ceil_div(span + max(0, CHUNK - grain), CHUNK)
    return Stage(placement, tuple(pitches), below, above, slots, grain < CHUNK)


def _has_same_runs(first: Stage, second: Stage) -> bool:
    inside = first.placement
    return inside == second.placement and first.pitches[:inside] == second.pitches[:inside]


class Tiling(NamedTuple):
    settings: dict[str, Any]
    geometry: list[int]
    blocks: int
    placements: list[int]
    starts: list[int]  # of each staged array's shared memory, then the end of all


def tiling(
    arrays: tuple[Array, ...],
    levels: Levels,
    cuts: list[Cut],
    staged: list[int],
    padded: bool = False,
    may_replace_x: bool = False,
) -> Tiling:
    """Stages those of the arrays at the positions `staged` whose strides allow it."""
    stages = [
        _stage(arrays[position], position, levels, cuts, padded) if position in staged else Stage()
        for position in range(max(staged, default=0) + 1)
    ]
    replaces = (
        may_replace_x
        and OUT in staged
        and stages[X].placement != DIRECT
        and arrays[X].dtype.itemsize == arrays[OUT].dtype.itemsize
        and _has_same_runs(stages[X], stages[OUT])
    )
    if replaces:
        stages[OUT] = stages[OUT]._replace(pitches=stages[X].pitches)

    geometry: list[int] = []
    blocks = count(levels.batch)
    for extent, size, step, tiles in cuts:
        geometry += extent, step, size, *divider(tiles)
        blocks *= tiles
    geometry += divider(cuts[COLUMN].size)
    unit = (Axis(1, (0,) * len(arrays)),)
    for level in levels:
        geometry += axis_words(level or unit)
    starts = [0]
    for position, stage in enumerate(stages):
        start = end = starts[-1]
        if stage.placement != DIRECT and not (replaces and position == OUT):
            start += round_up(stage.below, CHUNK)
            end = start + round_up(stage.above, CHUNK) + 2 * CHUNK
        geometry += start, *stage.pitches, *divider(stage.slots), stage.ragged
        starts.append(end)

    scalars = same = dense = 0
    along_line = zip(*[axis.strides for axis in levels.items], strict=True)
    for position, (array, strides) in enumerate(zip(arrays, along_line, strict=True)):
        scalars |= (not array.shape or not any(array.strides)) << position
        same |= (not any(strides)) << position
        if position < len(stages) and stages[position].placement != DIRECT:
            dense |= (stages[position].pitches[ITEM] == array.dtype.itemsize) << position
        elif strides[0] == array.dtype.itemsize:
            dense |= (linear_prefix(levels.items, position) == len(strides)) << position
    placements = [stage.placement for stage in stages]
    settings = {
        "ROWS": not levels.columns,
        "COLUMN_RANK": len(levels.columns) or 1,
        "ITEM_RANK": len(levels.items),
        "SLAB_RANK": len(levels.slabs) or 1,
        "BATCH_RANK": len(levels.batch) or 1,
        "STAGES": len(stages),
        "PLACEMENTS": sum([placement << 2 * n for n, placement in enumerate(placements)]),
        "OUT_REPLACES_X": replaces,
        "SCALARS": scalars,
        "SAME_ALONG_LINE": same,
        "DENSE_ALONG_LINE": dense,
        "Index": index_type(max([one.extent for one in cuts])),
    }
    return Tiling(settings, geometry, blocks, placements, starts)
