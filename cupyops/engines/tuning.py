"""Every measured constant of the planners. One can change speed, but never what is computed.

The defaults were measured on an H100, and `tuning_for` scales them to other cards. Sizes are in
bytes unless they say otherwise. perf/rules.json names a benchmark case whose plan each one decides.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

from ..core.limits import H100, Limits

KIB = 1024


@dataclass(frozen=True, eq=False)
class Tuning:
    limits: Limits = H100

    # Up to so many items a call is over in microseconds on any kernel.
    small_items: int = 2**19
    small_threads: int = 512  # of a block of reduce_small
    small_thread_items: int = 64

    # Staging. Instructions are for one run, and for one chunk of it.
    run_instructions: int = 40
    chunk_instructions: int = 10
    smallest_group_shift: int = 3
    short_level: int = 64  # items
    long_level: int = 2**16
    cached_bytes: int = 4 * KIB * KIB  # an input up to this size stays in the L2 cache
    most_interleaved: int = 256
    short_run: int = KIB
    shortest_series: int = 3  # chunks for each thread
    series_run: int = 256
    series_rows: tuple[int, ...] = (64, 128)  # other rows gain too little for another compile

    # What a run costs, as the bytes that could be moved in the time lost.
    run_cost: int = 8
    partial_cost: int = 110  # if it is stored, and ends inside sectors
    good_enough: float = 0.02  # the share of the time at which a search for a tile stops

    # Reductions: blocks and registers.
    threads: int = 256
    few_threads: int = 128
    most_rounds: int = 16  # of a block's threads over the lines of its tile
    batch: int = 8  # items
    least_thread_bytes: int = 96  # of a tile: a thread's start costs more than a few items
    registers: int = 28
    stream_registers: int = 4
    resident_bytes: int = 128
    resident_sizes: tuple[int, ...] = (2, 3, 4, 8, 12, 16, 24, 32)  # items
    stagger_cycles: int = 15_000
    staggered_blocks: int = 4  # on a multiprocessor, at the most
    staggered_waves: int = 2  # at the least
    tile: int = 32 * KIB  # of a reduction or a copy whose tile is free
    tiny_tile: int = 2 * KIB
    large_state: int = 16
    large_state_thread_bytes: int = 288

    # Reductions along rows.
    row: int = 110 * KIB  # a longer row goes to a cluster
    clustered_row: int = 74 * KIB
    short_row: int = 36 * KIB
    spread: int = 8 * KIB  # the least that a block takes of a row when there are few rows
    crowded: float = 3.05  # if fewer blocks fit on a multiprocessor, they get more threads
    largest_resident_team: int = 128
    direct_row: int = 256  # up to here, a few threads read whole sectors well without staging

    # Reductions down columns. The costs are shares of the time: of having only so many blocks on a
    # multiprocessor, of using a cluster of so many, and of splitting the lines instead.
    resident_costs: tuple[tuple[int, float], ...] = (
        *((6, 0.0), (4, 0.015), (3, 0.03), (2, 0.14), (1, 0.45)),
    )
    cluster_costs: tuple[tuple[int, float], ...] = (
        *((1, 0.0), (2, 0.035), (4, 0.06), (8, 0.08), (16, 0.16)),
    )
    split_cost: float = 0.5
    pieces_split_cost: float = 0.75
    read_only_split_cost: float = 0.1
    exchange_cost: float = 0.75  # for each byte of a state that a cluster's blocks exchange
    column_overlap_cost: float = 0.5  # for each byte that two tiles share
    busy_threads: int = 800  # on a multiprocessor
    wide_fold: int = 256  # for a wider one, whole sectors are not worth more columns in a tile
    fold_wavefronts: int = 4  # that a warp's access to shared memory may take
    ragged_padding: int = 24  # on average, for a run that starts inside a chunk

    # Reductions in parts.
    waves: int = 8  # of blocks: so many that the last matters little
    stream: int = 32 * KIB  # a tile
    double_stream: int = 48 * KIB  # one of float64 columns
    stream_width: int = 256
    whole_stream_width: int = 2 * KIB  # up to here, a tile takes all the columns
    written_pieces: int = 512  # narrower slabs, side by side, are stored in many partial sectors
    direct_run: int = 64  # up to here, columns of wide items with gaps stream best unstaged
    long_segment: int = 2 * KIB
    most_segments: int = 8192  # a single block merges those of a line

    # Reductions that are not staged.
    writing_thread_items: int = 6
    least_store: int = 8
    direct_rounds: int = 4
    lines_for_rounds: int = 2**22

    # Direct copies.
    shortest_direct_run: int = 128
    ragged_direct_run: int = 2 * KIB
    scattered_run: int = 160
    most_streams: int = 12  # places in the source that a warp alternates between
    dense_byte_rank: int = 2  # the most axes of a target of bytes that fills over half its span

    # Tiled copies.
    copy_threads: tuple[int, int] = (192, 320)  # the fewest and the most
    copy_blocks: int = 5  # on a multiprocessor
    copy_batch_bytes: int = 64
    copy_overlap_cost: float = 0.4  # for each byte that two tiles share
    shortest_tiled_run: int = 24
    run_overhead: int = 16  # shared memory for each run: padding and its address
    ragged_tiled_run: int = 512  # for ragged target runs up to this long, tiles are half as large
    long_runs: tuple[int, int] = (
        2 * KIB,
        32 * KIB,
    )  # beyond these, more axes gain a window nothing
    # In instructions for each item: a wavefront, a walk's start and end, and what hides behind
    # the memory's own time for each byte moved.
    wavefront_cost: int = 4
    walk_cost: int = 50
    free_cost: int = 4

    # Order statistics, in items.
    sorted_line: int = 256  # a longer row's rank is found sooner without sorting it
    selected_line: int = 2**15  # of few lines, a longer one is shared among blocks

    # Gathers and joins.
    shortest_gathered_run: int = 128  # shorter ones break too many chunks
    narrow_piece: int = 512  # of a row: narrower ones end in too many partial sectors

    # one_hot.
    hot_threads: int = 128  # and twice as many for labels that cannot be staged
    hot_tile: int = 24 * KIB
    burst: int = 8 * KIB * KIB
    burst_blocks: int = 256
    burst_ratio: int = 4  # bursts pay if the result is this many times as large as the labels
    whole_hot_width: int = 4 * KIB  # up to here, a tile takes all the columns and is a single run
    hot_run: int = 512  # the shortest run otherwise
    shallow_line: int = 96  # beside a longer line, a sector for each label matters little
    tiny_line: int = 5  # up to here, finding a column's label takes longer than writing its line
    long_piece: int = 16 * KIB  # of the result, for which the labels have a single stride


# What each size is a share of.
_BY_MULTIPROCESSORS = ("small_items", "cached_bytes", "burst", "lines_for_rounds")
_BY_SHARED_MEMORY = ("row", "clustered_row", "short_row")
_BY_SHARED_MEMORY_FOR_EACH_THREAD = ("tile", "stream", "double_stream", "hot_tile")


@cache
def tuning_for(limits: Limits) -> Tuning:
    measured = Tuning()
    shared = limits.shared_per_multiprocessor / H100.shared_per_multiprocessor
    threads = limits.threads_per_multiprocessor / H100.threads_per_multiprocessor
    factors = {
        **dict.fromkeys(_BY_MULTIPROCESSORS, limits.multiprocessors / H100.multiprocessors),
        **dict.fromkeys(_BY_SHARED_MEMORY, shared),
        **dict.fromkeys(_BY_SHARED_MEMORY_FOR_EACH_THREAD, shared / threads),
    }
    scaled = {name: round(getattr(measured, name) * factor) for name, factor in factors.items()}
    return replace(measured, limits=limits, **scaled)  # type: ignore[arg-type]
