"""Plans one_hot_tiled.cu."""

from __future__ import annotations

from ..layout import by_stride, count
from ..limits import Limits
from ..problems import OUT, MemoryFormat, OneHot, X
from .launch import Declined, Launch, divider, launch, round_up
from .tiling import columns_fill_sectors, cut, sector_items, staged_levels, tiling

# Measured on an H100.
THREADS = 128
TILE_BYTES = 24 * 1024
BURST_BYTES = 2**21
BURST_SPREAD = 8
AHEAD = 1
STREAMING = True
BURST_RATIO = 12  # bursts pay if the result is this many times as large as the labels
DIRECT_THREADS = 256
WHOLE_WIDTH_BYTES = 4096  # up to here, a tile takes all the columns and is a single run
RUN_BYTES = 512  # the shortest run otherwise


def tiled(problem: OneHot, limits: Limits) -> list[Launch]:
    memory_format = problem.key[2]
    if memory_format == MemoryFormat.STRIDED:
        raise Declined("the result has no axis without gaps")
    labels, out = problem.arrays[:2]
    size = out.dtype.itemsize
    levels = staged_levels(
        problem.kept, (problem.classes,), OUT, memory_format == MemoryFormat.ROWS
    )
    inner, classes = count(levels.columns), problem.classes.extent
    line_bytes = classes * size + labels.dtype.itemsize

    width = max(TILE_BYTES // line_bytes, RUN_BYTES // size)
    if inner * size <= WHOLE_WIDTH_BYTES and inner * labels.dtype.itemsize <= TILE_BYTES:
        width = max(width, inner)
    overlap = 0 if columns_fill_sectors(out, OUT, levels) else sector_items(out)
    columns = cut(inner, width, sector_items(out), overlap)
    items = cut(
        classes, TILE_BYTES * 5 // 4 // (columns.size * size), 1 if inner > 1 else sector_items(out)
    )
    dense = inner == 1 or problem.classes.strides[OUT] == columns.size * size
    fitting = TILE_BYTES // (columns.size * line_bytes) if dense else 1
    slabs = cut(count(levels.slabs), max(fitting, 1), 32 if fitting > 128 else 1)

    tiles = tiling(problem, levels, [columns, items, slabs], [X, OUT], THREADS)
    threads = THREADS if X in tiles.staged else DIRECT_THREADS
    if threads != THREADS:
        tiles = tiling(problem, levels, [columns, items, slabs], [OUT], threads)
    if OUT not in tiles.staged or tiles.starts[-1] > limits.shared_per_block:
        raise Declined("the result's tile cannot be kept in shared memory")
    geometry = [*tiles.geometry, classes * problem.wrap, *tiles.starts[OUT:]]
    # Bursts of labels run ahead of the blocks, which needs both in one order and without gaps.
    span, burst_blocks, burst_bytes = labels.high - labels.low, tiles.blocks, 0
    if (
        X in tiles.staged
        and classes * size >= BURST_RATIO * labels.dtype.itemsize
        and span == count(problem.kept) * labels.dtype.itemsize
        and by_stride(problem.kept, X) == list(problem.kept)
        and min([axis.strides[X] for axis in problem.kept], default=0) > 0
    ):
        burst_blocks = max(BURST_SPREAD, BURST_BYTES * tiles.blocks // span)
        burst_bytes = round_up(span * burst_blocks // tiles.blocks, 128)
    geometry += *divider(min(burst_blocks, 2**30)), burst_bytes, AHEAD
    settings = tiles.settings | {
        "MAX_THREADS": threads,
        "BURST_SPREAD": BURST_SPREAD,
        "STREAMING": STREAMING,
    }
    return [
        launch(
            "one_hot_tiled", problem, settings, geometry, tiles.blocks, threads, tiles.starts[-1]
        )
    ]
