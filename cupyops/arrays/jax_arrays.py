"""JAX arrays: run on JAX's stream, into results that JAX allocates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from math import prod
from typing import Any, NamedTuple

import jax
import numpy as np

from ..core.dtypes import DType, as_dtype, refuse_sub_byte
from ..core.layout import Shape, dense_strides
from ..core.operation import Operation
from ..core.request import Layout
from .kinds import adapter

BYTE = np.dtype("uint8")


class _Buffer(NamedTuple):
    """Stands for an address, which is known only when JAX gets to the call."""

    array: Any
    offset: int = 0

    def __add__(self, offset: Any) -> Any:
        return _Buffer(self.array, self.offset + offset)


def check(name: str, array: Any, writes: bool) -> None:
    if writes:
        raise TypeError(f"{name} is a JAX array, which cannot be written to")
    if isinstance(array, jax.core.Tracer):
        raise TypeError(
            f"{name} is being traced, so it has no memory to read; "
            "make the call outside jit, grad and vmap"
        )
    if len(array.devices()) > 1:
        raise ValueError(f"{name} is on several devices; move it to one with device_put")
    refuse_sub_byte(array.dtype.name)


def _narrowed(dtype: DType, operation: Operation, options: Sequence[Any], items: int) -> DType:
    """Without jax_enable_x64, a result has the 32-bit type that JAX's own functions give."""
    narrow: DType = jax.dtypes.canonicalize_dtype(dtype) if dtype.itemsize >= 8 else dtype
    if narrow != dtype:
        named = zip(operation.options, options, strict=False)
        asked = [as_dtype(v) for name, v in named if name.endswith("dtype") and v is not None]
        if dtype in asked or (dtype.kind in "iu" and items >= 2**31):
            raise TypeError(
                f"{operation.name}: the result is {dtype}, which JAX would narrow; "
                "ask for a 32-bit dtype, or enable jax_enable_x64"
            )
    return narrow


def _gpu_number(sharding: Any) -> int | None:
    """None unless the array is in the memory of a single NVIDIA GPU."""
    device, *others = sharding.device_set
    if others or sharding.memory_kind != "device" or "cuda" not in device.client.platform_version:
        return None
    return int(device.local_hardware_id)


@lru_cache(256)
def _layout(shape: Shape, dtype: DType, sharding: Any) -> Layout:
    """XLA hands out dense buffers on 16 bytes, beyond which alignment affects only speed."""
    number = _gpu_number(sharding)
    strides = dense_strides(shape, dtype.itemsize)
    return None if number is None else (shape, strides, dtype, 0, number)


def lend(array: Any, loan: Any) -> tuple[int, Layout]:
    """JAX has no current stream to wait for ours, so its array is kept like any other."""
    return adapter("cupy").lend(array, loan)  # type: ignore[no-any-return]


def library_for(array: Any) -> Any:
    return _library(type(array))  # type: ignore[arg-type]


@cache
def _library(concrete_type: type) -> Any:
    from ..runtime.compiling import compile_program  # CPU arrays do without CuPy
    from ..runtime.launching import Library
    from . import jax_stream

    class Prepared(Library):
        """The stream and the memory that JAX has ready when it gets to the call."""

        def __init__(self, stream: int, addresses: Iterator[int]) -> None:
            self.given_stream, self.addresses = stream, addresses

        def allocate(self, allocation: Any, device: int) -> tuple[Any, int]:
            return None, next(self.addresses)

        def stream(self, device: int) -> int:
            return self.given_stream

    class JaxLibrary(Library):
        array_type = concrete_type

        def inspect(self, array: Any) -> tuple[Any, Layout] | None:
            layout = _layout(array.shape, array.dtype, array.sharding)
            return layout and (_Buffer(array), layout)  # type: ignore[return-value]

        def execute(self, program: Any, values: list[Any], loan: Any) -> list[Any]:
            specs = tuple([(shape, np.dtype(item)) for _, shape, item, _ in program.allocations])
            if not any(dtype.itemsize >= 8 for _, dtype in specs) or jax.enable_x64.value:
                return self._dispatch(program, values, loan, specs)
            operation, (first, *_), options = program.request
            items = prod(first[0])
            wanted = [_narrowed(a.dtype, operation, options, items) for a in program.new_results]
            with jax.enable_x64(True):
                arrays = self._dispatch(program, values, loan, specs)
                arrays[: len(wanted)] = [a.astype(t) for a, t in zip(arrays, wanted, strict=False)]
            return arrays

        def _dispatch(self, program: Any, values: list[Any], loan: Any, specs: Any) -> list[Any]:
            if not program.launches and not specs:
                return []
            if program.context < 0:
                compile_program(program)
            if loan:
                loan.leave_thread()
            # JAX would skip a call that has no result.
            extra = (((program.scratch_bytes or 1,), BYTE),)
            scratch = extra if program.scratch_bytes or not specs else ()

            def work(context: Any, addresses: list[int]) -> None:
                rest = iter(addresses)
                given = [next(rest) + v.offset if type(v) is _Buffer else v for v in values]
                Prepared(context.stream, rest).execute(program, given, loan)

            inputs = [value.array for value in values if type(value) is _Buffer]
            return jax_stream.run(work, inputs, specs + scratch)[: len(specs)]

    return JaxLibrary()


def to_numpy(array: Any) -> Any:
    return np.asarray(array)


def from_numpy(array: Any, like: Any, operation: Operation, options: Sequence[Any]) -> Any:
    array = np.asarray(array)
    dtype = _narrowed(array.dtype, operation, options, like.size)
    with np.errstate(over="ignore"):
        return jax.device_put(array.astype(dtype, copy=False), like.sharding)
