"""Tells whose an array is and where it lies, without importing any library."""

from __future__ import annotations

import sys
from functools import cache, lru_cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

_CUDA_DEVICE_TYPES = (2, 13)  # DLPack's kDLCUDA and kDLCUDAManaged
PLAIN = (np.ndarray, np.generic, int, float, complex, list, tuple, range, type(None))
_ARRAY_TYPES = (
    ("cupy", "cupy", "ndarray"),
    ("torch", "torch", "Tensor"),
    ("torch", "torch.fx", "Proxy"),
    ("jax", "jax", "Array"),
    ("jax", "jax.core", "Tracer"),
    ("dask", "dask.array", "Array"),
)


def library_of(value: Any) -> str:
    """Empty for NumPy's arrays and for those that are known only by a protocol."""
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


@cache
def adapter(library: str) -> ModuleType:
    """Imports a library only once one of its arrays has been seen."""
    return import_module(f".{library}_arrays", __package__)


def require_cupy(name: str) -> ModuleType:
    try:
        return adapter("cupy")
    except ImportError as error:
        raise ImportError(
            f"{name}: GPU arrays need CuPy, which failed to import ({error}). Install cupyops "
            "with the extra cuda12 or cuda13, whichever matches the driver"
        ) from error
