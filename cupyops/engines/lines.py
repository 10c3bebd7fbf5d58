"""What the planners of scans and of order statistics share: levels, and zeroed scratch memory."""

from __future__ import annotations

from ..core.dtypes import RAW_ITEMS
from ..core.layout import CHUNK, Array, whole_array
from ..core.problems import Map, MemoryFormat, Order, Reduction, X
from .launch import Declined, Launch, Source, ceil_div, launch, require_alignment
from .tiling import Levels, staged_levels
from .tuning import Tuning

CLEAR, CLEAR_THREADS = Source("common/clear.cu"), 256


def levels_to_stage(problem: Reduction, tuning: Tuning) -> Levels:
    memory_format = problem.key[1]
    if memory_format == MemoryFormat.STRIDED or len(problem.reduced) > 1:
        raise Declined("its lines are neither rows nor columns")
    require_alignment(problem)
    rows = memory_format == MemoryFormat.ROWS
    return staged_levels(problem.kept, problem.reduced, X, rows, tuning)


def levels_in_place(problem: Reduction | Order) -> Levels:
    """The fastest kept axis is the columns, if it lies inside the lines."""
    kept = problem.kept
    inner = bool(kept) and 0 < abs(kept[0].strides[X]) < abs(problem.reduced[0].strides[X])
    return Levels(kept[:inner], problem.reduced, kept[inner:])


def zeros(name: str, size: int) -> tuple[Array, Launch]:
    """Scratch memory of so many bytes, and the launch that clears it."""
    chunks = ceil_div(size, CHUNK)
    array = whole_array(name, (chunks,), RAW_ITEMS[CHUNK])
    problem, blocks = Map(("X",), (array,), (), None), ceil_div(chunks, CLEAR_THREADS)
    return array, launch(
        CLEAR, problem, {"THREADS": CLEAR_THREADS}, [chunks], blocks, CLEAR_THREADS
    )
