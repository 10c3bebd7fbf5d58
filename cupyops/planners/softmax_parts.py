"""Plans a reduction in parts: SUMMARIZE, MERGE and, if a full result is written, EMIT."""

from __future__ import annotations

from collections.abc import Callable

from ..layout import Axis, by_stride, count, dense_strides, whole_array
from ..limits import Limits
from ..problems import Reduction, X
from .launch import Declined, Launch, ceil_div
from .softmax_launch import (
    EMIT,
    MERGE,
    SUMMARIZE,
    THREADS,
    Design,
    hiding,
    reduce_launch,
    resident_blocks,
    state_bytes,
    with_array,
)
from .tiling import Levels, cut

# Measured on an H100.
WAVES = 8  # of blocks: so many that the last matters little

# Rounding errors grow with the number of terms that one thread adds in a row.
MOST_ITEMS_PER_LANE = 512


def _in_strands(problem: Reduction, along: int | None, state_stride: int = 0) -> Reduction:
    """Reduces only the axis `along`, so that the other reduced axes number a line's strands.

    STATES, the last array, steps by `state_stride` from one strand to the next.
    """
    if along is None:
        return problem
    kept = list(problem.kept)
    for number, (extent, strides) in enumerate(problem.reduced):
        if number != along:
            kept.append(Axis(extent, (*strides[:-1], state_stride)))
            state_stride *= extent
    return problem._replace(kept=tuple(by_stride(kept, X)), reduced=(problem.reduced[along],))


def in_parts(
    problem: Reduction,
    limits: Limits,
    design_for: Callable[[Reduction], Design],
    along: int | None = None,
) -> list[Launch]:
    """With `along`, tiles follow that reduced axis alone, and each strand has its own parts."""
    lines, state = count(problem.kept), state_bytes(problem)
    line_strides = dense_strides(tuple([axis.extent for axis in problem.kept[::-1]]), state)[::-1]
    unsized = whole_array("states", (2,), problem.real)
    stateful = with_array(problem, "STATES", unsized, list(line_strides))
    summarize = hiding(_in_strands(stateful, along, lines * state), "OUT", "SUMS")
    design = design_for(summarize)
    across, items, slabs = design.cuts
    strands = count(summarize.kept)

    groups = across.tiles * slabs.tiles * count(design.levels.batch)
    trial = reduce_launch(summarize, limits, design._replace(steps=2), SUMMARIZE)
    wanted = ceil_div(WAVES * resident_blocks(trial, limits), groups)
    input_bytes = items.extent * strands * problem.arrays[X].dtype.itemsize
    allowed = (input_bytes // 128 + 2**19) // (strands * state)
    needed = ceil_div(items.tiles, MOST_ITEMS_PER_LANE * design.lanes // items.size or 1)
    needs_states = "OUT" in problem.roles or strands > lines
    if needed > allowed and design.staged and (needs_states or needed > 1):
        raise Declined("its lines are so short that their states would take too much memory")
    # An unstaged line has eight lanes or more, so even the allowed parts keep their sums short.
    steps = ceil_div(items.tiles, max(1, min(max(needed, wanted), allowed)))
    parts = ceil_div(items.tiles, steps)
    design = design._replace(cuts=[across, items._replace(tiles=parts), slabs], steps=steps)
    if parts == 1 and not needs_states:
        return [reduce_launch(problem, limits, design._replace(levels=design_for(problem).levels))]

    words = strands * parts * state // problem.real.itemsize
    arrays = (*problem.arrays, whole_array("states", (words,), problem.real))
    summarize, stateful = summarize._replace(arrays=arrays), stateful._replace(arrays=arrays)
    launches = [reduce_launch(summarize, limits, design, SUMMARIZE, strands * state)]
    if strands > lines:
        if parts > 1:
            launches.append(_merge(hiding(summarize, "RESULT", "EXTRA"), limits, parts))
        parts = strands // lines
    launches.append(_merge(hiding(stateful, "OUT"), limits, parts))
    if "OUT" in problem.roles:
        emit = hiding(_in_strands(stateful, along), "SUMS")
        launches.append(reduce_launch(emit, limits, design_for(emit), EMIT))
    return launches


def _merge(problem: Reduction, limits: Limits, parts: int) -> Launch:
    """Joins each line's states into its first."""
    lines = count(problem.kept)
    unit = Axis(1, (0,) * len(problem.arrays))
    levels = Levels(problem.kept or (unit,), (unit._replace(extent=parts),), ())
    lanes = min(ceil_div(parts, 4), THREADS)
    cuts = [cut(lines, THREADS // lanes), cut(parts, parts), cut(1, 1)]
    design = Design(levels, cuts, lanes, False)
    return reduce_launch(problem, limits, design, MERGE, lines * state_bytes(problem))
