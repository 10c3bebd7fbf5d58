"""The least bytes that a case must move, and the time that they take."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import cupyops
from perf.cases import Case
from perf.reductions import REDUCTIONS, Reduction, find

SECTOR_BYTES = 32
LARGE_US = 20
# The shared memory of the largest portable cluster, and the narrowest tile that reads whole lines.
ON_CHIP_BYTES = 8 * 227 * 1024
TILE_BYTES = 128


@dataclass(frozen=True)
class Rates:
    """Bytes a microsecond. A copy's count both what it reads and what it writes."""

    copy: float
    memset: float


def touched_bytes(view: np.ndarray, origin: int = 0) -> int:
    """The bytes of the sectors under a host view, whose allocation starts at address `origin`."""
    low, high = (bound - origin for bound in np.lib.array_utils.byte_bounds(view))
    run = view.itemsize
    starts = np.zeros(SECTOR_BYTES, np.int64)  # How many runs start at each byte of a sector.
    starts[low % SECTOR_BYTES] = 1
    for stride, extent in sorted(zip(map(abs, view.strides), view.shape, strict=True)):
        if stride - run < SECTOR_BYTES:  # No sector fits in the gaps.
            run += stride * (extent - 1)
        else:
            starts = sum(
                np.roll(starts, step * stride) * len(range(step, extent, SECTOR_BYTES))
                for step in range(SECTOR_BYTES)
            )
    sectors = starts @ -(-(np.arange(SECTOR_BYTES) + run) // SECTOR_BYTES)
    return min(int(sectors) * SECTOR_BYTES, high - low + SECTOR_BYTES)


def _stand_in_bytes(view: np.ndarray) -> int:
    return touched_bytes(view, view.base.ctypes.data)


def read_bytes(case: Case) -> int:
    views = [operand.stand_in() for operand in case.operands.values()]
    return sum(map(_stand_in_bytes, [case.input.stand_in()[case.slices], *views]))


class _Shaped(np.lib.mixins.NDArrayOperatorsMixin):
    """An array of which code works out only the shape and the dtype."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.view = np.broadcast_to(np.empty((), dtype), shape)

    @property
    def T(self) -> "_Shaped":
        return _Shaped(self.view.T.shape, self.view.dtype)

    def __getitem__(self, index: Any) -> "_Shaped":
        return _Shaped(self.view[index].shape, self.view.dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any) -> "_Shaped":
        shape = np.broadcast_shapes(*[each.view.shape for each in args if type(each) is _Shaped])
        empty = [np.empty(0, each.view.dtype) if type(each) is _Shaped else each for each in args]
        return _Shaped(shape, ufunc(*empty).dtype)


def _as_spec(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_spec, value))
    return cupyops.Spec(value.view.shape, value.view.dtype) if type(value) is _Shaped else value


def _shaped_result(name: str, *args: Any, **kwargs: Any) -> _Shaped | tuple[_Shaped, ...]:
    if name in REDUCTIONS:
        reduction = Reduction.of(name, args[0].view, *args[1:], **kwargs)
        return _Shaped(reduction.result_shape, reduction.result_dtype())
    if op := find(cupyops, name):
        spec = cupyops.validate(op, *map(_as_spec, args), **kwargs)
        if name == "top_k":
            return tuple(_Shaped(each.shape, each.dtype) for each in spec)
        return _Shaped(spec.shape, spec.dtype)
    return args[0].__array_ufunc__(find(np, name), "__call__", *args)


def written_bytes(case: Case) -> int:
    if case.destination:
        return _stand_in_bytes(case.destination.stand_in())
    if case.snippet:
        function = case.snippet.bind(lambda name: partial(_shaped_result, name))
        views = [one.stand_in() for one in (case.input, *case.operands.values())]
        results = function(*[_Shaped(view.shape, view.dtype) for view in views])
        return sum(one.view.nbytes for one in (results if type(results) is tuple else [results]))
    size = case.input.stand_in()[case.slices].size
    itemsize = np.dtype(case.options.get("dtype", case.input.dtype)).itemsize
    if case.op == "one_hot":
        return size * case.length * itemsize
    if case.op == "logsumexp":
        return size // case.length * itemsize
    if case.op == "softmax_argmax":
        index = np.dtype(case.options.get("index_dtype", "int64"))
        return size // case.length * (itemsize + index.itemsize)
    if case.op == "cross_entropy":
        losses = size // case.length if case.options["reduction"] == "none" else 1
        gradient = size * case.gradient_dtype.itemsize * case.options["return_grad"]
        return losses * max(itemsize, 4) + gradient
    return size * itemsize


def needs_two_reads(case: Case) -> bool:
    """Whether a reduction writes a full-size result and is too large to stay on chip."""
    full_size_result = case.op.endswith(("softmax", "backward")) or case.options.get("return_grad")
    if case.snippet or not full_size_result:
        return False
    view = case.input.stand_in()
    strides = [abs(stride) for stride in view.strides]
    innermost = min(strides[axis] for axis in case.reduced_axes)
    inside = math.prod(
        extent for extent, stride in zip(view.shape, strides, strict=True) if stride < innermost
    )
    inputs = 1 + sum(operand.stand_in().size == view.size for operand in case.operands.values())
    return case.length * min(inside * view.itemsize, TILE_BYTES) * inputs > ON_CHIP_BYTES


def floor_us(case: Case, rates: Rates, reads: int = 1) -> float:
    rate = rates.memset if case.op == "one_hot" else rates.copy
    return (reads * read_bytes(case) + written_bytes(case)) / rate
