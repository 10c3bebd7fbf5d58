"""Plans gather_elements.cu and gather_chunks.cu."""

from __future__ import annotations

from math import gcd

from ...core.dtypes import INT64, RAW_ITEMS
from ...core.layout import CHUNK, Axis, count, linear_prefix
from ...core.problems import OUT, Bend, Gather, X
from ..launch import (
    Declined,
    Launch,
    Source,
    axis_words,
    ceil_div,
    divider,
    index_type,
    launch,
    mask,
    offset_type,
    require_alignment,
)
from ..map.direct import MOST_ITEMS, THREADS
from ..tuning import Tuning

OPTIONAL = ("INDEX", "FILL", "ENDS")
ELEMENTS = Source("gather/gather_elements.cu", OPTIONAL)
CHUNKS = Source("gather/gather_chunks.cu", OPTIONAL)
LEAST_ITEMS = 2  # for each thread, as a load may have to wait for its index


def _run_axes(problem: Gather) -> int:
    """How many of the first axes a run of the source spans: one or two, or none if it has none."""
    axes, bends, itemsize = problem.axes, problem.bends, problem.arrays[X].dtype.itemsize

    def is_straight(number: int, stride: int) -> bool:
        strides = axes[number].strides
        return strides[X] == stride and not any(strides[2:])

    if problem.source_axes or not is_straight(0, itemsize):
        return 0
    joins = len(axes) > 1 and not bends[0] and is_straight(1, axes[0].extent * itemsize)
    return 2 if joins else 1


def _widened(problem: Gather) -> Gather:
    """With the widest items that runs, which no rule cuts, can be moved in."""
    (extent, strides), (source, target, *others) = problem.axes[0], problem.arrays
    itemsize = source.dtype.itemsize
    if (
        not _run_axes(problem)
        or problem.bends[0]
        or problem.fill_strides
        or strides[OUT] != itemsize
    ):
        return problem
    steps = [stride for axis in problem.axes[1:] for stride in axis.strides[:2]]
    steps += source.residue, target.residue, problem.choice.stride
    width = gcd(CHUNK, extent * itemsize, *steps)
    if width <= itemsize:
        return problem
    wide = [array.view((), ())._replace(dtype=RAW_ITEMS[width]) for array in (source, target)]
    run = Axis(extent * itemsize // width, (width, width, *strides[2:]))
    return problem._replace(arrays=(*wide, *others), axes=(run, *problem.axes[1:]))


def has_long_ragged_runs(problem: Gather, tuning: Tuning) -> bool:
    if count(problem.axes) <= tuning.small_items or "ENDS" in problem.names:
        return False
    run = problem.arrays[X].dtype.itemsize
    for axis, bend in zip(problem.axes[: _run_axes(problem)], problem.bends, strict=False):
        run *= bend.length if bend and not problem.fill_strides else axis.extent
    narrow = _widened(problem).arrays[X].dtype.itemsize < CHUNK
    return narrow and run >= tuning.shortest_gathered_run


def _with_every_stride(problem: Gather) -> Gather:
    """X as a view that is aligned only if each item that may be picked is."""
    strides = [axis.strides[X] for axis in problem.source_axes or problem.axes]
    strides += [] if problem.source_axes else [problem.choice.stride]
    source, *others = problem.arrays
    return problem._replace(arrays=(source.view([2] * len(strides), strides), *others))


def _launch(source: Source, problem: Gather, items: int, pack: int = 1) -> list[Launch]:
    total, choice = count(problem.axes), problem.choice
    geometry = [total, *axis_words(problem.axes)]
    for shift, length, period, mirror, axis in [bend or Bend(0, 0) for bend in problem.bends]:
        geometry += shift, length, *divider(period), mirror, axis
    geometry += *divider(choice.extent), choice.stride, choice.raised
    geometry += problem.fill_strides or (0, 0)
    geometry += axis_words(problem.source_axes or [Axis(1, (0,))])
    # A position may be shifted by a period, and so by up to twice the source's length.
    largest = max(total, count(problem.source_axes)) + max(
        [b.period for b in problem.bends if b] or [0]
    )
    settings = {
        "THREADS": THREADS,
        "ITEMS": items,
        "RANK": len(problem.axes),
        "SOURCE_RANK": len(problem.source_axes),
        "BENT": mask(problem.bends),
        "PERIODIC": choice.wraps or any(bend.period for bend in problem.bends if bend),
        "RUNS_JOIN": pack > 1 and _run_axes(problem) == 2,
        "Index": index_type(largest),
        "Offset": offset_type(problem) if count(problem.source_axes) < 2**31 else INT64,
    }
    blocks = ceil_div(total // pack, THREADS * items)
    return [launch(source, problem, settings, geometry, blocks, THREADS)]


def elements(problem: Gather, tuning: Tuning) -> list[Launch]:
    problem = _with_every_stride(_widened(problem))
    items = min(MOST_ITEMS, CHUNK // problem.arrays[X].dtype.itemsize)
    return _launch(ELEMENTS, problem, max(items, LEAST_ITEMS))


def chunks(problem: Gather, tuning: Tuning) -> list[Launch]:
    problem = _with_every_stride(problem)
    require_alignment(problem)
    axes, target = problem.axes, problem.arrays[OUT]
    pack = CHUNK // target.dtype.itemsize
    dense = axes[0].strides[OUT] == target.dtype.itemsize and linear_prefix(axes, OUT) == len(axes)
    if not dense or target.residue % CHUNK or count(axes) < pack:
        raise Declined("the target is not made of whole chunks")
    if not _run_axes(problem):
        raise Declined("the source has no runs")
    return _launch(CHUNKS, problem, LEAST_ITEMS, pack)
