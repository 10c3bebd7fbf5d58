"""The problems that every op is reduced to, each with its axes in a normal form.

A problem's formula and its kernel know its arrays by `names`. X, the input that decides the
traversal, is always the first. OUT, the result for each item, is the second if there is one.
"""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from itertools import groupby
from math import gcd
from typing import NamedTuple

from .dtypes import RAW_ITEMS, DType
from .formula import Formula
from .layout import CHUNK, Array, Axes, Axis, axes_of, by_stride, count, linear_prefix, merged

X, OUT = 0, 1
MOST_STEP = 3  # items between neighbours that are still read as a run

Names = tuple[str, ...]
Operands = Mapping[str, Array | None]
Numbers = Mapping[str, int | float]
NO_NUMBERS: Numbers = {}


class MemoryFormat(enum.Enum):
    ROWS = "rows"  # the reduced or class axis is the fastest, with at most a small step
    COLUMNS = "columns"  # another axis is
    CONTIGUOUS = "contiguous"  # source and target are one gapless run each
    PERMUTED = "permuted"  # they order their axes differently
    STRIDED = "strided"  # anything else


Key = tuple[DType, MemoryFormat]


class Map(NamedTuple):
    names: Names
    arrays: tuple[Array, ...]
    axes: Axes  # in the target's order, whose strides are positive
    formula: Formula | None  # None moves bits
    numbers: tuple[int | float, ...] = ()
    in_place: bool = False  # OUT is an input

    @property
    def key(self) -> Key:
        _, (source, target, *_), axes, *_ = self.widened()
        sizes = (source.dtype.itemsize, target.dtype.itemsize)
        if len(axes) == 1 and axes[0].strides[:2] == sizes:
            return source.dtype, MemoryFormat.CONTIGUOUS
        moving = [axis for axis in axes if axis.strides[X]]
        permuted = by_stride(moving, X) != moving
        return source.dtype, MemoryFormat.PERMUTED if permuted else MemoryFormat.STRIDED

    def as_bits(self) -> Map:
        """A move knows only its items' width, so that dtypes share their variants."""
        if self.formula:
            return self
        dtype = RAW_ITEMS[self.arrays[X].dtype.itemsize]
        return self._replace(arrays=tuple([array._replace(dtype=dtype) for array in self.arrays]))

    def widened(self) -> Map:
        """To a move, items are runs of bytes: it takes the widest piece that divides them all."""
        if self.formula:
            return self
        source, target = self.arrays
        run, *axes = merged([Axis(source.dtype.itemsize, (1, 1)), *self.axes]) or [Axis(1, (1, 1))]
        if run.strides != (1, 1):
            run, axes = Axis(1, (1, 1)), [run, *axes]
        steps = [stride for axis in axes for stride in axis.strides]
        width = gcd(CHUNK, run.extent, source.residue, target.residue, *steps)
        if source.encode:
            width = min(width, 8)  # the alignment of host values
        pieces = Axis(run.extent // width, (width, width))
        # Only the axes now say where the pieces lie.
        arrays = [array.view((), ())._replace(dtype=RAW_ITEMS[width]) for array in self.arrays]
        return self._replace(arrays=tuple(arrays), axes=merged([pieces, *axes]) or (pieces,))


class Reduction(NamedTuple):
    names: Names
    arrays: tuple[Array, ...]
    kept: Axes
    reduced: Axes
    formula: Formula
    numbers: tuple[int | float, ...]
    in_place: bool = False  # OUT is an input

    @property
    def key(self) -> Key:
        return _key_of_lines(self)


class Scan(Reduction):
    """OUT gets the formula's result for the line up to each item."""


class Order(NamedTuple):
    """Each line's first `wanted` items in order, as VALUES and INDICES, or its QUANTILES."""

    names: Names
    arrays: tuple[Array, ...]
    kept: Axes
    reduced: Axes
    wanted: int
    steps: tuple[int, ...]  # for each array, from one of a line's results to the next
    descending: bool = False
    shares: tuple[float, ...] = ()  # the quantiles' q
    method: int = 0  # as cuda_src/order/results.cuh numbers them
    skips_nan: bool = False
    formula: None = None
    numbers: tuple[()] = ()

    @property
    def key(self) -> Key:
        return _key_of_lines(self)

    @property
    def is_indexed(self) -> bool:
        return "INDICES" in self.names


class OneHot(NamedTuple):
    names: Names
    arrays: tuple[Array, ...]
    kept: Axes
    classes: Axis
    wrap: bool
    formula: None = None
    numbers: tuple[()] = ()

    @property
    def key(self) -> Key:
        dtype = self.arrays[OUT].dtype
        return dtype, _line_format(self.kept, (self.classes,), OUT, dtype.itemsize, 1)


class Bend(NamedTuple):
    """Takes a position along an axis of the target to one among the source's `length`.

    With a period, that is `(position + shift) % period`, or if this is past the length, `mirror`
    minus it. Without, it is `position - shift`, and past either end FILL or the nearest item. Given
    ENDS, it is the first position whose end lies beyond.
    """

    shift: int
    length: int
    period: int = 0
    mirror: int = 0
    axis: int = 0  # the number by which FILL is indexed; the highest that is outside counts


class Choice(NamedTuple):
    """The source's axis along which INDEX chooses. An index is clamped to it unless it `wraps`."""

    extent: int = 1
    stride: int = 0
    raised: int = 0  # what a negative index is first raised by
    wraps: bool = False


class Gather(NamedTuple):
    names: Names
    arrays: tuple[Array, ...]
    axes: Axes  # the target's, in its order
    bends: tuple[Bend | None, ...]  # for each of them
    choice: Choice
    source_axes: Axes  # if there are any, X's strides count the items of these, flattened
    fill_strides: tuple[int, ...]  # FILL has a row for each axis, and a column for each end
    formula: None = None
    numbers: tuple[()] = ()

    @property
    def key(self) -> Key:
        return self.arrays[X].dtype, MemoryFormat.STRIDED


class Join(NamedTuple):
    """Copies pieces of one dtype to their `starts` along an axis of the target, with a cast."""

    target: Array
    pieces: tuple[Array, ...]
    starts: tuple[int, ...]
    along: int
    formula: Formula | None  # the cast

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self.target, *self.pieces

    @property
    def key(self) -> Key:
        return self.pieces[0].dtype, MemoryFormat.STRIDED

    def maps(self) -> list[Map]:
        strides = self.target.strides
        return [
            mapping(self.formula, piece, self.target.view(piece.shape, strides, offset))
            for piece, start in zip(self.pieces, self.starts, strict=True)
            for offset in [start * strides[self.along]]
        ]


# Those whose arrays one launch takes.
SingleProblem = Map | Reduction | Order | OneHot | Gather
Problem = SingleProblem | Join


def _line_format(kept: Axes, line: Axes, array: int, itemsize: int, most_step: int) -> MemoryFormat:
    if linear_prefix(line, array) < len(line) or not line[0].extent:
        return MemoryFormat.STRIDED
    for stride in range(itemsize, most_step * itemsize + 1, itemsize):
        if abs(line[0].strides[array]) == stride or line[0].extent == 1:
            return MemoryFormat.ROWS
        if kept and abs(kept[0].strides[array]) == stride:
            return MemoryFormat.COLUMNS
    return MemoryFormat.STRIDED


def _key_of_lines(problem: Reduction | Order) -> Key:
    dtype = problem.arrays[X].dtype
    return dtype, _line_format(problem.kept, problem.reduced, X, dtype.itemsize, MOST_STEP)


def _present(operands: Operands) -> tuple[Names, list[Array]]:
    present = {name: array for name, array in operands.items() if array is not None}
    return tuple(present), list(present.values())


def _forwards(axis: Axis, arrays: list[Array], leader: int) -> Axis:
    """Reverses an axis of all arrays, in place, if the leader steps backwards along it."""
    if axis.strides[leader] >= 0:
        return axis
    for position, (array, stride) in enumerate(zip(arrays, axis.strides, strict=True)):
        arrays[position] = array.view(array.shape, array.strides, (axis.extent - 1) * stride)
    return Axis(axis.extent, tuple([-stride for stride in axis.strides]))


def mapping(formula: Formula | None, source: Array, target: Array, **others: Array | None) -> Map:
    """Writes `target` from `source` and the other operands, which all broadcast to it."""
    names, arrays = _present({"X": source.broadcast(target.shape), "OUT": target, **others})
    axes = [_forwards(axis, arrays, OUT) for axis in axes_of(arrays) if axis.extent > 1]
    axes.sort(key=lambda axis: axis.strides[OUT])
    single = Axis(1, tuple([array.dtype.itemsize for array in arrays]))
    return Map(names, tuple(arrays), merged(axes) or (single,), formula)


def gathering(
    operands: Operands,
    bends: Mapping[int, Bend],
    choice: Choice | None = None,
    source_axes: Axes = (),
) -> Gather:
    """Moves bits. X and INDEX have OUT's shape, and `bends` are by the numbers of its axes."""
    names, arrays = _present(operands)
    dtype = RAW_ITEMS[arrays[OUT].dtype.itemsize]
    moved = [name in ("X", "OUT", "FILL") for name in names]
    arrays = [a._replace(dtype=dtype) if raw else a for a, raw in zip(arrays, moved, strict=True)]
    tables = [
        a.view((), ()) if n in ("FILL", "ENDS") else a for n, a in zip(names, arrays, strict=True)
    ]
    numbered = sorted(enumerate(axes_of(tables)), key=lambda pair: abs(pair[1].strides[OUT]))
    axes: list[tuple[Axis, Bend | None]] = []
    for bend, group in groupby(numbered, lambda pair: pair[0] in bends and pair[0] + 1):
        run = [axis for _, axis in group]
        axes += [(run[0], bends[bend - 1])] if bend else [(axis, None) for axis in merged(run)]
    axes = axes or [(Axis(1, (0,) * len(arrays)), None)]
    fill = operands.get("FILL")
    return Gather(
        names,
        tuple(arrays),
        tuple([axis for axis, _ in axes]),
        tuple([bend for _, bend in axes]),
        choice or Choice(),
        source_axes,
        fill.strides if fill else (),
    )


def _lines(arrays: list[Array], along: Sequence[int], ordered: bool) -> tuple[Axes, Axes]:
    """The kept axes, and the ascending axes `along`, which keep their C order if `ordered`."""
    others = axes_of(arrays)
    line = [others.pop(number) for number in reversed(along)]
    reduced = merged(line if ordered else by_stride(line, X))
    if not reduced or not count(reduced):
        reduced = (Axis(0 if reduced else 1, (0,) * len(arrays)),)
    return merged(by_stride(others, X)), reduced


def reduction(
    formula: Formula, operands: Operands, along: Sequence[int], numbers: Numbers = NO_NUMBERS
) -> Reduction:
    names, arrays = _present(operands)
    kept, reduced = _lines(arrays, along, formula.numbered)
    values = tuple([numbers[name] for name in formula.numbers])
    return Reduction(names, tuple(arrays), kept, reduced, formula, values)


def scanning(formula: Formula, source: Array, target: Array, along: Sequence[int]) -> Scan:
    lines = _lines([source, target], along, ordered=True)
    return Scan(("X", "OUT"), (source, target), *lines, formula, ())


def ordering(source: Array, along: Sequence[int], **results: Array) -> Order:
    """A result's first axis goes through a line's results, and its others are the kept axes."""
    firsts = [a.view(a.shape[1:], a.strides[1:]).expand(along) for a in results.values()]
    lines = _lines([source, *firsts], along, ordered="QUANTILES" not in results)
    steps = (0, *[array.strides[0] for array in results.values()])
    wanted = next(iter(results.values())).shape[0]
    return Order(("X", *results), (source, *results.values()), *lines, wanted, steps)


def one_hot(labels: Array, out: Array, on: Array, off: Array, along: int, wrap: bool) -> OneHot:
    arrays = [labels.expand([along]).broadcast(out.shape), out, on, off]
    axes = axes_of(arrays)
    classes = axes.pop(along)
    kept = merged(by_stride([_forwards(axis, arrays, OUT) for axis in axes], OUT))
    return OneHot(("X", "OUT", "ON", "OFF"), tuple(arrays), kept, classes, wrap)
