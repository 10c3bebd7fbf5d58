"""The path of every call. On GPU arrays it is one look-up, the allocations, and the launches."""

from __future__ import annotations

import marshal
import pickle
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterable
from functools import cache
from math import prod
from typing import Any

from ..arrays import kinds
from ..core.limits import MAX_HOST_VALUES
from ..core.operation import OPERATIONS, with_pieces
from ..core.request import USER_ERRORS, Layout, Request, in_context
from ..core.values import (
    FLOAT,
    MARSHAL_VERSION,
    SMALL,
    SMALL_INTEGER,
    host_layout,
    options_key,
    plain,
)
from ..engines.tuning import Tuning, tuning_for
from ..runtime.program import Program
from . import routing

CACHED_PLANS = 2048
# The plan of a call with more operands is large, so fewer of those are kept.
MANY_OPERANDS, CACHED_LARGE_PLANS = 32, 16

# An op is given by its public function, or by a Plan's own Operation.
Op = Any
Entry = Callable[[Op, tuple[Any, ...], tuple[Any, ...]], Any]


class _Calls(dict[type, Entry]):
    """What to call for each type of first operand. Ops index it, which saves a frame."""

    def __missing__(self, kind: type) -> Entry:
        return _route


CALLS = _Calls()
# For each recent call as it was spelled: its program, and how far its input's view starts.
_recent: OrderedDict[tuple[Any, ...], tuple[Program, int]] = OrderedDict()
_recent_large = _recent.copy()


def _is_under_dynamo() -> bool:
    """Between two graphs it traces nothing, but would compile each of our frames as it starts."""
    torch = sys.modules["torch"]
    if torch.compiler.is_dynamo_compiling():
        return True
    callback = getattr(torch._C._dynamo.eval_frame, "get_eval_frame_callback", None)
    return callback is None or bool(callback())


@cache
def tuning_of(device: int) -> Tuning:
    from ..runtime import compiling

    return tuning_for(compiling.limits(device))


def program_for(request: Request) -> Program:
    device, *others = {layout[4] for layout in request.layouts if layout and len(layout) > 2}
    if others:
        raise ValueError(f"the arrays are on GPUs {sorted([device, *others])}; move them to one")
    return Program(request, tuning_of(device), device)


def _look_up(op: Op, layouts: list[Layout], options: tuple[Any, ...]) -> tuple[Program, int]:
    """For a call that is new, or whose options are not plain."""
    operation, large = OPERATIONS.get(op) or op, len(layouts) > MANY_OPERANDS
    plans = _recent_large if large else _recent
    try:
        options = plain(options)
        key = op, options_key(options) or pickle.dumps(options), *layouts
        if found := plans.get(key):
            return found
        request, offset = Request(operation, layouts, options).resolved()
        if operation.select:  # views that differ only in their offset share a program
            shared = op, None, None, *request.layouts
            program, _ = plans.get(shared) or plans.setdefault(shared, (program_for(request), 0))
        else:
            program = program_for(request)
    except USER_ERRORS as error:
        raise in_context(error, operation, layouts) from None
    plans[key] = found = program, offset
    while len(plans) > (CACHED_LARGE_PLANS if large else CACHED_PLANS):
        plans.popitem(last=False)
    return found


def forget_plans() -> None:
    _recent.clear()
    _recent_large.clear()


def _host_layout(values: Any) -> Layout:
    """None if they cannot travel with a launch, and the route must upload them or say why."""
    try:
        layout = host_layout("", values)
    except USER_ERRORS:
        return None
    return layout if layout and prod(layout[0]) <= MAX_HOST_VALUES else None


@cache
def entry_for(library: Any) -> Callable[..., Any]:
    """Every call on the library's GPU arrays runs through the function that this returns."""
    array_type, inspect, modules = library.array_type, library.inspect, sys.modules
    execute, dumps, recent = library.execute, marshal.dumps, _recent.get

    def call(op: Op, operands: tuple[Any, ...], options: tuple[Any, ...], loan: Any = None) -> Any:
        if "torch._dynamo" in modules and not loan and _is_under_dynamo():
            return _route(op, operands, options)
        key: list[Any]
        try:
            key = [op, dumps(options, MARSHAL_VERSION)]  # options_key, without its frame
        except ValueError:
            key = [op, options_key(options)]
        values = []
        for operand in operands:
            if operand is None:
                key.append(None)
                continue
            kind = type(operand)
            if kind is array_type and (inspected := inspect(operand)):
                operand, layout = inspected
            elif kind is float:
                layout = FLOAT
            elif kind is int and -SMALL <= operand < SMALL:
                layout = SMALL_INTEGER
            elif kind is routing.Unwrapped:
                operand, layout = operand
            elif not (isinstance(operand, kinds.PLAIN) and (layout := _host_layout(operand))):
                return _route(op, operands, options)
            key.append(layout)
            values.append(operand)

        program, offset = recent(tuple(key)) or _look_up(op, key[2:], options)
        if offset:
            values[0] += offset
        if program.only_launches:
            results = execute(program, values, loan)
        elif loan or not program.outputs:
            results = program.run(library, values, loan)
        elif library.writes_freely:
            program.run(library, values, None)
            return program.request.operation.returned(operands)
        else:
            return _route(op, operands, options)
        return results[0] if len(results) == 1 else tuple(results) or operands[0]

    CALLS[array_type] = call
    return call


def call_on_pieces(op: Op, pieces: Any, others: tuple[Any, ...], options: tuple[Any, ...]) -> Any:
    """For an op whose first operand is a sequence of arrays."""
    if not isinstance(pieces, Iterable):
        raise TypeError(f"{op.__name__}: arrays must be a sequence, not {type(pieces).__name__}")
    operands = (*pieces, *others)
    operation = with_pieces(OPERATIONS[op], len(operands) - len(others))
    return CALLS[type(operands[0])](operation, operands, options)


def _route(op: Op, operands: tuple[Any, ...], options: tuple[Any, ...]) -> Any:
    """For every call but those on one library's ordinary GPU arrays and host values."""

    def on_gpu(library: Any, unwrapped: tuple[Any, ...], loan: Any) -> Any:
        return entry_for(library)(op, unwrapped, options, loan)

    route = routing.route
    if "torch._dynamo" in sys.modules and _is_under_dynamo():
        # torch.compile would trace our Python, and NumPy's within it. This breaks its graph.
        route = sys.modules["torch"].compiler.disable(route)
    return route(OPERATIONS.get(op) or op, operands, options, on_gpu)
