"""Runs cuda_src on the CPU, behind a small stand-in for the `cupy` module.

The library runs unchanged on top: public functions, table, planners, runtime and kernel sources.
The emulator catches stray and misaligned accesses, integer overflow, missing barriers, deadlocks
and launches past CUDA's limits. It cannot see memory ordering, streams, graphs or the rounding of
fast math: the tests marked `gpu` cover those.
"""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

from . import arrays, compiler, devices, launching, memory
from .launching import KernelFault

__all__ = ["KernelFault", "install", "is_installed"]

MODULES = {
    "cupy": {
        "__version__": "emulated",
        "ndarray": arrays.ndarray,
        "asarray": arrays.asarray,
        "asnumpy": arrays.asnumpy,
        "empty": arrays.empty,
        "zeros": arrays.zeros,
        "broadcast_to": arrays.broadcast_to,
        "RawModule": launching.RawModule,
    },
    "cupy.cuda": {
        "alloc": memory.alloc,
        "MemoryPointer": memory.MemoryPointer,
        "UnownedMemory": memory.unowned,
        "Stream": devices.Stream,
        "Device": devices.Device,
        "get_current_stream": devices.get_current_stream,
    },
    "cupy.cuda.compiler": {"CompileException": compiler.CompileException},
    "cupy.cuda.memory": {"OutOfMemoryError": memory.OutOfMemoryError},
    "cupy.cuda.driver": {
        "CUDADriverError": devices.CUDADriverError,
        "ctxGetCurrent": devices.get_context,
        "ctxSetCurrent": devices.set_context,
        "funcSetAttribute": launching.set_attribute,
    },
    "cupy.cuda.runtime": {
        "getDevice": devices.get_device,
        "setDevice": devices.set_device,
        "deviceGetAttribute": lambda attribute, device: devices.ATTRIBUTES[attribute],
        "getDeviceCount": lambda: devices.DEVICE_COUNT,
        "driverGetVersion": lambda: 13000,
        "mallocAsync": memory.malloc_async,
        "freeAsync": memory.free_async,
        "CUDARuntimeError": devices.CUDARuntimeError,
    },
}


def is_installed():
    return getattr(sys.modules.get("cupy"), "ndarray", None) is arrays.ndarray


def install():
    """Make `import cupy` give the emulator."""
    if is_installed():
        return
    # An installed cupyx would fail on the stand-in, and Dask imports it if it can.
    sys.modules |= {name: None for name in [*sys.modules, "cupyx"] if name.startswith("cupyx")}
    for name, members in MODULES.items():
        module = sys.modules[name] = module_from_spec(ModuleSpec(name, None, is_package=True))
        vars(module).update(members)
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], child, module)
    sys.modules["cupyops.runtime.driver"] = launching.DRIVER
