"""How arrays lie in memory. Strides and offsets are in bytes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import gcd, prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .dtypes import as_dtype

Shape = tuple[int, ...]
Encoder = Callable[[Any], bytes]

CHUNK = 16  # the widest load or store
SECTOR = 32  # the unit of memory traffic


def dense_strides(shape: Shape, itemsize: int, order: Iterable[int] | None = None) -> Shape:
    """The strides of a gapless array; `order` lists its axes from the fastest, C's by default."""
    strides = [0] * len(shape)
    for axis in reversed(range(len(shape))) if order is None else order:
        strides[axis] = itemsize
        itemsize *= shape[axis] or 1
    return tuple(strides)


# Planning a call asks for these several times.
c_strides = lru_cache(64)(dense_strides)


@dataclass(frozen=True, init=False)
class Spec:
    """Stands in for an array in `validate` and `configure`. Strides are in bytes, C's by default.

    >>> Spec((2, 3), "float32")
    Spec(shape=(2, 3), dtype=dtype('float32'), strides=(12, 4))
    """

    shape: Shape
    dtype: np.dtype[Any]
    strides: Shape

    def __init__(
        self, shape: int | Sequence[int], dtype: DTypeLike, strides: Sequence[int] | None = None
    ) -> None:
        extents = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
        item = as_dtype(dtype)
        if any(extent < 0 for extent in extents):
            raise ValueError(f"Spec: shape {extents} has a negative extent")
        if strides is None:
            strides = dense_strides(extents, item.itemsize)
        if len(strides) != len(extents):
            raise ValueError(f"Spec: shape {extents} needs {len(extents)} strides, not {strides}")
        object.__setattr__(self, "shape", extents)
        object.__setattr__(self, "dtype", item)
        object.__setattr__(self, "strides", tuple(map(operator.index, strides)))


class Array(NamedTuple):
    """A view of the memory of one argument, result or scratch buffer, which `name` identifies."""

    name: str
    shape: Shape
    strides: Shape
    dtype: np.dtype[Any]
    low: int  # the memory's bounds, from the argument's address
    high: int
    base_residue: int  # of that address, modulo SECTOR
    offset: int = 0  # from that address to this view's first item
    encode: Encoder | None = None  # for host values, which travel with the launch

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def residue(self) -> int:
        """Of the first item's address."""
        return (self.base_residue + self.offset) % SECTOR

    @property
    def is_aligned(self) -> bool:
        itemsize, start = self.dtype.itemsize, self.base_residue + self.offset
        if not gcd(start, *self.strides) % itemsize:
            return True
        steps = [stride for n, stride in zip(self.shape, self.strides, strict=True) if n > 1]
        return not gcd(start, *steps) % itemsize

    def view(self, shape: Iterable[int], strides: Iterable[int], offset: int = 0) -> Array:
        name, _, _, dtype, low, high, residue, start, encode = self
        return Array(
            name, tuple(shape), tuple(strides), dtype, low, high, residue, start + offset, encode
        )

    def transpose(self, axes: Sequence[int]) -> Array:
        return self.view([self.shape[a] for a in axes], [self.strides[a] for a in axes])

    def expand(self, axes: Iterable[int]) -> Array:
        """Inserts axes of extent 1 at these positions of the result, in ascending order."""
        shape, strides = list(self.shape), list(self.strides)
        for axis in axes:
            shape.insert(axis, 1)
            strides.insert(axis, 0)
        return self.view(shape, strides)

    def broadcast(self, shape: Shape) -> Array:
        if shape == self.shape:
            return self
        return self.view(shape, self.broadcast_strides(shape))

    def broadcast_strides(self, shape: Shape) -> Sequence[int]:
        if shape == self.shape:
            return self.strides
        strides = [0] * len(shape)
        for axis, extent in enumerate(self.shape, -len(self.shape)):
            if axis < -len(shape) or extent not in (1, shape[axis]):
                raise ValueError(f"{self.name} of shape {self.shape} does not broadcast to {shape}")
            if extent != 1:
                strides[axis] = self.strides[axis]
        return strides

    def is_dense(self, order: Iterable[int] | None = None) -> bool:
        """Whether the array is gapless with its axes in this order, as in `dense_strides`."""
        shape, itemsize = self.shape, self.dtype.itemsize
        dense = (
            c_strides(shape, itemsize) if order is None else dense_strides(shape, itemsize, order)
        )
        return self.strides == dense or all(
            extent == 1 or own == wanted or not self.size
            for extent, own, wanted in zip(self.shape, self.strides, dense, strict=True)
        )

    def memory_order(self) -> Sequence[int] | None:
        """NumPy's order "K", as `dense_strides` takes it. A broadcast array has C's."""
        axes = range(len(self.shape))
        if self.is_dense() or any(self.shape[a] > 1 and not self.strides[a] for a in axes):
            return None
        if self.is_dense(axes):
            return axes
        return sorted(axes, key=lambda axis: (abs(self.strides[axis]), -axis))

    def may_overlap_itself(self) -> bool:
        span = self.dtype.itemsize
        for stride, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent > 1 and stride < span:
                return self.size > 0
            span += (extent - 1) * stride
        return False


def whole_array(
    name: str, shape: Shape, dtype: np.dtype[Any], strides: Shape | None = None, residue: int = 0
) -> Array:
    low, high = 0, dtype.itemsize
    dense = c_strides(shape, high)
    if strides is None or strides == dense:
        return Array(name, shape, dense, dtype, 0, high * prod(shape), residue)
    for extent, stride in zip(shape, strides, strict=True):
        if stride < 0:
            low += (extent - 1) * stride
        else:
            high += (extent - 1) * stride
    if 0 in shape:
        low = high = 0
    return Array(name, shape, strides, dtype, low, high, residue)


class Axis(NamedTuple):
    """One axis of several arrays. Sequences of axes are listed from the fastest."""

    extent: int
    strides: Shape


Axes = tuple[Axis, ...]


def axes_of(arrays: Sequence[Array]) -> list[Axis]:
    """The axes of arrays that broadcast to the first one, in their own order."""
    shape = arrays[0].shape
    strides = zip(*[array.broadcast_strides(shape) for array in arrays], strict=True)
    return list(map(Axis, shape, strides))


def merged(axes: Iterable[Axis]) -> Axes:
    """Drops axes of extent 1, and joins neighbours that every array steps through evenly."""
    result: list[Axis] = []
    for axis in axes:
        if axis.extent == 1:
            continue
        if result:
            extent, strides = result[-1]
            if axis.strides == tuple([extent * stride for stride in strides]):
                result[-1] = Axis(extent * axis.extent, strides)
                continue
        result.append(axis)
    return tuple(result)


def by_stride(axes: Sequence[Axis], array: int) -> list[Axis]:
    """Sorts axes by one array's memory order, with those that it broadcasts along last."""
    if len(axes) < 2:
        return list(axes)
    return sorted(axes, key=lambda axis: abs(axis.strides[array]) or 1 << 63)


def count(axes: Iterable[Axis]) -> int:
    total = 1
    for axis in axes:
        total *= axis.extent
    return total


def linear_prefix(axes: Axes, array: int) -> int:
    """How many of the first axes one array steps through with a single stride."""
    for rank in range(1, len(axes)):
        if axes[rank].strides[array] != axes[rank - 1].strides[array] * axes[rank - 1].extent:
            return rank
    return len(axes)
