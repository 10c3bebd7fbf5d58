"""cuDNN's softmax on CuPy arrays, through ctypes because CuPy 14 has no binding."""

import ctypes
import math
from ctypes import byref, c_void_p
from pathlib import Path

import cupy
import nvidia.cudnn

from perf.cases import Array, Case
from perf.formulas import Formula
from perf.peers import Peer
from perf.timing import synchronize

ALGORITHMS = {"softmax": 1, "log_softmax": 2}
DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 9}
MODE_INSTANCE, MODE_CHANNEL = 0, 1
NCHW = 0

library = ctypes.CDLL(str(Path(next(iter(nvidia.cudnn.__path__)), "lib", "libcudnn.so.9")))
library.cudnnGetVersion.restype = ctypes.c_size_t
forward = library.cudnnSoftmaxForward
forward.argtypes = [c_void_p, ctypes.c_int, ctypes.c_int, *[c_void_p] * 6]


def _check(status: int) -> None:
    if status:
        raise RuntimeError(f"cuDNN returned status {status}")


handle = c_void_p()
_check(library.cudnnCreate(byref(handle)))


def function(case: Case) -> Formula | None:
    if case.family != "softmax" or case.op not in ALGORITHMS or case.options["axis"] is None:
        return None
    axes, shape, dtype = case.reduced_axes, case.shape, case.input.dtype
    adjacent = axes == tuple(range(axes[0], axes[-1] + 1))
    if not adjacent or case.input.index or case.input.axes or case.input.offset or case.destination:
        return None
    outer, inner = math.prod(shape[: axes[0]]), math.prod(shape[axes[-1] + 1 :])
    tensor = c_void_p()
    _check(library.cudnnCreateTensorDescriptor(byref(tensor)))
    extents = (outer, case.length, inner, 1)
    _check(library.cudnnSetTensor4dDescriptor(tensor, NCHW, DATA_TYPES[dtype.name], *extents))
    scalar = ctypes.c_double if dtype == "float64" else ctypes.c_float
    one, zero = byref(scalar(1)), byref(scalar(0))
    algorithm, mode = ALGORITHMS[case.op], MODE_INSTANCE if inner == 1 else MODE_CHANNEL

    def softmax(x: Array) -> Array:
        y = cupy.ndarray(shape, dtype)
        _check(forward(handle, algorithm, mode, one, tensor, x.data.ptr, zero, tensor, y.data.ptr))
        return y

    return softmax


PEER = Peer(str(library.cudnnGetVersion()), function, lambda array: array, synchronize)
