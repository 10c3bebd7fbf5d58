"""Array functions for CuPy at the speed of a memory copy."""

from . import fft, linalg, reference
from .accelerator.switch import accelerate, load_ipython_extension, unload_ipython_extension  # noqa: F401
from .calls.plan import Plan, configure, kernels, validate
from .core.layout import Spec
from .fusion.decorator import fuse
from .ops import counts, extremes, joins, quantiles, repeats, scans, sorts, sums, takes, variances
from .ops.copies import ascontiguousarray, convert, copyto, reorder
from .ops.counts import *
from .ops.extremes import *
from .ops.joins import *
from .ops.one_hot import one_hot
from .ops.pad import pad
from .ops.quantiles import *
from .ops.repeats import *
from .ops.scans import *
from .ops.shifts import roll
from .ops.shuffles import depth_to_space, pixel_shuffle, pixel_unshuffle, space_to_depth
from .ops.softmax import log_softmax, logsumexp, softmax, softmax_argmax
from .ops.sorts import *
from .ops.strided_slice import strided_slice
from .ops.sums import *
from .ops.takes import *
from .ops.training import cross_entropy, log_softmax_backward, softmax_backward
from .ops.variances import *

__version__ = "0.1.0"

__all__ = [
    "Plan",
    "Spec",
    "accelerate",
    "ascontiguousarray",
    "configure",
    "convert",
    "copyto",
    "cross_entropy",
    "depth_to_space",
    "fft",
    "fuse",
    "kernels",
    "linalg",
    "log_softmax",
    "log_softmax_backward",
    "logsumexp",
    "one_hot",
    "pad",
    "pixel_shuffle",
    "pixel_unshuffle",
    "reference",
    "reorder",
    "roll",
    "softmax",
    "softmax_argmax",
    "softmax_backward",
    "space_to_depth",
    "strided_slice",
    "validate",
]
__all__ += counts.__all__
__all__ += extremes.__all__
__all__ += joins.__all__
__all__ += quantiles.__all__
__all__ += repeats.__all__
__all__ += scans.__all__
__all__ += sorts.__all__
__all__ += sums.__all__
__all__ += takes.__all__
__all__ += variances.__all__
