"""One launch's worth of a fused function: ufuncs, with reductions of the same lines among them.

This is not a public function: programs reach it through `fuse`.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from math import prod
from typing import NamedTuple

import numpy as np

from ..core import problems
from ..core.dtypes import DType
from ..core.expression import Each, Expression, load, truncate
from ..core.formula import Formula
from ..core.layout import Array
from ..core.operation import Accuracy, Job, Operation
from . import operands
from .elementwise import Loop, input_array, leading_operand, operand_names
from .lines import Line
from .operands import Output, Pieces
from .reducing import Definition

CACHED_STAGES = 512

# For each axis of an array, the stage's axis that it runs along, or None if its extent is 1.
Placement = tuple[int | None, ...]


class Read(NamedTuple):
    """The stage's next operand."""

    dtype: DType
    placement: Placement


class Reduce(NamedTuple):
    definition: Definition
    dtype: DType


class Step(NamedTuple):
    action: Read | Loop | Reduce
    arguments: tuple[int, ...] = ()  # the numbers of earlier steps


class Stage(NamedTuple):
    """It has no sizes and none of the user's numbers, so that new ones compile nothing."""

    steps: tuple[Step, ...]  # the last gives the result
    rank: int
    placement: Placement  # of the result
    along: tuple[int, ...] = ()  # the axes of the lines

    @property
    def reads(self) -> list[Read]:
        return [step.action for step in self.steps if isinstance(step.action, Read)]

    def each(self, placement: Placement) -> Each:
        if not self.along or not set(self.along).isdisjoint(placement):
            return Each.ITEM
        return Each.LINE if any(axis is not None for axis in placement) else Each.CALL


def reduced_value(action: Reduce, item: Expression, long: bool = False) -> Expression:
    return action.definition.define(Line(item, None, action.dtype, long, ())).astype(action.dtype)


@lru_cache(CACHED_STAGES)
def _formula(stage: Stage, leader: int, long: bool) -> Formula:
    names = iter(operand_names(len(stage.reads), leader))
    values: list[Expression] = []
    for action, numbers in stage.steps:
        arguments = [values[number] for number in numbers]
        if isinstance(action, Read):
            values.append(load(next(names), action.dtype, stage.each(action.placement)))
        elif isinstance(action, Loop):
            values.append(truncate(action.expression(*arguments), action.result))
        else:
            values.append(reduced_value(action, arguments[0], long))
    return Formula({"OUT" if stage.each(stage.placement) is Each.ITEM else "RESULT": values[-1]})


def _placed(array: Array, placement: Placement, rank: int) -> Array:
    shape, strides = [1] * rank, [0] * rank
    for axis, extent, stride in zip(placement, array.shape, array.strides, strict=True):
        if axis is not None:
            shape[axis], strides[axis] = extent, stride
    return array.view(shape, strides)


def _is_upright(placement: Placement) -> bool:
    return all(axis in (None, own) for own, axis in enumerate(placement))


def _describe(stage: Stage, arrays: Pieces, out: Output, *, first: int, ddof: int) -> Job:
    reads, arrays = stage.reads, [*arrays[-first:], *arrays[:-first]]
    inputs = [
        _placed(input_array(operand, read.dtype), read.placement, stage.rank)
        for operand, read in zip(arrays, reads, strict=True)
    ]
    given = [_placed(out, stage.placement, stage.rank)] if isinstance(out, Array) else []
    space = np.broadcast_shapes(*[array.shape for array in (*inputs, *given)])
    last = stage.steps[-1].action
    shape = tuple([1 if axis is None else space[axis] for axis in stage.placement])
    result = operands.result(out, shape, last.result if isinstance(last, Loop) else last.dtype)
    target, length = (
        _placed(result, stage.placement, stage.rank),
        prod(space[a] for a in stage.along),
    )

    leader = _leader_of_lines(stage, inputs) if stage.along else leading_operand(inputs, target)
    formula = _formula(stage, leader, length >= 2**31)
    named = dict(zip(operand_names(len(inputs), leader), inputs, strict=True))
    x = named.pop("X").broadcast(space)
    if stage.along:
        written = dict.fromkeys(formula.results, target)
        numbers = {"LENGTH": length, "DDOF": float(ddof)}
        lines = problems.reduction(formula, {"X": x, **written, **named}, stage.along, numbers)
        return Job([result], [lines], inputs)
    pairs = zip(inputs, reads, strict=True)
    replaceable = tuple([array.name for array, read in pairs if _is_upright(read.placement)])
    return Job([result], [problems.mapping(formula, x, target, **named)], inputs, replaceable)


def _leader_of_lines(stage: Stage, inputs: Sequence[Array]) -> int:
    """The largest operand that runs along the lines."""
    running = [stage.each(read.placement) is Each.ITEM for read in stage.reads]
    return max(range(len(inputs)), key=lambda place: (running[place], inputs[place].size))


def fused() -> None:
    """Names a stage in errors."""


@lru_cache(CACHED_STAGES)
def operation(stage: Stage) -> Operation:
    """Takes an operand for each Read and then `out`.

    Any call must start with an array, so the operands go round from the Read numbered `first`.
    """
    describe = partial(_describe, stage)
    return Operation(fused, describe, fused, Accuracy.RELATIVE, pieces=len(stage.reads))
