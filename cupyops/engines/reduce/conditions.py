"""What the dispatch table asks about a reduction, or about a plan for one."""

from __future__ import annotations

from ...core.layout import SECTOR, count
from ...core.problems import OUT, Reduction, X
from ..launch import Launch
from ..tiling import staged_levels
from ..tuning import Tuning
from .columns import breadth
from .design import Design, item_bytes, stageable


def has_transposed_result(problem: Reduction, tuning: Tuning) -> bool:
    """Whether each line's results lie a sector or more apart, beside those of other lines."""
    if "OUT" not in problem.names or abs(problem.reduced[0].strides[OUT]) < SECTOR:
        return False
    itemsize = problem.arrays[OUT].dtype.itemsize
    beside = [axis.extent for axis in problem.kept if abs(axis.strides[OUT]) == itemsize]
    return bool(beside) and min(beside[0], count(problem.reduced)) * itemsize >= SECTOR


def reads_few_whole_sectors(problem: Reduction, tuning: Tuning) -> bool:
    row = count(problem.reduced) * problem.arrays[X].dtype.itemsize
    many = count(problem.kept) > 1024
    return many and row % SECTOR == 0 and row <= tuning.direct_row and stageable(problem) == [X]


def reads_long_rows(problem: Reduction, tuning: Tuning) -> bool:
    """Rows that are only read need not stay on chip, if there are enough to fill it."""
    if "OUT" in problem.names or count(problem.kept) <= tuning.limits.multiprocessors:
        return False
    slabs, size = (
        staged_levels(problem.kept, problem.reduced, X, True, tuning).slabs,
        item_bytes(problem),
    )
    shares_operand = bool(slabs) and item_bytes(problem, slabs[0]) < size
    return count(problem.reduced) * size > 2 * (tuning.spread if shares_operand else tuning.stream)


def _staged(launches: list[Launch]) -> list[Design]:
    return [each.design for each in launches if each.design.staged]


def has_tiny_tiles(problem: Reduction, tuning: Tuning, launches: list[Launch]) -> bool:
    for design in _staged(launches):
        across, items, slabs = design.cuts
        tiles = across.tiles * items.tiles * design.steps * slabs.tiles * count(design.levels.batch)
        tile_bytes = across.size * items.size * slabs.size * item_bytes(problem)
        if tiles > 1024 and tile_bytes < tuning.tiny_tile:
            return True
    return False


def costs_more_than_parts(problem: Reduction, tuning: Tuning, launches: list[Launch]) -> bool:
    design = launches[0].design
    if "OUT" not in problem.names:
        return bool(design.cost >= tuning.read_only_split_cost)
    in_pieces = breadth(problem, tuning, design.levels).slabs > 1
    return bool(design.cost >= (tuning.pieces_split_cost if in_pieces else tuning.split_cost))


def has_short_wide_runs(problem: Reduction, tuning: Tuning, launches: list[Launch]) -> bool:
    itemsize = problem.arrays[X].dtype.itemsize
    for levels, *_ in _staged(launches):
        if levels.columns and itemsize >= 4:
            least = tuning.written_pieces if "OUT" in problem.names else 0
            wide = breadth(problem, tuning, levels, least)
            if (
                count(levels.columns) * wide.slabs * itemsize <= tuning.direct_run
                and not wide.dense
            ):
                return True
    return False
