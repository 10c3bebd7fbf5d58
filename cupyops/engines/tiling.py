"""Describes the tiles of tiling.cuh, and lays staged arrays out in shared memory."""

from __future__ import annotations

from functools import lru_cache
from math import gcd
from typing import Any, NamedTuple

from ..core.expression import Each
from ..core.layout import CHUNK, SECTOR, Array, Axes, count, linear_prefix
from ..core.problems import MOST_STEP, OUT, OneHot, Order, Reduction, X
from .launch import (
    axis_words,
    ceil_div,
    divider,
    group_shift,
    index_type,
    mask,
    offset_type,
    round_up,
)
from .tuning import Tuning

COLUMN, ITEM, SLAB = range(3)
# A placement is one of these, or the level that has a run for each step.
DIRECT, ONE_RUN = -1, 3

PERIOD = 128
LONGEST_FOLD = 2**14  # items: a tile's divide by it exactly with one multiplication
STAGE_WORDS = 12


class Levels(NamedTuple):
    columns: Axes
    items: Axes
    slabs: Axes
    batch: Axes = ()

    @property
    def fold(self) -> int:
        """How many items of a staged line lie inside each column."""
        items = self.items
        return items[0].extent if len(items) > 1 and linear_prefix(items, X) < len(items) else 1

    def unfolded(self) -> Levels:
        return self._replace(items=self.items[1:]) if self.fold > 1 else self


def staged_levels(kept: Axes, items: Axes, leader: int, rows: bool, tuning: Tuning) -> Levels:
    """Groups the kept axes so that the array `leader` has a single stride on each level.

    So have all other arrays, if that leaves levels long enough to fill tiles.
    """
    groups, rest, inside = [], kept, count(items)
    for skipped in rows, False:
        rank = 0 if skipped else linear_prefix(rest, leader)
        if rank > 1 and rest[0].extent >= max(tuning.short_level, tuning.long_level / inside):
            rank = 1  # merged axes are apart because some array needs it
        groups.append(rest[:rank])
        inside *= count(rest[:rank])
        rest = rest[rank:]
    return Levels(groups[0], items, groups[1], rest)


class Cut(NamedTuple):
    extent: int
    size: int
    step: int
    tiles: int


@lru_cache(1024)
def cut(extent: int, most: int, multiple: int = 1, overlap: int = 0) -> Cut:
    """Equal tiles of about `most` at the most, whose step is a multiple of `multiple`."""
    if extent <= most:
        return Cut(extent, max(extent, 1), max(extent, 1), 1)
    tiles = ceil_div(extent - overlap, max(most - overlap, 1))
    step = round_up(ceil_div(extent - overlap, tiles), multiple)
    if step + overlap >= extent:
        return Cut(extent, extent, extent, 1)
    return Cut(extent, step + overlap, step, ceil_div(extent - overlap, step))


def sector_items(array: Array) -> int:
    return SECTOR // array.dtype.itemsize


def columns_fill_sectors(array: Array, position: int, levels: Levels) -> bool:
    """Whether each run of all the columns starts and ends on a sector's edge."""
    outer = [axis.strides[position] for level in levels.unfolded()[ITEM:] for axis in level]
    run_bytes = count(levels.columns) * levels.fold * array.dtype.itemsize
    return gcd(array.residue, run_bytes, *outer) % SECTOR == 0


class Stage(NamedTuple):
    placement: int = DIRECT
    pitches: tuple[int, ...] = (0, 0, 0)
    below: int = 0  # bytes before and from the first item
    above: int = 0
    run_stride: int = 0
    runs: int = 1
    length: int = 0
    grain: int = SECTOR  # what all runs' addresses and lengths are multiples of


def joins_run(stride: int, span: int, itemsize: int) -> bool:
    """Loading a small gap after `span` bytes costs less than starting a new run."""
    return abs(stride) <= (MOST_STEP * span if span == itemsize else span + min(span, SECTOR))


def _stage(
    array: Array, position: int, levels: Levels, cuts: list[Cut], padded: bool, writes: bool
) -> Stage:
    span, below, pitches, placement = array.dtype.itemsize, 0, [0, 0, 0], ONE_RUN
    aligning, run_stride, runs = [axis.strides[position] for axis in levels.batch], 0, 1
    if (fold := levels.fold) > 1:
        inside = levels.items[0].strides[position]
        if inside not in (0, span):
            return Stage()
        span += (fold - 1) * inside
        extent, size, step, tiles = cuts[ITEM]
        cuts = [cuts[COLUMN], Cut(extent // fold, size // fold, step // fold, tiles), cuts[SLAB]]
        levels = levels.unfolded()
    for level, (extent, size, step, tiles) in enumerate(cuts):
        if extent == 1:
            continue
        axes = levels[level]
        if linear_prefix(axes, position) < len(axes):
            return Stage()
        stride = axes[0].strides[position]
        if writes:
            joins = stride == span
        elif level == COLUMN or cuts[COLUMN].tiles == 1:
            joins = joins_run(stride, span, array.dtype.itemsize)
        else:  # the gap belongs to other tiles
            joins = abs(stride) <= span
        if padded and level == SLAB and placement == ONE_RUN and stride and stride % SECTOR == 0:
            joins = False
        if size == 1:
            aligning.append(stride)
        elif joins:
            pitches[level] = stride
            span += (size - 1) * abs(stride)
            below += (size - 1) * max(-stride, 0)
            if tiles > 1:
                aligning += step * stride, size * stride, extent * stride
        elif placement != ONE_RUN:
            return Stage()
        else:
            placement, run_stride, runs = level, stride, size
            aligning.append(stride)
    grain = gcd(SECTOR, array.residue - below, span, *aligning)
    above = span - below
    if placement != ONE_RUN:
        if span < CHUNK:
            return Stage()
        # The chunks that cover neighbouring runs must not meet.
        least = span + (CHUNK - 1 if grain < CHUNK or padded else 0)
        pitches[placement] = least + (run_stride - least) % CHUNK
        spreads = placement == COLUMN or (padded and placement == SLAB)
        if spreads and pitches[placement] % SECTOR == 0:
            pitches[placement] += CHUNK  # an odd number of chunks spreads over the banks
        above += (runs - 1) * pitches[placement]
    return Stage(placement, tuple(pitches), below, above, run_stride, runs, span, grain)


def _series(stage: Stage, threads: int, rows: bool, tuning: Tuning) -> tuple[int, int] | None:
    """The threads for each run, as a power of two, and the period, if a Series pays."""
    chunks = (stage.length + SECTOR - stage.grain) // CHUNK
    short = stage.length in tuning.series_rows if rows else stage.length <= tuning.series_run
    if short and stage.runs * chunks >= tuning.shortest_series * threads:
        pitch = stage.pitches[stage.placement % ONE_RUN]
        alike = SECTOR // gcd(SECTOR, stage.run_stride, 2 * pitch)
        shift = min((chunks - 1).bit_length(), (threads // alike).bit_length() - 1, 4)
        if shift > 0 and stage.runs > threads >> shift:
            return shift, (threads >> shift) // alike * alike
    return None


def _has_short_runs_apart(stage: Stage, tuning: Tuning) -> bool:
    """Whether whole cache lines would bring in many bytes that no tile needs."""
    gap = abs(stage.run_stride) - stage.length
    return stage.placement == SLAB and stage.length < tuning.short_run and gap >= SECTOR


def _has_same_runs(first: Stage, second: Stage) -> bool:
    level = first.placement
    below, above = slice(level), slice(level + 1, None)
    return (
        level == second.placement
        and first.pitches[below] == second.pitches[below]
        and first.pitches[above] == second.pitches[above]
    )


def _interleaved(
    problem: Reduction | OneHot, levels: Levels, cuts: list[Cut], tuning: Tuning
) -> tuple[Levels, list[Cut], int]:
    """If tiles that lie far apart share the sectors of a large input, has them run together."""
    single = cuts[SLAB].size == 1
    outer = levels.slabs + levels.batch if single else levels.batch
    for position, array in enumerate(problem.arrays if outer else ()):
        if array.high - array.low <= tuning.cached_bytes or not problem.names[position]:
            continue
        for number, axis in sorted(enumerate(outer), key=lambda a: abs(a[1].strides[position])):
            if abs(axis.strides[position]) < SECTOR and axis.extent <= tuning.most_interleaved:
                levels = levels._replace(batch=(axis, *outer[:number], *outer[number + 1 :]))
                if single:
                    levels, cuts = levels._replace(slabs=()), [*cuts[:SLAB], cut(1, 1)]
                return levels, cuts, axis.extent
    return levels, cuts, 1


class Tiling(NamedTuple):
    settings: dict[str, Any]
    geometry: list[int]
    blocks: int
    staged: list[int]
    starts: list[int]  # of each staged array's shared memory, then the end of all
    interleaved: int


def tile_words(levels: Levels, cuts: list[Cut], interleaved: int = 1, fold: int = 1) -> list[int]:
    """The fields of a Tiling before its stages."""
    words: list[int] = []
    for extent, size, step, tiles in cuts:
        words += extent, step, size
        words += divider(tiles)
    words += divider(cuts[COLUMN].size) + divider(interleaved)
    words.append(ceil_div(2**32, fold))
    absent = divider(1) + (0,) * len(levels.items[0].strides)
    for level in levels:
        words += axis_words(level) if level else absent
    return words


def unstaged_settings(problem: Reduction | Order | OneHot, levels: Levels) -> dict[str, Any]:
    """The settings of tiling.cuh that are right whatever the extents and strides."""
    reads = problem.formula.reads if problem.formula else {}
    switches = "ROWS", "FOLDED", "WHOLE_FOLDS_AHEAD", "WHOLE_CACHE_LINES", "INTERLEAVES"
    masks = "STAGED", "SERIAL", "SAME_ALONG_LINE", "DENSE_ALONG_LINE"
    return dict.fromkeys((*switches, *masks, "OUT_REPLACES_X"), 0) | {
        "COLUMN_RANK": len(levels.columns) or 1,
        "ITEM_RANK": len(levels.items),
        "SLAB_RANK": len(levels.slabs) or 1,
        "BATCH_RANK": len(levels.batch) or 1,
        "STAGES": 1,
        "PERIOD": PERIOD,
        "SCALARS": mask([not array.shape for array in problem.arrays]),
        "PER_CALL": mask([reads.get(name) is Each.CALL for name in problem.names]),
        "Offset": offset_type(problem),
    }


def tiling(
    problem: Reduction | OneHot,
    tuning: Tuning,
    levels: Levels,
    cuts: list[Cut],
    staged: list[int],
    threads: int,
    padded: bool = False,
    team: int = 1,
) -> Tiling:
    """Stages those of the arrays at the positions `staged` whose strides allow it."""
    names, arrays = problem.names, problem.arrays
    levels, cuts, interleaved = _interleaved(problem, levels, cuts, tuning)
    fold = levels.fold if staged else 1
    stages = [
        _stage(arrays[position], position, levels, cuts, padded, names[position] == "OUT")
        if position in staged
        else Stage()
        for position in range(max(staged, default=0) + 1)
    ]
    if isinstance(problem, OneHot):  # its labels are read only once, so short runs do not pay
        stages = [Stage() if stage.placement == COLUMN else stage for stage in stages]
    replaces = (
        isinstance(problem, Reduction)
        and "OUT" in names
        and OUT in staged
        and stages[X].placement != DIRECT
        and arrays[X].dtype.itemsize == arrays[OUT].dtype.itemsize
        and _has_same_runs(stages[X], stages[OUT])
    )
    shifted = False
    if replaces:
        stages[OUT] = stages[OUT]._replace(pitches=stages[X].pitches)
        apart = [axis.strides[X] - axis.strides[OUT] for level in levels for axis in level]
        shifted = gcd(arrays[X].residue - arrays[OUT].residue, *apart) % CHUNK > 0

    geometry = tile_words(levels, cuts, interleaved, fold)
    blocks = count(levels.batch) * cuts[COLUMN].tiles * cuts[ITEM].tiles * cuts[SLAB].tiles
    starts, serial = [0], 0
    # A tile that streams has no registers to spare for a series.
    streams = cuts[ITEM].size * cuts[ITEM].tiles < cuts[ITEM].extent
    for position, stage in enumerate(stages):
        start = end = starts[-1]
        if stage.placement != DIRECT and not (replaces and position == OUT):
            start = round_up(start + stage.below, PERIOD)
            end = start + round_up(stage.above, CHUNK) + PERIOD + CHUNK
        run_pitch = stage.pitches[stage.placement % ONE_RUN]
        geometry += start, *stage.pitches, max(stage.placement, 0), run_pitch, stage.run_stride
        series = None if streams else _series(stage, threads, not levels.columns, tuning)
        shift, period = series or (group_shift(stage.runs, stage.length, threads, tuning), 0)
        serial |= bool(period) << position
        geometry += shift, period, shifted
        geometry += stage.grain < SECTOR and stage.runs > 1, stage.grain < CHUNK
        starts.append(end)

    scalars = same = dense = 0
    along_line = zip(*[axis.strides for axis in levels.items], strict=True)
    for position, (array, strides) in enumerate(zip(arrays, along_line, strict=True)):
        scalars |= (not array.shape or not any(array.strides)) << position
        same |= (not any(strides)) << position
        if position < len(stages) and stages[position].placement != DIRECT:
            pitch = strides[0] if fold > 1 else stages[position].pitches[ITEM]
            dense |= (pitch == array.dtype.itemsize) << position
        elif strides[0] == array.dtype.itemsize:
            dense |= (linear_prefix(levels.items, position) == len(strides)) << position
    staged = [position for position, stage in enumerate(stages) if stage.placement != DIRECT]
    settings = unstaged_settings(problem, levels) | {
        "ROWS": not levels.columns,
        "FOLDED": fold > 1,
        "WHOLE_FOLDS_AHEAD": fold > 1 and team % fold == 0,
        "WHOLE_CACHE_LINES": not _has_short_runs_apart(stages[X], tuning),
        "INTERLEAVES": interleaved > 1,
        "STAGES": len(stages),
        "STAGED": sum([1 << position for position in staged]),
        "SERIAL": serial,
        "OUT_REPLACES_X": replaces,
        "SCALARS": scalars,
        "SAME_ALONG_LINE": same,
        "DENSE_ALONG_LINE": dense,
        "Index": index_type(max([one.extent for one in cuts])),
    }
    return Tiling(settings, geometry, blocks, staged, starts, interleaved)
