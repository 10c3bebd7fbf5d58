"""A planned call, ready to run on any arrays of its layouts."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from . import dispatch, problems
from .layout import Array, Shape, dense_strides, whole_array
from .limits import MAX_BLOCKS, Limits
from .operation import HostValues, Job
from .planners.launch import Launch, round_up
from .request import USER_ERRORS, Request, in_context
from .source import VALUE_BYTES

if TYPE_CHECKING:
    from .packing import Step
    from .runtime import Backend

APART, IN_PLACE, OVERLAPPING = range(3)
SCRATCH_ALIGNMENT = 256


class Allocation(NamedTuple):
    """A result to allocate, in the terms that CuPy is quickest with."""

    size: int  # in bytes
    shape: Shape
    dtype: Any  # a scalar type, where one says it all
    strides: Shape | None  # None for C's order


class Program:
    """Its launches all read one list of values: each given operand's address or encoded items,
    then the addresses of the results that it allocates, then that of its scratch memory."""

    def __init__(
        self,
        request: Request,
        limits: Limits,
        device: int,
        aliasing: int = APART,
        guard_job: Job | None = None,
    ) -> None:
        self.request, self.limits, self.device = request, limits, device
        operation = request.operation
        operands = request.operands()
        self.given = given = {name: a for name, a in operands.items() if a is not None}
        self.outputs = [] if guard_job else [name for name in operation.outputs if name in given]
        final_copies = []
        if aliasing == OVERLAPPING:
            for name in self.outputs:
                out = given[name]
                strides = dense_strides(out.shape, out.dtype.itemsize, out.memory_order())
                operands[name] = whole_array(f"temporary {name}", out.shape, out.dtype, strides)
                final_copies.append(problems.copy(operands[name], out))
        self.job = job = guard_job or request.describe(operands)

        todo = list(job.problems)
        if aliasing == IN_PLACE and isinstance(todo[-1], problems.Reduction):
            todo[-1] = todo[-1]._replace(in_place=True)
        self.choices = [dispatch.choose(problem, limits) for problem in todo[:-1]]
        forced = None if guard_job else operation.kernel
        self.main = dispatch.choose(todo[-1], limits, forced) if todo else None
        self.choices += [self.main] if self.main else []
        self.choices += [dispatch.choose(problem, limits) for problem in final_copies]
        self.launches = [launch for choice in self.choices for launch in choice.launches]
        if any(launch.blocks > MAX_BLOCKS for launch in self.launches):
            raise ValueError(f"the call needs more than {MAX_BLOCKS} blocks; split the input")

        self.allocated = [] if self.outputs else [a for a in job.results if a.name not in given]
        self.allocations = [_allocation(result) for result in self.allocated]
        self._lay_out_values(job)
        self.guard = job.guard and Program(request, limits, device, guard_job=job.guard[0])
        self.aliased: dict[int, Program] = {APART: self}

    def _lay_out_values(self, job: Job) -> None:
        hosts = {array.name: array for array in job.host_operands if array and array.encode}
        self.encoders: list[tuple[int, Any]] = []
        self.places: dict[str, tuple[int, int]] = {}  # position among the values, extra offset
        self.value_format, position = "", 0
        for number, name in enumerate([*self.given, *[array.name for array in self.allocated]]):
            self.places[name] = position, 0
            if name in hosts:
                self.encoders.append((number, hosts[name].encode))
                size = round_up(hosts[name].high, 16)
                self.value_format += "x" * (position % 16) + f"{size}s"
                self.places[name] = round_up(position, 16), 0
                position = round_up(position, 16) + size
            else:
                self.value_format += "Q"
                position += 8
        sizes: dict[str, int] = {}
        for launch in self.launches:
            for array in launch.arrays:
                if array.name not in self.places:
                    sizes[array.name] = max(sizes.get(array.name, 0), array.high)
        self.scratch_bytes = 0
        for name, size in sizes.items():
            self.places[name] = position, self.scratch_bytes
            self.scratch_bytes += round_up(size or 1, SCRATCH_ALIGNMENT)
        if sizes:
            self.value_format += "Q"
            position += 8
        self.value_format += f"{VALUE_BYTES - position}x"

    def _constant_bytes(self, launch: Launch) -> bytes:
        words: list[int] = []
        for array in launch.arrays:
            position, start = self.places[array.name]
            offset = array.offset
            words += position, start + offset, array.low - offset, array.high - offset
        words += launch.geometry
        return struct.pack(f"{len(words)}q", *words)

    @cached_property
    def steps(self) -> list[Step]:
        """The launches, compiled."""
        from . import runtime

        if len(self.launches) > 1:
            runtime.load_together(self.launches, self.device)
        return [
            runtime.step(launch, self.device, self.value_format, self._constant_bytes(launch))
            for launch in self.launches
        ]

    def _aliasing(self, values: Sequence[Any]) -> int:
        """How the given outputs lie to the inputs, judged by their bounds."""
        spans = {
            name: (address + array.low, address + array.high)
            for (name, array), address in zip(self.given.items(), values, strict=True)
            if type(array) is not HostValues
        }
        aliasing = APART
        for output in self.outputs:
            (low, high), out = spans[output], self.given[output]
            for name, (other_low, other_high) in spans.items():
                if name in self.outputs or max(low, other_low) >= min(high, other_high):
                    continue
                same = (low, high) == (other_low, other_high) and self.given[name][1:4] == out[1:4]
                if not same or name not in self.job.may_replace:
                    return OVERLAPPING
                aliasing = IN_PLACE
        return aliasing if self.launches else APART

    def encode(self, values: list[Any]) -> None:
        """Checks the host values, and replaces them by their bytes."""
        try:
            for number, encode in self.encoders:
                values[number] = encode(values[number])
        except USER_ERRORS as error:
            raise in_context(error, self.request.operation, self.request.layouts) from None

    def run(self, backend: Backend, values: list[Any]) -> list[Any]:
        """Launches, and returns the results that it allocated."""
        program = self
        if self.outputs:
            aliasing = self._aliasing(values)
            if aliasing not in self.aliased:
                self.aliased[aliasing] = Program(self.request, self.limits, self.device, aliasing)
            program = self.aliased[aliasing]
        self.encode(values)
        if self.guard and self.job.guard:
            verdict = backend.fetch(self.guard, values.copy())
            try:
                self.job.guard[1](*verdict)
            except IndexError as error:
                raise in_context(error, self.request.operation, self.request.layouts) from None
        return backend.execute(program, values)


def _allocation(result: Array) -> Allocation:
    shape, dtype = result.shape, result.dtype
    in_c_order = result.strides == dense_strides(shape, dtype.itemsize) or not result.size
    item = dtype.type if dtype.isbuiltin == 1 else dtype
    return Allocation(result.high, shape, item, None if in_c_order else result.strides)
