"""Tensor primitives for CuPy at the speed of a memory copy."""

from . import reference
from .layout import Spec
from .ops.copies import ascontiguousarray, convert, copyto, reorder
from .ops.one_hot import one_hot
from .ops.shuffles import depth_to_space, pixel_shuffle, pixel_unshuffle, space_to_depth
from .ops.softmax import log_softmax, logsumexp, softmax, softmax_argmax
from .ops.strided_slice import strided_slice
from .ops.training import cross_entropy, log_softmax_backward, softmax_backward
from .plan import Plan, configure, kernels, validate

__version__ = "0.1.0"

__all__ = [
    "Plan",
    "Spec",
    "ascontiguousarray",
    "configure",
    "convert",
    "copyto",
    "cross_entropy",
    "depth_to_space",
    "kernels",
    "log_softmax",
    "log_softmax_backward",
    "logsumexp",
    "one_hot",
    "pixel_shuffle",
    "pixel_unshuffle",
    "reference",
    "reorder",
    "softmax",
    "softmax_argmax",
    "softmax_backward",
    "space_to_depth",
    "strided_slice",
    "validate",
]
