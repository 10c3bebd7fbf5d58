"""One modest, ragged call for each op, and for each kernel, reducer, phase and cluster path.

The compile, sanitizer, stream and graph tests all go through it; test_dispatch.py checks that it
leaves nothing out.
"""

from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np

import cupyops as ops
from cupyops.core.limits import OLDEST
from cupyops.self_check import checks
from cupyops.testing import assert_parity, upload
from tests import planning, support

BFLOAT16 = ml_dtypes.bfloat16
_random = np.random.default_rng(0)


class Case(NamedTuple):
    op: Callable
    args: tuple
    kwargs: dict
    kernel: str | None

    def with_arrays(self, change):
        """The same call with `change` applied to each array."""

        def changed(value):
            if isinstance(value, tuple):
                return tuple(map(changed, value))
            return change(value) if isinstance(value, np.ndarray) else value

        kwargs = {name: changed(value) for name, value in self.kwargs.items()}
        return self._replace(args=tuple(map(changed, self.args)), kwargs=kwargs)

    def program(self, limits=planning.H100):
        specs = self.with_arrays(lambda array: ops.Spec(array.shape, array.dtype, array.strides))
        return planning.program(
            self.op, *specs.args, limits=limits, kernel=self.kernel, **specs.kwargs
        )

    def assert_parity(self, limits=None):
        with support.planning_for(limits):
            assert_parity(self.op, *self.args, kernel=self.kernel, **self.kwargs)


def _are_arrays(value):
    return hasattr(value[0] if isinstance(value, tuple) else value, "device")


class Uploaded:
    """A case whose arrays are on the GPU and whose kernels are compiled."""

    def __init__(self, case):
        from cupyops.runtime import compiling

        kernel = case.kernel or case.program(compiling.limits(0)).main.kernel
        self.case = case = case.with_arrays(upload)
        given = [a for a in (*case.args, *case.kwargs.values()) if _are_arrays(a)]
        self.given = given
        self.arrays = [a for each in given for a in (each if isinstance(each, tuple) else [each])]
        self.plan = ops.configure(case.op, *case.args, kernel=kernel, **case.kwargs)

    def run(self):
        """Return the arrays that the call wrote."""
        result = self.plan.run(*self.given)
        if result is None:
            return self.case.args[:1]
        return result if isinstance(result, tuple) else (result,)


def bits(arrays):
    return [array.get().tobytes() for array in arrays]


def _case(op, *args, kernel=None, **kwargs):
    return Case(op, args, kwargs, kernel)


def _scores(*shape, dtype="float32"):
    return (3 * _random.standard_normal(shape, "float32")).astype(dtype)


def _whole(*shape, below=256, dtype="uint8"):
    return _random.integers(below, size=shape).astype(dtype)


def _loss(shape, axis, dtype="float32", **kwargs):
    labels = _whole(*np.delete(shape, axis), below=shape[axis], dtype="int64")
    return _case(ops.cross_entropy, _scores(*shape, dtype=dtype), labels, axis=axis, **kwargs)


def _backward(op, forward, shape, axis, dtype="float32", **kwargs):
    y = forward(_scores(*shape, dtype=dtype), axis)
    return _case(op, _scores(*shape, dtype=dtype), y, axis, **kwargs)


_SPLIT = "reduce_split"

REDUCTIONS = {
    "rows of 3": _case(ops.softmax, _scores(1001, 3), -1),
    "rows within a warp": _case(ops.softmax, _scores(301, 197, dtype="float16")[1:], -1),
    "padded rows": _case(ops.softmax, _scores(203, 64, dtype=BFLOAT16), -1),
    "cropped rows": _case(ops.softmax, _scores(203, 193, dtype="float16")[:, 1:65], -1),
    "rows over warps": _case(ops.log_softmax, _scores(7, 3001, dtype="float64"), -1),
    "rows over a cluster": _case(ops.softmax, _scores(2, 70001, dtype="float16"), -1),
    "masked rows": _case(
        ops.softmax,
        _scores(3, 37, 131, dtype="float16"),
        -1,
        scale=0.125,
        bias=_scores(131),
        where=_whole(37, 131, below=4, dtype=bool),
    ),
    "short columns": _case(ops.softmax, _scores(37, 21, 3), 1),
    "padded slabs": _case(ops.softmax, _scores(203, 32, 2, dtype="float16"), 1),
    "overlapping columns": _case(ops.softmax, _scores(2, 21, 3003, dtype="float16"), 1),
    "columns over a cluster": _case(ops.softmax, _scores(2003, 67), 0),
    "folded columns": _case(ops.softmax, _scores(13, 301, 7, dtype="float16"), (0, 2)),
    "folded over a cluster": _case(ops.log_softmax, _scores(37, 3, 1301), (0, 2)),
    "round folds": _case(ops.log_softmax, _scores(7, 303, 16, dtype="float16"), (0, 2)),
    "whole folds": _case(ops.softmax, _scores(1201, 67, 3, dtype="float16"), (0, 2)),
    "a large cluster": _case(ops.softmax, _scores(1, 230003), -1),
    "columns in series": _case(ops.softmax, _scores(1201, 503, dtype="float16"), 0),
    "split rows": _case(ops.softmax, _scores(2, 200003), -1, kernel=_SPLIT),
    "split columns": _case(ops.log_softmax, _scores(301, 601), 0, kernel=_SPLIT),
    "sum in parts": _case(ops.logsumexp, _scores(1, 9001), -1, kernel=_SPLIT),
    "streamed columns": _case(
        ops.softmax_argmax, _scores(131, 11003, dtype="float64"), 0, kernel=_SPLIT
    ),
    "strands of rows": _case(ops.softmax, _scores(7, 3, 1301), (0, 2), kernel=_SPLIT),
    "strands of columns": _case(ops.logsumexp, _scores(3001, 5, 3), (0, 2), kernel=_SPLIT),
    "strided lines": _case(ops.softmax, _scores(9, 11, 13, 6)[..., ::2], (0, 2)),
    "stepped rows": _case(ops.softmax, _scores(37, 903, dtype="float16")[:, ::-3], -1),
    "stepped columns": _case(ops.log_softmax, _scores(21, 1003, dtype="float16")[:, ::2], 0),
    "cropped pixels": _case(ops.softmax, _scores(21, 1003, 4, dtype="float16")[..., :3], 0),
    "flipped pixels in parts": _case(
        ops.softmax, _scores(301, 101, 3)[..., ::-1], 0, kernel=_SPLIT
    ),
    "rows in pieces": _case(ops.softmax, _scores(37, 31, 4, 23)[:, 1:, :0:-1, 2:], -1),
    "short strided lines": _case(
        ops.log_softmax, _scores(3, 301, 3, dtype="float16")[..., 1:], (0, 2)
    ),
    "strided lines in parts": _case(ops.softmax, _scores(80022)[::-2]),
    "signed sum": _case(ops.logsumexp, _scores(37, 301), 1, _scores(301), return_sign=True),
    "argmax of columns": _case(ops.softmax_argmax, _scores(2, 21, 1003, dtype="float16"), 1),
    "argmax by few lanes": _case(ops.softmax_argmax, _scores(4301, 281, dtype="float16"), 1),
    "argmax over a cluster": _case(ops.softmax_argmax, _scores(2, 33001), -1),
    "argmax in parts": _case(ops.softmax_argmax, _scores(2, 20011), -1, kernel=_SPLIT),
    "backward": _backward(ops.softmax_backward, ops.softmax, (37, 301), 1, BFLOAT16, scale=0.5),
    "log backward": _backward(ops.log_softmax_backward, ops.log_softmax, (2, 21, 403), 1),
    "mean loss": _loss((37, 1001), 1, "float16", return_grad=True),
    "smoothed loss": _loss((2, 21, 403), 1, weight=abs(_scores(21)), label_smoothing=0.1),
    "loss over a cluster": _loss((2, 33001), 1, reduction="none", return_grad=True),
    "loss in turns": _case(
        ops.cross_entropy,
        _scores(2, 270001, 2),
        _whole(270001, 2, below=2, dtype="int64").T,
        axis=2,
    ),
    "small softmax": _case(ops.softmax, _scores(37, 301), 1, kernel="reduce_small"),
    "small loss": _loss((2, 21, 43), 1, return_grad=True, kernel="reduce_small"),
    "transposed result": _case(ops.softmax, _scores(37, 301), 1, out=_scores(301, 37).T),
    "transposed over a cluster": _case(ops.softmax, _scores(19, 3001), 1, out=_scores(3001, 19).T),
    "transposed bias": _case(ops.log_softmax, _scores(21, 403), 0, bias=_scores(403, 21).T),
    "sum of bytes": _case(ops.sum, _whole(7, 30011), 1),
    "mean of pixels": _case(ops.mean, _whole(20011, 3), 0),
    "masked sum in parts": _case(
        ops.sum, _scores(3001, 37), 0, where=_whole(37, below=2, dtype=bool), kernel=_SPLIT
    ),
    "variance over a cluster": _case(ops.var, _scores(2, 33001), 1),
    "variance of segments": _case(ops.std, _scores(7, 3, 1301), (0, 2), kernel=_SPLIT),
    "complex variance": _case(ops.nanvar, _scores(37, 602).view("complex64"), 1),
    "argmin of columns": _case(ops.argmin, _scores(2, 21, 1003, dtype="float16"), 1),
    "norm of doubles": _case(ops.linalg.norm, _scores(37, 301, dtype="float64"), axis=1),
    "loss in parts": _loss((2, 20011), 1, reduction="sum", return_grad=True, kernel=_SPLIT),
}

_FRAME = _whole(67, 101, 4)
_SCALE = [[[0.5]], [[0.25]], [[2.0]]]

COPIES = {
    "vectors": _case(ops.strided_slice, _scores(37, 400), [1, 4], [36, 396]),
    "elements": _case(
        ops.strided_slice, _whole(37, 401), [-1, 3], [0, 400], [-2, 41], kernel="copy_elements"
    ),
    "exact integers": _case(ops.convert, _whole(67, 101, dtype="int64").T, "int64", scale=2**60),
    "crop": _case(ops.strided_slice, _whole(67, 1003), [1, 5], [66, 1002]),
    "transpose": _case(ops.ascontiguousarray, _scores(301, 403, dtype="float16").T),
    "cast": _case(ops.ascontiguousarray, _scores(67, 101, dtype="float64").T, "complex64"),
    "reorder": _case(ops.reorder, _whole(2, 37, 101, 3), "NHWC", "NCHW"),
    "depth to space": _case(ops.depth_to_space, _scores(2, 18, 13, 37), 3, "NCHW"),
    "space to depth": _case(ops.space_to_depth, _whole(2, 26, 74, 3), 2, "NHWC"),
    "pixel shuffle": _case(ops.pixel_shuffle, _scores(12, 21, 67, dtype="float16"), 2),
    "pixel unshuffle": _case(ops.pixel_unshuffle, _whole(3, 35, 205), 5),
    "scattered target": _case(ops.copyto, _FRAME[..., :3], _whole(3, 67, 101).transpose(1, 2, 0)),
    "target with gaps": _case(ops.copyto, _FRAME[..., :3], _whole(3, 101, 67).T),
    "gaps within gaps": _case(
        ops.copyto, _whole(67, 101, 3, 4)[..., 1:, :3], _whole(3, 2, 101, 67).T
    ),
    "frame to floats": _case(
        ops.convert, _FRAME[..., 2::-1].transpose(2, 0, 1), "float16", scale=_SCALE, offset=-1.0
    ),
    "floats to bytes": _case(ops.convert, _scores(67, 101).T, "uint8", scale=20 * _scores(101, 67)),
}

_PIECES = tuple(_scores(37, 1 + n % 7, dtype="float16") for n in range(30))

MOVES = {
    "packs": _case(ops.convert, _whole(67, 1001), "float32", scale=_scores(1001), offset=0.5),
    "masked copy": _case(ops.copyto, _FRAME.copy(), _FRAME[::-1], where=_FRAME[..., :1] > 99),
    "reflected pixels": _case(ops.pad, _FRAME[..., :3].copy(), ((2, 3), (7, 7), (0, 0)), "reflect"),
    "filled edges": _case(ops.pad, _scores(37, 301), (3, 50), constant_values=(1, 2)),
    "rolled view": _case(ops.roll, _scores(37, 301).T, 1000),
    "taken rows": _case(ops.take, _FRAME, _whole(301, below=99, dtype="int64"), 0, mode="wrap"),
    "planes to pixels": _case(ops.stack, (_whole(67, 301), _whole(67, 301), _whole(67, 301)), -1),
    "many narrow pieces": _case(ops.concatenate, _PIECES, 1),
    "many pieces": _case(ops.concatenate, _PIECES, 1, dtype="float32", kernel="join_direct"),
    "large pieces": _case(ops.concatenate, (_scores(37, 301), _scores(301, 21).T)),
}

LINES = {
    "running rows": _case(ops.cumsum, _scores(301, 64), 1, kernel="scan_tiled"),
    "a chained row": _case(ops.cumsum, _whole(70001), kernel="scan_tiled"),
    "chained columns": _case(ops.nancumsum, _scores(1201, 101), 0, kernel="scan_tiled"),
    "a running view": _case(ops.cumsum, _scores(101, 301).T[::2]),
    "medians of frames": _case(ops.median, _scores(31, 1001), 0),
    "merged rows": _case(ops.sort, _scores(37, 1001, dtype="float16")),
    "selected rows": _case(ops.quantile, _scores(7, 5003), [0.1, 0.5], 1),
    "top of rows": _case(ops.top_k, _scores(7, 5003, dtype="float64"), 50),
    "a shared line": _case(ops.median, _scores(70002)),
    "a shared top": _case(ops.top_k, _whole(70001), 9),
    "a long sort": _case(ops.argsort, _scores(3, 1001), kernel="order_by_cupy"),
}

_LABELS = _whole(3, 1003, below=23, dtype="int32")

ONE_HOTS = {
    "one_hot rows": _case(ops.one_hot, _LABELS, 21, dtype="int8"),
    "one_hot columns": _case(ops.one_hot, _whole(2, 5003, below=7), 5, axis=1, dtype="float16"),
    "one_hot of a transpose": _case(ops.one_hot, _whole(37, 301, below=4).T, 3, axis=1),
    "one_hot of a flip": _case(
        ops.one_hot, _LABELS[:, ::-1].T - 9, 11, dtype="int8", invalid="wrap"
    ),
    "one_hot in turns": _case(
        ops.one_hot, _whole(270001, 2, below=4, dtype="int64").T, 3, axis=0, kernel="one_hot_tiled"
    ),
    "one_hot deep": _case(ops.one_hot, _whole(3, below=9001, dtype="int64"), 9001),
    "one_hot strided": _case(ops.one_hot, _LABELS - 5, 7, out=_scores(3, 1003, 14)[..., ::2]),
}

# On a GPU this small, a block takes several tiles of "split rows" in turn, as it otherwise does
# only for inputs of 200 MB.
TINY_GPU = OLDEST._replace(multiprocessors=1)

CASES = REDUCTIONS | COPIES | MOVES | LINES | ONE_HOTS
CASES["one_hot checked"] = _case(ops.one_hot, _LABELS, 23, invalid="raise")
# The other ops come with their declarations' examples.
_covered = {case.op for case in CASES.values()}
CASES |= {op.__name__: Case(op, *call, None) for op, *call in checks() if op not in _covered}


def _waits(case):
    planned = case.program()
    return planned.guard or planned.job.judge or planned.main.kernel == "order_by_cupy"


ASYNCHRONOUS = {name: case for name, case in CASES.items() if not _waits(case)}
