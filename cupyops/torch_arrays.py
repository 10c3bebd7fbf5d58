"""PyTorch tensors: run on PyTorch's current stream, into results that PyTorch allocates."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch

from . import host
from .layout import SECTOR
from .operation import Operation
from .ops.arguments import as_dtype


@cache
def _numpy_dtype(dtype: torch.dtype) -> np.dtype[Any]:
    return as_dtype(str(dtype).removeprefix("torch."))


@cache
def _torch_dtype(dtype: np.dtype[Any]) -> Any:
    return getattr(torch, dtype.name)


@cache
def _backend() -> Any:
    from .runtime import Backend

    class TorchBackend(Backend):
        """Reads a tensor's address and strides itself: DLPack would add 18 us for each tensor."""

        array_type = torch.Tensor
        is_cupy = False

        def inspect(self, array: Any) -> tuple[int, tuple[Any, ...]]:
            dtype, address = _numpy_dtype(array.dtype), array.data_ptr()
            size = dtype.itemsize
            strides = tuple([stride * size for stride in array.stride()])
            return address, (
                tuple(array.shape),
                strides,
                dtype,
                address % SECTOR,
                array.get_device(),
            )

        def allocate(self, allocation: tuple[Any, ...], device: int) -> tuple[Any, int]:
            shape, dtype = allocation[0], _torch_dtype(allocation[1])
            if len(allocation) == 2:
                tensor = torch.empty(shape, dtype=dtype, device=device)
            else:
                strides = [stride // dtype.itemsize for stride in allocation[3]]
                tensor = torch.empty_strided(shape, strides, dtype=dtype, device=device)
            return tensor, tensor.data_ptr()

        def stream(self, device: int) -> int:
            return int(torch.cuda.current_stream(device).cuda_stream)

        def scratch(self, size: int, device: int) -> tuple[Any, int]:
            return self.allocate(((size,), np.dtype("uint8")), device)

    return TorchBackend()


def _to_numpy(tensor: torch.Tensor) -> Any:
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(_numpy_dtype(tensor.dtype))
    return tensor.numpy()


def _from_numpy(array: Any) -> torch.Tensor:
    array = np.asarray(array)
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _plain(operation: Operation, role: str, operand: Any, on_gpu: bool) -> Any:
    """A plain CUDA tensor, or a host operand that NumPy understands."""
    if not isinstance(operand, torch.Tensor):
        return torch.from_dlpack(operand) if on_gpu else operand
    if operand.layout != torch.strided or operand.is_conj() or operand.is_neg():
        raise ValueError(
            f"{operation.name}: {role} is sparse or a lazy view; call to_dense(), "
            "resolve_conj() or resolve_neg() on it"
        )
    if not on_gpu:
        return _to_numpy(operand)
    return operand if type(operand) is torch.Tensor else operand.as_subclass(torch.Tensor)


def run(
    call: Callable[..., Any],
    operation: Operation,
    operands: tuple[Any, ...],
    options: tuple[Any, ...],
    on_gpu: list[bool],
) -> Any:
    plain = [
        operand if operand is None else _plain(operation, role, operand, gpu)
        for role, operand, gpu in zip(operation.operands, operands, on_gpu, strict=True)
    ]
    if on_gpu[0]:
        result = call(operation, tuple(plain), options, _backend())
    elif (result := host.call(operation, plain, options)) is not None:
        result = (
            tuple(map(_from_numpy, result)) if isinstance(result, tuple) else _from_numpy(result)
        )
    for role, operand in zip(operation.operands, operands, strict=True):
        if role in operation.outputs and isinstance(operand, torch.Tensor):
            # Autograd must notice if a tensor that it saved has been overwritten.
            torch.autograd.graph.increment_version(operand)
    return result
