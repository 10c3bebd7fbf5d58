"""Runs the real CuPy without a GPU: its calls of CUDA go to the emulator, and its kernels to g++.

CuPy's Cython modules find each other's functions in tables of capsules as they are imported, so
`install` replaces entries there first. CUB and the other precompiled libraries cannot run.
"""

import contextlib
import ctypes
import functools
import importlib
import os
import re
import sys
from pathlib import Path

from . import compiler, devices, launching, memory

SHIM = Path(__file__).with_name("cupy_kernels.h")
FLAGS = ("-std=c++17", "-fPIC", "-O0", "-w", "-fpermissive", "-fwrapv", "-fvisibility=hidden")
ENTRY = """
#pragma GCC visibility push(default)
extern "C" void emulated_entry(void** values) {{ start({name}, values); }}
"""
C_TYPES = {"int": ctypes.c_int, "unsigned int": ctypes.c_uint, "PyObject *": ctypes.py_object}
C_TYPES |= {"intptr_t": ctypes.c_ssize_t, "size_t": ctypes.c_size_t}

_kept = []
_allocations = {}
_kernels = [None]
_running = [True]


@contextlib.contextmanager
def without_cupys_kernels():
    """For tests of shapes and dtypes alone, which then need no compile."""
    _running.append(False)
    try:
        yield
    finally:
        _running.pop()


def _malloc(size, flags=0):
    allocation = memory.Memory(size)
    _allocations[allocation.ptr] = allocation
    return allocation.ptr


def _free(address):
    _allocations.pop(address, None)


def _copy(target, source, size, kind=0, stream=0):
    ctypes.memmove(target, source, size)


def _memset(target, value, size, stream=0):
    ctypes.memset(target, value, size)


def _launch(handle, blocks, _y, _z, threads, _ty, _tz, shared_bytes, stream, values, extra):
    source, name = _kernels[handle]
    if not _running[-1]:
        return
    if "CUPY_FOR" in source and "__sync" not in source:  # one thread can loop over all the items
        blocks = threads = 1
    entry = _entry(source, name)
    launch = launching.Launch(entry, values, None, 0, blocks, threads, 1, shared_bytes)
    with launching.lock:
        failure = compiler.load_runtime().emulate(ctypes.byref(launch))
    assert not failure, f"{name}: {failure}"  # which pytest reports as unraisable


def _nothing(*arguments):
    return 0


RUNTIME = {
    "getDevice": devices.get_device,
    "setDevice": devices.set_device,
    "getDeviceCount": lambda: 1,
    "getDeviceProperties": lambda device: {"name": b"emulated", "warpSize": 32},
    "driverGetVersion": lambda: 13000,
    "runtimeGetVersion": lambda: 13000,
    "deviceGetAttribute": lambda attribute, device: devices.ATTRIBUTES.get(attribute, 1024),
    **dict.fromkeys(("malloc", "hostAlloc"), _malloc),
    **dict.fromkeys(("free", "freeHost"), _free),
    **dict.fromkeys(("memcpy", "memcpyAsync"), _copy),
    **dict.fromkeys(("memset", "memsetAsync"), _memset),
    **dict.fromkeys(("eventCreateWithFlags", "eventRecord", "eventQuery"), _nothing),
    **dict.fromkeys(("eventSynchronize", "eventDestroy", "streamWaitEvent"), _nothing),
    **dict.fromkeys(("streamSynchronize", "streamIsCapturing", "deviceSynchronize"), _nothing),
    **dict.fromkeys(("_ensure_context", "pointerGetMemoryType"), _nothing),
}
DRIVER = {
    "ctxGetCurrent": devices.get_context,
    "ctxSetCurrent": devices.set_context,
    "funcSetAttribute": launching.set_attribute,
    "moduleGetFunction": lambda module, name: len(_kernels) - 1,
    "launchKernel": _launch,
}


def _replace(module, functions):
    name_of, new_capsule = ctypes.pythonapi.PyCapsule_GetName, ctypes.pythonapi.PyCapsule_New
    name_of.argtypes, name_of.restype = [ctypes.py_object], ctypes.c_char_p
    new_capsule.argtypes = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
    new_capsule.restype = ctypes.py_object
    for name, function in functions.items():
        setattr(module, name, function)
        if name in module.__pyx_capi__:
            signature = name_of(module.__pyx_capi__[name])
            result, parameters = re.fullmatch(r"(.*?) ?\((.*)\)", signature.decode()).groups()
            # Cython's own parameters come last, and may be left unread.
            types = [C_TYPES[each] for each in parameters.split(", ") if each in C_TYPES]
            callback = ctypes.PYFUNCTYPE(C_TYPES[result], *types)(function)
            _kept.append((signature, callback))
            module.__pyx_capi__[name] = new_capsule(callback, signature, None)


@functools.cache
def _flags():
    from cuda.pathfinder import find_nvidia_header_directory

    cupy = sys.modules["cupy"]
    headers = Path(cupy.__file__).parent / "_core/include"
    folders = headers, *sorted(headers.glob("cupy/_cccl/*")), find_nvidia_header_directory("cudart")
    flags = (*FLAGS, *[f"-I{folder}" for folder in folders], f"-DCUPY={cupy.__version__}")
    return (*flags, "-shared", "-include", compiler.precompile_header(SHIM.read_text(), flags))


@functools.cache
def _entry(source, name):
    compiler.load_runtime()
    source = source.replace("#include <cupy/atomics.cuh>", "")
    source = re.sub(r"extern (__shared__ .*)\[\]", r"\1[8192]", source)
    library = ctypes.CDLL(str(compiler.build(source + ENTRY.format(name=name), _flags())))
    return ctypes.cast(library.emulated_entry, ctypes.c_void_p).value


def _compile(source, *arguments, **options):
    class Module(sys.modules["cupy"].cuda.Module):
        def get_function(self, name):
            with launching.lock:
                _kernels.append((source, name))
                return super().get_function(name)

    return Module()


def install():
    """To be called before CuPy is imported."""
    os.environ["CUPY_ACCELERATORS"] = ""
    _replace(importlib.import_module("cupy_backends.cuda.api.runtime"), RUNTIME)
    _replace(importlib.import_module("cupy_backends.cuda.api.driver"), DRIVER)
    cupy = importlib.import_module("cupy")
    cupy.cuda.compiler._compile_module_with_cache = _compile
    cupy.RawModule = launching.RawModule
    sys.modules["cupyops.runtime.driver"] = launching.DRIVER
