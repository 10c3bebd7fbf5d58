"""Values that are still to be computed. A node's value never changes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..core.dtypes import DType
from ..core.layout import Shape
from ..ops.elementwise import Loop
from ..ops.fused import Placement, Reduce


class Lines(NamedTuple):
    """A reduction that keeps its axes, with an extent of 1."""

    reduce: Reduce
    along: tuple[int, ...]
    ddof: int | None = None  # None if it takes none


class Moved(NamedTuple):
    """The argument's axes in another order, with some of extent 1 added or dropped."""

    placement: Placement


class Node:
    """With no action it holds its `value`: an array, or a number that is to count as `dtype`."""

    __slots__ = ("action", "arguments", "dtype", "shape", "value", "weight")

    def __init__(
        self,
        action: Loop | Lines | Moved | None,
        arguments: tuple[Node, ...],
        shape: Shape,
        dtype: DType,
        value: Any = None,
    ) -> None:
        self.action, self.arguments, self.value = action, arguments, value
        self.shape, self.dtype = shape, dtype
        self.weight = 1  # at least its number of nodes, with a shared one counted at each use
        for argument in arguments:
            self.weight += argument.weight

    def hold(self, array: Any) -> None:
        self.action, self.arguments, self.value, self.weight = None, (), array, 1

    def held(self) -> Iterator[Any]:
        """The arrays and numbers that it is computed from."""
        if self.action is None:
            yield self.value
        for argument in self.arguments:
            yield from argument.held()

    def placed(self, placement: Placement) -> list[tuple[Node, Placement]]:
        """Where the arguments of a ufunc or a move lie, given where its result does."""
        if type(self.action) is Moved:
            moved = [None if own is None else placement[own] for own in self.action.placement]
            return [(self.arguments[0], tuple(moved))]
        return [(each, _aligned(each.shape, placement)) for each in self.arguments]


@lru_cache(4096)
def _aligned(shape: Shape, placement: Placement) -> Placement:
    pairs = zip(shape, placement[len(placement) - len(shape) :], strict=True)
    return tuple([None if extent == 1 else axis for extent, axis in pairs])


def upright(shape: Shape) -> Placement:
    return _aligned(shape, tuple(range(len(shape))))


def leaf(array: Any) -> Node:
    return Node(None, (), array.shape, array.dtype, array)


def cast(node: Node, dtype: DType, shape: Shape | None = None) -> Node:
    """A copy, which may also broadcast."""
    loop = Loop(np.copy, (node.dtype,), dtype)
    return Node(loop, (node,), node.shape if shape is None else shape, dtype)


def transposed(node: Node, axes: tuple[int, ...]) -> Node:
    placement = _aligned(node.shape, tuple(map(axes.index, range(len(axes)))))
    return Node(Moved(placement), (node,), tuple([node.shape[axis] for axis in axes]), node.dtype)


def reshaped(node: Node, shape: Shape) -> Node | None:
    """None unless only axes of extent 1 come and go."""
    if [n for n in shape if n != 1] != [n for n in node.shape if n != 1]:
        return None
    long = iter([axis for axis, extent in enumerate(shape) if extent != 1])
    placement = tuple([None if extent == 1 else next(long) for extent in node.shape])
    return Node(Moved(placement), (node,), shape, node.dtype)


def sliced(node: Node, cuts: tuple[slice, ...]) -> Node | None:
    """The same work on slices of its arrays, with a cut for each axis. None for a reduction's."""
    if all(cut == slice(None) for cut in cuts):
        return node
    if node.action is None:
        return leaf(node.value[cuts])
    if type(node.action) is Lines:
        return None
    arguments = []
    for argument, placement in node.placed(upright(node.shape)):
        part = sliced(argument, tuple([slice(None) if a is None else cuts[a] for a in placement]))
        if part is None:
            return None
        arguments.append(part)
    shape = [len(range(extent)[cut]) for extent, cut in zip(node.shape, cuts, strict=True)]
    action = node.action
    if type(action) is Moved:
        action = Moved(_aligned(arguments[0].shape, action.placement))
    return Node(action, tuple(arguments), tuple(shape), node.dtype)


def indexed(node: Node, index: Any) -> Node | None:
    """None unless it is a valid basic index that selects something."""
    entries = list(index) if type(index) is tuple else [index]
    entries = [int(entry) if isinstance(entry, np.integer) else entry for entry in entries]
    used = sum(type(entry) is slice or type(entry) is int for entry in entries)
    dots = [place for place, entry in enumerate(entries) if entry is ...] or [len(entries)]
    entries[dots[0] : dots[0] + 1] = [slice(None)] * (len(node.shape) - used)
    if used > len(node.shape):
        return None
    cuts, shape, extents = [], [], iter(node.shape)
    for entry in entries:
        if entry is None:
            shape.append(1)
        elif type(entry) is slice:
            cuts.append(entry)
            shape.append(len(range(next(extents))[entry]))
        elif type(entry) is int and -(extent := next(extents)) <= entry < extent:
            cuts.append(slice(entry, entry + 1 or None))
        else:
            return None
    part = None if 0 in shape else sliced(node, tuple(cuts))
    return part and reshaped(part, tuple(shape))
