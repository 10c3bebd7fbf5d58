"""The path of every call. On GPU arrays it is one look-up, the allocations, and the launches."""

from __future__ import annotations

import marshal
import pickle
import sys
from collections import OrderedDict
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from ..arrays import kinds
from ..core.operation import OPERATIONS, Operation
from ..core.request import USER_ERRORS, Layout, Request, in_context, is_array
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


@lru_cache(CACHED_PLANS)
def program_for(operation: Operation, options: bytes, *layouts: Layout) -> Program:
    device, *others = {layout[4] for layout in layouts if layout and is_array(layout)}
    if others:
        raise ValueError(f"the arrays are on GPUs {sorted([device, *others])}; move them to one")
    return Program(Request(operation, layouts, pickle.loads(options)), tuning_of(device), device)


def _look_up(op: Op, layouts: list[Layout], options: tuple[Any, ...]) -> tuple[Program, int]:
    operation = OPERATIONS.get(op) or op
    try:
        options = plain(options)
        request, offset = Request(operation, layouts, options).resolved()
        found = program_for(operation, pickle.dumps(request.options), *request.layouts), offset
    except USER_ERRORS as error:
        raise in_context(error, operation, layouts) from None
    if key := options_key(options):
        _recent[op, key, *layouts] = found
        if len(_recent) > CACHED_PLANS:
            _recent.popitem(last=False)
    return found


def forget_plans() -> None:
    _recent.clear()
    program_for.cache_clear()


def _host_layout(values: Any) -> Layout:
    try:
        return host_layout("", values)
    except USER_ERRORS:
        return None  # the route says why


@cache
def _entry_for(library: Any) -> Callable[..., Any]:
    """Every call on the library's GPU arrays runs through the function that this returns."""
    array_type, inspect, modules = library.array_type, library.inspect, sys.modules

    def call(op: Op, operands: tuple[Any, ...], options: tuple[Any, ...], loan: Any = None) -> Any:
        if "torch._dynamo" in modules and not loan and _is_under_dynamo():
            return _route(op, operands, options)
        key: list[Any]
        try:
            key = [op, marshal.dumps(options, MARSHAL_VERSION)]  # options_key, without its frame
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

        program, offset = _recent.get(tuple(key)) or _look_up(op, key[2:], options)
        if offset:
            values[0] += offset
        if program.outputs and not loan:
            if not library.writes_freely:
                return _route(op, operands, options)
            program.run(library, values, None)
            return program.request.operation.returned(operands)
        if program.is_plain and not program.encoders:
            results = library.execute(program, values, loan)
        else:
            results = program.run(library, values, loan)
        return results[0] if len(results) == 1 else tuple(results) or operands[0]

    CALLS[array_type] = call
    return call


def _route(op: Op, operands: tuple[Any, ...], options: tuple[Any, ...]) -> Any:
    """For every call but those on one library's ordinary GPU arrays and host values."""

    def on_gpu(library: Any, unwrapped: tuple[Any, ...], loan: Any) -> Any:
        return _entry_for(library)(op, unwrapped, options, loan)

    route = routing.route
    if "torch._dynamo" in sys.modules and _is_under_dynamo():
        # torch.compile would trace our Python, and NumPy's within it. This breaks its graph.
        route = sys.modules["torch"].compiler.disable(route)
    return route(OPERATIONS.get(op) or op, operands, options, on_gpu)
