"""Plans reduce.cu: chooses the tile and the team for each kind of layout."""

from __future__ import annotations

from ...core.layout import CHUNK, SECTOR, by_stride, count, linear_prefix
from ...core.limits import LARGE_CLUSTER, PORTABLE_CLUSTER
from ...core.problems import OUT, MemoryFormat, Reduction, X
from ..launch import WARP, Declined, Launch, ceil_div, ceil_power_of_two, floor_power_of_two
from ..tiling import ITEM, LONGEST_FOLD, Cut, Levels, cut, sector_items, staged_levels
from ..tuning import Tuning
from .columns import breadth, cheapest_columns, fold_team, narrowed, shared_columns
from .design import Design, item_bytes, most_resident, reduce_launch, words
from .parts import MOST_ITEMS_PER_THREAD, in_parts


def _levels(problem: Reduction, tuning: Tuning, *formats: MemoryFormat) -> Levels:
    memory_format = problem.key[1]
    if memory_format not in formats:
        raise Declined(f"the memory format is {memory_format.value}")
    return staged_levels(
        problem.kept, problem.reduced, X, memory_format == MemoryFormat.ROWS, tuning
    )


def _share_of_line(length: int, cluster: int, multiple: int) -> Cut:
    size = min(length, ceil_div(length, cluster * multiple) * multiple)
    return Cut(length, size, size, cluster)


def _needs_many_registers(problem: Reduction) -> bool:
    return words(problem) > 1 or bool(problem.formula.side_inputs)


def _row_team(problem: Reduction, tuning: Tuning) -> tuple[int, int]:
    """How many threads share a row, and the threads of a block, if rows are short."""
    length = count(problem.reduced)
    team = ceil_power_of_two(ceil_div(length, most_resident(problem, tuning)))
    if length % 16 == 0 and problem.arrays[X].dtype.itemsize == 2:
        team = max(team, 2)  # single threads would meet four to a bank
    if team > tuning.largest_resident_team:
        return team, tuning.threads
    busy = count(problem.kept) * team >= 4 * tuning.few_threads * tuning.limits.multiprocessors
    if busy and team >= 8 and problem.formula.state_bytes >= tuning.large_state:
        # Merging large states costs more than reading items twice, so fewer threads take more.
        enough = ceil_power_of_two(
            ceil_div(length * item_bytes(problem), tuning.large_state_thread_bytes)
        )
        return min(team, max(team // 4, enough)), tuning.few_threads
    # Of small blocks more fit on a multiprocessor, so their loads and arithmetic overlap better.
    return team, tuning.few_threads if _needs_many_registers(
        problem
    ) and length > 4 else tuning.threads


def rows(problem: Reduction, tuning: Tuning) -> list[Launch]:
    """Lines along the fastest axis: many to a block, or one to a block or a cluster."""
    levels = _levels(problem, tuning, MemoryFormat.ROWS)
    length, lines = count(levels.items), count(problem.kept)
    row_bytes = length * item_bytes(problem)
    # With few rows, latency counts: spread them over more blocks.
    idle = tuning.limits.multiprocessors // lines
    spread = min(idle + 1, row_bytes // tuning.spread)
    blocks = max(ceil_div(row_bytes, tuning.row), spread)
    if blocks > 1:
        blocks = max(blocks, ceil_div(row_bytes, tuning.clustered_row))
    cluster = min(ceil_power_of_two(blocks), tuning.limits.largest_cluster)
    if row_bytes > LARGE_CLUSTER * tuning.row:
        cluster = min(cluster, PORTABLE_CLUSTER)  # a large one pays only by sharing multiprocessors
    items = _share_of_line(length, cluster, WARP)
    crowded = tuning.crowded * row_bytes > cluster * tuning.limits.shared_per_multiprocessor
    team, threads = _row_team(problem, tuning)
    teams, rounds = max(1, threads // team), 1
    if cluster > 1 or team > tuning.largest_resident_team:
        team, teams = tuning.threads // 2 if row_bytes < tuning.short_row else tuning.threads, 1
        team *= 2 if crowded or (idle and cluster > 1) else 1
    elif levels.slabs:
        round_bytes = teams * length * item_bytes(problem, levels.slabs[0])
        rounds = max(
            1, min(tuning.tile // round_bytes, lines // (4 * teams * tuning.limits.multiprocessors))
        )
    slabs = cut(count(levels.slabs), teams * min(rounds, tuning.most_rounds), teams)
    design = Design(levels, [cut(1, 1), items, slabs], team, True, cluster, threads=threads)
    return [reduce_launch(problem, tuning, design)]


def _column_levels(problem: Reduction, tuning: Tuning) -> Levels:
    """Also for a line of two axes, if the columns lie between them without gaps."""
    if len(problem.reduced) == 2 and problem.kept and problem.key[1] == MemoryFormat.STRIDED:
        (fold, strides), itemsize = problem.reduced[0], problem.arrays[X].dtype.itemsize
        inside = strides[X], problem.kept[0].strides[X]
        longest = LONGEST_FOLD if "OUT" in problem.names else tuning.long_segment // itemsize
        if fold <= longest and inside == (itemsize, fold * itemsize):
            return staged_levels(problem.kept, problem.reduced, X, False, tuning)
    return _levels(problem, tuning, MemoryFormat.COLUMNS)


def _column_design(
    problem: Reduction,
    tuning: Tuning,
    levels: Levels,
    columns: Cut,
    items: Cut,
    slabs: int,
    threads: int,
) -> Design:
    slab_cut = cut(count(levels.slabs), slabs)
    lines = columns.size * slab_cut.size
    # Of a larger float64 block, a multiprocessor has registers for only one.
    most = 2 * tuning.threads // words(problem)
    # Large states are costly to merge, but a narrow tile that streams merges seldom.
    streams = items.tiles > LARGE_CLUSTER and lines < WARP
    thread_items = 32 if problem.formula.state_bytes >= tuning.large_state and not streams else 16
    team = max(1, min(round(threads / lines), most // lines, ceil_div(items.size, thread_items)))
    team = max(team, min(fold_team(problem, tuning, levels), most // lines))
    if team >= levels.fold:  # a member then keeps its place in the fold
        team -= team % levels.fold
    return Design(levels, [columns, items, slab_cut], team, True)


def columns(problem: Reduction, tuning: Tuning) -> list[Launch]:
    """Lines across a strided axis: a tile of their whole height, in a block or a cluster."""
    levels = _column_levels(problem, tuning)
    length, inner = count(levels.items), count(levels.columns)
    wide = breadth(problem, tuning, levels)
    slab_bytes = length * inner * wide.gapped_bytes
    if wide.dense and wide.slabs == 1 and slab_bytes <= tuning.tile:
        across, cluster, threads, cost = cut(inner, inner), 1, tuning.threads, 0.0
        slabs = tuning.tile * 3 // 4 // slab_bytes or 1
    else:
        across, slabs, cluster, threads, cost = cheapest_columns(problem, tuning, levels, wide)
    across, slabs = narrowed(problem, tuning, levels, across, slabs)
    items = _share_of_line(length, cluster, levels.fold)
    design = _column_design(problem, tuning, levels, across, items, slabs, threads)
    return [reduce_launch(problem, tuning, design._replace(cluster=cluster, cost=cost))]


def transposing(problem: Reduction, tuning: Tuning) -> list[Launch]:
    """Rows whose result lies in columns: a tile is loaded by rows, and stored across them."""
    if "OUT" not in problem.names or not problem.kept or problem.key[1] != MemoryFormat.ROWS:
        raise Declined("it needs rows, and a result for each item")
    kept = tuple(by_stride(problem.kept, OUT))
    levels = Levels(kept[:1], problem.reduced, (), kept[1:])
    length, size = count(levels.items), problem.arrays[X].dtype.itemsize
    least = sector_items(problem.arrays[OUT])
    across = cut(
        kept[0].extent, min(max(2 * least, tuning.tile // (length * size)), tuning.threads), least
    )
    blocks = ceil_power_of_two(ceil_div(across.size * length * size, 2 * tuning.tile))
    cluster = min(blocks, PORTABLE_CLUSTER, tuning.limits.largest_cluster)
    items = _share_of_line(length, cluster, WARP)
    design = _column_design(problem, tuning, levels, across, items, 1, 2 * tuning.threads)
    return [reduce_launch(problem, tuning, design._replace(cluster=cluster, stages_out=False))]


def _streaming_design(
    problem: Reduction, tuning: Tuning, levels: Levels, overlap: int = 0
) -> Design:
    """Tiles that take only a piece of each line."""
    length, size = count(levels.items), item_bytes(problem)
    if not levels.columns:
        team = min(
            tuning.threads, ceil_power_of_two(length * size * tuning.threads // tuning.stream)
        )
        if levels.slabs and levels.slabs[0].extent >= 64:
            shared_by_rows = size - item_bytes(problem, levels.slabs[0])
            if shared_by_rows:
                team, size = min(team, WARP), size - shared_by_rows
        items = cut(length, tuning.stream * team // (size * tuning.threads), tuning.batch * team)
        slabs = cut(count(levels.slabs), tuning.threads // team)
        return Design(levels, [cut(1, 1), items, slabs], team, True)
    wide = breadth(problem, tuning, levels, tuning.written_pieces if "OUT" in problem.names else 0)
    piece = count(levels.columns)
    size = wide.gapped_bytes if wide.dense or wide.slabs > 1 else wide.item_bytes
    inner = piece * wide.slabs
    multiple, itemsize = sector_items(problem.arrays[X]), problem.arrays[X].dtype.itemsize
    threads, tile_bytes = tuning.threads, tuning.tile
    if "OUT" in problem.names:
        whole = inner * size <= tuning.whole_stream_width and wide.dense
        across = cut(inner, inner if whole else tuning.threads, multiple, overlap)
    else:
        # Where states would outgrow the scratch memory, a larger team makes fewer parts.
        large_team = (
            problem.formula.state_bytes > 6 * itemsize or length < 8 * MOST_ITEMS_PER_THREAD
        )
        widest = min(tuning.stream_width // itemsize, tuning.threads // 2)
        narrow = 2 * WARP if large_team else max(2 * WARP, widest)
        across = cut(inner, narrow if inner > tuning.threads // 2 else inner, multiple, overlap)
        # Where fewer blocks fit, each must load more at a time.
        if across.size > narrow and (large_team or not _needs_many_registers(problem)):
            threads, tile_bytes = 2 * tuning.threads, 2 * tuning.stream
        else:
            tile_bytes = tuning.double_stream if words(problem) > 1 else tuning.stream
    pieces = max(1, across.size // piece)
    if wide.slabs > 1:
        across = cut(piece, across.size, multiple, overlap)
    items = cut(length, tile_bytes // (across.size * pieces * size))
    return _column_design(problem, tuning, levels, across, items, pieces, threads)


def _segment_axis(problem: Reduction, tuning: Tuning) -> int | None:
    """Which reduced axis to stream along, if they have no single stride together."""
    reduced, itemsize = problem.reduced, problem.arrays[X].dtype.itemsize
    if linear_prefix(reduced, X) == len(reduced):
        return None
    if problem.formula.numbered:
        raise Declined("its items must be numbered along several axes")
    extent, strides = reduced[0]
    long_rows = abs(strides[X]) == itemsize and extent * itemsize >= tuning.long_segment
    if long_rows and count(reduced[1:]) <= tuning.most_segments:
        return 0
    return max(range(len(reduced)), key=lambda number: reduced[number].extent)


def split(problem: Reduction, tuning: Tuning) -> list[Launch]:
    """Lines of any length, streamed through shared memory; twice, if a full result is written."""

    def design(phase_problem: Reduction) -> Design:
        levels = _levels(phase_problem, tuning, MemoryFormat.ROWS, MemoryFormat.COLUMNS)
        overlap = (
            shared_columns(phase_problem, levels) if levels.columns and not problem.in_place else 0
        )
        return _streaming_design(phase_problem, tuning, levels, overlap)

    return in_parts(problem, tuning, design, _segment_axis(problem, tuning))


def _team_to_write(problem: Reduction, tuning: Tuning) -> int:
    """For rows. A smaller one would store to each sector in many small pieces."""
    length, itemsize = count(problem.reduced), problem.arrays[X].dtype.itemsize
    if (
        "OUT" not in problem.names
        or problem.key[1] != MemoryFormat.ROWS
        or length * itemsize < CHUNK
    ):
        return 0
    team = ceil_power_of_two(ceil_div(length, tuning.writing_thread_items))
    return min(max(team, tuning.least_store // itemsize), SECTOR // itemsize)


def _direct_design(problem: Reduction, tuning: Tuning, items_per_thread: int) -> Design:
    # Columns are the kept axes inside the first reduced axis that spans a few sectors.
    wide = [abs(s[X]) for extent, s in problem.reduced if extent * abs(s[X]) >= 64]
    writing = _team_to_write(problem, tuning)
    inside = 0 if writing else min(wide, default=1 << 63)
    inner = len([axis for axis in problem.kept if 0 < abs(axis.strides[X]) < inside])
    levels = Levels(problem.kept[:inner], problem.reduced, problem.kept[inner:])
    length = count(levels.items)
    team = min(floor_power_of_two(length // 8), tuning.threads // min(count(levels.columns), WARP))
    team = max(team, writing)
    # Short lines take several rounds of a block, which shares out the cost of finding its tile.
    busy = team == 1 and count(problem.kept) >= tuning.lines_for_rounds
    lines = tuning.threads * (tuning.direct_rounds if busy else 1) // team
    across = cut(count(levels.columns), lines)
    slabs = cut(count(levels.slabs), lines // across.size)
    return Design(levels, [across, cut(length, items_per_thread * team), slabs], team, False)


def strided(problem: Reduction, tuning: Tuning) -> list[Launch]:
    """Any layout, read where it lies; the second pass relies on the caches."""
    few_lines = count(problem.kept) < tuning.limits.multiprocessors
    design = _direct_design(problem, tuning, MOST_ITEMS_PER_THREAD // (4 if few_lines else 1))
    if design.cuts[ITEM].tiles == 1:
        return [reduce_launch(problem, tuning, design)]
    return in_parts(
        problem, tuning, lambda phase_problem: _direct_design(phase_problem, tuning, 32)
    )
