"""validate, configure and Plan: the steps of a call, taken one at a time."""

from __future__ import annotations

import dataclasses
import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

from ..arrays import kinds, numpy_arrays
from ..core.layout import Array, Spec
from ..core.limits import OLDEST
from ..core.operation import OPERATIONS, Job, Kind, Operation, operation_of, pair
from ..core.request import USER_ERRORS, Layout, Request, essence, in_context, is_array
from ..core.values import host_layout, plain
from ..engines import table
from ..engines.tuning import Tuning, tuning_for
from ..runtime.program import Program
from . import call, routing
from .call import CALLS
from .display import Table


class _Rehearsed(NamedTuple):
    """As a first operand, it makes a public function return what it would have passed on."""

    operand: Any


def _rehearse(op: Any, operands: tuple[Any, ...], options: tuple[Any, ...]) -> Any:
    return OPERATIONS.get(op) or op, (operands[0].operand, *operands[1:]), options


CALLS[_Rehearsed] = _rehearse


def _bind(op: Any, args: Any, kwargs: Any) -> tuple[Operation, tuple[Any, ...], tuple[Any, ...]]:
    operation = operation_of(op)
    try:
        bound = inspect.signature(op).bind(*args, **kwargs)
    except TypeError as error:
        raise in_context(error, operation) from None
    first = bound.arguments[operation.first]
    if operation.operands[operation.first] is not Kind.PIECES:
        bound.arguments[operation.first] = _Rehearsed(first)
    elif isinstance(first, Iterable):
        pieces = list(first)
        bound.arguments[operation.first] = [*map(_Rehearsed, pieces[:1]), *pieces[1:]]
    return op(*bound.args, **bound.kwargs)  # type: ignore[no-any-return]


def _layout(operation: Operation, name: str, operand: Any) -> Layout:
    if isinstance(operand, Spec):
        return operand.shape, operand.strides, operand.dtype, 0, None
    if not kinds.is_on_gpu(operand):
        if (indices := routing.to_upload(name, operation.operands[name], operand)) is not None:
            return _layout(operation, name, Spec(indices.shape, indices.dtype))
        return None if operand is None else host_layout(name, operand)
    kinds.require_cupy(operation.name)
    from ..runtime.loan import Loan

    return kinds.adapter(kinds.library_of(operand) or "cupy").lend(operand, Loan())[1]  # type: ignore[no-any-return]


def _check(operation: Operation, operands: Any, options: Any) -> tuple[Request, Job]:
    layouts: list[Layout] = []
    try:
        on_gpu = routing.check(operation, operands)
        operands = [
            a if gpu else routing.on_host(a) for a, gpu in zip(operands, on_gpu, strict=True)
        ]
        if any(on_gpu) or any(isinstance(operand, Spec) for operand in operands):
            layouts = list(map(partial(_layout, operation), operation.operands, operands))
        else:
            _, layouts = numpy_arrays.unwrap(operation, operands)
        request = Request(operation, layouts, plain(options))
        job = request.job()
        numpy_arrays.check_host_values(job, operation, operands)
    except USER_ERRORS as error:
        raise in_context(error, operation, layouts) from None
    return request, job


def plan_program(request: Request, tuning: Tuning, device: int, kernel: Any) -> Program:
    operation = request.operation
    try:
        if kernel is not None:
            if not isinstance(kernel, str) or kernel.lower() not in table.PLANNERS:
                error = ValueError if isinstance(kernel, str) else TypeError
                raise error(f"kernel must be one of {', '.join(table.PLANNERS)}, not {kernel!r}")
            operation = dataclasses.replace(operation, kernel=kernel.lower())
        return Program(request._replace(operation=operation).resolved()[0], tuning, device)
    except USER_ERRORS as error:
        raise in_context(error, operation, request.layouts) from None


def kernel_for(operation: Operation, operands: Any, options: Any) -> str:
    """Of a call on GPU arrays that has something to launch."""
    request, _ = _check(operation, operands, options)
    main = call.program_for(request).main
    assert main
    return main.kernel


def _specs(results: Sequence[Array]) -> Any:
    specs = tuple(Spec(result.shape, result.dtype, result.strides) for result in results)
    return specs[0] if len(specs) == 1 else specs


def validate(op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Returns the `Spec` of `op(*args, **kwargs)`, or a pair of them, or raises the call's error.

    Any array may be a `Spec`. No GPU is needed.

    >>> from cupyops import depth_to_space
    >>> validate(depth_to_space, Spec((1, 12, 5, 7), "float16"), 2, "NCHW").shape
    (1, 3, 10, 14)
    """
    return _specs(_check(*_bind(op, args, kwargs))[1].results)


def configure(
    op: Callable[..., Any], /, *args: Any, kernel: str | None = None, **kwargs: Any
) -> Plan:
    """Plans `op(*args, **kwargs)` and, if there is a GPU, compiles it. `kernel` forces a kernel.

    >>> from cupyops import softmax
    >>> configure(softmax, Spec((8, 21, 64, 64), "float32"), axis=1).kernel
    'reduce_columns'
    """
    operation, operands, options = _bind(op, args, kwargs)
    request, _ = _check(operation, operands, options)
    devices = {layout[4] for layout in request.layouts if layout and is_array(layout)} - {None}
    device = min(devices) if devices else _current_device()
    tuning = tuning_for(OLDEST) if device is None else call.tuning_of(device)
    program = plan_program(request, tuning, device or 0, kernel)
    if device is not None:
        from ..runtime.compiling import compile_program

        for each in filter(None, (program, program.guard)):
            compile_program(each)
    return Plan(request, program, operands)


def _current_device() -> int | None:
    if not (sys.modules["cupy"] if "cupy" in sys.modules else find_spec("cupy")):
        return None
    from ..runtime.devices import current_device

    return current_device()


class Plan:
    """A call planned for one set of shapes, dtypes and strides. It holds no arrays."""

    def __init__(self, request: Request, program: Program, operands: Sequence[Any]) -> None:
        self._program = program
        (_, layouts, self._options), operation, job = (
            request,
            program.request.operation,
            program.job,
        )
        self._positions = {name: n for n, name in enumerate(operation.operands)}
        planned = [essence(layout) for layout in layouts]
        for name, result in zip(operation.outputs, job.results, strict=False):
            planned[self._positions[name]] = essence((result.shape, result.strides, result.dtype))
        self._operation = dataclasses.replace(operation, planned=tuple(planned))
        # A list is host values whatever the first array's kind, where they may be several.
        self._defaults = [
            deepcopy(routing.on_host(operand))
            if not is_array(layout)
            or (kind is Kind.VALUES and type(operand) in (list, tuple))
            or (kind is Kind.INDICES and isinstance(operand, kinds.PLAIN))
            else None
            for kind, operand, layout in zip(
                operation.operands.values(), operands, layouts, strict=True
            )
        ]
        # What the public function derives from an option stays as it was configured.
        derived = operation.declared.keys() - operation.parameters - set(operation.outputs)
        self._positions = {name: n for name, n in self._positions.items() if name not in derived}
        self._arrays = [n for n in self._positions.values() if is_array(layouts[n])]
        #: The result's Spec, or a pair of them.
        self.result: Any = _specs(job.results)
        #: The name of the kernel picked; "none" if there is nothing to compute.
        self.kernel: str = program.main.kernel if program.main else "none"
        #: The bytes of temporary memory that a run takes, unless `out` overlaps an input.
        self.scratch_bytes: int = program.scratch_bytes

    def run(self, *arrays: Any, **named: Any) -> Any:
        """Runs on arrays of the planned layouts, given in order or under the op's own names.

        Host values such as `scale` keep their configured values unless they are given again.
        """
        operation, operands = self._operation, self._defaults.copy()
        if operation.pieces:
            name = next(iter(operation.declared))
            pieces, *others = (named.pop(name), *arrays) if name in named else arrays or ((),)
            if len(pieces) != operation.pieces:
                raise TypeError(f"{operation.name}: the plan joins {operation.pieces} arrays")
            arrays = (*pieces, *others)
        if len(arrays) > len(self._arrays):
            raise TypeError(f"{operation.name}: the plan takes {len(self._arrays)} arrays")
        for position, array in zip(self._arrays, arrays, strict=False):
            operands[position] = array
        for name, value in named.items():
            if name == "out" and len(operation.outputs) == 2:
                operands[-2:] = pair(operation.name, value, isinstance(self.result, tuple))
            elif name in self._positions:
                operands[self._positions[name]] = value
            else:
                raise TypeError(
                    f"{operation.name}: the plan takes {tuple(self._positions)}, not {name}"
                )
        if operands[0] is None:
            raise TypeError(f"{operation.name}: the plan needs {operation.first}")
        return CALLS[type(operands[0])](operation, tuple(operands), tuple(self._options))

    def _table(self) -> Table:
        program, main = self._program, self._program.main
        rows = [("op", self._operation.name), ("result", str(self.result))]
        if main:
            family, (dtype, memory_format) = table.FAMILIES[type(main.problem)], main.problem.key
            rows.append(("key", f"{family}, {dtype.name}, {memory_format.value}"))
            rows += [("passed over", f"{name}: {why}") for name, why in main.passed_over.items()]
        rows.append(("kernel", self.kernel + (" (forced)" if self._operation.kernel else "")))
        for launch in program.launches:
            grid = f"{launch.blocks} blocks of {launch.threads} threads"
            rows.append(("grid", f"{grid}, {launch.shared_bytes} bytes of shared memory"))
        arrays = {a.name: a for a in (*program.given.values(), *program.new_results)}
        arrays |= {a.name: a for a in (main.problem.arrays if main else ()) if a.name in arrays}
        moved = sum(_bytes(a) for a in arrays.values() if isinstance(a, Array))
        rows += [("bytes moved", f"{moved:,}"), ("scratch bytes", f"{self.scratch_bytes:,}")]
        rows.append(("planned for", f"sm_{program.tuning.limits.compute_capability}"))
        return Table(("Plan", ""), rows)

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()


def _bytes(view: Array) -> int:
    """The bytes of a view's distinct items."""
    total = view.dtype.itemsize
    for extent, stride in zip(view.shape, view.strides, strict=True):
        total *= extent if stride else min(extent, 1)
    return total


class Rule(NamedTuple):
    family: str
    dtypes: tuple[str, ...] | str
    memory_formats: tuple[str, ...] | str
    when: str
    kernel: str
    unless: tuple[str, ...]


def kernels() -> Table:
    """The dispatch table. A call gets the first row that it meets whose kernel can run it.

    >>> kernels()[0].kernel, kernels()[0].when
    ('reduce_small', 'the input is small')
    """
    rules = [
        Rule(
            family,
            row.dtypes or "any",
            tuple(each.value for each in row.memory_formats) or "any",
            row.when.text if row.when else "",
            row.kernel,
            tuple(each.text for each in row.unless),
        )
        for family, rows in table.TABLE.items()
        for row in rows
    ]
    return Table([field.replace("_", " ") for field in Rule._fields], rules)
