"""JAX arrays, which cross by DLPack in both directions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from . import host
from .operation import Operation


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
        convert = jax.dlpack.from_dlpack
    else:
        result = host.call(operation, operands, options)

        def convert(array: Any) -> Any:
            return jax.device_put(np.asarray(array), operands[0].sharding)

    if operation.written(operands):
        return result
    results = result if isinstance(result, tuple) else (result,)
    for array in results:
        if jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype:
            raise TypeError(
                f"{operation.name}: the result is {array.dtype}, which JAX would narrow; "
                "ask for a 32-bit dtype, or enable jax_enable_x64"
            )
    return tuple(map(convert, results)) if isinstance(result, tuple) else convert(result)
