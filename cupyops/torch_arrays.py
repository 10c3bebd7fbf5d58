"""PyTorch tensors: run on PyTorch's current stream, into results that PyTorch allocates."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike

from . import host, keeper
from .layout import SECTOR
from .operation import Operation
from .program import Allocation

_NOT_IN_NUMPY = ("bfloat16", "float8")  # ml_dtypes has them, under PyTorch's names


@cache
def _numpy_dtype(dtype: torch.dtype) -> np.dtype[Any]:
    name = str(dtype).removeprefix("torch.")
    if name.startswith(_NOT_IN_NUMPY):
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, name))
    return np.dtype(name)


@cache
def _torch_dtype(dtype: DTypeLike) -> Any:
    return getattr(torch, np.dtype(dtype).name)


def is_ordinary(tensor: torch.Tensor) -> bool:
    plain = type(tensor) is torch.Tensor and tensor.is_cuda and not tensor.requires_grad
    return plain and not _is_lazy(tensor)


def _is_lazy(tensor: torch.Tensor) -> bool:
    return tensor.layout != torch.strided or tensor.is_conj() or tensor.is_neg()


@cache
def backend(tensor_type: type) -> Any:
    from .runtime import Backend

    class TorchBackend(Backend):
        """Reads a tensor's address and strides itself: DLPack would add 18 us for each tensor."""

        array_type = tensor_type

        def inspect(self, array: Any) -> Any:
            if not is_ordinary(array):
                return None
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

        def allocate(self, allocation: Allocation, device: int) -> tuple[Any, int]:
            shape, dtype = allocation.shape, _torch_dtype(allocation.dtype)
            if allocation.strides is None:
                tensor = torch.empty(shape, dtype=dtype, device=device)
            else:
                strides = [stride // dtype.itemsize for stride in allocation.strides]
                tensor = torch.empty_strided(shape, strides, dtype=dtype, device=device)
            return tensor, tensor.data_ptr()

        def stream(self, device: int) -> int:
            return int(torch.cuda.current_stream(device).cuda_stream)

        def scratch(self, size: int, device: int) -> tuple[Any, int]:
            return self.allocate(Allocation(size, (size,), np.uint8, None), device)

    return TorchBackend()


def to_numpy(tensor: torch.Tensor) -> Any:
    dtype = _numpy_dtype(tensor.dtype)
    if dtype.name.startswith(_NOT_IN_NUMPY):
        return tensor.view(_torch_dtype(np.dtype(f"i{dtype.itemsize}"))).numpy().view(dtype)
    return tensor.numpy()


def _from_numpy(array: Any) -> torch.Tensor:
    array = np.asarray(array)
    if array.dtype.name.startswith(_NOT_IN_NUMPY):
        return torch.from_numpy(array.view(f"i{array.itemsize}")).view(_torch_dtype(array.dtype))
    return torch.from_numpy(array)


def _adopted(operation: Operation, role: str, array: Any) -> torch.Tensor:
    """Another library's GPU array as a tensor."""
    from .runtime import adopt

    view = adopt(array)
    if any(stride < 0 for stride in view.strides):
        raise ValueError(
            f"{operation.name}: {role} has strides {view.strides}, but PyTorch takes no negative "
            "ones; copy it with ascontiguousarray"
        )
    with view.device:  # CuPy orders an export after the current GPU's stream
        return torch.from_dlpack(view)


def _keep_while_in_use(tensors: list[torch.Tensor]) -> None:
    from cupy.cuda import Device

    with Device(tensors[0].get_device()) as device:
        if not torch.cuda.is_current_stream_capturing():
            stream = torch.cuda.current_stream()
            done = stream.record_event(torch.cuda.Event(blocking=True))
            keeper.keep_until(done, device, stream, tensors)


def _plain(operation: Operation, role: str, operand: Any, on_gpu: bool) -> Any:
    """A plain CUDA tensor, or a host operand that NumPy understands."""
    if not isinstance(operand, torch.Tensor):
        return _adopted(operation, role, operand) if on_gpu else operand
    if _is_lazy(operand):
        raise ValueError(
            f"{operation.name}: {role} is sparse or a lazy view; call to_dense(), "
            "resolve_conj() or resolve_neg() on it"
        )
    if not on_gpu:
        return to_numpy(operand)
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
        result = call(backend(torch.Tensor), operation, tuple(plain), options)
        triples = zip(operands, plain, on_gpu, strict=True)
        if borrowed := [own for a, own, gpu in triples if gpu and not isinstance(a, torch.Tensor)]:
            _keep_while_in_use(borrowed)
    else:
        result = host.call(operation, plain, options)
    if on_gpu[0] or operation.written(operands):
        return result
    if result is plain[0]:
        return operands[0]
    return tuple(map(_from_numpy, result)) if isinstance(result, tuple) else _from_numpy(result)
