"""Sends a call where its kind of array belongs, and returns results of the same kind."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from . import host
from .layout import Shape, Spec
from .limits import MAX_HOST_VALUES
from .operation import Operation

_CUDA_DEVICE_TYPES = (2, 13)  # DLPack's kDLCUDA and kDLCUDAManaged
PLAIN = (np.ndarray, np.generic, int, float, complex, list, tuple, range, type(None))
_ADAPTERS = {"torch": "torch_arrays", "jax": "jax_arrays"}
_ARRAY_TYPES = (
    ("cupy", "cupy", "ndarray"),
    ("torch", "torch", "Tensor"),
    ("jax", "jax", "Array"),
    ("jax", "jax.core", "Tracer"),
    ("dask", "dask.array", "Array"),
)


def library_of(value: Any) -> str:
    return _library(type(value))  # type: ignore[arg-type]


@lru_cache(256)
def _library(kind: type) -> str:
    for library, module, name in () if issubclass(kind, PLAIN) else _ARRAY_TYPES:
        if issubclass(kind, getattr(sys.modules.get(module), name, ())):
            return library
    return ""


def is_on_gpu(value: Any) -> bool:
    if isinstance(value, PLAIN):
        return False
    library = library_of(value)
    if library == "torch":
        return bool(value.is_cuda)
    if library == "cupy":
        return True
    if hasattr(value, "__dlpack_device__"):
        return value.__dlpack_device__()[0] in _CUDA_DEVICE_TYPES
    return hasattr(value, "__cuda_array_interface__")


def is_on_host(value: Any) -> bool:
    return isinstance(value, PLAIN) or not (is_on_gpu(value) or library_of(value) == "dask")


def host_shape(operation: Operation, value: Any) -> Shape:
    """The shape of host values beside GPU arrays, without reading a long list."""
    if isinstance(value, list | tuple | range) and len(value) > MAX_HOST_VALUES:
        return (len(value),)
    try:
        return tuple(np.shape(value))
    except (TypeError, ValueError) as error:
        raise type(error)(f"{operation.name}: cannot read {value!r} as values: {error}") from None


def unusable_options(operation: Operation, options: Sequence[Any]) -> TypeError:
    given = ", ".join(f"{n}={v!r}" for n, v in zip(operation.options, options, strict=True))
    return TypeError(
        f"{operation.name}: options must be integers, strings, dtypes, or lists, tuples or "
        f"arrays of those; got {given}"
    )


@cache
def _module(name: str) -> ModuleType:
    """Imports another library only once one of its arrays has been seen."""
    return import_module(f".{name}", __package__)


def load_runtime(name: str) -> ModuleType:
    try:
        return _module("runtime")
    except ImportError as error:
        raise ImportError(
            f"{name}: GPU arrays need CuPy, which failed to import ({error}). Install cupyops "
            "with the extra cuda12 or cuda13, whichever matches the driver"
        ) from error


def own_backend(name: str, array: Any) -> Any:
    """For an ordinary GPU array of a library that has a back end: that. Else None."""
    adapter = _ADAPTERS.get(library_of(array))
    if adapter is None or not _module(adapter).is_ordinary(array):
        return None
    load_runtime(name)
    return _module(adapter).backend(type(array))


def route(
    call: Callable[..., Any],
    operation: Operation,
    operands: tuple[Any, ...],
    options: tuple[Any, ...],
) -> Any:
    """Runs a call whose operands are not all ordinary arrays of one back end, and host values."""
    for operand in operands:
        if not isinstance(operand, PLAIN):
            break
    else:
        return host.call(operation, operands, options)
    name = operation.name
    foreign = [
        (role, operand, library_of(operand))
        for role, operand in zip(operation.operands, operands, strict=True)
        if not isinstance(operand, PLAIN)
    ]
    for role, operand, library in foreign:
        if library == "dask":
            return _module("dask_ops").run(name, operation.join(operands, options))
        if library == "torch" and operand.requires_grad:
            raise ValueError(f"{name}: {role} requires grad, which is not tracked; detach() it")
        if library == "jax":
            _module("jax_arrays").check(name, role, operand, role in operation.outputs)
        if isinstance(operand, Spec):
            raise TypeError(f"{name}: {role} is a Spec, which only validate and configure take")

    on_gpu = [is_on_gpu(operand) for operand in operands]
    if any(on_gpu) and not on_gpu[0]:
        raise TypeError(
            f"{name}: {operation.operands[0]} is on the host but "
            f"{operation.operands[on_gpu.index(True)]} is on a GPU; move one of them"
        )
    if on_gpu[0]:
        runtime = load_runtime(name)
    if adapter := _ADAPTERS.get(library_of(operands[0])):
        result = _module(adapter).run(call, operation, operands, options, on_gpu)
    elif on_gpu[0]:
        result = runtime.call_adopted(call, operation, operands, options, on_gpu)
    else:
        result = host.call(operation, operands, options)
    written = operation.written(operands)
    for out in written:
        if library_of(out) == "torch":
            # Autograd must notice if a tensor that it saved has been overwritten.
            sys.modules["torch"].autograd.graph.increment_version(out)
    return operation.returned(operands) if written else result
