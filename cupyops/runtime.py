"""Compiles and launches through CuPy. No other module of the kernels' path imports it."""

from __future__ import annotations

import contextlib
import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING, Any

import cupy

from . import keeper, packing, source
from .layout import SECTOR
from .limits import LARGE_CLUSTER, OLDEST, Limits
from .planners.launch import Launch

if TYPE_CHECKING:
    from .program import Allocation, Program

ndarray = cupy.ndarray
new_array = ndarray.__new__  # which does all the work, as in NumPy
allocate = cupy.cuda.alloc
get_device = cupy.cuda.runtime.getDevice
current_stream = cupy.cuda.get_current_stream
LaunchError = cupy.cuda.driver.CUDADriverError

NON_PORTABLE_CLUSTER_SIZE_ALLOWED = 14  # of CUfunction_attribute


def current_device() -> int | None:
    """None on a machine without a usable GPU."""
    try:
        return int(get_device()) if cupy.cuda.runtime.getDeviceCount() else None
    except cupy.cuda.runtime.CUDARuntimeError:
        return None


@cache
def _attributes(device: int) -> dict[str, int]:
    return dict(cupy.cuda.Device(device).attributes)


@cache
def limits(device: int) -> Limits:
    capability, attributes = int(cupy.cuda.Device(device).compute_capability), _attributes(device)
    if capability < OLDEST.compute_capability:
        raise RuntimeError(
            f"cupyops needs compute capability 7.5 or later; GPU {device} has {capability / 10}"
        )
    return Limits(
        capability,
        attributes["MultiProcessorCount"],
        attributes["MaxSharedMemoryPerBlockOptin"],
        attributes["MaxSharedMemoryPerMultiprocessor"],
    )


@cache
def load_kernel(variant: source.Variant, device: int) -> tuple[Any, int]:
    """The kernel and its CUfunction. It stays loaded, as a captured graph may point to it."""
    with cupy.cuda.Device(device):
        module = cupy.RawModule(code=source.text(variant), options=source.OPTIONS)
        try:
            kernel = module.get_function(variant.file)
        except (LaunchError, cupy.cuda.runtime.CUDARuntimeError):
            raise
        except (ImportError, OSError, RuntimeError) as error:
            error.args = (
                f"cupyops could not compile its kernels: {error}. It needs NVRTC, which the "
                "extras cuda12 and cuda13 install",
            )
            raise
        kernel.max_dynamic_shared_size_bytes = _attributes(device)["MaxSharedMemoryPerBlockOptin"]
        # Undocumented, but launching through it saves 2 us a call over RawKernel.
        function = kernel.kernel.ptr
        if dict(variant.settings).get("CLUSTER") == LARGE_CLUSTER:
            cupy.cuda.driver.funcSetAttribute(function, NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)
        return (module, kernel), function


_requested: set[tuple[source.Variant, int]] = set()


def load_together(launches: list[Launch], device: int) -> None:
    """Compiles new kernels side by side. One that fails does so again, aloud, in `step`."""

    def load(variant: source.Variant, device: int) -> None:
        with contextlib.suppress(Exception):
            cupy.cuda.Device(device).use()  # or it would start a context on GPU 0
            load_kernel(variant, device)

    new = {(launch.variant, device) for launch in launches} - _requested
    _requested.update(new)
    if len(new) < 2:
        return
    # No thread may start once Python is exiting.
    with contextlib.suppress(RuntimeError), ThreadPoolExecutor(len(new)) as pool:
        for key in new:
            pool.submit(load, *key)


def step(launch: Launch, device: int, value_format: str, constants: bytes) -> packing.Step:
    return packing.Step(
        ctypes.c_void_p(load_kernel(launch.variant, device)[1]),
        packing.packer(f"{value_format}{len(constants)}s"),
        packing.sizes(launch.blocks, launch.threads, launch.shared_bytes),
        packing.attributes(_starts_early(device)),
        constants,
    )


@cache
def _starts_early(device: int) -> bool:
    """Graphs can hold such launches from CUDA 12.3 on."""
    return limits(device).compute_capability >= 90 and cupy.cuda.runtime.driverGetVersion() >= 12030


class _Arguments(threading.local):
    """Where a thread packs a launch: the driver reads it after the GIL is released."""

    def __init__(self) -> None:
        self.packed = packing.new_buffer()
        # The driver's launch needs a current context, which a new thread may not have yet.
        cupy.cuda.runtime.setDevice(get_device())


class Backend:
    """Runs programs on CuPy arrays. A subclass serves another library's arrays."""

    array_type: type = ndarray

    def __init__(self) -> None:
        self.arguments = _Arguments()
        from .driver import launch_kernel  # only now, as CuPy can be imported without a driver

        self.launch_kernel = launch_kernel

    def inspect(self, array: Any) -> Any:
        """An array's address and layout, or None if it is not an ordinary GPU array."""
        data = array.data
        address = data.ptr
        return address, (array.shape, array.strides, array.dtype, address % SECTOR, data.device_id)

    def allocate(self, allocation: Allocation, device: int) -> tuple[Any, int]:
        size, shape, dtype, strides = allocation
        memory = allocate(size)
        return new_array(ndarray, shape, dtype, memory, strides), memory.ptr

    def stream(self, device: int) -> int:
        return current_stream(device).ptr  # type: ignore[no-any-return]

    def scratch(self, size: int, device: int) -> tuple[Any, int]:
        """Memory for work on the current stream: what owns it, and its address."""
        stream = current_stream(device)
        if stream.is_capturing():
            # The pool would hand the memory out again while the graph still writes to it.
            memory = _GraphMemory(size, stream.ptr)
            return memory, memory.ptr
        pointer = allocate(size)
        return pointer, pointer.ptr

    def execute(self, program: Program, values: list[Any]) -> list[Any]:
        device = program.device
        if device != get_device():
            with cupy.cuda.Device(device):
                return self.execute(program, values)
        steps = program.steps
        results = []
        for allocation in program.allocations:
            result, address = self.allocate(allocation, device)
            results.append(result)
            values.append(address)
        if program.scratch_bytes:
            _owner, address = self.scratch(program.scratch_bytes, device)
            values.append(address)
        self.launch(steps, self.stream(device), values)
        return results

    def fetch(self, program: Program, values: list[Any]) -> list[Any]:
        """Executes, waits, and returns the results' values."""
        return [result.tolist() for result in self.execute(program, values)]

    def launch(self, steps: list[packing.Step], stream: int, values: list[Any]) -> None:
        buffer, config, parameters = self.arguments.packed
        for function, pack, sizes, attributes, constants in steps:
            pack(buffer, 0, sizes, stream, attributes, *values, constants)
            if status := self.launch_kernel(config, function, parameters, None):
                raise LaunchError(status)


class _GraphMemory:
    """Allocated and freed by nodes of the graph that is being captured."""

    def __init__(self, size: int, stream: int) -> None:
        self.stream = stream
        self.ptr = cupy.cuda.runtime.mallocAsync(size, stream)

    def __del__(self) -> None:
        if hasattr(self, "ptr"):
            cupy.cuda.runtime.freeAsync(self.ptr, self.stream)


@cache
def backend() -> Backend:
    return Backend()


def adopt(array: Any) -> Any:
    """A plain CuPy view of any GPU array, ordered after its producer's work."""
    if isinstance(array, ndarray):
        return array if type(array) is ndarray else array.view(type=ndarray)
    if hasattr(array, "__dlpack__"):
        return cupy.from_dlpack(array)
    address = array.__cuda_array_interface__["data"][0]
    # asarray would copy it to the current GPU.
    with cupy.cuda.Device(
        cupy.cuda.runtime.pointerGetAttributes(address).device if address else None
    ):
        return cupy.asarray(array)


def call_adopted(
    call: Callable[..., Any],
    operation: Any,
    operands: tuple[Any, ...],
    options: tuple[Any, ...],
    on_gpu: list[bool],
) -> Any:
    """Calls an op on CuPy views of the operands that are on a GPU."""
    views = [adopt(a) if gpu else a for a, gpu in zip(operands, on_gpu, strict=True)]
    result = call(backend(), operation, tuple(views), options)
    if any(gpu and not isinstance(a, ndarray) for a, gpu in zip(operands, on_gpu, strict=True)):
        with views[0].device as device:
            stream = current_stream()
            if not stream.is_capturing():
                done = stream.record(cupy.cuda.Event(block=True, disable_timing=True))
                keeper.keep_until(done, device, stream, views)
    return result
