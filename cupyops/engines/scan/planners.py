"""Plans scan.cu."""

from __future__ import annotations

from math import isqrt

from ...core.dtypes import RAW_ITEMS
from ...core.layout import CHUNK, SECTOR, count, whole_array
from ...core.problems import OUT, Scan, X
from ..launch import WARP, Declined, Launch, Source, ceil_div, divider, index_type, launch, round_up
from ..lines import levels_in_place, levels_to_stage, zeros
from ..reduce.columns import shared_columns
from ..reduce.design import item_bytes, with_array
from ..tiling import (
    STAGE_WORDS,
    Levels,
    Tiling,
    cut,
    sector_items,
    tile_words,
    tiling,
    unstaged_settings,
)
from ..tuning import Tuning

SOURCE = Source("scan/scan.cu", ("STATES",))
THREADS, BATCH = 256, 4
LOOK_BACK = 8  # the most states of earlier tiles that a thread adds up
UNSTAGED_SEGMENT = 16  # items
STATE_SHARE = 20  # a tile has so many times the bytes of the states that it passes on


def _width(problem: Scan, levels: Levels, tuning: Tuning, tile_items: int) -> int:
    """Narrow tiles have larger teams, and so larger groups, each of which waits for the last."""
    inner, length = count(levels.columns), count(levels.items)
    multiple = sector_items(problem.arrays[X])
    itemsize = problem.arrays[OUT].dtype.itemsize
    widest = tile_items * itemsize // (STATE_SHARE * 2 * problem.formula.state_bytes)
    widest = min(widest, tuning.stream_width // itemsize, isqrt(2 * LOOK_BACK * inner))
    whole = tile_items // length  # the width at which a tile takes whole lines
    if whole >= min(inner, widest, 4 * SECTOR // itemsize):
        return whole // multiple * multiple or whole
    return max(widest // multiple, 1) * multiple


def _plan(problem: Scan, tuning: Tuning, levels: Levels, staged: bool) -> list[Launch]:
    inner, length = count(levels.columns), count(levels.items)
    tile_items = tuning.tile // item_bytes(problem) if staged else THREADS * UNSTAGED_SEGMENT
    overlap = (
        shared_columns(problem, levels) if staged and inner > 1 and not problem.in_place else 0
    )
    width = max(_width(problem, levels, tuning, tile_items), 2 * overlap)
    across = cut(inner, width, sector_items(problem.arrays[X]) if staged else 1, overlap)
    chained = length * across.size > tile_items * 5 // 4
    if chained and across.size > THREADS:
        across = cut(inner, THREADS // 2, 1, overlap)
    items = cut(length, max(tile_items // across.size, 1) if chained else length, SECTOR)
    team = max(1, min(THREADS // across.size, ceil_div(items.size * THREADS, tile_items)))
    segment = ceil_div(items.size, team) | 1  # so that members lie on different banks
    team = ceil_div(items.size, segment)
    alone = team == 1 and not chained
    room = tile_items // (items.size * across.size) if alone else THREADS // (team * across.size)
    slabs = cut(count(levels.slabs), max(1, room))
    cuts, lines = [across, items, slabs], across.size * slabs.size
    threads = min(THREADS, round_up(lines * team, WARP))

    if chained:
        unsized = whole_array("states", (2,), RAW_ITEMS[CHUNK])
        problem = with_array(problem, "STATES", unsized, [0] * len(problem.kept))
        levels = levels_to_stage(problem, tuning) if staged else levels_in_place(problem)
    if staged:
        padded = inner == 1 and team < WARP and length * item_bytes(problem) % (2 * SECTOR) == 0
        tiles = tiling(problem, tuning, levels, cuts, [X, OUT], threads, padded)
        if X not in tiles.staged:
            raise Declined("the input's tile has too many gaps to keep in shared memory")
    else:
        settings = unstaged_settings(problem, levels)
        settings["Index"] = index_type(max(count(problem.kept), length))
        blocks = across.tiles * items.tiles * slabs.tiles
        tiles = Tiling(settings, tile_words(levels, cuts) + [0] * STAGE_WORDS, blocks, [], [0], 1)

    launches, state = [], problem.formula.state_bytes
    if chained:
        states, clear = zeros("states", CHUNK + tiles.blocks * lines * 2 * state)
        problem, launches = problem._replace(arrays=(*problem.arrays[:-1], states)), [clear]
    geometry = [*tiles.geometry, *divider(team), *divider(team * LOOK_BACK)]
    geometry += round_up(lines * team, threads), segment, tiles.starts[-1]
    geometry += lines, across.tiles * tiles.interleaved
    shared_bytes = tiles.starts[-1] + 2 * threads * state
    if shared_bytes > tuning.limits.shared_per_block:
        raise Declined("its tile does not fit in shared memory")
    settings = tiles.settings | {"THREADS": THREADS, "BATCH": BATCH}
    return [
        *launches,
        launch(SOURCE, problem, settings, geometry, tiles.blocks, threads, shared_bytes),
    ]


def is_small(problem: Scan, tuning: Tuning) -> bool:
    return count(problem.kept) * count(problem.reduced) <= tuning.small_items


def tiled(problem: Scan, tuning: Tuning) -> list[Launch]:
    """Rows or columns, through shared memory."""
    return _plan(problem, tuning, levels_to_stage(problem, tuning), staged=True)


def strided(problem: Scan, tuning: Tuning) -> list[Launch]:
    """Any layout, read where it lies; the second pass relies on the caches."""
    return _plan(problem, tuning, levels_in_place(problem), staged=False)
