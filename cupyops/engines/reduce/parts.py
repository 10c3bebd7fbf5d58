"""Plans a reduction in parts: SUMMARIZE, MERGE and, if a full result is written, EMIT."""

from __future__ import annotations

from collections.abc import Callable

from ...core.dtypes import RAW_ITEMS
from ...core.layout import Axis, by_stride, count, dense_strides, whole_array
from ...core.problems import Reduction, X
from ..launch import Declined, Launch, ceil_div
from ..tiling import Levels, cut
from ..tuning import Tuning
from .design import (
    EMIT,
    MERGE,
    SUMMARIZE,
    Design,
    hiding,
    reduce_launch,
    resident_blocks,
    with_array,
)

# Rounding errors grow with the number of terms that one thread adds in a row.
MOST_ITEMS_PER_THREAD = 512


def _in_segments(problem: Reduction, along: int | None, state_stride: int = 0) -> Reduction:
    """Reduces only the axis `along`, so that the other reduced axes number a line's segments.

    STATES, the last array, steps by `state_stride` from one segment to the next.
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
    tuning: Tuning,
    design_for: Callable[[Reduction], Design],
    along: int | None = None,
) -> list[Launch]:
    """With `along`, tiles follow that reduced axis alone, and each segment has its own parts."""
    lines, state = count(problem.kept), problem.formula.state_bytes
    line_strides = dense_strides(tuple([axis.extent for axis in problem.kept[::-1]]), state)[::-1]
    unsized = whole_array("states", (2,), RAW_ITEMS[4])
    stateful = with_array(problem, "STATES", unsized, list(line_strides))
    summarize = hiding(_in_segments(stateful, along, lines * state), "OUT", "SUMS")
    design = design_for(summarize)
    across, items, slabs = design.cuts
    segments = count(summarize.kept)

    groups = across.tiles * slabs.tiles * count(design.levels.batch)
    trial = reduce_launch(summarize, tuning, design._replace(steps=2), SUMMARIZE)
    wanted = ceil_div(tuning.waves * resident_blocks(trial, tuning.limits), groups)
    input_bytes = items.extent * segments * problem.arrays[X].dtype.itemsize
    allowed = (input_bytes // 128 + 2**19) // (segments * state)
    needed = ceil_div(items.tiles, MOST_ITEMS_PER_THREAD * design.team // items.size or 1)
    needs_states = "OUT" in problem.names or segments > lines
    if needed > allowed and design.staged and (needs_states or needed > 1):
        raise Declined("its lines are so short that their states would take too much memory")
    # An unstaged line has eight threads or more, so even the allowed parts keep their sums short.
    steps = ceil_div(items.tiles, max(1, min(max(needed, wanted), allowed)))
    parts = ceil_div(items.tiles, steps)
    design = design._replace(cuts=[across, items._replace(tiles=parts), slabs], steps=steps)
    if parts == 1 and not needs_states:
        return [reduce_launch(problem, tuning, design._replace(levels=design_for(problem).levels))]

    arrays = (
        *problem.arrays,
        whole_array("states", (segments * parts * state // 4,), RAW_ITEMS[4]),
    )
    summarize, stateful = summarize._replace(arrays=arrays), stateful._replace(arrays=arrays)
    launches = [reduce_launch(summarize, tuning, design, SUMMARIZE, segments * state)]
    if segments > lines:
        if parts > 1:
            launches.append(_merge(hiding(summarize, *problem.formula.results), tuning, parts))
        parts = segments // lines
    launches.append(_merge(hiding(stateful, "OUT"), tuning, parts))
    if "OUT" in problem.names:
        emit = hiding(_in_segments(stateful, along), "SUMS")
        launches.append(reduce_launch(emit, tuning, design_for(emit), EMIT))
    return launches


def _merge(problem: Reduction, tuning: Tuning, parts: int) -> Launch:
    """Joins each line's states into its first."""
    lines = count(problem.kept)
    unit = Axis(1, (0,) * len(problem.arrays))
    levels = Levels(problem.kept or (unit,), (unit._replace(extent=parts),), ())
    team = min(ceil_div(parts, 4), tuning.threads)
    cuts = [cut(lines, tuning.threads // team), cut(parts, parts), cut(1, 1)]
    design = Design(levels, cuts, team, False)
    return reduce_launch(problem, tuning, design, MERGE, lines * problem.formula.state_bytes)
