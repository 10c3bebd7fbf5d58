"""The three problems that every op is reduced to, each with its axes in a normal form.

A problem names its arrays by role; cuda_src/ knows them by the same names. X, the input, is
always the first, and OUT, if there is one, the second.
"""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from math import gcd
from typing import Any, NamedTuple

import numpy as np

from .layout import CHUNK, Array, Axes, Axis, axes_of, by_stride, linear_prefix, merged

X, OUT = 0, 1
FLOAT32, FLOAT64 = np.dtype("float32"), np.dtype("float64")
RAW_ITEMS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)} | {16: np.dtype("V16")}
MOST_STEP = 3  # items between neighbours that are still read as a run

Roles = tuple[str, ...]
Cast = Mapping[str, Array | None]


class MemoryFormat(enum.Enum):
    ROWS = "rows"  # the reduced or class axis is the fastest, with at most a small step
    COLUMNS = "columns"  # another axis is
    CONTIGUOUS = "contiguous"  # source and target are one gapless run each
    PERMUTED = "permuted"  # they order their axes differently
    STRIDED = "strided"  # anything else


class Copy(NamedTuple):
    roles: Roles
    arrays: tuple[Array, ...]
    axes: Axes  # in the target's order, whose strides are positive
    real: np.dtype[Any] | None  # the type of convert's arithmetic; None for NumPy's cast

    @property
    def key(self) -> tuple[str, np.dtype[Any], MemoryFormat]:
        source, target = self.arrays[:2]
        sizes = (source.dtype.itemsize, target.dtype.itemsize)
        if len(self.axes) == 1 and self.axes[0].strides[:2] == sizes:
            return "copy", source.dtype, MemoryFormat.CONTIGUOUS
        moving = [axis for axis in self.axes if axis.strides[X]]
        permuted = by_stride(moving, X) != moving
        return "copy", source.dtype, MemoryFormat.PERMUTED if permuted else MemoryFormat.STRIDED


class Classes(NamedTuple):
    """Facts about class labels, for the reductions that read some."""

    number: int = 0
    ignored: int = 0
    ignores: bool = False
    weight_stride: int = 0


class Reduction(NamedTuple):
    roles: Roles
    arrays: tuple[Array, ...]
    kept: Axes
    reduced: Axes
    policy: str
    real: np.dtype[Any]
    classes: Classes = Classes()
    total: Array | None = None  # receives the sum of all lines' results, over DIVISOR if given
    in_place: bool = False  # OUT is an input
    numbered: bool = False  # the policy reads each item's index in its line

    @property
    def key(self) -> tuple[str, np.dtype[Any], MemoryFormat]:
        dtype = self.arrays[X].dtype
        return "softmax", dtype, _line_format(self.kept, self.reduced, X, dtype.itemsize, MOST_STEP)


class OneHot(NamedTuple):
    roles: Roles
    arrays: tuple[Array, ...]
    kept: Axes
    classes: Axis
    wrap: bool

    @property
    def key(self) -> tuple[str, np.dtype[Any], MemoryFormat]:
        dtype = self.arrays[OUT].dtype
        return "one_hot", dtype, _line_format(self.kept, (self.classes,), OUT, dtype.itemsize, 1)


Problem = Copy | Reduction | OneHot


def _line_format(kept: Axes, line: Axes, array: int, itemsize: int, most_step: int) -> MemoryFormat:
    if linear_prefix(line, array) < len(line) or not line[0].extent:
        return MemoryFormat.STRIDED
    for stride in range(itemsize, most_step * itemsize + 1, itemsize):
        if abs(line[0].strides[array]) == stride or line[0].extent == 1:
            return MemoryFormat.ROWS
        if kept and abs(kept[0].strides[array]) == stride:
            return MemoryFormat.COLUMNS
    return MemoryFormat.STRIDED


def _present(cast: Cast, check_alignment: bool = True) -> tuple[Roles, list[Array]]:
    present = {role: array for role, array in cast.items() if array is not None}
    for array in present.values() if check_alignment else ():
        steps = [stride for n, stride in zip(array.shape, array.strides, strict=True) if n > 1]
        if gcd(array.phase, *steps) % array.dtype.itemsize:
            raise ValueError(
                f"{array.name} is not aligned to its {array.dtype.itemsize}-byte items; "
                "copy it with ascontiguousarray first"
            )
    return tuple(present), list(present.values())


def copy(
    source: Array,
    target: Array,
    real: np.dtype[Any] | None = None,
    scale: Array | None = None,
    offset: Array | None = None,
) -> Copy:
    """Copies `source`, which broadcasts to `target`."""
    moves_bits = source.dtype == target.dtype and scale is None and offset is None
    cast = {"X": source.broadcast(target.shape), "OUT": target, "SCALE": scale, "BIAS": offset}
    roles, arrays = _present(cast, check_alignment=not moves_bits)
    axes = [_forwards(axis, arrays, OUT) for axis in axes_of(arrays) if axis.extent > 1]
    axes.sort(key=lambda axis: axis.strides[OUT])
    if moves_bits:
        # An item is a run of bytes like any other: move the widest piece that divides them all.
        run, *axes = merged([Axis(source.dtype.itemsize, (1, 1)), *axes]) or [Axis(1, (1, 1))]
        if run.strides != (1, 1):
            run, axes = Axis(1, (1, 1)), [run, *axes]
        steps = [stride for axis in axes for stride in axis.strides]
        width = gcd(CHUNK, run.extent, arrays[X].phase, arrays[OUT].phase, *steps)
        if source.encode:
            width = min(width, 8)  # the alignment of host values
        axes.insert(0, Axis(run.extent // width, (width, width)))
        arrays = [array._replace(dtype=RAW_ITEMS[width]) for array in arrays]
        real = None
    single = Axis(1, tuple([array.dtype.itemsize for array in arrays]))
    return Copy(roles, tuple(arrays), merged(axes) or (single,), real)


def _forwards(axis: Axis, arrays: list[Array], leader: int) -> Axis:
    """Reverses an axis of all arrays, in place, if the leader steps backwards along it."""
    if axis.strides[leader] >= 0:
        return axis
    for position, (array, stride) in enumerate(zip(arrays, axis.strides, strict=True)):
        arrays[position] = array.view(array.shape, array.strides, (axis.extent - 1) * stride)
    return Axis(axis.extent, tuple([-stride for stride in axis.strides]))


def reduction(
    policy: str,
    real: np.dtype[Any],
    cast: Cast,
    along: Sequence[int],
    *,
    numbered: bool = False,
    **details: Any,
) -> Reduction:
    """Reduces the axes `along`. If items are `numbered`, they keep their C order."""
    roles, arrays = _present(cast)
    axes = axes_of(arrays)
    kept = merged(by_stride([a for n, a in enumerate(axes) if n not in along], X))
    line = [axes[number] for number in reversed(along)]
    reduced = merged(line if numbered else by_stride(line, X))
    if not reduced or any(not axis.extent for axis in reduced):
        reduced = (Axis(0 if reduced else 1, (0,) * len(arrays)),)
    return Reduction(
        roles, tuple(arrays), kept, reduced, policy, real, numbered=numbered, **details
    )


def one_hot(labels: Array, out: Array, on: Array, off: Array, along: int, wrap: bool) -> OneHot:
    cast = {"X": labels.expand([along]).broadcast(out.shape), "OUT": out, "ON": on, "OFF": off}
    roles, arrays = _present(cast)
    axes = axes_of(arrays)
    classes = axes.pop(along)
    kept = merged(by_stride([_forwards(axis, arrays, OUT) for axis in axes], OUT))
    return OneHot(roles, tuple(arrays), kept, classes, wrap)
