"""Plans copy_direct.cu, and tells the layouts that it suits."""

from __future__ import annotations

from math import gcd
from typing import NamedTuple

from ...core.layout import CHUNK, SECTOR, Axis, count, linear_prefix
from ...core.problems import OUT, Map, X
from ..launch import (
    Launch,
    Source,
    axis_words,
    ceil_div,
    ceil_power_of_two,
    index_type,
    launch,
    mask,
    offset_type,
)
from ..tuning import Tuning

SOURCE = Source("map/copy_direct.cu", ("ON",))
THREADS = 256
MOST_ITEMS, MOST_PACKS = 8, 4  # for each thread
THREAD_BYTES = 3 * CHUNK  # that a thread moves in packs, at the least
WORD = 4  # items this wide fill a warp's cache line without packs
PIECEMEAL_PACK = 4  # items, if an operand's are loaded one by one
LEAST_ELEMENT_RANK = 4  # fewer axes are padded, so that crops and their like share a variant


def _skips_an_axis(problem: Map, array: int) -> bool:
    """Whether the array has a faster axis than the target's fastest."""
    first = abs(problem.axes[0].strides[array])
    return any(0 < abs(axis.strides[array]) < first for axis in problem.axes)


def uses_whole_sectors(problem: Map, tuning: Tuning) -> bool:
    """Whether both sides share a fastest axis, whose runs are long or start on sectors."""
    problem = problem.widened()
    (extent, strides), target = problem.axes[0], problem.arrays[OUT]
    if _skips_an_axis(problem, X) or strides[OUT] != target.dtype.itemsize:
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


class Packing(NamedTuple):
    """How many items a pack has, and the sets of arrays that copy_direct.cu names."""

    size: int = 1
    whole: int = 0
    repeated: int = 0
    flat: int = 0  # those that lie as the items are numbered


NO_PACKS = Packing()


def _streaming(problem: Map) -> list[int]:
    """The arrays that have an item of their own for each of the target's."""
    return [
        array
        for array in range(len(problem.arrays))
        if all(axis.strides[array] for axis in problem.axes)
    ]


def _packing(problem: Map, size: int) -> Packing:
    axes = problem.axes
    strides, straddles = axes[0].strides, len(axes) > 1 and axes[0].extent % size > 0
    whole, repeated, flat = [], [], []
    for number, array in enumerate(problem.arrays):
        itemsize, steps = array.dtype.itemsize, [axis.strides[number] for axis in axes[1:]]
        width, is_run = size * itemsize, strides[number] == itemsize and not array.encode
        flat.append(is_run and linear_prefix(axes, number) == len(axes))
        if not flat[-1]:
            is_run &= not (straddles or gcd(*steps) % width)
        whole.append(is_run and width <= CHUNK and not array.residue % width)
        repeated.append(not strides[number] and not (straddles and any(steps)))
    pairs = zip(flat, whole, strict=True)
    return Packing(size, mask(whole), mask(repeated), mask(map(all, pairs)))


def _best_packing(problem: Map) -> Packing:
    """Packs pay where they make the loads wider, or the stores of narrow items."""
    sizes = {array: problem.arrays[array].dtype.itemsize for array in _streaming(problem)}
    widest, total = CHUNK // max(sizes.values()), count(problem.axes)
    if problem.formula is None or not 1 < widest <= total:
        return NO_PACKS
    best = _packing(problem, widest)
    if widest > PIECEMEAL_PACK and best.whole | best.repeated != mask(problem.arrays):
        best = _packing(problem, PIECEMEAL_PACK)
    piecemeal = [size for array, size in sizes.items() if not best.whole >> array & 1]
    if not best.whole >> OUT & 1 or (piecemeal and min(sizes.values()) >= WORD):
        return NO_PACKS
    return best


def streams_in_order(problem: Map, tuning: Tuning) -> bool:
    """Whether a formula's operands all run as the target does, and staging one would not pay."""
    if problem.formula is None:
        return False
    streaming = _streaming(problem)
    if _is_scattered(problem, tuning) or any(_skips_an_axis(problem, a) for a in streaming):
        return False
    whole = _best_packing(problem).whole
    return len(streaming) > 2 or all(whole >> array & 1 for array in streaming)


def _direct(problem: Map, prefetches: bool, packing: Packing = NO_PACKS) -> list[Launch]:
    total = count(problem.axes)
    sizes = [array.dtype.itemsize for array in problem.arrays]
    items = min(MOST_ITEMS, CHUNK // max(sizes[X], sizes[OUT]))
    if packing.size > 1:
        moved = packing.size * sum([sizes[array] for array in _streaming(problem)])
        items = min(MOST_PACKS, ceil_power_of_two(ceil_div(THREAD_BYTES, moved)))
    settings = {
        "THREADS": THREADS,
        "ITEMS": items,
        **dict(zip(("PACK", "WHOLE", "REPEATED", "FLAT"), packing, strict=True)),
        "PREFETCHES": prefetches,
        "RANK": len(problem.axes),
        "Index": index_type(total),
        "Offset": offset_type(problem),
    }
    blocks = ceil_div(total // packing.size, THREADS * items)
    return [launch(SOURCE, problem, settings, [total, *axis_words(problem.axes)], blocks, THREADS)]


def vectors(problem: Map, tuning: Tuning) -> list[Launch]:
    """In the widest pieces that the layout allows."""
    return _direct(problem.widened(), prefetches=False, packing=_best_packing(problem))


def scattered(problem: Map, tuning: Tuning) -> list[Launch]:
    """The same, fetching each sector before it stores to part of it."""
    return _direct(problem.widened(), prefetches=True)


def elements(problem: Map, tuning: Tuning) -> list[Launch]:
    """Item by item, in one variant for nearly all shapes and addresses."""
    padding = (Axis(1, (0,) * len(problem.arrays)),) * (LEAST_ELEMENT_RANK - len(problem.axes))
    return _direct(problem.as_bits()._replace(axes=problem.axes + padding), prefetches=False)
