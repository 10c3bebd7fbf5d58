"""A GPU's attributes and its context, found without touching any other GPU.

CuPy's Device would switch back to GPU 0 by cudaSetDevice, which starts a context there.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import cupy

current_context = cupy.cuda.driver.ctxGetCurrent


class Attribute(enum.IntEnum):
    """CUdevice_attribute, under the same names."""

    MULTIPROCESSOR_COUNT = 16
    MAX_THREADS_PER_MULTIPROCESSOR = 39
    COMPUTE_CAPABILITY_MAJOR = 75
    COMPUTE_CAPABILITY_MINOR = 76
    MAX_SHARED_MEMORY_PER_MULTIPROCESSOR = 81
    MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97
    MEMORY_POOLS_SUPPORTED = 115
    CLUSTER_LAUNCH = 120


@cache
def attribute(name: Attribute, device: int) -> int:
    return int(cupy.cuda.runtime.deviceGetAttribute(name, device))


def compute_capability(device: int) -> int:
    major = attribute(Attribute.COMPUTE_CAPABILITY_MAJOR, device)
    return 10 * major + attribute(Attribute.COMPUTE_CAPABILITY_MINOR, device)


def current_device() -> int | None:
    """None on a machine without a usable GPU."""
    try:
        return int(cupy.cuda.runtime.getDevice()) if cupy.cuda.runtime.getDeviceCount() else None
    except cupy.cuda.runtime.CUDARuntimeError:
        return None


@cache
def context_of(device: int) -> int:
    from . import driver  # only now, as CuPy can be imported without a driver

    return driver.retain_primary_context(device)


@contextmanager
def on_device(device: int) -> Iterator[None]:
    """CUDA's runtime, and so CuPy, follows the driver's current context."""
    context, outer = context_of(device), current_context()
    if not outer and device == current_device():
        outer = context  # CuPy gives a new thread its context only once, maybe within this block
    cupy.cuda.driver.ctxSetCurrent(context)
    try:
        yield
    finally:
        cupy.cuda.driver.ctxSetCurrent(outer)
