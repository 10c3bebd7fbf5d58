"""Cuts a graph into stages, and launches them."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

from ..arrays.cupy_arrays import LIBRARY
from ..calls.call import CACHED_PLANS, entry_for
from ..core.operation import Operation
from ..ops import fused
from ..ops.fused import Placement, Read, Stage, Step
from .explanation import Launched
from .graph import Lines, Moved, Node, upright
from .state import TRACE

MOST_OPERANDS, MOST_REDUCTIONS = 24, 3  # of a stage
TOO_LARGE = "the expression is too large for one kernel"


_recent: dict[tuple[Any, ...], _Call] = {}


def _identity(node: Node) -> int:
    return id(node.value if type(node.value) is LIBRARY.array_type else node)


def _reductions(node: Node, placement: Placement) -> Iterator[tuple[Node, Placement]]:
    """Those that are still to be computed and lie inside no other, and where their results lie."""
    if type(node.action) is Lines:
        yield node, placement
    elif node.action is not None:
        for argument, placed in node.placed(placement):
            yield from _reductions(argument, placed)


def _placed_on(root: Node, reduction: Node, placement: Placement) -> Placement | None:
    """Where `root` lies among the reduction's input, if it has a value for each item or line."""
    if root.shape == reduction.arguments[0].shape and placement == upright(reduction.shape):
        return upright(root.shape)
    if prod(root.shape) != prod(reduction.shape):
        return None
    return tuple([placement.index(a) if a in placement else None for a in range(len(root.shape))])


class _Cut:
    """The stage that gives a node. What cannot be part of it is launched first."""

    def __init__(self, root: Node) -> None:
        self.steps, self.operands = list[Step](), list[Node]()
        self.numbers: dict[tuple[int, Placement], int] = {}
        self.along: tuple[int, ...] = ()
        self.space, self.placement = root.shape, upright(root.shape)
        self.ddof: int | None = None
        self.reductions = 0

        found = dict.fromkeys(_reductions(root, self.placement))
        for reduction, _ in found:
            for items in reduction.arguments:
                for inner, _ in [*_reductions(items, upright(items.shape))]:
                    evaluate(inner, "another reduction needs it")
        pending = [pair for pair in found if pair[0].action is not None]
        for reduction, placement in sorted(pending, key=lambda p: -prod(p[0].arguments[0].shape)):
            if (placed := _placed_on(root, reduction, placement)) is not None:
                assert type(reduction.action) is Lines
                self.space, self.along = reduction.arguments[0].shape, reduction.action.along
                self.placement = placed
                break
        for reduction, placement in dict.fromkeys([*_reductions(root, self.placement)]):
            if reduction.action is not None and not self._joins(reduction, placement):
                evaluate(reduction, "its lines differ from those of the work after it")
        if not any(_reductions(root, self.placement)):  # all were also needed elsewhere
            self.space, self.placement, self.along = root.shape, upright(root.shape), ()
        self._step(root, self.placement)

    def _joins(self, reduction: Node, placement: Placement) -> bool:
        assert type(reduction.action) is Lines
        _, along, ddof = reduction.action
        same = along == self.along and reduction.arguments[0].shape == self.space
        if not same or placement != upright(reduction.shape) or self.reductions == MOST_REDUCTIONS:
            return False
        if ddof is not None:
            if self.ddof not in (None, ddof):
                return False
            self.ddof = ddof
        self.reductions += 1
        return True

    def _step(self, node: Node, placement: Placement) -> int:
        action = node.action
        key = _identity(node), placement
        if key in self.numbers:
            return self.numbers[key]
        if action is None:
            self.operands.append(node)
            step = Step(Read(node.dtype, placement))
        elif isinstance(action, Lines):
            step = Step(action.reduce, (self._step(node.arguments[0], upright(self.space)),))
        else:
            arguments = tuple([self._step(*pair) for pair in node.placed(placement)])
            if isinstance(action, Moved):
                return arguments[0]
            step = Step(action, arguments)
        self.numbers[key] = len(self.steps)
        self.steps.append(step)
        return len(self.steps) - 1


def _size(node: Node) -> int:
    return sum(1 for _ in node.held())


def _part_to_cut_off(root: Node) -> Node:
    """One that holds about half of the values."""
    node, whole = root, _size(root)
    while (part := max(node.arguments, key=_size)).action is not None:
        if 2 * _size(part) <= whole:
            return part
        node = part
    return node


def _outline(root: Node) -> tuple[tuple[Any, ...], list[Node]]:
    """All that decides a cut, and the nodes that hold the graph's values."""
    outline: list[Any] = []
    held: list[Node] = []
    _add_to_outline(root, {}, held, outline)
    return tuple(outline), held


def _add_to_outline(
    node: Node, numbers: dict[int, int], held: list[Node], outline: list[Any]
) -> int:
    key = _identity(node)
    if key not in numbers:
        if node.action is None:
            held.append(node)
            outline.append((node.shape, node.dtype, type(node.value)))
        else:
            arguments = [_add_to_outline(each, numbers, held, outline) for each in node.arguments]
            outline.append((node.action, node.shape, *arguments))
        numbers[key] = len(numbers)
    return numbers[key]


class _Call(NamedTuple):
    stage: Stage
    operation: Operation
    picks: list[int]  # the operands, among the values of the graph's outline
    options: tuple[int, int]


def _call_for(root: Node) -> tuple[_Call, list[Node]]:
    """It is remembered for the graph as it stands once the other stages have been launched."""
    outline, held = _outline(root)
    if call := _recent.get(outline):
        return call, held
    while len((cut := _Cut(root)).operands) > MOST_OPERANDS:
        evaluate(_part_to_cut_off(root), TOO_LARGE)
    outline, held = _outline(root)
    places = {_identity(node): place for place, node in enumerate(held)}
    first = [type(node.value) for node in cut.operands].index(LIBRARY.array_type)
    picks = [places[_identity(node)] for node in (*cut.operands[first:], *cut.operands[:first])]
    stage = Stage(tuple(cut.steps), len(cut.space), cut.placement, cut.along)
    call = _Call(stage, fused.operation(stage), picks, (first, cut.ddof or 0))
    if len(_recent) >= CACHED_PLANS:
        _recent.clear()
    _recent[outline] = call
    return call, held


def launch(root: Node, out: Any, why: str) -> Any:
    """Computes a node into `out`, which has its shape and dtype, or else into a new array."""
    (stage, operation, picks, options), held = _call_for(root)
    call = operation, (*[held[place].value for place in picks], out), options
    result = TRACE.aside(entry_for(LIBRARY), *call)
    if TRACE.log is not None:
        TRACE.log.append(Launched.of(stage, *call, result, why))
    return result


def evaluate(node: Node, why: str) -> Any:
    if node.action is not None:
        node.hold(launch(node, None, why))
    return node.value
