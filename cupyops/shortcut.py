"""The commonest call, with as little Python as will do: one CuPy array in, one launch, one out.

It runs the programs of call.py, and hands everything else back to it.
"""

from __future__ import annotations

import struct
from functools import lru_cache
from typing import Any

from . import packing, runtime
from .call import CACHED_PLANS, NUMBER, call_on, program_for
from .layout import SECTOR
from .operation import Operation
from .runtime import LaunchError, allocate, current_stream, get_device, ndarray, new_array

_backend = runtime.backend()
_arguments = _backend.arguments


@lru_cache(CACHED_PLANS)
def launch_for(operation: Operation, options: bytes, others: tuple[Any, ...], *layout: Any) -> Any:
    """The only launch, with the integers among the other operands packed in; else None."""
    layouts = [None if other is None else NUMBER for other in others]
    program = program_for(operation, options, layout, *layouts)
    if len(program.launches) != 1 or len(program.allocations) != 1:
        return None
    if program.scratch_bytes or program.guard:
        return None
    values = [0, *[other for other in others if other is not None], 0]
    program.encode(values)
    ((function, _, sizes, attributes, constants),) = program.steps
    packed = struct.pack(f"={program.value_format}", *values) + constants
    (result,) = program.allocated
    result_at = program.places[result.name][0]
    between, after = packed[8:result_at], packed[result_at + 8 :]
    pack = packing.packer(f"Q{len(between)}sQ{len(after)}s")
    return *program.allocations[0], function, pack, sizes, attributes, between, after


def call(operation: Operation, operands: tuple[Any, ...], options: tuple[Any, ...]) -> Any:
    others = operands[1:]
    for other in others:
        if other is not None and type(other) is not int:
            return call_on(_backend, operation, operands, options)
    try:
        key = operation.pickled(options)
    except Exception:
        return call_on(_backend, operation, operands, options)  # which names the cause
    x = operands[0]
    data = x.data
    address, device = data.ptr, data.device_id
    launch = launch_for(
        operation, key, others, x.shape, x.strides, x.dtype, address % SECTOR, device
    )
    if launch is None or device != get_device():
        return call_on(_backend, operation, operands, options)
    size, shape, dtype, strides, function, pack, sizes, attributes, between, after = launch
    memory = allocate(size)
    buffer, config, parameters = _arguments.packed
    stream = current_stream(device).ptr
    pack(buffer, 0, sizes, stream, attributes, address, between, memory.ptr, after)
    if status := _backend.launch_kernel(config, function, parameters, None):
        raise LaunchError(status)
    return new_array(ndarray, shape, dtype, memory, strides)
