"""RawModule and cuLaunchKernelEx: checks a launch as the driver would, then runs it."""

import ctypes
import re
import struct
import threading
from types import SimpleNamespace

import numpy as np

from .compiler import Binary, load_runtime
from .devices import (
    SHARED_PER_BLOCK,
    SHARED_WITHOUT_OPT_IN,
    CUDADriverError,
    get_context,
    get_device,
    retain_primary_context,
)
from .memory import allocations_at

MAX_PARAMETER_BYTES = 4096
NON_PORTABLE_CLUSTER_SIZE_ALLOWED = 14

lock = threading.Lock()
_functions = {}


class KernelFault(AssertionError):
    """A kernel did what would be a crash, a hang or silent corruption on a GPU."""


class Launch(ctypes.Structure):
    """Mirrors the struct in scheduler.cpp."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("kernel", "parameter", "allocations")),
        *((name, ctypes.c_uint) for name in ("allocation_count", "blocks", "threads", "cluster")),
        *((name, ctypes.c_uint) for name in ("shared_bytes", "failed_block", "failed_thread")),
        ("failed_instruction", ctypes.c_void_p),
    )


class RawModule:
    def __init__(self, *, code, options=()):
        self.code = code
        self.options = options

    def get_function(self, name):
        with lock:
            return Function(self.code, name)


class Function:
    def __init__(self, code, name):
        self.name = name
        self.binary = Binary(code, name)
        self.device_id = get_device()
        cluster = re.search(r"__cluster_dims__\((\d+), 1, 1\)", code)
        self.cluster = int(cluster[1]) if cluster else 1
        self.largest_cluster = 8
        self.max_dynamic_shared_size_bytes = SHARED_WITHOUT_OPT_IN
        self.kernel = SimpleNamespace(ptr=id(self))
        _functions[id(self)] = self

    def check_launch(self, grid, block, shared_bytes):
        allowed = self.max_dynamic_shared_size_bytes
        requirements = {
            "the function belongs to another device": self.device_id == get_device(),
            "the emulator runs 1-D launches only": grid[1:] == block[1:] == (1, 1),
            "bad grid size": 0 < grid[0] < 2**31,
            "bad block size": 0 < block[0] <= 1024,
            "bad cluster size": self.cluster <= self.largest_cluster,
            "a partial cluster": grid[0] % self.cluster == 0,
            "more shared memory than was opted in to": 0 <= shared_bytes <= allowed,
            "more shared memory than exists": allowed <= SHARED_PER_BLOCK,
            "the parameter is too large": self.binary.parameter_bytes <= MAX_PARAMETER_BYTES,
        }
        for problem, met in requirements.items():
            if not met:
                raise CUDADriverError(
                    f"{self.name}<<<{grid}, {block}, {shared_bytes}>>>: {problem}"
                )

    def run(self, blocks, threads, shared_bytes, parameter_address):
        # A fresh NumPy array is aligned for any parameter; the caller's buffer need not be.
        parameter = np.zeros(MAX_PARAMETER_BYTES // 8, np.uint64)
        ctypes.memmove(parameter.ctypes.data, parameter_address, self.binary.parameter_bytes)
        allocations = allocations_at(parameter)
        if any(memory.device_id != self.device_id for memory in allocations):
            raise KernelFault(f"{self.name}: an argument lies on another device")
        bounds = np.array([(each.ptr, each.ptr + each.size) for each in allocations], np.uint64)
        pointers = self.binary.entry, parameter.ctypes.data, bounds.ctypes.data
        launch = Launch(*pointers, len(bounds), blocks, threads, self.cluster, shared_bytes)
        with lock:
            failure = load_runtime().emulate(ctypes.byref(launch))
        damaged = sum(memory.repair_margins() for memory in allocations)
        title = f"{self.name}<<<{blocks}, {threads}, {shared_bytes}>>>"
        if failure:
            place = f"block {launch.failed_block}, thread {launch.failed_thread}"
            if launch.failed_instruction:
                place += self.binary.describe(launch.failed_instruction)
            raise KernelFault(f"{title}: {failure.decode()}, at {place}")
        if damaged:
            raise KernelFault(f"{title}: write out of bounds of an allocation")


def set_attribute(handle, attribute, value):
    if attribute != NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
        raise CUDADriverError(f"the emulator has no function attribute {attribute}")
    _functions[handle].largest_cluster = 16 if value else 8


def largest_cluster(handle, config):
    return _functions[handle].largest_cluster


def launch_kernel(config, handle, parameters, extra):
    if not get_context():
        raise CUDADriverError("CUDA_ERROR_INVALID_CONTEXT: the thread has none")
    function = _functions[handle.value]
    *sizes, shared_bytes = struct.unpack_from("7I", config._obj)
    function.check_launch(tuple(sizes[:3]), tuple(sizes[3:]), shared_bytes)
    function.run(sizes[0], sizes[3], shared_bytes, parameters._obj[0])
    return 0


#: Stands in for cupyops.runtime.driver.
DRIVER = SimpleNamespace(
    launch_kernel=launch_kernel,
    largest_cluster=largest_cluster,
    retain_primary_context=retain_primary_context,
    relax_capture_mode=lambda: None,
)
