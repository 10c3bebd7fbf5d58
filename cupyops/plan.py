"""validate, configure and Plan: the steps of a call, taken one at a time."""

from __future__ import annotations

import dataclasses
import inspect
import sys
from collections.abc import Callable, Sequence
from copy import deepcopy
from importlib.util import find_spec
from typing import Any

from . import dispatch, host, interop
from .call import CALLS
from .display import Table
from .layout import Array, Spec
from .limits import OLDEST
from .operation import OPERATIONS, Job, Operation
from .ops.arguments import choice
from .program import Program
from .request import USER_ERRORS, Layout, Request, essence, in_context

_LISTABLE = ("scale", "offset", "bias", "weight")  # a list of these is host values on any back end


def _bind(op: Any, args: Any, kwargs: Any) -> tuple[Operation, tuple[Any, ...], tuple[Any, ...]]:
    operation = OPERATIONS.get(getattr(op, "__name__", ""))
    if operation is None or not getattr(op, "__module__", "").startswith("cupyops."):
        raise TypeError(f"op must be one of the functions of cupyops, such as softmax; got {op!r}")
    try:
        bound = inspect.signature(op).bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{operation.name}: {error}") from None
    bound.apply_defaults()
    operands, options = operation.split(bound.arguments)
    return operation, tuple(map(_readable, operands)), options


def _readable(operand: Any) -> Any:
    """NumPy cannot view every CPU tensor by itself."""
    if interop.library_of(operand) != "torch" or operand.is_cuda:
        return operand
    from .torch_arrays import to_numpy

    return to_numpy(operand.detach())


def _layouts(operation: Operation, operands: Sequence[Any]) -> list[Layout]:
    if not any(isinstance(operand, Spec) or interop.is_on_gpu(operand) for operand in operands):
        return list(map(host.layout_of, operation.operands, host.as_operands(operation, operands)))
    layouts: list[Layout] = []
    for operand in operands:
        if isinstance(operand, Spec):
            layouts.append((operand.shape, operand.strides, operand.dtype, 0, None))
        elif interop.is_on_gpu(operand):
            runtime = interop.load_runtime(operation.name)
            layouts.append(runtime.backend().inspect(runtime.adopt(operand))[1])
        else:
            layouts.append(None if operand is None else (interop.host_shape(operation, operand),))
    return layouts


def _check(operation: Operation, operands: Any, options: Any) -> tuple[Request, Job]:
    layouts: list[Layout] = []
    try:
        layouts = _layouts(operation, operands)
        request = Request(operation, layouts, options)
        job = request.describe(request.operands())
        host.check_host_values(job, operation, operands)
    except USER_ERRORS as error:
        raise in_context(error, operation, layouts) from None
    return request, job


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
    'softmax_columns'
    """
    operation, operands, options = _bind(op, args, kwargs)
    request, job = _check(operation, operands, options)
    devices = {layout[4] for layout in request.layouts if layout and len(layout) > 1} - {None}
    runtime = interop.load_runtime(operation.name) if devices or _has_cupy() else None
    device = runtime and (min(devices) if devices else runtime.current_device())
    try:
        if kernel is not None:
            kernel = choice("kernel", kernel, {name: name for name in dispatch.PLANNERS})
            request = request._replace(operation=dataclasses.replace(operation, kernel=kernel))
        limits = runtime.limits(device) if runtime and device is not None else OLDEST
        program = Program(request, limits, device or 0)
    except USER_ERRORS as error:
        raise in_context(error, operation, request.layouts) from None
    if device is not None:
        for each in filter(None, (program, program.guard)):
            each.steps  # noqa: B018 - compiles
    return Plan(program, job, operands)


def _has_cupy() -> bool:
    return bool(sys.modules["cupy"] if "cupy" in sys.modules else find_spec("cupy"))


class Plan:
    """A call planned for one set of shapes, dtypes and strides. It holds no arrays."""

    def __init__(self, program: Program, job: Job, operands: Sequence[Any]) -> None:
        self._program = program
        operation, layouts, options = program.request
        self._options = deepcopy(tuple(options))
        planned = [essence(layout) for layout in layouts]
        for name, result in zip(operation.outputs, job.results, strict=False):
            layout = (result.shape, result.strides, result.dtype)
            planned[operation.operands.index(name)] = essence(layout)
        self._operation = dataclasses.replace(operation, planned=tuple(planned))
        self._defaults = [
            deepcopy(operand)
            if (layout and len(layout) == 1)
            or (name in _LISTABLE and type(operand) in (list, tuple))
            else None
            for name, operand, layout in zip(operation.operands, operands, layouts, strict=True)
        ]
        self._positions = {name: n for n, name in enumerate(operation.operands)}
        self._arrays = [n for n, layout in enumerate(layouts) if layout and len(layout) > 1]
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
        if len(arrays) > len(self._arrays):
            raise TypeError(f"{operation.name}: the plan takes {len(self._arrays)} arrays")
        for position, array in zip(self._arrays, arrays, strict=False):
            operands[position] = array
        for name, value in named.items():
            if name == "out" and len(operation.outputs) == 2:
                operands[-2:] = operation.pair(value, isinstance(self.result, tuple))
            elif name in self._positions:
                operands[self._positions[name]] = value
            else:
                raise TypeError(
                    f"{operation.name}: the plan takes {operation.operands}, not {name}"
                )
        if operands[0] is None:
            raise TypeError(f"{operation.name}: the plan needs {operation.operands[0]}")
        return CALLS[type(operands[0])](operation, tuple(operands), self._options)

    def _table(self) -> Table:
        program, main = self._program, self._program.main
        rows = [("op", self._operation.name), ("result", str(self.result))]
        if main:
            family, dtype, memory_format = main.problem.key
            rows.append(("key", f"{family}, {dtype.name}, {memory_format.value}"))
            rows += [("passed over", f"{name}: {why}") for name, why in main.declined.items()]
        rows.append(("kernel", self.kernel + (" (forced)" if self._operation.kernel else "")))
        for launch in program.launches:
            grid = f"{launch.blocks} blocks of {launch.threads} threads"
            rows.append(("grid", f"{grid}, {launch.shared_bytes} bytes of shared memory"))
        arrays = {a.name: a for a in (*program.given.values(), *program.allocated)}
        arrays |= {a.name: a for a in (main.problem.arrays if main else ()) if a.name in arrays}
        moved = sum(_bytes(a, program) for a in arrays.values() if isinstance(a, Array))
        rows += [("bytes moved", f"{moved:,}"), ("scratch bytes", f"{self.scratch_bytes:,}")]
        rows.append(("planned for", f"sm_{program.limits.compute_capability}"))
        return Table(("Plan", ""), rows)

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()


def _bytes(view: Array, program: Program) -> int:
    """The bytes of a view's distinct items. A problem may have widened its dtype."""
    owners = {a.name: a for a in (*program.given.values(), *program.allocated)}
    total: int = getattr(owners[view.name], "dtype", view.dtype).itemsize
    for extent, stride in zip(view.shape, view.strides, strict=True):
        total *= extent if stride else min(extent, 1)
    return total


def kernels() -> Table:
    """The dispatch table: for each key, the kernels that are tried in turn.

    >>> kernels()[0].kernels
    ('softmax_rows', 'softmax_split', 'softmax_strided')
    """
    return Table(("family", "dtypes", "memory format", "kernels"), dispatch.TABLE)
