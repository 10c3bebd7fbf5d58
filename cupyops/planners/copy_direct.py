"""Plans copy_direct.cu."""

from __future__ import annotations

from math import gcd
from typing import Any

from ..layout import SECTOR, count
from ..limits import Limits
from ..problems import FLOAT32, OUT, Copy, X
from .launch import Declined, Launch, axis_words, ceil_div, index_type, launch, offset_type

# Measured on an H100.
THREADS = 256
THREAD_BYTES = 16
SHORTEST_RUN = 128
RAGGED_RUN = 2048
SCATTERED_RUN = 160
MOST_STREAMS = 12  # places in the source that a warp reads in turn
DENSE_BYTE_RANK = 2  # the most axes of a target of bytes that fills over half its span


def transform_settings(problem: Copy) -> dict[str, Any]:
    """The settings of transform.cuh."""
    return {"SATURATES": problem.real is not None, "Real": problem.real or FLOAT32}


def vectors(problem: Copy, limits: Limits) -> list[Launch]:
    """Accepts only layouts on which the direct copy uses whole sectors."""
    (extent, strides), target = problem.axes[0], problem.arrays[OUT]
    skipped = any(0 < abs(axis.strides[X]) < abs(strides[X]) for axis in problem.axes)
    if skipped or strides[OUT] != target.dtype.itemsize:
        raise Declined("source and target do not share a fastest axis")
    if len(problem.axes) > 1 and extent * strides[OUT] < SHORTEST_RUN:
        raise Declined(f"the fastest axis is shorter than {SHORTEST_RUN} bytes")
    steps = [axis.strides[OUT] for axis in problem.axes[1:]]
    apart = steps and steps[0] != extent * strides[OUT]
    if apart and extent * strides[OUT] < RAGGED_RUN and gcd(target.phase, *steps) % SECTOR:
        raise Declined("the target's runs are short, and start inside sectors")
    return elements(problem, limits)


def _is_scattered(problem: Copy) -> bool:
    """Whether the target's runs are short, and fill their sectors only in part."""
    target = problem.arrays[OUT]
    run = target.dtype.itemsize
    for number, (extent, strides) in enumerate(problem.axes):
        if strides[OUT] != run:
            steps = [axis.strides[OUT] for axis in problem.axes[number:]]
            return run <= SCATTERED_RUN and gcd(target.phase, run, *steps) % SECTOR > 0
        run *= extent
    return False


def scattered(problem: Copy, limits: Limits) -> list[Launch]:
    """Accepts a target of short runs, each of whose sectors the direct copy stores to only once."""
    if not _is_scattered(problem):
        raise Declined("the target is not made of short, ragged runs")
    axes, sparse = problem.axes, False
    for number, (_, strides) in enumerate(axes):
        farther = [axis for axis in axes[:number] if abs(axis.strides[X]) > abs(strides[X])]
        if 0 < abs(strides[X]) < SECTOR and count(farther) > MOST_STREAMS:
            raise Declined("neighbours in the source lie far apart in the target")
        sparse |= 2 * count(axes[:number]) <= strides[OUT] <= 2 * SCATTERED_RUN
    pays = sparse and axes[0].strides[OUT] == 1
    if problem.arrays[OUT].dtype.itemsize == 1 and len(axes) > DENSE_BYTE_RANK and not pays:
        raise Declined("finding each byte along so many axes takes longer than moving it")
    return elements(problem, limits)


def elements(problem: Copy, limits: Limits) -> list[Launch]:
    total = count(problem.axes)
    widest = max(problem.arrays[X].dtype.itemsize, problem.arrays[OUT].dtype.itemsize)
    items = min(8, THREAD_BYTES // widest)
    settings = transform_settings(problem) | {
        "THREADS": THREADS,
        "ITEMS": items,
        "PREFETCHES": _is_scattered(problem),
        "RANK": len(problem.axes),
        "Index": index_type(total),
        "Offset": offset_type(problem),
    }
    geometry = [total, *axis_words(problem.axes)]
    blocks = ceil_div(total, THREADS * items)
    return [launch("copy_direct", problem, settings, geometry, blocks, THREADS)]
