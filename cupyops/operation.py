"""What an op hands to the rest of the library."""

from __future__ import annotations

import inspect
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from .layout import Array, Shape
from .problems import Problem

SCALARS = (NoneType, int, str, type, np.dtype, np.integer)


class HostValues(NamedTuple):
    """An operand that is not an array of the call's kind: a number, a list or a NumPy array."""

    name: str
    shape: Shape


class Job(NamedTuple):
    """A checked call. A result named like no given operand is to be allocated."""

    results: Sequence[Array]
    problems: Sequence[Problem]  # in order; the last is the op's own
    host_operands: Sequence[Array | None] = ()
    may_replace: tuple[str, ...] = ()  # the inputs that `out` can be, with no temporary
    # Runs first, and is waited for. The function gets its results' values, and may raise.
    guard: tuple[Job, Callable[..., None]] | None = None


def unless_zero(value: Any) -> Any:
    """None for a smoothing of 0.0, without which the kernel has two sums fewer to keep."""
    return None if type(value) is float and not value else value


@lru_cache(256, typed=True)
def _pickled_scalars(*options: Any) -> bytes | None:
    """None if there is a tuple, as the cache cannot tell the types of its items apart."""
    items = [item for each in options for item in (each if type(each) is tuple else [each])]
    if not all(isinstance(item, SCALARS) for item in items):
        raise TypeError  # uncached, as an array may change and must not be kept alive
    return None if tuple in map(type, options) else pickle.dumps(options)


def _pickled(options: tuple[Any, ...]) -> bytes:
    """Remembers what it can: pickling a dtype takes as long as a launch."""
    try:
        return _pickled_scalars(*options) or pickle.dumps(options)
    except TypeError:
        return pickle.dumps(options)


@dataclass(frozen=True, eq=False)
class Operation:
    """`describe` checks a call and returns its Job.

    Its positional parameters are the operands: arrays and values that may change from call to call
    without a new plan. The first decides the kind of the result. Its keyword-only parameters are
    the options. Both are named as in the public function, whose `out` comes last.
    """

    name: str
    describe: Callable[..., Job]
    operands: tuple[str, ...]
    options: tuple[str, ...]
    outputs: tuple[str, ...]  # the operands that are written
    # The options as a key, which tells 1 from 1.0 and True, and takes lists.
    pickled: Callable[[tuple[Any, ...]], bytes]
    kernel: str | None = None  # forced by `configure`
    planned: tuple[Any, ...] | None = None  # the only layouts that a Plan accepts

    def split(self, arguments: dict[str, Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """The operands and the options among the public function's arguments."""
        if len(self.outputs) == 2:
            pair = self.pair(arguments["out"], arguments.get("return_sign", True))
            arguments = arguments | dict(zip(self.outputs, pair, strict=True))
        if "label_smoothing" in arguments:
            arguments = arguments | {"label_smoothing": unless_zero(arguments["label_smoothing"])}
        operands = tuple([arguments[name] for name in self.operands])
        return operands, tuple([arguments[name] for name in self.options])

    def join(self, operands: Sequence[Any], options: Sequence[Any]) -> dict[str, Any]:
        """The inverse of `split`."""
        arguments = dict(zip(self.operands + self.options, (*operands, *options), strict=True))
        if len(self.outputs) == 2:
            pair = tuple([arguments.pop(name) for name in self.outputs])
            arguments["out"] = pair[0] if pair[1] is None else pair
        return arguments

    def written(self, operands: Sequence[Any]) -> list[Any]:
        """The outputs that were given."""
        pairs = zip(self.operands, operands, strict=True)
        return [out for name, out in pairs if name in self.outputs and out is not None]

    def returned(self, operands: Sequence[Any]) -> Any:
        """The given outputs, as the public function returns them."""
        if self.outputs == ("dst",):
            return None
        given = self.written(operands)
        return given[0] if len(given) == 1 else tuple(given)

    def pair(self, out: Any, both: Any = True) -> tuple[Any, Any]:
        """The two outputs of an op that has two results, or with `both` false only the first."""
        if out is None or not both:
            return out, None
        if not isinstance(out, tuple | list) or len(out) != 2 or any(a is None for a in out):
            items = out if isinstance(out, tuple | list) else [out]
            given = ", ".join(type(item).__name__ for item in items)
            raise TypeError(f"{self.name}: out must be a pair of arrays, not ({given})")
        return out[0], out[1]


OPERATIONS: dict[str, Operation] = {}


def operation(name: str, describe: Callable[..., Job], takes_lists: bool = False) -> Operation:
    parameters = inspect.signature(describe).parameters.values()
    options = tuple(p.name for p in parameters if p.kind == p.KEYWORD_ONLY)
    operands = tuple(p.name for p in parameters if p.kind != p.KEYWORD_ONLY)
    outputs = tuple(operand for operand in operands if operand.startswith(("out", "dst")))
    pickled = pickle.dumps if takes_lists else _pickled
    OPERATIONS[name] = Operation(name, describe, operands, options, outputs, pickled)
    return OPERATIONS[name]
