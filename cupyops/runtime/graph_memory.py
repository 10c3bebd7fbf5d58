"""Scratch memory that belongs to the graph being captured.

CuPy's pool would hand it out again while the graph still writes to it.
"""

from __future__ import annotations

import ctypes
from typing import Any

import cupy

from . import driver
from .devices import Attribute, attribute

_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)
# Memory, under a lock that its graph releases as it ends. CUDA's own thread does that, so it must
# need neither the GIL nor CUDA.
_held: dict[int, Any] = {}


class _Nodes:
    """Allocated and freed by nodes of the graph."""

    def __init__(self, size: int, stream: int) -> None:
        self.stream = stream
        self.ptr = cupy.cuda.runtime.mallocAsync(size, stream)

    def __del__(self) -> None:
        if hasattr(self, "ptr"):
            cupy.cuda.runtime.freeAsync(self.ptr, self.stream)


def allocate(size: int, device: int, stream: int) -> Any:
    """An object whose `ptr` is the address. It is to be dropped after the launches."""
    if attribute(Attribute.MEMORY_POOLS_SUPPORTED, device):
        return _Nodes(size, stream)
    # Windows' TCC driver and some virtual GPUs have no such nodes.
    lock = next((lock for lock in list(_held) if _acquire(lock, False)), None)
    if lock is None:
        _acquire(lock := _new_lock(), False)
    _held[lock] = None  # frees the memory of a graph that has ended
    _held[lock] = memory = cupy.cuda.alloc(size)
    driver.call_when_graph_ends(stream, ctypes.pythonapi.PyThread_release_lock, lock)
    return memory
