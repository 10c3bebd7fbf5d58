"""The functions that NumPy lacks, in NumPy: the path for host arrays, and the kernels' oracle.

Nothing here imports the rest of cupyops, so a fault there cannot hide by being repeated here.
Arguments are taken to be valid: the public functions check them first.
"""

from .casts import ascontiguousarray, convert, copyto
from .labels import one_hot
from .movement import (
    depth_to_space,
    pixel_shuffle,
    pixel_unshuffle,
    reorder,
    space_to_depth,
    strided_slice,
)
from .reductions import log_softmax, logsumexp, softmax, softmax_argmax
from .training import cross_entropy, log_softmax_backward, softmax_backward

__all__ = [
    "ascontiguousarray",
    "convert",
    "copyto",
    "cross_entropy",
    "depth_to_space",
    "log_softmax",
    "log_softmax_backward",
    "logsumexp",
    "one_hot",
    "pixel_shuffle",
    "pixel_unshuffle",
    "reorder",
    "softmax",
    "softmax_argmax",
    "softmax_backward",
    "space_to_depth",
    "strided_slice",
]
