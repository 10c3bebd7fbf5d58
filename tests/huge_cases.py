"""Calls past 2^31 and 2^32 items, for every kernel: a small sample, repeated along a first axis."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

import cupyops as ops

THRESHOLDS = {"2^31": 2**31, "2^32": 2**32}
# Distinct samples. The number is odd, so an offset that wraps lands on different values.
PERIOD = 3


class Batched(NamedTuple):
    kernel: str
    op: Callable
    sample: tuple[int, ...]
    dtype: str
    kwargs: dict

    def input(self, x):
        """A join gets two pieces."""
        return (x, x) if self.kernel.startswith("join") else x

    def shape(self, items):
        """An input shape at which the input or the result has a few more than so many items."""
        x = self.input(ops.Spec((1, *self.sample), self.dtype))
        result = ops.validate(self.op, x, **self.kwargs)
        size = max(prod(self.sample), prod(result.shape))
        return (items * 33 // 32 // (size * PERIOD) + 1) * PERIOD, *self.sample


_LAST, _SECOND = {"axis": -1}, {"axis": 1}
_CROP = {"begin": [None, 1], "end": [None, None]}
_TO_PLANES = {"source": "NHWC", "target": "NCHW"}
_CLASSES = {"num_classes": 21, "dtype": "int8"}
_TAKEN = {"indices": [3, 0, -1, 3, 1]}
_BYTES = {"dtype": "uint8"}
_TWO = _CLASSES | {"num_classes": 2}

BATCHED = {
    "short rows": Batched("reduce_rows", ops.softmax, (1000,), "float16", _LAST),
    "long rows": Batched("reduce_rows", ops.log_softmax, (32771,), "float16", _LAST),
    "row sums": Batched("reduce_rows", ops.logsumexp, (3,), "float16", _LAST),
    "columns": Batched("reduce_columns", ops.softmax, (21, 1003), "float16", _SECOND),
    "split rows": Batched("reduce_split", ops.softmax, (100003,), "float16", _LAST),
    "split columns": Batched("reduce_split", ops.softmax, (1001, 67), "float16", _SECOND),
    "strided": Batched("reduce_strided", ops.softmax, (21, 1003), "float16", _SECOND),
    "small lines": Batched("reduce_small", ops.softmax, (101,), "float16", _LAST),
    "sums of rows": Batched("reduce_rows", ops.sum, (301,), "uint8", _LAST),
    "variances": Batched("reduce_split", ops.var, (2003, 67), "float16", _SECOND),
    "indices": Batched("reduce_columns", ops.argmax, (21, 1003), "float16", _SECOND),
    "vectors": Batched("copy_vectors", ops.strided_slice, (1001,), "uint8", _CROP),
    "crop": Batched("copy_tiled", ops.strided_slice, (1001,), "uint8", _CROP),
    "planes": Batched("copy_tiled", ops.reorder, (37, 101, 3), "uint8", _TO_PLANES),
    "elements": Batched("copy_elements", ops.reorder, (37, 101, 3), "uint8", _TO_PLANES),
    "packs": Batched("copy_vectors", ops.convert, (1001,), "uint8", {"dtype": "float16"}),
    "taken chunks": Batched("gather_chunks", ops.take, (5, 301), "uint8", _TAKEN | _SECOND),
    "taken items": Batched("gather_elements", ops.take, (301, 5), "uint8", _TAKEN | _LAST),
    "interleaved": Batched("join_tiled", ops.stack, (1001,), "uint8", _LAST),
    "joined": Batched("join_direct", ops.concatenate, (1001,), "uint8", _LAST),
    "joined copies": Batched("join_copies", ops.concatenate, (1001,), "uint8", _LAST),
    "running rows": Batched("scan_tiled", ops.cumsum, (100003,), "uint8", _LAST | _BYTES),
    "running columns": Batched("scan_strided", ops.cumsum, (301, 67), "uint8", _SECOND | _BYTES),
    "sorted columns": Batched("order_sort", ops.median, (31, 1003), "uint8", _SECOND),
    "selected rows": Batched("order_select", ops.median, (30001,), "uint8", _LAST),
    "shared rows": Batched("order_split", ops.median, (2000003,), "uint8", _LAST),
    "one_hot rows": Batched("one_hot_tiled", ops.one_hot, (101,), "uint8", _CLASSES),
    "one_hot columns": Batched("one_hot_tiled", ops.one_hot, (5003,), "uint8", _CLASSES | _SECOND),
    "one_hot of 2": Batched("one_hot_shallow", ops.one_hot, (5003,), "uint8", _TWO | _SECOND),
    "one_hot direct": Batched("one_hot_direct", ops.one_hot, (101,), "uint8", _CLASSES),
}
