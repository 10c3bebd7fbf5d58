"""Plans join_direct.cu and join_tiled.cu. A launch takes as many pieces as its argument holds."""

from __future__ import annotations

from collections.abc import Iterator
from math import gcd
from typing import Any, NamedTuple

from ...core.dtypes import RAW_ITEMS
from ...core.layout import CHUNK, SECTOR, Array, Axes, Axis, by_stride, count, merged
from ...core.problems import OUT, Join, Map, X
from ..launch import (
    WHOLE_BLOCK,
    Declined,
    Launch,
    Source,
    axis_words,
    ceil_div,
    divider,
    group_shift,
    index_type,
    launch,
    offset_type,
    require_alignment,
    round_up,
)
from ..map.direct import MOST_ITEMS, THREADS
from ..tuning import Tuning

DIRECT, TILED = Source("join/join_direct.cu"), Source("join/join_tiled.cu")
FEW_PIECES, MOST_PIECES = 4, 24
FIRST_PIECE = 2
PIECE_BYTES = 3712  # of a launch's argument, for all of its pieces


class Piece(NamedTuple):
    source: Array
    start: int  # in the target, in bytes
    axes: Axes  # with the source's and the target's strides


def _laid_out(problem: Join, first: int, last: int) -> tuple[Array, list[Piece]]:
    """The target and some pieces, whose axes are merged alike. Bits move in the widest items."""
    target, along, sources = problem.target, problem.along, problem.pieces[first:last]
    arrays, itemsize = (target, *sources), target.dtype.itemsize
    moves_bits = sources[0].dtype == target.dtype
    others = list(map(Axis, target.shape, zip(*[a.strides for a in arrays], strict=True)))
    steps = others.pop(along).strides
    others = by_stride(others, 0)
    inner = [Axis(itemsize, (1,) * len(arrays))] * moves_bits
    inner = [*merged(inner + [axis for axis in others if abs(axis.strides[0]) < abs(steps[0])])]
    outer = merged([axis for axis in others if abs(axis.strides[0]) >= abs(steps[0])])
    starts = [start * steps[0] for start in problem.starts[first:last]]
    widths = [source.shape[along] for source in sources]
    if inner and all(
        step == inner[-1].extent * stride or width == 1
        for step, stride, width in zip(steps, inner[-1].strides, (0, *widths), strict=True)
    ):
        extent, steps = inner.pop()
        widths = [width * extent for width in widths]

    def axes_of(number: int, width: int) -> list[Axis]:
        axes = (*inner, Axis(width, steps), *outer)
        return [Axis(extent, (strides[number], strides[0])) for extent, strides in axes]

    every = [axes_of(number, width) for number, width in enumerate(widths, 1)]
    if moves_bits:
        size = 1
        if all(run.strides[OUT] == 1 and 1 in (run.extent, run.strides[X]) for run, *_ in every):
            size = gcd(CHUNK, *starts, *[array.residue for array in arrays])
            for run, *rest in every:
                size = gcd(size, run.extent, *[n for axis in rest for n in axis.strides])
            every = [[Axis(run.extent // size, (size, size)), *rest] for run, *rest in every]
        target, *raw = [array.view((), ())._replace(dtype=RAW_ITEMS[size]) for array in arrays]
        sources = tuple(raw)
    return target, list(map(Piece, sources, starts, map(tuple, every)))


def _room(rank: int) -> int:
    """How many pieces of so many axes a launch takes, as arguments.cuh lays them out."""
    return min(MOST_PIECES, PIECE_BYTES // (64 + 40 * rank))


def _groups(problem: Join) -> Iterator[tuple[Map, list[Piece], int]]:
    """For each launch: its arrays, its pieces, and how many the variant has room for."""
    rank = len(problem.target.shape) + 1
    room = _room(rank)
    if rank > 2 and len(problem.pieces) > room:
        room = _room(max(2, len(_laid_out(problem, 0, len(problem.pieces))[1][0].axes)))
    room = FEW_PIECES if len(problem.pieces) <= FEW_PIECES else room
    for first in range(0, len(problem.pieces), room):
        target, pieces = _laid_out(problem, first, first + room)
        sources = [piece.source for piece in pieces]
        arrays = (sources[0], target, *sources, *sources[:1] * (room - len(pieces)))
        group = Map(("X", "OUT", *[""] * room), arrays, (), None)
        require_alignment(group)
        yield group, pieces, room


def _launch(source: Source, group: Map, settings: dict[str, Any], *sizes: Any) -> Launch:
    room = len(group.arrays) - FIRST_PIECE
    settings |= {"THREADS": THREADS, "FIRST_PIECE": FIRST_PIECE, "PIECES": room}
    planned = launch(source, group, settings, *sizes)
    # The same for a last launch that is not full.
    value_bytes = round_up(8 * len(group.arrays), planned.variant.value_bytes)
    return planned._replace(variant=planned.variant._replace(value_bytes=value_bytes))


def direct(problem: Join, tuning: Tuning) -> list[Launch]:
    launches = []
    for group, pieces, room in _groups(problem):
        items = min(MOST_ITEMS, CHUNK // max(group.arrays[n].dtype.itemsize for n in (X, OUT)))
        padding = (Axis(1, (0, 0)),) * (len(pieces[0].axes) < 2)
        geometry, blocks = [], 0
        for _, start, axes in pieces:
            geometry += [blocks, count(axes), start, *axis_words(axes + padding)]
            blocks += ceil_div(count(axes), THREADS * items)
        geometry += [blocks] * (len(geometry) // len(pieces) * (room - len(pieces)))
        settings = {
            "ITEMS": items,
            "RANK": len(pieces[0].axes + padding),
            "Index": index_type(problem.target.size * CHUNK),
            "Offset": offset_type(group),
        }
        launches.append(_launch(DIRECT, group, settings, geometry, blocks, THREADS))
    return launches


def has_narrow_pieces(problem: Join, tuning: Tuning) -> bool:
    target, along = problem.target, problem.along
    row = abs(target.strides[along]) * target.shape[along]
    return target.size > tuning.small_items and row < tuning.narrow_piece * len(problem.pieces)


def has_large_pieces(problem: Join, tuning: Tuning) -> bool:
    return problem.target.size > tuning.small_items * len(problem.pieces)


def tiled(problem: Join, tuning: Tuning) -> list[Launch]:
    if problem.pieces[0].dtype != problem.target.dtype:
        raise Declined("it does not cast")
    return [_tiled(group, pieces, room, tuning) for group, pieces, room in _groups(problem)]


def _tiled(group: Map, pieces: list[Piece], room: int, tuning: Tuning) -> Launch:
    itemsize, start = group.arrays[X].dtype.itemsize, pieces[0].start
    row_bytes, pitches = 0, []
    for piece in pieces:
        run, *rest = piece.axes
        if (
            len(rest) != 1
            or run.strides != (itemsize, itemsize)
            or piece.start != start + row_bytes
        ):
            raise Declined("the pieces are not runs that lie side by side in rows")
        rows, (pitch, target_pitch) = rest[0]
        if rows != pieces[0].axes[1].extent:
            raise Declined("the pieces lie one below the other")
        if not 0 <= pitch <= run.extent * itemsize + 2 * SECTOR:
            raise Declined("a piece's rows lie far apart")
        row_bytes += run.extent * itemsize
        pitches.append(pitch)
    tile_rows = min(rows, tuning.tile // (sum(pitches) + row_bytes))
    if not tile_rows:
        raise Declined("a row does not fit in a tile")
    if SECTOR < tile_rows < rows:
        tile_rows -= tile_rows % SECTOR

    fields, shared = [], 0
    for piece, pitch in zip(pieces, pitches, strict=True):
        width = piece.axes[0].extent
        fields += [*divider(width), pitch, piece.start - start, shared]
        shared += round_up((tile_rows - 1) * pitch + width * itemsize, CHUNK) + CHUNK
    fields += [0] * (len(fields) // len(pieces) * (room - len(pieces)))
    shift = group_shift(1 if target_pitch == row_bytes else tile_rows, row_bytes, THREADS, tuning)
    geometry = [
        rows,
        start,
        target_pitch,
        tile_rows,
        row_bytes,
        shared,
        shift,
        len(pieces),
        *fields,
    ]
    shared += round_up(tile_rows * row_bytes, CHUNK) + CHUNK
    settings = {"WHOLE_BLOCK": WHOLE_BLOCK}
    return _launch(TILED, group, settings, geometry, ceil_div(rows, tile_rows), THREADS, shared)
