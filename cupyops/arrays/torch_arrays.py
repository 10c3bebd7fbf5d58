"""PyTorch tensors: run on PyTorch's current stream, into results that PyTorch allocates."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from torch.autograd.forward_ad import unpack_dual
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from ..core.dtypes import DType, as_dtype
from ..core.layout import SECTOR, Shape, whole_array
from ..core.operation import Operation
from ..core.request import Layout

_NOT_IN_NUMPY = ("bfloat16", "float8")  # ml_dtypes has them, under PyTorch's names
_OUTSIDE = "make the call on real tensors, outside any tracing or transform"


@cache
def _torch_dtype(dtype: Any) -> Any:
    return getattr(torch, np.dtype(dtype).name)


@lru_cache(4096)
def _in_bytes(shape: Shape, strides: Shape, dtype: Any) -> tuple[Shape, Shape, DType, int]:
    """The shape, the strides, the dtype and the span, in NumPy's terms."""
    item = as_dtype(dtype)
    strides = tuple([stride * item.itemsize for stride in strides])
    return tuple(shape), strides, item, whole_array("", shape, item, strides).high


def _is_traced() -> bool:
    """A tracer would miss our launch, and hand out results that have no memory."""
    if not is_in_torch_dispatch_mode():
        return bool(torch.jit.is_tracing())
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    return get_proxy_mode() is not None or type(torch.empty(0)) is not torch.Tensor


def _examine(tensor: Any) -> tuple[int, Shape, Shape, DType]:
    """The address, shape, strides and dtype. Raises unless working on its memory would be right."""
    kind = type(tensor)
    if kind is not torch.Tensor and (
        getattr(kind, "__torch_dispatch__", None) is not torch.Tensor.__torch_dispatch__
    ):
        raise TypeError(f"is a {kind.__name__}, which stands in for its values; {_OUTSIDE}")
    if _is_traced():
        raise TypeError(f"is being traced, and the trace would miss this call; {_OUTSIDE}")
    if tensor.layout != torch.strided or tensor.is_conj() or tensor.is_neg() or tensor.is_nested:
        raise ValueError(
            "is sparse, nested or a lazy view; call to_dense(), unbind(), resolve_conj() or "
            "resolve_neg() on it"
        )
    try:
        storage = tensor.untyped_storage()
        start, address = storage.data_ptr(), tensor.data_ptr()
    except RuntimeError:
        raise TypeError(f"has no memory of its own; {_OUTSIDE}") from None
    shape, strides, dtype, span = _in_bytes(tensor.shape, tensor.stride(), tensor.dtype)
    if span and (not start or address - start + span > storage.nbytes()):
        raise TypeError(f"has no memory for its items, or has given it up; {_OUTSIDE}")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(
            "requires grad, but cupyops records no gradient, so training would stop here. Wrap the "
            "call in a torch.autograd.Function, or for inference make it under torch.no_grad()"
        )
    if unpack_dual(tensor).tangent is not None:
        raise ValueError("has a forward-mode tangent, which would be lost; use PyTorch's own op")
    return address, shape, strides, dtype


def check(name: str, tensor: Any, writes: bool) -> None:
    try:
        _examine(tensor)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} {error}") from None
    if not tensor.is_cuda and tensor.device.type != "cpu":
        raise TypeError(f"{name} is on {tensor.device}; move it to the CPU or an NVIDIA GPU")


def note_written(tensor: Any) -> None:
    """Autograd must notice if a tensor that it saved has been overwritten."""
    torch.autograd.graph.increment_version(tensor)


def layout_of(tensor: Any) -> tuple[int, Layout]:
    address, shape, strides, dtype = _examine(tensor)
    return address, (shape, strides, dtype, address % SECTOR, tensor.get_device())


def _current_stream(device: int) -> int:
    """As in Inductor's own kernels: torch.cuda.current_stream builds an object for each call."""
    return torch._C._cuda_getCurrentRawStream(device)


def lend(tensor: Any, loan: Any) -> tuple[int, Layout]:
    loan.streams.add(_current_stream(tensor.get_device()))
    return layout_of(tensor)


def library_for(tensor: Any) -> Any:
    return _library()


@cache
def _library() -> Any:
    from ..runtime.launching import Library  # CPU tensors do without CuPy

    class TorchLibrary(Library):
        """Reads a tensor's address and strides itself: DLPack would add 18 us for each tensor."""

        array_type = torch.Tensor
        stream = staticmethod(_current_stream)  # type: ignore[assignment]

        def inspect(self, array: Any) -> tuple[int, Layout] | None:
            try:
                return layout_of(array) if array.is_cuda else None
            except (TypeError, ValueError):
                return None  # `check` says why

        def allocate(self, allocation: Any, device: int) -> tuple[Any, int]:
            _, shape, item, strides = allocation
            dtype = _torch_dtype(item)
            if strides is None:
                tensor = torch.empty(shape, dtype=dtype, device=device)
            else:
                steps = [stride // dtype.itemsize for stride in strides]
                tensor = torch.empty_strided(shape, steps, dtype=dtype, device=device)
            return tensor, tensor.data_ptr()

    return TorchLibrary()


def to_numpy(tensor: Any) -> Any:
    tensor, dtype = tensor.detach(), as_dtype(tensor.dtype)
    if dtype.name.startswith(_NOT_IN_NUMPY):
        return tensor.view(_torch_dtype(f"i{dtype.itemsize}")).numpy().view(dtype)
    return tensor.numpy()


def from_numpy(array: Any, like: Any, operation: Operation, options: Sequence[Any]) -> Any:
    array = np.asarray(array)
    if array.dtype.name.startswith(_NOT_IN_NUMPY):
        return torch.from_numpy(array.view(f"i{array.itemsize}")).view(_torch_dtype(array.dtype))
    return torch.from_numpy(array)
