"""Array functions for CuPy at the speed of a memory copy."""

from . import linalg, reference
from .calls.plan import Plan, configure, kernels, validate
from .core.layout import Spec
from .ops import counts, extremes, sums, variances
from .ops.copies import ascontiguousarray, convert, copyto, reorder
from .ops.counts import *
from .ops.extremes import *
from .ops.one_hot import one_hot
from .ops.shuffles import depth_to_space, pixel_shuffle, pixel_unshuffle, space_to_depth
from .ops.softmax import log_softmax, logsumexp, softmax, softmax_argmax
from .ops.strided_slice import strided_slice
from .ops.sums import *
from .ops.training import cross_entropy, log_softmax_backward, softmax_backward
from .ops.variances import *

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
    "linalg",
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
__all__ += counts.__all__
__all__ += extremes.__all__
__all__ += sums.__all__
__all__ += variances.__all__
