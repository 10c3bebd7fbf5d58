"""CuPy arrays, and through them any GPU array with DLPack or the CUDA array interface."""

from __future__ import annotations

from typing import Any

import cupy

from ..core.layout import SECTOR
from ..core.request import Layout
from ..runtime import graph_memory
from ..runtime.devices import on_device
from ..runtime.launching import Library
from ..runtime.loan import Loan
from ..runtime.program import Allocation

ndarray = cupy.ndarray
# The two steps of its constructor. They are undocumented, but save a tenth of a small call.
_new_array = ndarray.__mro__[1].__new__
_allocate = cupy.cuda.alloc
_current_stream = cupy.cuda.get_current_stream


class CupyLibrary(Library):
    array_type = ndarray
    writes_freely = True

    def inspect(self, array: Any) -> tuple[int, Layout]:
        data = array.data
        address = data.ptr
        return address, (array.shape, array.strides, array.dtype, address % SECTOR, data.device_id)

    def allocate(self, allocation: Allocation, device: int) -> tuple[Any, int]:
        size, shape, dtype, strides = allocation
        memory = _allocate(size)
        array = _new_array(ndarray)
        array._init(shape, dtype, memory, strides, None)
        return array, memory.ptr

    def stream(self, device: int) -> int:
        return _current_stream(device).ptr  # type: ignore[no-any-return]

    def scratch(self, size: int, device: int) -> tuple[Any, int]:
        stream = _current_stream(device)
        capturing = stream.is_capturing()
        memory = graph_memory.allocate(size, device, stream.ptr) if capturing else _allocate(size)
        return memory, memory.ptr


LIBRARY = CupyLibrary()


def view_of(array: Any) -> Any:
    """Any GPU array as CuPy's, whose current stream then follows its producer's work."""
    if isinstance(array, ndarray):
        return array
    if hasattr(array, "__dlpack__"):
        with on_device(array.__dlpack_device__()[1]):
            return cupy.from_dlpack(array)
    address = array.__cuda_array_interface__["data"][0]
    if not address:
        return cupy.asarray(array)
    with on_device(cupy.cuda.runtime.pointerGetAttributes(address).device):
        return cupy.asarray(array)  # which would copy it to another current GPU


def upload(array: Any, device: int) -> Any:
    with on_device(device):
        return cupy.asarray(array)


def lend(array: Any, loan: Loan) -> tuple[int, Layout]:
    view = view_of(array)
    loan.streams.add(LIBRARY.stream(view.data.device_id))
    if view is not array:
        loan.kept.append(view)
        interface = {} if hasattr(array, "__dlpack__") else array.__cuda_array_interface__
        if interface.get("stream"):
            loan.streams.add(interface["stream"])
    return LIBRARY.inspect(view)
