"""Chooses a tile of whole columns by its cost: how wide, and over how many blocks."""

from __future__ import annotations

from math import gcd, inf
from typing import NamedTuple

from ...core.layout import SECTOR, count
from ...core.problems import OUT, Reduction, X
from ..launch import BANK_ROW, Declined, ceil_div
from ..tiling import Cut, Levels, columns_fill_sectors, cut, joins_run, sector_items
from ..tuning import Tuning
from .design import BLOCK_RESERVE, item_bytes, most_resident, words

SPARE_SHARED = BLOCK_RESERVE + 512  # besides the tile and the states: room to align each array


def shared_columns(problem: Reduction, levels: Levels) -> int:
    """How many columns neighbouring tiles share, so that they store whole sectors."""
    if "OUT" not in problem.names or columns_fill_sectors(problem.arrays[OUT], OUT, levels):
        return 0
    return ceil_div(sector_items(problem.arrays[OUT]), levels.fold)


class Breadth(NamedTuple):
    """What lies across the lines, as far as one run of X can take it."""

    slabs: int  # those that lie side by side, as the pixels of x[..., :3] do
    dense: bool  # the next item of the lines follows in the same run
    item_bytes: int  # of shared memory, in a tile that takes part of one slab
    gapped_bytes: int  # in one that also takes the gaps between slabs or items


def breadth(problem: Reduction, tuning: Tuning, levels: Levels, least_bytes: int = 0) -> Breadth:
    """Slabs count as side by side only if they are `least_bytes` wide together."""
    inner, step = count(levels.columns), levels.columns[0].strides[X]
    pitch, size = levels.unfolded().items[0].strides[X], item_bytes(problem, levels.columns[0])
    itemsize, taken = problem.arrays[X].dtype.itemsize, inner * abs(step)
    span, slabs = taken - abs(step) + itemsize, 1
    if pitch == inner * step or levels.fold > 1:
        return Breadth(1, pitch == inner * step, size, size)
    if levels.slabs and inner * count(levels.slabs) * itemsize >= least_bytes:
        apart = abs(levels.slabs[0].strides[X])
        if span <= apart < abs(pitch) and joins_run(apart, span, itemsize):
            slabs = count(levels.slabs)
            span, taken = span + (slabs - 1) * apart, slabs * apart
    dense = span <= abs(pitch) and joins_run(pitch, span, itemsize)
    gaps = ceil_div(abs(pitch) if dense else taken, inner * slabs) - abs(step)
    return Breadth(slabs, dense, size, item_bytes(problem, levels.columns[0], gaps=True) + gaps)


def fold_team(problem: Reduction, tuning: Tuning, levels: Levels) -> int:
    """With a smaller team for a round fold, a warp's columns would meet on a few banks."""
    itemsize = problem.arrays[X].dtype.itemsize
    grain = gcd(levels.fold * itemsize, BANK_ROW)
    return max(1, grain // (tuning.fold_wavefronts * max(itemsize, 2))) if grain >= SECTOR else 1


def narrowed(
    problem: Reduction, tuning: Tuning, levels: Levels, across: Cut, slabs: int
) -> tuple[Cut, int]:
    """The columns and slabs of a tile whose lines can each have `fold_team` threads."""
    team = fold_team(problem, tuning, levels)
    if team == 1:
        return across, slabs
    widest = tuning.threads // words(problem) // team
    if across.size > widest:
        return cut(across.extent, widest, 1, across.size - across.step), 1
    return across, min(slabs, widest // across.size)


def _workable(width: int, shares_lines: bool, tuning: Tuning) -> int:
    """The most columns, up to `width`, that a block's threads can take."""
    if shares_lines:
        return min(width, 2 * tuning.threads)
    return (
        width
        if width <= tuning.threads
        else min(width // tuning.threads, tuning.most_rounds) * tuning.threads
    )


def cheapest_columns(
    problem: Reduction, tuning: Tuning, levels: Levels, wide: Breadth
) -> tuple[Cut, int, int, int, float]:
    """The cut of the columns, the slabs of a tile, the blocks of a cluster, their threads, and
    the cost."""
    limits = tuning.limits
    fold, inner = levels.fold, count(levels.columns)
    runs, state = count(levels.items) // fold, problem.formula.state_bytes
    # The bytes of one column in one run: of X alone, and of all that is staged.
    unit = fold * problem.arrays[X].dtype.itemsize
    size, gapped, whole = fold * wide.item_bytes, fold * wide.gapped_bytes, inner * wide.slabs
    overlap, multiple = shared_columns(problem, levels), SECTOR // gcd(SECTOR, unit)
    ragged = bool(overlap)
    padding = 0 if columns_fill_sectors(problem.arrays[X], X, levels) else tuning.ragged_padding
    if fold > 1 and (padding or multiple * unit > tuning.wide_fold):
        multiple, padding, ragged = 1, tuning.ragged_padding, "OUT" in problem.names
    # In place, a neighbour may already have overwritten the shared columns.
    if problem.in_place or unit > tuning.wide_fold:
        overlap = 0
    run_padding = padding * size // unit
    lost = tuning.column_overlap_cost * overlap * unit if overlap else tuning.partial_cost * ragged
    run_cost, ends_cost = (
        (tuning.run_cost + lost) / unit,
        tuning.partial_cost / (inner * unit) if overlap else 0,
    )
    piece_cost = (tuning.run_cost + tuning.partial_cost * ("OUT" in problem.names)) / (inner * unit)

    least, best = inf, None
    most_blocks = min(limits.largest_cluster, runs)
    for cluster, cluster_cost in tuning.cluster_costs:
        if cluster > most_blocks or least < tuning.good_enough + cluster_cost:
            break
        height = ceil_div(runs, cluster)
        shares_lines = cluster > 1 or height * fold > most_resident(problem, tuning)
        spare = SPARE_SHARED + 2 * tuning.threads * state * min(cluster, 2) * shares_lines
        cluster_cost += tuning.exchange_cost * state * cluster / (height * unit)
        for resident, cost in tuning.resident_costs:
            if cluster > 1:  # float64 has more work for other blocks to hide
                cost = cost * words(problem) + cluster_cost
            if cost >= least:
                break
            run_room = (limits.shared_per_multiprocessor // resident - spare) // height
            if (
                wide.dense
                and whole * gapped <= run_room
                and (cluster == 1 or whole <= 2 * tuning.threads)
            ):
                least, best = cost, (cut(inner, inner), wide.slabs, cluster, resident)
                break
            if wide.slabs > 1:
                width = _workable((run_room - run_padding) // gapped, shares_lines, tuning)
                slabs = min(width // inner, wide.slabs)
                if slabs > 1 and cost + piece_cost / slabs < least:
                    least = cost + piece_cost / slabs
                    best = cut(inner, inner), slabs, cluster, resident
            width = _workable((run_room - run_padding) // size, shares_lines, tuning)
            width = (width - overlap) // multiple * multiple + overlap
            cost += ends_cost
            if width > overlap and cost + run_cost / width < least:  # no step is wider
                across = cut(inner, width, multiple, overlap)
                if cost + run_cost / across.step < least:
                    least, best = cost + run_cost / across.step, (across, 1, cluster, resident)
    if best is None:
        raise Declined("its lines are too tall to keep on chip")
    return *best[:3], tuning.busy_threads // best[3], least
