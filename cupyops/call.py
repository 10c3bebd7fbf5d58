"""The path of every call on GPU arrays: one look-up, one allocation, one launch."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from . import interop
from .operation import Operation
from .program import Program
from .request import USER_ERRORS, Layout, Request, in_context

if TYPE_CHECKING:
    from .runtime import Backend

CACHED_PLANS = 2048

NUMBER = ((),)  # the layout of one


class _Calls(dict[type, Callable[..., Any]]):
    """What to call for each type of GPU array seen so far. Ops index it, which saves a frame."""

    def __missing__(self, kind: type) -> Callable[..., Any]:
        return _route


CALLS = _Calls()


@lru_cache(CACHED_PLANS)
def program_for(operation: Operation, options: bytes, *layouts: Layout) -> Program:
    from . import runtime

    devices = {layout[4] for layout in layouts if layout and len(layout) > 1}
    try:
        if len(devices) > 1:
            raise ValueError(f"the arrays are on GPUs {sorted(devices)}; move them to one")
        (device,) = devices
        request = Request(operation, layouts, pickle.loads(options))
        return Program(request, runtime.limits(device), device)
    except USER_ERRORS as error:
        raise in_context(error, operation, layouts) from None


def _route(operation: Operation, operands: tuple[Any, ...], options: tuple[Any, ...]) -> Any:
    first = operands[0]
    library = interop.library_of(first)
    if library == "cupy":
        from . import runtime, shortcut

        CALLS[runtime.ndarray] = shortcut.call
    elif library and (backend := interop.own_backend(operation.name, first)):
        entry = CALLS[type(first)] = partial(_call_on_own, backend)
        return entry(operation, operands, options)
    return interop.route(call_on, operation, operands, options)


def _call_on_own(
    backend: Backend, operation: Operation, operands: tuple[Any, ...], options: tuple[Any, ...]
) -> Any:
    """Skips the routing for inputs that are all of one library's kind, or host values."""
    for name, operand in zip(operation.operands, operands, strict=True):
        if operand is None:
            continue
        simple = type(operand) is backend.array_type or isinstance(operand, interop.PLAIN)
        if not simple or name in operation.outputs:
            return interop.route(call_on, operation, operands, options)
    return call_on(backend, operation, operands, options)


def call_on(
    backend: Backend, operation: Operation, operands: tuple[Any, ...], options: tuple[Any, ...]
) -> Any:
    array_type = backend.array_type
    layouts: list[Layout] = []
    values = []
    for operand in operands:
        if operand is None:
            layouts.append(None)
            continue
        kind = type(operand)
        if kind is array_type and (inspected := backend.inspect(operand)):
            operand, layout = inspected
        elif kind is int or kind is float:
            layout = NUMBER
        elif kind is not array_type and interop.is_on_host(operand):
            layout = (interop.host_shape(operation, operand),)
        else:
            return interop.route(call_on, operation, operands, options)
        layouts.append(layout)
        values.append(operand)

    try:
        key = operation.pickled(options)
    except (pickle.PicklingError, TypeError, AttributeError):
        raise interop.unusable_options(operation, options) from None
    program = program_for(operation, key, *layouts)
    results = program.run(backend, values)
    if len(results) == 1:
        return results[0]
    if program.outputs:
        return operation.returned(operands)
    return tuple(results) or operands[0]  # an op that had nothing to do returns its input
