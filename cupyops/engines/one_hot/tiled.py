"""Plans one_hot_tiled.cu."""

from __future__ import annotations

from ...core.layout import by_stride, count
from ...core.problems import OUT, MemoryFormat, OneHot, X
from ..launch import Declined, Launch, Source, divider, launch, require_alignment, round_up
from ..tiling import columns_fill_sectors, cut, sector_items, staged_levels, tiling
from ..tuning import Tuning

SOURCE = Source("one_hot/one_hot_tiled.cu")


def _bursts(problem: OneHot, tuning: Tuning, blocks: int, wanted: bool) -> list[int]:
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
    served = min(max(tuning.burst_blocks, tuning.burst * blocks // span), 2**30)
    return [*divider(served), tuning.burst_blocks, round_up(span * served // blocks, 128)]


def tiled(problem: OneHot, tuning: Tuning) -> list[Launch]:
    require_alignment(problem)
    memory_format = problem.key[1]
    if memory_format == MemoryFormat.STRIDED:
        raise Declined("the result has no axis without gaps")
    labels, out = problem.arrays[:2]
    size = out.dtype.itemsize
    ratio = problem.classes.extent * size // labels.dtype.itemsize
    rows = memory_format == MemoryFormat.ROWS
    levels = staged_levels(problem.kept, (problem.classes,), OUT, rows, tuning)
    inner, classes = count(levels.columns), problem.classes.extent
    line_bytes = classes * size + labels.dtype.itemsize

    width = max(tuning.hot_tile // line_bytes, tuning.hot_run // size)
    if inner * size <= tuning.whole_hot_width and inner * labels.dtype.itemsize <= tuning.hot_tile:
        width = max(width, inner)
    overlap = 0 if columns_fill_sectors(out, OUT, levels) else sector_items(out)
    columns = cut(inner, width, sector_items(out), overlap)
    items = cut(
        classes,
        tuning.hot_tile * 5 // 4 // (columns.size * size),
        1 if inner > 1 else sector_items(out),
    )
    dense = inner == 1 or problem.classes.strides[OUT] == columns.size * size
    fitting = tuning.hot_tile // (columns.size * line_bytes) if dense else 1
    slabs = cut(count(levels.slabs), max(fitting, 1), 32 if fitting > 128 else 1)

    tiles = tiling(problem, tuning, levels, [columns, items, slabs], [X, OUT], tuning.hot_threads)
    threads = tuning.hot_threads if X in tiles.staged else 2 * tuning.hot_threads
    if threads != tuning.hot_threads:
        tiles = tiling(problem, tuning, levels, [columns, items, slabs], [OUT], threads)
    if OUT not in tiles.staged or tiles.starts[-1] > tuning.limits.shared_per_block:
        raise Declined("the result's tile cannot be kept in shared memory")
    geometry = [*tiles.geometry, classes * problem.wrap, *tiles.starts[OUT:]]
    geometry += _bursts(
        problem, tuning, tiles.blocks, X in tiles.staged and ratio >= tuning.burst_ratio
    )
    settings = tiles.settings | {"MAX_THREADS": threads}
    return [launch(SOURCE, problem, settings, geometry, tiles.blocks, threads, tiles.starts[-1])]
