"""Chooses a tile of whole columns by its cost: how wide, and over how many blocks."""

from __future__ import annotations

from math import gcd
from typing import NamedTuple

from ..layout import SECTOR, count
from ..limits import Limits
from ..problems import OUT, Reduction, X
from .launch import BANK_ROW, Declined, ceil_div
from .softmax_launch import (
    BLOCK_RESERVE,
    MOST_ROUNDS,
    THREADS,
    item_bytes,
    most_resident,
    state_bytes,
)
from .tiling import Cut, Levels, columns_fill_sectors, cut, joins_run, sector_items

# Measured on an H100.
# What it costs to have only this many blocks on a multiprocessor, and to use a cluster.
RESIDENT_COSTS = {6: 0.0, 4: 0.015, 3: 0.03, 2: 0.14, 1: 0.45}
CLUSTER_COSTS = {1: 0.0, 2: 0.035, 4: 0.06, 8: 0.08, 16: 0.16}
EXCHANGE_COST = 0.75  # for each byte of a state that a cluster's blocks exchange
BUSY_THREADS = 800  # on a multiprocessor
RUN_COST, PARTIAL_COST, OVERLAP_COST = 8, 110, 0.5  # copy_box.py says what they mean
SPLIT_COST, PIECES_SPLIT_COST, READ_ONLY_SPLIT_COST = 0.5, 0.75, 0.1
GOOD_ENOUGH = 0.02
WIDEST_PIECE = 4096  # bytes: a wider slab is a long enough run alone
WIDE_FOLD_BYTES = 256  # for a wider one, whole sectors are not worth more columns in a tile
FOLD_TURNS = 4  # that a warp's access to shared memory may take
MANY_FOLD_LANES, LEAST_FOLD_LANE_ITEMS = 8, 16
RAGGED_PADDING = 24  # bytes of shared memory, on average, for a run that starts inside a chunk
SPARE_SHARED = BLOCK_RESERVE + 512  # besides the tile and the states: room to align each array


def shared_columns(problem: Reduction, levels: Levels) -> int:
    """How many columns neighbouring tiles share, so that they store whole sectors."""
    if "OUT" not in problem.roles or columns_fill_sectors(problem.arrays[OUT], OUT, levels):
        return 0
    return ceil_div(sector_items(problem.arrays[OUT]), levels.fold)


class Breadth(NamedTuple):
    """What lies across the lines, as far as one run of X can take it."""

    slabs: int  # those that lie side by side, as the pixels of x[..., :3] do
    dense: bool  # the next item of the lines follows in the same run
    item_bytes: int  # of shared memory, in a tile that takes part of one slab
    gapped_bytes: int  # in one that also takes the gaps between slabs or items


def breadth(problem: Reduction, levels: Levels, least_bytes: int = 0) -> Breadth:
    """Slabs count as side by side only if they are `least_bytes` wide together."""
    inner, step = count(levels.columns), levels.columns[0].strides[X]
    pitch, size = levels.unfolded().items[0].strides[X], item_bytes(problem, levels.columns[0])
    itemsize, taken = problem.arrays[X].dtype.itemsize, inner * abs(step)
    span, slabs = taken - abs(step) + itemsize, 1
    if pitch == inner * step or levels.fold > 1 or span >= WIDEST_PIECE:
        return Breadth(1, pitch == inner * step, size, size)
    if levels.slabs and inner * count(levels.slabs) * itemsize >= least_bytes:
        apart = abs(levels.slabs[0].strides[X])
        if span <= apart < abs(pitch) and joins_run(apart, span, itemsize):
            slabs = count(levels.slabs)
            span, taken = span + (slabs - 1) * apart, slabs * apart
    dense = span <= abs(pitch) and joins_run(pitch, span, itemsize) and span < WIDEST_PIECE
    gaps = ceil_div(abs(pitch) if dense else taken, inner * slabs) - abs(step)
    return Breadth(slabs, dense, size, item_bytes(problem, levels.columns[0], gaps=True) + gaps)


def fold_lanes(problem: Reduction, levels: Levels) -> int:
    """With fewer lanes to a fold of a round size, a warp's columns would meet on a few banks."""
    itemsize = problem.arrays[X].dtype.itemsize
    grain = gcd(levels.fold * itemsize, BANK_ROW)
    return max(1, grain // (FOLD_TURNS * max(itemsize, 2))) if grain >= SECTOR else 1


def narrowed(problem: Reduction, levels: Levels, across: Cut, slabs: int) -> tuple[Cut, int]:
    """The columns and slabs of a tile whose lines can each have `fold_lanes` threads."""
    lanes = fold_lanes(problem, levels)
    if lanes == 1:
        return across, slabs
    short = count(levels.items) < LEAST_FOLD_LANE_ITEMS * lanes
    if short and lanes >= MANY_FOLD_LANES and problem.arrays[X].dtype.itemsize == 2:
        raise Declined("its lines are too short to spread over the banks")
    widest = THREADS * 4 // problem.real.itemsize // lanes
    if across.size > widest:
        return cut(across.extent, widest, 1, across.size - across.step), 1
    return across, min(slabs, widest // across.size)


def _workable(width: int, shares_lines: bool) -> int:
    """The most columns, up to `width`, that a block's threads can take."""
    if shares_lines:
        return min(width, 2 * THREADS)
    return width if width <= THREADS else min(width // THREADS, MOST_ROUNDS) * THREADS


def cheapest_columns(
    problem: Reduction, levels: Levels, limits: Limits, wide: Breadth
) -> tuple[Cut, int, int, int]:
    """The cut of the columns, the slabs of a tile, the blocks of a cluster and their threads."""
    fold, inner = levels.fold, count(levels.columns)
    runs, state = count(levels.items) // fold, state_bytes(problem)
    # The bytes of one column in one run: of X alone, and of all that is staged.
    unit = fold * problem.arrays[X].dtype.itemsize
    size, gapped, whole = fold * wide.item_bytes, fold * wide.gapped_bytes, inner * wide.slabs
    overlap, multiple = shared_columns(problem, levels), SECTOR // gcd(SECTOR, unit)
    ragged = bool(overlap)
    padding = 0 if columns_fill_sectors(problem.arrays[X], X, levels) else RAGGED_PADDING
    if fold > 1 and (padding or multiple * unit > WIDE_FOLD_BYTES):
        multiple, padding, ragged = 1, RAGGED_PADDING, "OUT" in problem.roles
    # In place, a neighbour may already have overwritten the shared columns.
    if problem.in_place or unit > WIDE_FOLD_BYTES:
        overlap = 0
    run_padding = padding * size // unit
    lost = OVERLAP_COST * overlap * unit if overlap else PARTIAL_COST * ragged
    run_cost, ends_cost = (RUN_COST + lost) / unit, PARTIAL_COST / (inner * unit) if overlap else 0
    piece_cost = (RUN_COST + PARTIAL_COST * ("OUT" in problem.roles)) / (inner * unit)

    split_cost = PIECES_SPLIT_COST if wide.slabs > 1 else SPLIT_COST
    least, best = split_cost if "OUT" in problem.roles else READ_ONLY_SPLIT_COST, None
    most_blocks, words = min(limits.largest_cluster, runs), problem.real.itemsize // 4
    for cluster, cluster_cost in CLUSTER_COSTS.items():
        if cluster > most_blocks or least < GOOD_ENOUGH + cluster_cost:
            break
        height = ceil_div(runs, cluster)
        shares_lines = cluster > 1 or height * fold > most_resident(problem)
        spare = SPARE_SHARED + 2 * THREADS * state * min(cluster, 2) * shares_lines
        cluster_cost += EXCHANGE_COST * state * cluster / (height * unit)
        for resident, cost in RESIDENT_COSTS.items():
            if cluster > 1:  # float64 has more work for other blocks to hide
                cost = cost * words + cluster_cost
            if cost >= least:
                break
            run_room = (limits.shared_per_multiprocessor // resident - spare) // height
            if wide.dense and whole * gapped <= run_room and (cluster == 1 or whole <= 2 * THREADS):
                least, best = cost, (cut(inner, inner), wide.slabs, cluster, resident)
                break
            if wide.slabs > 1:
                width = _workable((run_room - run_padding) // gapped, shares_lines)
                slabs = min(width // inner, wide.slabs)
                if slabs > 1 and cost + piece_cost / slabs < least:
                    least = cost + piece_cost / slabs
                    best = cut(inner, inner), slabs, cluster, resident
            width = _workable((run_room - run_padding) // size, shares_lines)
            width = (width - overlap) // multiple * multiple + overlap
            cost += ends_cost
            if width > overlap and cost + run_cost / width < least:  # no step is wider
                across = cut(inner, width, multiple, overlap)
                if cost + run_cost / across.step < least:
                    least, best = cost + run_cost / across.step, (across, 1, cluster, resident)
    if best is None:
        raise Declined("its lines are too tall to keep on chip")
    return *best[:3], BUSY_THREADS // best[3]
