"""Runs CuPy's sort between two launches, on the scratch memory of a program."""

from __future__ import annotations

from typing import Any

import cupy

from ..core.layout import Array
from ..engines.launch import Argsort

FEW_LINES = 64  # CuPy sorts several lines at once by merging, and one by the quicker radix sort


def _view(array: Array, address: int, device: int) -> Any:
    memory = cupy.cuda.UnownedMemory(address, array.high, None, device)
    return cupy.ndarray(array.shape, array.dtype, cupy.cuda.MemoryPointer(memory, 0))


def run(sort: Argsort, starts: dict[str, int], device: int, *packed: Any) -> None:
    """Takes what a launch's packer does. The scratch memory's address is the last value."""
    _, _, _, stream, _, *_, scratch, _ = packed
    keys, order = (_view(a, scratch + starts[a.name], device) for a in (sort.keys, sort.order))
    if sort.as_one_line:
        keys, order = keys.reshape(1, -1), order.reshape(1, -1)
    with cupy.cuda.Stream.from_external(_External(stream)):
        for line in range(len(keys)) if len(keys) <= FEW_LINES else [...]:
            order[line] = keys[line].argsort()


class _External:
    """A stream by CUDA's protocol."""

    def __init__(self, stream: int) -> None:
        self.stream = stream

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.stream
