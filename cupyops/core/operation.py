"""An op's declaration: all that the rest of the library knows of it."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar

from .dtypes import DType
from .layout import Array, Shape
from .problems import Problem

F = TypeVar("F", bound=Callable[..., Any])


class Kind(enum.Enum):
    """What an operand may be, beside a GPU input."""

    INPUT = "an array"
    PIECES = "a sequence of arrays"
    LABELS = "an array of integers"
    INDICES = "integers: an array, or any number of host values"
    SINGLE = "an array, or one host value"
    VALUES = "an array, or a few host values"
    NUMBER = "one value"
    OUTPUT = "an array that is written and returned"
    TARGET = "an array that is written"


class Accuracy(enum.Enum):
    """A row of the accuracy table in docs/api.md. cupyops.testing has a check for each."""

    EXACT = enum.auto()
    SAME_ITEMS = enum.auto()
    QUANTILE = enum.auto()
    CAST = enum.auto()
    ONE_UNIT = enum.auto()
    SAME_VALUE = enum.auto()
    RELATIVE = enum.auto()
    SUMMED = enum.auto()
    PROBABILITY = enum.auto()
    LOG_SUM = enum.auto()
    PROBABILITY_GRADIENT = enum.auto()
    LOG_GRADIENT = enum.auto()
    LOSS = enum.auto()


class HostValues(NamedTuple):
    """An operand that is not an array of the call's kind: a number, a list or a NumPy array."""

    name: str
    shape: Shape
    dtype: DType  # one that holds them


class Job(NamedTuple):
    """A checked call. A result named like no given operand is to be allocated."""

    results: Sequence[Array]
    problems: Sequence[Problem]  # in order; the last is the op's own
    host_operands: Sequence[Array | None] = ()
    may_replace: tuple[str, ...] = ()  # the inputs that `out` can be, with no temporary
    keeps_output: bool = False  # it reads `out`, so a temporary must start as a copy of it
    # Arrays that the call waits for, and a function that gets their values and may raise.
    verdict: Sequence[Array] = ()
    judge: Callable[..., None] | None = None
    guard: Job | None = None  # a job with a verdict, which must pass before anything is written


Example = tuple[tuple[Any, ...], dict[str, Any]]
View = tuple[Shape, Shape, int]  # shape, strides and offset


@dataclass(frozen=True, eq=False)
class Operation:
    """`describe` checks a call and returns its Job.

    Its positional parameters are the operands: arrays and values that may change from call to call
    without a new plan. Each is annotated with its Kind, and the first decides the kind of the
    result. Its keyword-only parameters are the options. Both are named as in the public function,
    but for a pair of outputs, which is `out` there.
    """

    function: Callable[..., Any]
    describe: Callable[..., Job]
    reference: Callable[..., Any]  # for NumPy arrays
    accuracy: Accuracy
    example: Callable[[Any], Example] | None = None  # takes Samples; every public op has one
    on_chunks: Callable[[Any], Any] | None = None  # takes arrays.dask_arrays.ChunkedCall
    in_dask: Callable[..., Any] | None = None  # or else this takes dask.array, and the arguments
    # If the options only select a view of the input, this takes them in place of `describe`, after
    # the input's shape and strides. Views that differ only in their offset then share a plan.
    select: Callable[..., View] | None = None
    derived: tuple[str, ...] = ()  # options that the public function adds, for the reference too
    kernel: str | None = None  # forced by `configure`
    planned: tuple[Any, ...] | None = None  # the only layouts that a Plan accepts
    pieces: int = 0  # how many operands the first parameter stands for, if it is a sequence

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def declared(self) -> dict[str, Kind]:
        """The operands, with a sequence as one."""
        parameters = inspect.signature(self.describe, eval_str=True).parameters.values()
        return {
            p.name: p.annotation.__metadata__[0] for p in parameters if p.kind != p.KEYWORD_ONLY
        }

    @cached_property
    def operands(self) -> dict[str, Kind]:
        if not self.pieces:
            return self.declared
        (name, _), *others = self.declared.items()
        return {f"{name}[{n}]": Kind.INPUT for n in range(self.pieces)} | dict(others)

    def grouped(self, operands: Sequence[Any]) -> Sequence[Any]:
        """One for each of those `declared`."""
        return (operands[: self.pieces], *operands[self.pieces :]) if self.pieces else operands

    @cached_property
    def options(self) -> tuple[str, ...]:
        if self.select:
            return tuple(inspect.signature(self.select).parameters)[2:]
        parameters = inspect.signature(self.describe).parameters.values()
        return tuple(p.name for p in parameters if p.kind == p.KEYWORD_ONLY)

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        return tuple(n for n, kind in self.operands.items() if kind in (Kind.OUTPUT, Kind.TARGET))

    @property
    def first(self) -> str:
        return next(iter(self.operands))

    @cached_property
    def parameters(self) -> set[str]:
        """Of the public function. `describe` may have others, which it derives or lacks."""
        return set(inspect.signature(self.function).parameters)

    def arguments(self, operands: Sequence[Any], options: Sequence[Any]) -> dict[str, Any]:
        """A call as the public function takes it, without the operands that were left out."""
        named = zip(self.declared, self.grouped(operands), strict=True)
        given = {name: operand for name, operand in named if operand is not None}
        if len(self.outputs) > 1 and self.written(operands):
            given = {n: a for n, a in given.items() if n not in self.outputs}
            given["out"] = self.returned(operands)
        pairs = zip(self.options, options, strict=True)
        return given | {n: value for n, value in pairs if n in self.parameters or n in self.derived}

    def written(self, operands: Sequence[Any]) -> list[Any]:
        """The outputs that were given."""
        pairs = zip(self.operands, operands, strict=True)
        return [out for name, out in pairs if name in self.outputs and out is not None]

    def returned(self, operands: Sequence[Any]) -> Any:
        """The given outputs, as the public function returns them."""
        if self.operands[self.outputs[0]] is Kind.TARGET:
            return None
        given = self.written(operands)
        return given[0] if len(given) == 1 else tuple(given)


@lru_cache(64)
def with_pieces(operation: Operation, count: int) -> Operation:
    if not count:
        raise ValueError(f"{operation.name}: need at least one array")
    return replace(operation, pieces=count)


def pair(name: str, out: Any, both: Any = True) -> tuple[Any, Any]:
    """The two outputs of an op that has two results, or with `both` false only the first."""
    if out is None or not both:
        return out, None
    if not isinstance(out, tuple | list) or len(out) != 2 or any(a is None for a in out):
        items = out if isinstance(out, tuple | list) else [out]
        given = ", ".join(type(item).__name__ for item in items)
        raise TypeError(f"{name}: out must be a pair of arrays, not ({given})")
    return out[0], out[1]


#: Each public function's declaration.
OPERATIONS: dict[Callable[..., Any], Operation] = {}


def declare(describe: Callable[..., Job], **facts: Any) -> Callable[[F], F]:
    """Makes a function an op. `facts` are the other fields of its Operation."""

    def register(function: F) -> F:
        OPERATIONS[function] = Operation(function, describe, **facts)
        return function

    return register


def operation_of(function: Any) -> Operation:
    if not callable(function) or function not in OPERATIONS:
        raise TypeError(
            f"op must be one of the functions of cupyops, such as softmax; got {function!r}"
        )
    return OPERATIONS[function]
