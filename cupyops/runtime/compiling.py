"""Compiles kernels through CuPy, and asks the driver what a GPU can launch."""

from __future__ import annotations

import contextlib
import ctypes
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import PurePosixPath
from typing import Any

import cupy

from ..core.limits import LARGE_CLUSTER, OLDEST, Limits
from ..engines.launch import Source, Variant, floor_power_of_two
from . import argsort, packing, source
from .devices import Attribute, attribute, compute_capability, context_of, on_device
from .program import Program

NON_PORTABLE_CLUSTER_SIZE_ALLOWED = 14  # of CUfunction_attribute
PROBE = Variant(Source("common/probe.cu"), None, (), (), (("CLUSTER", LARGE_CLUSTER),))


@cache
def limits(device: int) -> Limits:
    capability = compute_capability(device)
    if capability < OLDEST.compute_capability:
        raise RuntimeError(
            f"cupyops needs compute capability 7.5 or later; GPU {device} has {capability / 10}"
        )
    return Limits(
        capability,
        attribute(Attribute.MULTIPROCESSOR_COUNT, device),
        attribute(Attribute.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device),
        attribute(Attribute.MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, device),
        attribute(Attribute.MAX_THREADS_PER_MULTIPROCESSOR, device),
        _largest_cluster(device) if attribute(Attribute.CLUSTER_LAUNCH, device) else 1,
    )


def _largest_cluster(device: int) -> int:
    """For blocks that take a whole multiprocessor each, so that it holds for any."""
    from . import driver

    buffer, config, _ = packing.new_buffer()
    shared_bytes = attribute(Attribute.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device)
    sizes = packing.sizes(LARGE_CLUSTER, 1024, shared_bytes)
    packing.packer("")(buffer, 0, sizes, 0, packing.attributes(starts_early=False))
    with on_device(device):
        size = driver.largest_cluster(load_kernel(PROBE, device)[1].value or 0, config)
    return min(floor_power_of_two(size), LARGE_CLUSTER)


@cache
def _attributes(device: int) -> bytes:
    # Graphs can hold launches that start early from CUDA 12.3 on.
    early = compute_capability(device) >= 90 and cupy.cuda.runtime.driverGetVersion() >= 12030
    return packing.attributes(early)


@cache
def load_kernel(variant: Variant, device: int) -> tuple[Any, ctypes.c_void_p]:
    """The kernel and its CUfunction. It stays loaded, as a captured graph may point to it."""
    with on_device(device):
        module = cupy.RawModule(code=source.text(variant), options=source.OPTIONS)
        try:
            kernel = module.get_function(PurePosixPath(variant.source.path).stem)
        except (cupy.cuda.driver.CUDADriverError, cupy.cuda.runtime.CUDARuntimeError):
            raise
        except (ImportError, OSError, RuntimeError) as error:
            error.args = (
                f"cupyops could not compile its kernels: {error}. It needs NVRTC, which the "
                "extras cuda12 and cuda13 install",
            )
            raise
        most = attribute(Attribute.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device)
        kernel.max_dynamic_shared_size_bytes = most
        # Undocumented, but launching through it saves 2 us a call over RawKernel.
        function = kernel.kernel.ptr
        if dict(variant.settings).get("CLUSTER") == LARGE_CLUSTER:
            cupy.cuda.driver.funcSetAttribute(function, NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)
        return (module, kernel), ctypes.c_void_p(function)


_requested: set[tuple[Variant, int]] = set()


def _load_together(variants: list[Variant], device: int) -> None:
    """Compiles new kernels side by side. One that fails does so again, aloud, when it is needed."""
    new = {(variant, device) for variant in variants} - _requested
    _requested.update(new)
    if len(new) < 2:
        return
    # No thread may start once Python is exiting.
    with contextlib.suppress(RuntimeError), ThreadPoolExecutor(len(new)) as pool:
        for key in new:
            pool.submit(load_kernel, *key)


def compile_program(program: Program) -> None:
    device = program.device
    steps: list[packing.Step] = []
    if len(program.launches) > 1:
        _load_together([launch.variant for launch in program.launches], device)
    for launch, values in zip(program.launches, program.values, strict=True):
        constants = program.constant_bytes(launch, values)
        function = load_kernel(launch.variant, device)[1]
        padding = launch.variant.value_bytes - values.size
        pack = packing.packer(f"{values.format}{padding}x{len(constants)}s")
        sizes = packing.sizes(launch.blocks, launch.threads, launch.shared_bytes)
        steps.append((function, pack, sizes, _attributes(device), values.pick, constants))
        if launch.then:
            sort = partial(argsort.run, launch.then, program.scratch_starts, device)
            steps.append((None, sort, b"", b"", None, b""))
    program.steps, program.context = steps, context_of(device)
