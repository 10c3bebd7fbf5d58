"""The one launch path. A subclass of Library supplies another library's arrays and streams."""

from __future__ import annotations

import threading
from typing import Any

import cupy

from ..core.request import Layout
from . import driver, packing
from .compiling import compile_program
from .devices import current_context, on_device
from .loan import Loan
from .program import Allocation, Program


class _Arguments(threading.local):
    """Where a thread packs a launch: the driver reads it after the GIL is released."""

    def __init__(self) -> None:
        self.packed = packing.new_buffer()


_arguments = _Arguments()


class Library:
    """Runs programs on one library's GPU arrays."""

    array_type: type
    writes_freely = False  # a write to one of its arrays needs neither a check nor a notice

    def inspect(self, array: Any) -> tuple[Any, Layout] | None:
        """An array's address and layout, or None if it is not an ordinary GPU array."""
        raise NotImplementedError

    def allocate(self, allocation: Allocation, device: int) -> tuple[Any, int]:
        """A new array, and its address."""
        raise NotImplementedError

    def stream(self, device: int) -> int:
        raise NotImplementedError

    def scratch(self, size: int, device: int) -> tuple[Any, int]:
        """Memory for work on the current stream: what owns it, and its address."""
        return self.allocate((size, (size,), "uint8", None), device)

    def execute(self, program: Program, values: list[Any], loan: Loan | None) -> list[Any]:
        device = program.device
        if program.context != current_context():
            if program.context < 0:
                compile_program(program)
            if program.context != current_context():
                with on_device(device):
                    return self.execute(program, values, loan)
        results = []
        for allocation in program.allocations:
            result, address = self.allocate(allocation, device)
            results.append(result)
            values.append(address)
        if program.scratch_bytes:
            _owner, address = self.scratch(program.scratch_bytes, device)
            values.append(address)
        stream = self.stream(device)
        if loan:
            loan.begin(stream)
        buffer, config, parameters = _arguments.packed
        for function, pack, sizes, attributes, pick, constants in program.steps:
            pack(
                buffer, 0, sizes, stream, attributes, *(pick(values) if pick else values), constants
            )
            if function and (status := driver.launch_kernel(config, function, parameters, None)):
                raise cupy.cuda.driver.CUDADriverError(status)
        if loan:
            loan.end(stream)
        return results
