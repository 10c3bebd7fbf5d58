"""Plans one_hot_tiled.cu."""

from __future__ import annotations

from ..layout import by_stride, count
from ..limits import Limits
from ..problems import OUT, MemoryFormat, OneHot, X
from .launch import Declined, Launch, divider, launch, round_up
from .tiling import SHORT_LEVEL, columns_fill_sectors, cut, sector_items, staged_levels, tiling

# Measured on an H100.
THREADS = 128
DIRECT_THREADS = 256  # for labels that cannot be staged
TILE_BYTES = 24 * 1024
BURST_BYTES = 8 * 2**20
BURST_SPREAD = 256  # the blocks that share a burst
BURST_RATIO = 4  # bursts pay if the result is this many times as large as the labels
WHOLE_WIDTH_BYTES = 4096  # up to here, a tile takes all the columns and is a single run
RUN_BYTES = 512  # the shortest run otherwise
DEEP_RATIO, DEEP_LEVEL = 32, 8192  # past this ratio, long runs count for more than staged labels


def _bursts(problem: OneHot, blocks: int, wanted: bool) -> list[int]:
    """Bursts of labels run ahead of the blocks, which needs both in one order and without gaps."""
    labels, kept = problem.arrays[X], problem.kept
    span = labels.high - labels.low
    if not (
        wanted
        and span == count(kept) * labels.dtype.itemsize
        and by_stride(kept, X) == list(kept)
        and min([axis.strides[X] for axis in kept], default=0) > 0
    ):
        return [*divider(1), 0, 0]
    served = min(max(BURST_SPREAD, BURST_BYTES * blocks // span), 2**30)
    return [*divider(served), BURST_SPREAD, round_up(span * served // blocks, 128)]


def tiled(problem: OneHot, limits: Limits) -> list[Launch]:
    memory_format = problem.key[2]
    if memory_format == MemoryFormat.STRIDED:
        raise Declined("the result has no axis without gaps")
    labels, out = problem.arrays[:2]
    size = out.dtype.itemsize
    ratio = problem.classes.extent * size // labels.dtype.itemsize
    shortest = DEEP_LEVEL if ratio >= DEEP_RATIO else SHORT_LEVEL
    rows = memory_format == MemoryFormat.ROWS
    levels = staged_levels(problem.kept, (problem.classes,), OUT, rows, shortest)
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
    geometry += _bursts(problem, tiles.blocks, X in tiles.staged and ratio >= BURST_RATIO)
    settings = tiles.settings | {"MAX_THREADS": threads}
    return [
        launch(
            "one_hot_tiled", problem, settings, geometry, tiles.blocks, threads, tiles.starts[-1]
        )
    ]
