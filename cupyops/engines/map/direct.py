"""Plans copy_direct.cu, and tells the layouts that it suits."""

from __future__ import annotations

from math import gcd

from ...core.layout import CHUNK, SECTOR, Axis, count
from ...core.problems import OUT, Map, X
from ..launch import Launch, Source, axis_words, ceil_div, index_type, launch, offset_type
from ..tuning import Tuning

SOURCE = Source("map/copy_direct.cu", ("ON",))
THREADS = 256
MOST_ITEMS = 8  # for each thread
LEAST_ELEMENT_RANK = 4  # fewer axes are padded, so that crops and their like share a variant


def uses_whole_sectors(problem: Map, tuning: Tuning) -> bool:
    """Whether both sides share a fastest axis, whose runs are long or start on sectors."""
    problem = problem.widened()
    (extent, strides), target = problem.axes[0], problem.arrays[OUT]
    skipped = any(0 < abs(axis.strides[X]) < abs(strides[X]) for axis in problem.axes)
    if skipped or strides[OUT] != target.dtype.itemsize:
        return False
    run, steps = extent * strides[OUT], [axis.strides[OUT] for axis in problem.axes[1:]]
    if not steps:
        return True
    ragged = steps[0] != run and gcd(target.residue, *steps) % SECTOR
    return run >= (tuning.ragged_direct_run if ragged else tuning.shortest_direct_run)


def _is_scattered(problem: Map, tuning: Tuning) -> bool:
    """Whether the target's runs are short, and fill their sectors only in part."""
    problem = problem.widened()
    target = problem.arrays[OUT]
    run = target.dtype.itemsize
    for number, (extent, strides) in enumerate(problem.axes):
        if strides[OUT] != run:
            steps = [axis.strides[OUT] for axis in problem.axes[number:]]
            return run <= tuning.scattered_run and gcd(target.residue, run, *steps) % SECTOR > 0
        run *= extent
    return False


def is_scattered_in_order(problem: Map, tuning: Tuning) -> bool:
    """Also, neighbours in the source stay near each other, and are quick to find."""
    if not _is_scattered(problem, tuning):
        return False
    _, arrays, axes, *_ = problem.widened()
    sparse = False
    for number, (_, strides) in enumerate(axes):
        farther = [axis for axis in axes[:number] if abs(axis.strides[X]) > abs(strides[X])]
        if 0 < abs(strides[X]) < SECTOR and count(farther) > tuning.most_streams:
            return False
        sparse |= 2 * count(axes[:number]) <= strides[OUT] <= 2 * tuning.scattered_run
    # Finding each byte along many axes takes longer than moving it.
    many_axes = arrays[OUT].dtype.itemsize == 1 and len(axes) > tuning.dense_byte_rank
    return not many_axes or (sparse and axes[0].strides[OUT] == 1)


def _direct(problem: Map, prefetches: bool) -> list[Launch]:
    total = count(problem.axes)
    widest = max(problem.arrays[X].dtype.itemsize, problem.arrays[OUT].dtype.itemsize)
    items = min(MOST_ITEMS, CHUNK // widest)
    settings = {
        "THREADS": THREADS,
        "ITEMS": items,
        "PREFETCHES": prefetches,
        "RANK": len(problem.axes),
        "Index": index_type(total),
        "Offset": offset_type(problem),
    }
    geometry = [total, *axis_words(problem.axes)]
    return [launch(SOURCE, problem, settings, geometry, ceil_div(total, THREADS * items), THREADS)]


def vectors(problem: Map, tuning: Tuning) -> list[Launch]:
    """In the widest pieces that the layout allows."""
    return _direct(problem.widened(), prefetches=False)


def scattered(problem: Map, tuning: Tuning) -> list[Launch]:
    """The same, fetching each sector before it stores to part of it."""
    return _direct(problem.widened(), prefetches=True)


def elements(problem: Map, tuning: Tuning) -> list[Launch]:
    """Item by item, in one variant for nearly all shapes and addresses."""
    padding = (Axis(1, (0,) * len(problem.arrays)),) * (LEAST_ELEMENT_RANK - len(problem.axes))
    return _direct(problem.as_bits()._replace(axes=problem.axes + padding), prefetches=False)
