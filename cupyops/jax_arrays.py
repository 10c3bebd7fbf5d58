"""JAX arrays: run on JAX's stream, or beside other libraries' arrays on CuPy's."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from . import host
from .layout import dense_strides
from .operation import Operation
from .request import Layout

if TYPE_CHECKING:
    from .program import Program

BYTE = np.dtype("uint8")


def check(name: str, role: str, array: Any, writes: bool) -> None:
    if writes:
        raise TypeError(f"{name}: {role} is a JAX array, which cannot be written to")
    if isinstance(array, jax.core.Tracer):
        raise TypeError(
            f"{name}: {role} is being traced, so it has no memory to read; "
            "make the call outside jit, grad and vmap"
        )
    if len(array.devices()) > 1:
        raise ValueError(f"{name}: {role} is on several devices; move it to one with device_put")


def _refuse_narrowing(operation: Operation, results: Iterable[Any]) -> None:
    for array in results:
        if array.dtype.itemsize >= 8 and jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype:
            raise TypeError(
                f"{operation.name}: the result is {array.dtype}, which JAX would narrow; "
                "ask for a 32-bit dtype, or enable jax_enable_x64"
            )


def _gpu_number(sharding: Any) -> int | None:
    """None unless the array is in the memory of a single NVIDIA GPU."""
    device, *others = sharding.device_set
    if others or sharding.memory_kind != "device" or "cuda" not in device.client.platform_version:
        return None
    return int(device.local_hardware_id)


def is_ordinary(array: Any) -> bool:
    return not isinstance(array, jax.core.Tracer) and _gpu_number(array.sharding) is not None


@lru_cache(256)
def _layout(shape: tuple[int, ...], dtype: np.dtype[Any], sharding: Any) -> Layout:
    """XLA hands out dense buffers on 16 bytes, beyond which alignment affects only speed."""
    number = _gpu_number(sharding)
    strides = dense_strides(shape, dtype.itemsize)
    return None if number is None else (shape, strides, dtype, 0, number)


@cache
def backend(concrete_type: type) -> Any:
    from . import jax_stream
    from .runtime import Backend

    class JaxBackend(Backend):
        """An array stands for its address, which is known only when JAX gets to the call."""

        array_type = concrete_type

        def inspect(self, array: Any) -> Any:
            layout = _layout(array.shape, array.dtype, array.sharding)
            return layout and (array, layout)

        def execute(self, program: Program, values: list[Any]) -> list[Any]:
            _refuse_narrowing(program.request.operation, program.allocated)
            specs = tuple([(result.shape, result.dtype) for result in program.allocated])
            if not specs:
                return []
            if program.scratch_bytes:
                specs += (((program.scratch_bytes,), BYTE),)
            steps = program.steps

            def launch(context: Any, addresses: list[int]) -> None:
                rest = iter(addresses)
                given = [next(rest) if type(v) is concrete_type else v for v in values]
                self.launch(steps, context.stream, [*given, *rest])

            inputs = [value for value in values if type(value) is concrete_type]
            return jax_stream.run(launch, inputs, specs)[: len(program.allocations)]

        def fetch(self, program: Program, values: list[Any]) -> list[Any]:
            with jax.enable_x64(True):
                return super().fetch(program, values)

    return JaxBackend()


def run(
    call: Callable[..., Any],
    operation: Operation,
    operands: tuple[Any, ...],
    options: tuple[Any, ...],
    on_gpu: list[bool],
) -> Any:
    if on_gpu[0]:
        from . import runtime

        result = runtime.call_adopted(call, operation, operands, options, on_gpu)

        def convert(array: Any) -> Any:
            with array.device:  # CuPy orders an export after the current GPU's stream
                return jax.dlpack.from_dlpack(array)

    else:
        result = host.call(operation, operands, options)

        def convert(array: Any) -> Any:
            return jax.device_put(np.asarray(array), operands[0].sharding)

    if operation.written(operands):
        return result
    results = result if isinstance(result, tuple) else (result,)
    _refuse_narrowing(operation, results)
    return tuple(map(convert, results)) if isinstance(result, tuple) else convert(result)
