"""Sends a call where its kinds of array belong, and returns results of the first one's kind."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..arrays import kinds, numpy_arrays
from ..arrays.kinds import PLAIN, adapter, library_of
from ..core.dtypes import check_kind
from ..core.layout import Spec
from ..core.limits import MAX_HOST_VALUES
from ..core.operation import Kind, Operation
from ..core.request import USER_ERRORS, Layout, in_context
from ..core.values import as_array, host_layout

CHECKED = ("torch", "jax")  # the libraries whose arrays may have no memory to work on


class Unwrapped(NamedTuple):
    value: Any  # an address, or host values
    layout: Layout


def on_host(operand: Any) -> Any:
    """An operand that is not on a GPU, as NumPy understands it."""
    library = library_of(operand)
    return adapter(library).to_numpy(operand) if library in CHECKED else operand


def to_upload(name: str, kind: Kind, operand: Any) -> Any:
    """Indices on the host, as a NumPy array, if they are too many to travel with a launch."""
    if kind is not Kind.INDICES or operand is None:
        return None
    indices = as_array(name, on_host(operand))
    check_kind(name, indices.dtype.newbyteorder("="), "bi" if indices.size else "bif")
    if indices.size <= MAX_HOST_VALUES:
        return None
    return indices.astype(indices.dtype.newbyteorder("="), "C", copy=False)


def check(operation: Operation, operands: tuple[Any, ...]) -> list[bool]:
    """Refuses what no call can take. Tells which operands are on a GPU."""
    names = list(operation.operands)
    for name, operand in zip(names, operands, strict=True):
        if library_of(operand) in CHECKED:
            adapter(library_of(operand)).check(name, operand, name in operation.outputs)
    on_gpu = list(map(kinds.is_on_gpu, operands))
    if any(on_gpu) and not on_gpu[0] and not isinstance(operands[0], Spec):
        other = names[on_gpu.index(True)]
        raise TypeError(f"{names[0]} is on the host but {other} is on a GPU; move one of them")
    return on_gpu


def _unwrap_for_gpu(
    operation: Operation, operands: tuple[Any, ...], on_gpu: list[bool]
) -> tuple[Any, tuple[Any, ...], Any]:
    """The library that runs the call, the operands as it takes them, and the others' loan."""
    library = kinds.require_cupy(operation.name).LIBRARY
    from ..runtime.loan import Loan

    if library_of(operands[0]) in CHECKED:
        library = adapter(library_of(operands[0])).library_for(operands[0])
    loan = Loan()
    unwrapped: list[Any] = []
    for (name, kind), operand, gpu in zip(
        operation.operands.items(), operands, on_gpu, strict=True
    ):
        if not gpu and (indices := to_upload(name, kind, operand)) is not None:
            operand, gpu = adapter("cupy").upload(indices, unwrapped[0].layout[4]), True
            loan.uploaded.append(operand)
        if gpu:
            own = type(operand) is library.array_type and library.inspect(operand)
            operand = Unwrapped(
                *(own or adapter(library_of(operand) or "cupy").lend(operand, loan))
            )
        elif operand is not None:
            operand = Unwrapped(values := on_host(operand), host_layout(name, values))
        unwrapped.append(operand)
    return library, tuple(unwrapped), loan


def _call_on_host(operation: Operation, operands: tuple[Any, ...], options: tuple[Any, ...]) -> Any:
    first, arrays = operands[0], list(map(on_host, operands))
    result = numpy_arrays.call(operation, arrays, options)
    if library_of(first) not in CHECKED or operation.written(operands):
        return result
    if result is arrays[0]:
        return first
    wrap = adapter(library_of(first)).from_numpy
    if isinstance(result, tuple):
        return tuple([wrap(each, first, operation, options) for each in result])
    return wrap(result, first, operation, options)


def route(
    operation: Operation,
    operands: tuple[Any, ...],
    options: tuple[Any, ...],
    call_on_gpu: Callable[..., Any],
) -> Any:
    for operand in operands:
        if not isinstance(operand, PLAIN):
            break
    else:
        return numpy_arrays.call(operation, operands, options)
    if "dask" in map(library_of, operands):
        return adapter("dask").call(operation, operands, options)
    try:
        for name, operand in zip(operation.operands, operands, strict=True):
            if isinstance(operand, Spec):
                raise TypeError(f"{name} is a Spec, which only validate and configure take")
        on_gpu = check(operation, operands)
        prepared = on_gpu[0] and _unwrap_for_gpu(operation, operands, on_gpu)
    except USER_ERRORS as error:
        raise in_context(error, operation) from None

    result = call_on_gpu(*prepared) if prepared else _call_on_host(operation, operands, options)
    if written := operation.written(operands):
        for out in written:
            if library_of(out) == "torch":
                adapter("torch").note_written(out)
        return operation.returned(operands)
    if isinstance(result, Unwrapped):  # the op had nothing to do, and returned its input
        return operands[0] if library_of(operands[0]) else adapter("cupy").view_of(operands[0])
    return result
