"""Plans softmax.cu: chooses the tile and the team for each kind of layout."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps

from ..layout import CHUNK, SECTOR, count, linear_prefix, whole_array
from ..limits import LARGE_CLUSTER, PORTABLE_CLUSTER, Limits
from ..problems import MemoryFormat, Reduction, X, reduction
from .launch import WARP, Declined, Launch, ceil_div, ceil_power_of_two, floor_power_of_two
from .softmax_columns import breadth, cheapest_columns, fold_lanes, narrowed, shared_columns
from .softmax_launch import (
    BATCH,
    MOST_ROUNDS,
    THREADS,
    Design,
    item_bytes,
    most_resident,
    reduce_launch,
    stageable,
    state_bytes,
    with_array,
)
from .softmax_parts import MOST_ITEMS_PER_LANE, in_parts
from .tiling import (
    ITEM,
    LONGEST_FOLD,
    Cut,
    Levels,
    cut,
    sector_items,
    staged_levels,
)

# Measured on an H100.
TILE_BYTES = 32 * 1024  # of a tile whose size is free
CLUSTERED_ROW_BYTES = 74 * 1024
CROWDED = 3.05  # if fewer blocks fit on a multiprocessor, they get more threads
ROW_BYTES = 110 * 1024  # a longer row goes to a cluster
WHOLE_WIDTH_BYTES = 2048  # up to here, a streamed tile takes all the columns
SHORT_ROW_BYTES = 36 * 1024
STREAM_BYTES, DOUBLE_STREAM_BYTES = 32 * 1024, 48 * 1024  # the second for float64 columns
SPREAD_BYTES = 8 * 1024  # the least that a block takes of a row when there are few rows
STREAM_WIDTH_BYTES = 256
WRITTEN_PIECES_BYTES = 512  # narrower slabs, side by side, are stored in too many partial sectors
DIRECT_RUN_BYTES = 64  # up to here, columns of wide items with gaps stream best unstaged
CACHED_TILE_BYTES = 32 * 1024  # up to here, a second pass over global memory hits the caches
LONG_STRAND_BYTES = 2048
MOST_STRANDS = 8192  # a single block merges those of a line
FEW_THREADS = 128
TINY_TILE_BYTES = 2048
MOST_RESIDENT_LANES = 128
LARGE_STATE_BYTES, LARGE_STATE_LANE_BYTES = 16, 288
WRITING_LANE_ITEMS, LEAST_STORE_BYTES = 6, 8  # for rows that are written without staging
DIRECT_ROUNDS, ROUNDS_LINES = 4, 2**22
DIRECT_ROW_BYTES = range(SECTOR, 257, SECTOR)  # a few lanes read such a row well without staging

Planner = Callable[[Reduction, Limits], list[Launch]]


def _with_total(planner: Planner) -> Planner:
    """Has each block leave a sum, and adds the launches that total those, if a total is wanted."""

    @wraps(planner)
    def plan(problem: Reduction, limits: Limits) -> list[Launch]:
        if problem.total is None:
            return planner(problem, limits)
        unsized = whole_array("sums", (), problem.real)
        launches = planner(with_array(problem, "SUMS", unsized, [0] * len(problem.kept)), limits)
        (sums,) = [
            each.arrays[each.variant.roles.index("SUMS")]
            for each in launches
            if "SUMS" in each.variant.roles
        ]
        divisor = dict(zip(problem.roles, problem.arrays, strict=True)).get("DIVISOR")
        cast = {"X": sums, "DIVISOR": divisor, "RESULT": problem.total}
        return launches + strided(reduction("Total", problem.real, cast, [0]), limits)

    return plan


def _levels(problem: Reduction, *formats: MemoryFormat) -> Levels:
    memory_format = problem.key[2]
    if memory_format not in formats:
        raise Declined(f"the memory format is {memory_format.value}")
    return staged_levels(problem.kept, problem.reduced, X, memory_format == MemoryFormat.ROWS)


def _share_of_line(length: int, cluster: int, multiple: int) -> Cut:
    size = min(length, ceil_div(length, cluster * multiple) * multiple)
    return Cut(length, size, size, cluster)


def _refuse_tiny_tiles(design: Design, problem: Reduction) -> None:
    across, items, slabs = design.cuts
    tiles = across.tiles * items.tiles * slabs.tiles * count(design.levels.batch)
    tile_items = across.size * items.size * slabs.size
    if tiles > 1024 and tile_items * item_bytes(problem) < TINY_TILE_BYTES:
        raise Declined("the input is made of too many small pieces")


def _refuse_direct_rows(problem: Reduction) -> None:
    itemsize = problem.arrays[X].dtype.itemsize
    if (
        count(problem.reduced) * itemsize in DIRECT_ROW_BYTES
        and itemsize >= 4
        and count(problem.kept) > 1024
        and problem.key[2] == MemoryFormat.ROWS
        and stageable(problem) == [X]
    ):
        raise Declined("rows of a few whole sectors that are only read need no staging")


def _needs_many_registers(problem: Reduction) -> bool:
    return problem.real.itemsize == 8 or "WHERE" in problem.roles or "BIAS" in problem.roles


def _row_team(problem: Reduction, limits: Limits) -> tuple[int, int]:
    """The lanes that share a row, and the threads of a block, if rows are short."""
    length = count(problem.reduced)
    lanes = ceil_power_of_two(ceil_div(length, most_resident(problem)))
    if length % 16 == 0 and problem.arrays[X].dtype.itemsize == 2:
        lanes = max(lanes, 2)  # single lanes would meet four to a bank
    if lanes > MOST_RESIDENT_LANES:
        return lanes, THREADS
    busy = count(problem.kept) * lanes >= 4 * FEW_THREADS * limits.multiprocessors
    if busy and lanes >= 8 and state_bytes(problem) >= LARGE_STATE_BYTES:
        # Merging large states costs more than reading items twice, so fewer lanes take more.
        enough = ceil_power_of_two(ceil_div(length * item_bytes(problem), LARGE_STATE_LANE_BYTES))
        return min(lanes, max(lanes // 4, enough)), FEW_THREADS
    # Of small blocks more fit on a multiprocessor, so their phases overlap better.
    return lanes, FEW_THREADS if _needs_many_registers(problem) and length > 4 else THREADS


@_with_total
def rows(problem: Reduction, limits: Limits) -> list[Launch]:
    """Lines along the fastest axis: many to a block, or one to a block or a cluster."""
    levels = _levels(problem, MemoryFormat.ROWS)
    length, lines = count(levels.items), count(problem.kept)
    row_bytes = length * item_bytes(problem)
    # With few rows, latency counts: spread them over more blocks.
    idle = limits.multiprocessors // lines
    spread = min(idle + 1, row_bytes // SPREAD_BYTES)
    blocks = max(ceil_div(row_bytes, ROW_BYTES), spread)
    if blocks > 1:
        blocks = max(blocks, ceil_div(row_bytes, CLUSTERED_ROW_BYTES))
    cluster = min(ceil_power_of_two(blocks), limits.largest_cluster)
    if row_bytes > LARGE_CLUSTER * ROW_BYTES:
        cluster = min(cluster, PORTABLE_CLUSTER)  # a large one pays only by sharing multiprocessors
    shares_operand = levels.slabs and item_bytes(problem, levels.slabs[0]) < item_bytes(problem)
    long = row_bytes > 2 * STREAM_BYTES or (shares_operand and row_bytes > 2 * SPREAD_BYTES)
    if long and not idle and "OUT" not in problem.roles:
        raise Declined("rows that are only read need not stay on chip")
    _refuse_direct_rows(problem)
    items = _share_of_line(length, cluster, WARP)
    crowded = CROWDED * row_bytes > cluster * limits.shared_per_multiprocessor
    lanes, threads = _row_team(problem, limits)
    teams, rounds = max(1, threads // lanes), 1
    if cluster > 1 or lanes > MOST_RESIDENT_LANES:
        lanes, teams = THREADS // 2 if row_bytes < SHORT_ROW_BYTES else THREADS, 1
        lanes *= 2 if crowded or (idle and cluster > 1) else 1
    elif levels.slabs:
        round_bytes = teams * length * item_bytes(problem, levels.slabs[0])
        rounds = max(
            1, min(TILE_BYTES // round_bytes, lines // (4 * teams * limits.multiprocessors))
        )
    slabs = cut(count(levels.slabs), teams * min(rounds, MOST_ROUNDS), teams)
    design = Design(levels, [cut(1, 1), items, slabs], lanes, True, cluster, threads=threads)
    _refuse_tiny_tiles(design, problem)
    return [reduce_launch(problem, limits, design)]


def _column_levels(problem: Reduction) -> Levels:
    """Also for a line of two axes, if the columns lie between them without gaps."""
    if len(problem.reduced) == 2 and problem.kept and problem.key[2] == MemoryFormat.STRIDED:
        (fold, strides), itemsize = problem.reduced[0], problem.arrays[X].dtype.itemsize
        inside = strides[X], problem.kept[0].strides[X]
        longest = LONGEST_FOLD if "OUT" in problem.roles else LONG_STRAND_BYTES // itemsize
        if fold <= longest and inside == (itemsize, fold * itemsize):
            return staged_levels(problem.kept, problem.reduced, X, rows=False)
    return _levels(problem, MemoryFormat.COLUMNS)


def _column_design(
    problem: Reduction, levels: Levels, columns: Cut, items: Cut, slabs: int, threads: int
) -> Design:
    slab_cut = cut(count(levels.slabs), slabs)
    lines = columns.size * slab_cut.size
    # Of a float64 block past THREADS, a multiprocessor has registers for only one.
    most = 2 * THREADS * 4 // problem.real.itemsize
    # Large states are costly to merge, but a narrow tile that streams merges seldom.
    streams = items.tiles > LARGE_CLUSTER and lines < WARP
    lane_items = 32 if state_bytes(problem) >= LARGE_STATE_BYTES and not streams else 16
    lanes = max(1, min(round(threads / lines), most // lines, ceil_div(items.size, lane_items)))
    lanes = max(lanes, min(fold_lanes(problem, levels), most // lines))
    if lanes >= levels.fold:  # a lane then keeps its place in the fold
        lanes -= lanes % levels.fold
    return Design(levels, [columns, items, slab_cut], lanes, True)


@_with_total
def columns(problem: Reduction, limits: Limits) -> list[Launch]:
    """Lines across a strided axis: a tile of their whole height, in a block or a cluster."""
    levels = _column_levels(problem)
    length, inner = count(levels.items), count(levels.columns)
    wide = breadth(problem, levels)
    slab_bytes = length * inner * wide.gapped_bytes
    if wide.dense and wide.slabs == 1 and slab_bytes <= TILE_BYTES:
        across, cluster, threads = cut(inner, inner), 1, THREADS
        slabs = TILE_BYTES * 3 // 4 // slab_bytes or 1
    else:
        across, slabs, cluster, threads = cheapest_columns(problem, levels, limits, wide)
    across, slabs = narrowed(problem, levels, across, slabs)
    items = _share_of_line(length, cluster, levels.fold)
    design = _column_design(problem, levels, across, items, slabs, threads)
    _refuse_tiny_tiles(design, problem)
    return [reduce_launch(problem, limits, design._replace(cluster=cluster))]


def _streaming_design(problem: Reduction, levels: Levels, overlap: int = 0) -> Design:
    """Tiles that take only a piece of each line."""
    length, size = count(levels.items), item_bytes(problem)
    if not levels.columns:
        lanes = min(THREADS, ceil_power_of_two(length * size * THREADS // STREAM_BYTES))
        if levels.slabs and levels.slabs[0].extent >= 64:
            shared_by_rows = size - item_bytes(problem, levels.slabs[0])
            if shared_by_rows:
                lanes, size = min(lanes, WARP), size - shared_by_rows
        items = cut(length, STREAM_BYTES * lanes // (size * THREADS), BATCH * lanes)
        slabs = cut(count(levels.slabs), THREADS // lanes)
        return Design(levels, [cut(1, 1), items, slabs], lanes, True)
    wide = breadth(problem, levels, WRITTEN_PIECES_BYTES if "OUT" in problem.roles else 0)
    piece = count(levels.columns)
    size = wide.gapped_bytes if wide.dense or wide.slabs > 1 else wide.item_bytes
    inner = piece * wide.slabs
    multiple, itemsize = sector_items(problem.arrays[X]), problem.arrays[X].dtype.itemsize
    if itemsize >= 4 and inner * itemsize <= DIRECT_RUN_BYTES and not wide.dense:
        raise Declined("short runs of wide items need no staging")
    threads, tile_bytes = THREADS, TILE_BYTES
    if "OUT" in problem.roles:
        whole = inner * size <= WHOLE_WIDTH_BYTES and wide.dense
        across = cut(inner, inner if whole else THREADS, multiple, overlap)
    else:
        # Where states would outgrow the scratch memory, more lanes to a column make fewer parts.
        many_lanes = state_bytes(problem) > 6 * itemsize or length < 8 * MOST_ITEMS_PER_LANE
        widest = min(STREAM_WIDTH_BYTES // itemsize, THREADS // 2)
        narrow = 2 * WARP if many_lanes else max(2 * WARP, widest)
        across = cut(inner, narrow if inner > THREADS // 2 else inner, multiple, overlap)
        # Where fewer blocks fit, each must load more at a time.
        if across.size > narrow and (many_lanes or not _needs_many_registers(problem)):
            threads, tile_bytes = 2 * THREADS, 2 * STREAM_BYTES
        else:
            tile_bytes = DOUBLE_STREAM_BYTES if problem.real.itemsize == 8 else STREAM_BYTES
    pieces = max(1, across.size // piece)
    if wide.slabs > 1:
        across = cut(piece, across.size, multiple, overlap)
    items = cut(length, tile_bytes // (across.size * pieces * size))
    return _column_design(problem, levels, across, items, pieces, threads)


def _strand_axis(problem: Reduction) -> int | None:
    """Which reduced axis to stream along, if they have no single stride together."""
    reduced, itemsize = problem.reduced, problem.arrays[X].dtype.itemsize
    if linear_prefix(reduced, X) == len(reduced):
        return None
    if problem.numbered:
        raise Declined("its items must be numbered along several axes")
    extent, strides = reduced[0]
    fills_warp = abs(strides[X]) == itemsize and extent * itemsize >= 2 * SECTOR
    side_by_side = 1 if fills_warp else min(count(problem.kept), WARP)
    long_rows = abs(strides[X]) == itemsize and extent * itemsize >= LONG_STRAND_BYTES
    cached = count(reduced) * side_by_side * itemsize <= CACHED_TILE_BYTES
    if cached and ("OUT" in problem.roles or not long_rows):
        raise Declined("its lines are short enough to stay in the caches")
    if long_rows and count(reduced[1:]) <= MOST_STRANDS:
        return 0
    return max(range(len(reduced)), key=lambda number: reduced[number].extent)


@_with_total
def split(problem: Reduction, limits: Limits) -> list[Launch]:
    """Lines of any length, streamed through shared memory; twice, if a full result is written."""

    def design(phase_problem: Reduction) -> Design:
        levels = _levels(phase_problem, MemoryFormat.ROWS, MemoryFormat.COLUMNS)
        overlap = (
            shared_columns(phase_problem, levels) if levels.columns and not problem.in_place else 0
        )
        streaming = _streaming_design(phase_problem, levels, overlap)
        _refuse_tiny_tiles(streaming, phase_problem)
        return streaming

    _refuse_direct_rows(problem)
    return in_parts(problem, limits, design, _strand_axis(problem))


def _lanes_to_write(problem: Reduction) -> int:
    """For rows. Fewer lanes would store to each sector in many small pieces."""
    length, itemsize = count(problem.reduced), problem.arrays[X].dtype.itemsize
    if (
        "OUT" not in problem.roles
        or problem.key[2] != MemoryFormat.ROWS
        or length * itemsize < CHUNK
    ):
        return 0
    lanes = ceil_power_of_two(ceil_div(length, WRITING_LANE_ITEMS))
    return min(max(lanes, LEAST_STORE_BYTES // itemsize), SECTOR // itemsize)


def _direct_design(problem: Reduction, items_per_lane: int) -> Design:
    # Columns are the kept axes inside the first reduced axis that spans a few sectors.
    wide = [abs(s[X]) for extent, s in problem.reduced if extent * abs(s[X]) >= 64]
    writing = _lanes_to_write(problem)
    inside = 0 if writing else min(wide, default=1 << 63)
    inner = len([axis for axis in problem.kept if 0 < abs(axis.strides[X]) < inside])
    levels = Levels(problem.kept[:inner], problem.reduced, problem.kept[inner:])
    length = count(levels.items)
    lanes = min(floor_power_of_two(length // 8), THREADS // min(count(levels.columns), WARP))
    lanes = max(lanes, writing)
    # Short lines take several rounds of a block, which shares out the cost of finding its tile.
    busy = lanes == 1 and count(problem.kept) >= ROUNDS_LINES
    lines = THREADS * (DIRECT_ROUNDS if busy else 1) // lanes
    across = cut(count(levels.columns), lines)
    slabs = cut(count(levels.slabs), lines // across.size)
    return Design(levels, [across, cut(length, items_per_lane * lanes), slabs], lanes, False)


@_with_total
def strided(problem: Reduction, limits: Limits) -> list[Launch]:
    """Any layout, read where it lies; the second pass relies on the caches."""
    few_lines = count(problem.kept) < limits.multiprocessors
    design = _direct_design(problem, MOST_ITEMS_PER_LANE // (4 if few_lines else 1))
    if design.cuts[ITEM].tiles == 1:
        return [reduce_launch(problem, limits, design)]
    return in_parts(problem, limits, lambda phase_problem: _direct_design(phase_problem, 32))
