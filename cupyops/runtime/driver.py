"""The CUDA driver's functions for which CuPy has no binding."""

from __future__ import annotations

import ctypes
import os
from ctypes import byref, c_int, c_void_p
from typing import Any

CAPTURE_MODE_RELAXED = 2
USER_OBJECT_NO_DESTRUCTOR_SYNC = GRAPH_USER_OBJECT_MOVE = 1

_library = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
launch_kernel = _library.cuLaunchKernelEx


def _check(status: int) -> None:
    if status:
        import cupy  # only now, as this module also tells whether there is a driver

        raise cupy.cuda.driver.CUDADriverError(status)


def retain_primary_context(ordinal: int) -> int:
    device, context = c_int(), c_void_p()
    _check(_library.cuDeviceGet(byref(device), ordinal))
    _check(_library.cuDevicePrimaryCtxRetain(byref(context), device))
    return context.value or 0


def largest_cluster(function: int, config: Any) -> int:
    size = c_int()
    _check(_library.cuOccupancyMaxPotentialClusterSize(byref(size), c_void_p(function), config))
    return size.value


def relax_capture_mode() -> None:
    """Lets this thread wait for the GPU without spoiling a graph that another is capturing."""
    _library.cuThreadExchangeStreamCaptureMode(byref(c_int(CAPTURE_MODE_RELAXED)))


def call_when_graph_ends(stream: int, function: Any, argument: int) -> None:
    """Has CUDA call a C function once the graph being captured, and all its instances, are gone."""
    status, graph, owner = c_int(), c_void_p(), c_void_p()
    find_graph = _library.cuStreamGetCaptureInfo_v2
    _check(find_graph(c_void_p(stream), byref(status), None, byref(graph), None, None))
    create = _library.cuUserObjectCreate
    _check(create(byref(owner), c_void_p(argument), function, 1, USER_OBJECT_NO_DESTRUCTOR_SYNC))
    _check(_library.cuGraphRetainUserObject(graph, owner, 1, GRAPH_USER_OBJECT_MOVE))
