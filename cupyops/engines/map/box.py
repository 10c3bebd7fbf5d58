"""Chooses the tile of copy_tiled.cu: which axes it holds whole, and its two windows.

The aim is long runs on both sides. Window 0 continues the source's runs, and window 1 the
target's; if one axis continues both, it is window 0 and `shared`.
"""

from __future__ import annotations

from math import gcd, sqrt
from typing import NamedTuple

from ...core.layout import SECTOR, Axes
from ...core.problems import OUT, Map, X
from ..launch import Declined, ceil_div, floor_power_of_two, round_up
from ..tuning import Tuning

MOST_GAPS = 3


class Window(NamedTuple):
    axes: list[int]  # positions in the problem's axes, fastest first
    extent: int
    size: int
    overlap: int = 0

    @property
    def tiles(self) -> int:
        if self.size == self.extent:
            return 1
        return ceil_div(self.extent - self.overlap, self.size - self.overlap)


class Chains(NamedTuple):
    """For each side, the axes that can lie inside a run, fastest first."""

    source: list[int]
    target: list[int]
    gaps: list[int]  # the target axes that skip bytes


class Box(NamedTuple):
    cost: float
    whole: list[int]
    windows: tuple[Window, Window]
    in_run: tuple[list[int], list[int]]  # the axes inside the source's and the target's runs
    chains: Chains


def _chains(problem: Map) -> Chains:
    axes = problem.axes
    source, span = [], problem.arrays[X].dtype.itemsize
    for stride, number in sorted([(abs(a.strides[X]), n) for n, a in enumerate(axes)]):
        if stride >= span + SECTOR:
            break
        if stride:
            source.append(number)
            span += (axes[number].extent - 1) * stride
    gaps: list[int] = []
    target, span = [], problem.arrays[OUT].dtype.itemsize
    for number, (extent, strides) in enumerate(axes):
        if strides[OUT] != span:
            narrow = span <= 2 * SECTOR and strides[OUT] < span + SECTOR
            if len(gaps) == MOST_GAPS or (strides[OUT] > 2 * SECTOR and not narrow):
                break
            gaps.append(number)
        target.append(number)
        span = extent * strides[OUT]
    return Chains(source, target, gaps)


def choose(problem: Map, tuning: Tuning, whole: list[int]) -> Box:
    """Takes more and more axes `whole`, each time for the side whose runs are held shorter."""
    chain = _chains(problem)
    if not chain.source or not chain.target:
        raise Declined("the source or the target has no axis with neighbouring items")
    axes = problem.axes
    best = None
    items = tuning.tile // (problem.arrays[X].dtype.itemsize + problem.arrays[OUT].dtype.itemsize)
    while True:
        box, wanted = _best_with(problem, tuning, chain, whole)
        if box and (best is None or box.cost < best.cost):
            best = box
        fitting = [number for number in wanted if axes[number].extent <= items]
        if not fitting or (best and best.cost < tuning.good_enough):
            break
        whole = [*whole, fitting[0]]
        items //= axes[fitting[0]].extent
    if best is None:
        raise Declined(f"its runs would be shorter than {tuning.shortest_tiled_run} bytes")
    return best


def _split(chain: list[int], whole: list[int]) -> tuple[list[int], list[int]]:
    for length, number in enumerate(chain):
        if number not in whole:
            return chain[:length], chain[length:]
    return chain, []


def _grow_windows(
    axes: Axes, tuning: Tuning, whole: list[int], rests: tuple[list[int], list[int]]
) -> tuple[list[list[int]], list[int]]:
    """Hands the axes that follow on each chain to its window, the shorter window first."""
    groups, extents = [rests[0][:1], rests[1][:1]], [1, 1]
    fullness = [1.0, 1.0]
    for side in X, OUT:
        if groups[side]:
            extents[side], strides = axes[groups[side][0]]
            fullness[side] = extents[side] * abs(strides[side]) / tuning.long_runs[side]
    while min(fullness) < 1:
        side = int(fullness[OUT] < fullness[X])
        group, rest = groups[side], rests[side]
        number = rest[len(group)] if len(group) < len(rest) else -1
        free = number >= 0 and number not in whole and number not in groups[1 - side]
        if free:
            # A window has a single stride on its own side. Threads walk along the source's, so
            # the other operands need one there too.
            even = [stride * extents[side] for stride in axes[group[0]].strides]
            strides = axes[number].strides
            free = even[side] == strides[side] and (side == OUT or even[2:] == list(strides[2:]))
        if free:
            group.append(number)
            extents[side] *= axes[number].extent
        fullness[side] = fullness[side] * axes[number].extent if free else 1
    return groups, extents


def _best_with(
    problem: Map, tuning: Tuning, chain: Chains, whole: list[int]
) -> tuple[Box | None, list[int]]:
    """The best box with these whole axes, and the axes to take whole next, by preference."""
    axes = problem.axes
    source_in, source_rest = _split(chain.source, whole)
    target_in, target_rest = _split(chain.target, whole)
    shared = bool(source_rest) and source_rest[:1] == target_rest[:1]
    if shared:
        groups, extents = [source_rest[:1], []], [axes[source_rest[0]].extent, 1]
    else:
        groups, extents = _grow_windows(axes, tuning, whole, (source_rest, target_rest))
    in_run = source_in + groups[0], target_in + groups[0 if shared else 1]
    if not target_rest:  # nothing continues the target's runs: fill the tile with more of them
        groups[1] = [n for n in range(len(axes)) if n not in whole and n not in groups[0]]
        for number in groups[1]:
            extents[1] *= axes[number].extent

    # The bytes of a run for each step of its window, and the number of runs from whole axes.
    units, runs = [], [1, 1]
    for side, inside, rest in (X, source_in, source_rest), (OUT, target_in, target_rest):
        span = problem.arrays[side].dtype.itemsize
        for number in whole:
            if number in inside:
                span += (axes[number].extent - 1) * abs(axes[number].strides[side])
            elif axes[number].strides[side]:  # a broadcast source is loaded once
                runs[side] *= axes[number].extent
        units.append(abs(axes[rest[0]].strides[side]) if rest else span)
    source_unit, target_unit = units
    cells = tuning.tile // (source_unit * runs[X] + target_unit * runs[OUT])
    continued = 0 if shared else 1
    longest = source_unit * extents[0], target_unit * (extents[continued] if target_rest else 1)
    wanted = source_rest[:1] + target_rest[:1]
    if longest[OUT] < 4 * longest[X]:
        wanted.reverse()
    if not cells:
        return None, []

    # The source's runs matter less if it has fewer of the tile's bytes.
    source_bytes = source_unit * runs[X]
    share = min(1.0, 2 * source_bytes / (source_bytes + target_unit * runs[OUT]))
    outside = [axis.strides[OUT] for n, axis in enumerate(axes) if n not in in_run[OUT]]
    aligned = gcd(problem.arrays[OUT].residue, longest[OUT], *outside) % SECTOR == 0
    if not aligned and not chain.gaps and longest[OUT] <= tuning.ragged_tiled_run:
        cells = ceil_div(cells, 2)  # more blocks then wait for partial sectors at once
    overlaps = [0]
    if not aligned and target_rest and not chain.gaps:
        overlaps.append(ceil_div(SECTOR, target_unit))
    best = None
    for overlap in overlaps:
        extra = (
            0.0
            if aligned
            else tuning.copy_overlap_cost * overlap * target_unit or tuning.partial_cost
        )
        first = cells
        if not shared:
            balance = (
                share * tuning.run_cost * target_unit / ((tuning.run_cost + extra) * source_unit)
            )
            first = round(sqrt(cells * balance)) if target_rest else cells
            if aligned:  # whole cache lines on both sides
                first = max(1, floor_power_of_two(first * source_unit * 4 // 3) // source_unit)
            first = min(max(first, cells // extents[1]), cells)
        window = _window(groups[0], extents[0], first, units[shared], overlap * shared)
        source_run = window.size * source_unit
        room = cells // window.size
        if source_run < 4 * SECTOR or not aligned:
            room = int(room * source_run / (source_run + tuning.run_overhead * share))
        second = _window(groups[1], extents[1], room, target_unit, overlap * (not shared))
        cut = window if shared else second
        if cut.size <= cut.overlap or source_run < tuning.shortest_tiled_run * share:
            continue
        target_run = (cut.size - cut.overlap) * target_unit if target_rest else target_unit
        if target_run < tuning.shortest_tiled_run:
            continue
        if aligned and cut.size < cut.extent and target_run % SECTOR:
            extra = tuning.partial_cost
        cost = (
            share * tuning.run_cost / source_run
            + (tuning.run_cost + extra * (bool(cut.overlap) or not overlap)) / target_run
        )
        cost += tuning.partial_cost / longest[OUT] if overlap else 0
        # Tiles far below the planned size leave too few loads in flight.
        cost += max(0.0, 0.02 * (cells / (window.size * second.size) - 2))
        if best is None or cost < best.cost:
            best = Box(cost, whole, (window, second), in_run, chain)
    return best, wanted


def _window(axes: list[int], extent: int, size: int, unit: int, overlap: int) -> Window:
    """A window of about `size` steps, whose tiles are equal and start on sectors if they can."""
    if extent <= max(size, 1) * 9 // 8:
        return Window(axes, extent, extent)
    if size <= overlap:
        return Window(axes, extent, max(size, 1), overlap)
    tiles = ceil_div(extent - overlap, size - overlap)
    step = ceil_div(extent - overlap, tiles)
    if tiles * step > extent * 1.02:  # what the last tile repeats is moved twice
        shorter = range(step, step * 3 // 4, -1)[:4]
        step = min(shorter, key=lambda each: ceil_div(extent - overlap, each) * (each + overlap))
    # The nearest step that keeps tiles on cache lines, or else on sectors, and wastes little.
    for boundary, waste in (4 * SECTOR, 1.04), (SECTOR, 1.25):
        quantum = boundary // gcd(boundary, unit)
        for rounded in round_up(step, quantum), step // quantum * quantum:
            close = step * 2 // 3 <= rounded <= step * 4 // 3
            if (
                rounded
                and close
                and ceil_div(extent - overlap, rounded) * rounded <= extent * waste
            ):
                return Window(axes, extent, min(rounded + overlap, extent), overlap)
    return Window(axes, extent, min(step + overlap, extent), overlap)
