"""A planned call, ready to run on any arrays of its layouts."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

from ..core import problems
from ..core.layout import Array, Shape, c_strides, dense_strides, whole_array
from ..core.limits import MAX_BLOCKS
from ..core.operation import Job
from ..core.request import USER_ERRORS, Request, in_context
from ..engines import table
from ..engines.launch import Launch, Variant, bits_of, round_up
from ..engines.tuning import Tuning
from . import packing

APART, IN_PLACE, OVERLAPPING = range(3)
SCRATCH, SCRATCH_ALIGNMENT = "", 256  # its name among the values
MOST_SHARED_VALUES = 8  # if there are more, each launch gets only its own
VALUE_BYTES = Variant._field_defaults["value_bytes"]

# A result to allocate, in the terms that CuPy is quickest with: its bytes, its shape, a scalar type
# where one says it all, and its strides unless they are C's.
Allocation = tuple[int, Shape, Any, Shape | None]


class Values(NamedTuple):
    """How a launch's argument starts: with addresses and host values."""

    format: str  # for `struct`
    size: int
    positions: dict[str, int]
    pick: Callable[[list[Any]], Any] | None  # takes those that it needs, unless it has them all


@lru_cache(256)
def _values(names: tuple[str, ...], *hosts: tuple[str, int]) -> Values:
    """`hosts` are the names and the sizes of host values."""
    format, size, positions, host_bytes = "", 0, {}, dict(hosts)
    for name in names:
        if name in host_bytes:
            length = round_up(host_bytes[name], 16)
            format += "x" * (size % 16) + f"{length}s"
            positions[name] = round_up(size, 16)
            size = positions[name] + length
        else:
            format += "Q"
            positions[name] = size
            size += 8
    return Values(format, size, positions, None)


class Executor(Protocol):
    def execute(self, program: Program, values: list[Any], loan: Any) -> list[Any]:
        """Allocates what the program asks for, launches it, and returns the new arrays."""


class Program:
    """Its launches all read one list of values: each given operand's address or encoded items,
    then the addresses of the arrays that it allocates, then that of its scratch memory."""

    def __init__(
        self,
        request: Request,
        tuning: Tuning,
        device: int,
        aliasing: int = APART,
        guard_job: Job | None = None,
    ) -> None:
        self.request, self.tuning, self.device = request, tuning, device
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
                final_copies.append(problems.mapping(None, operands[name], out))
        self.job = job = guard_job or request.describe(operands)

        self.launches: list[Launch] = []
        self.main = None
        kept = self.outputs if final_copies and job.keeps_output else []
        first_copies = [problems.mapping(None, given[name], operands[name]) for name in kept]
        for problem in [*first_copies, *job.problems[:-1]]:
            self.launches += table.choose(problem, tuning).launches
        if job.problems:
            own = job.problems[-1]
            if aliasing == IN_PLACE and isinstance(own, problems.Map | problems.Reduction):
                own = own._replace(in_place=True)
            self.main = table.choose(own, tuning, None if guard_job else operation.kernel)
            self.launches += self.main.launches
        for problem in final_copies:
            self.launches += table.choose(problem, tuning).launches

        self.new_results = [] if self.outputs else [a for a in job.results if a.name not in given]
        allocated = [*self.new_results, *job.verdict]
        self.allocations = list(map(_allocation, allocated))
        self._lay_out_values(allocated)
        self.guard = job.guard and Program(request, tuning, device, guard_job=job.guard)
        self.is_plain = not (self.outputs or self.guard or job.judge)
        self.only_launches = self.is_plain and not self.encoders
        self.aliased: dict[int, Program] = {}
        self.steps: list[packing.Step] = []
        self.context = -1  # the device's, once the steps are compiled

    def _lay_out_values(self, allocated: list[Array]) -> None:
        named = self.given | {array.name: array for array in allocated}
        self.encoders: list[tuple[int, Any, list[tuple[Any, bytes]]]] = []
        hosts = []
        for array in self.job.host_operands:
            if array and array.encode:
                self.encoders.append(([*named].index(array.name), array.encode, [(None, b"")]))
                hosts.append((array.name, array.high))
        sizes: dict[str, int] = {}
        for launch in self.launches:
            if launch.blocks > MAX_BLOCKS:
                raise ValueError(f"the call needs more than {MAX_BLOCKS} blocks; split the input")
            for array in launch.arrays:
                if array.name not in named:
                    sizes[array.name] = max(sizes.get(array.name, 0), array.high)
        self.scratch_bytes, self.scratch_starts = 0, {}
        for name, size in sizes.items():
            self.scratch_starts[name] = self.scratch_bytes
            self.scratch_bytes += round_up(size or 1, SCRATCH_ALIGNMENT)

        names = (*named, SCRATCH) if sizes else tuple(named)
        if len(names) <= MOST_SHARED_VALUES:
            self.values = [_values(names, *hosts)] * len(self.launches)
        else:
            numbers, self.values = {name: n for n, name in enumerate(names)}, []
            for launch in self.launches:
                own = {a.name if a.name in named else SCRATCH: None for a in launch.arrays}
                pick = itemgetter(*[numbers[name] for name in own])
                self.values.append(_values(tuple(own), *hosts)._replace(pick=pick))
        for position, (launch, values) in enumerate(zip(self.launches, self.values, strict=True)):
            if values.size > launch.variant.value_bytes:
                variant = launch.variant._replace(value_bytes=round_up(values.size, VALUE_BYTES))
                self.launches[position] = launch._replace(variant=variant)

    def constant_bytes(self, launch: Launch, values: Values) -> bytes:
        """The rest of cuda_src/common/arguments.cuh's Arguments, after the values."""
        words: list[int] = []
        for array in launch.arrays:
            start, offset = self.scratch_starts.get(array.name), array.offset
            position = values.positions[array.name if start is None else SCRATCH]
            words += position, (start or 0) + offset, array.low - offset, array.high - offset
        words += [bits_of(n) if isinstance(n, float) else n for n in launch.numbers or (0,)]
        words += (0,) * (len(words) % 2)  # a Call ends on 16 bytes
        words += launch.geometry
        return struct.pack(f"{len(words)}q", *words)

    def _aliasing(self, values: Sequence[Any]) -> int:
        """How the given outputs lie to the inputs, judged by their bounds."""
        spans = {
            name: (address + array.low, address + array.high)
            for (name, array), address in zip(self.given.items(), values, strict=True)
            if type(array) is Array and type(address) is int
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

    def run(self, executor: Executor, values: list[Any], loan: Any) -> list[Any]:
        """Launches, and returns the results that it allocated. Host values become their bytes."""
        try:
            for number, encode, last in self.encoders:
                # Most calls repeat a constant, which is then the very same object.
                value, (known, encoded) = values[number], last[0]
                if value is not known:
                    encoded = encode(value)
                    if type(value) in (int, float):
                        last[0] = value, encoded
                values[number] = encoded
        except USER_ERRORS as error:
            raise in_context(error, self.request.operation, self.request.layouts) from None
        if self.is_plain:
            return executor.execute(self, values, loan)
        program = self
        if self.outputs and (aliasing := self._aliasing(values)):
            if aliasing not in self.aliased:
                self.aliased[aliasing] = Program(self.request, self.tuning, self.device, aliasing)
            program = self.aliased[aliasing]
        if self.guard:
            self.guard._judged(executor.execute(self.guard, values.copy(), loan))
        return program._judged(executor.execute(program, values, loan))

    def _judged(self, arrays: list[Any]) -> list[Any]:
        """Waits for the verdict, if there is one, and returns the results."""
        count = len(self.new_results)
        if self.job.judge:
            try:
                self.job.judge(*[array.tolist() for array in arrays[count:]])
            except USER_ERRORS as error:
                raise in_context(error, self.request.operation, self.request.layouts) from None
        return arrays[:count]


def _allocation(result: Array) -> Allocation:
    shape, dtype = result.shape, result.dtype
    in_c_order = not result.high or result.strides == c_strides(shape, dtype.itemsize)
    item = dtype.type if dtype.isbuiltin == 1 else dtype
    return result.high, shape, item, None if in_c_order else result.strides
