"""depth_to_space, space_to_depth and PyTorch's names for them."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np  # noqa: F401 - for the examples

from ..call import CALLS
from ..layout import Array
from ..operation import Job, operation
from . import operands
from .arguments import CHANNEL, SPATIAL, ArrayT, choice, format_letters, integer
from .copies import copy_job, movable
from .operands import Operand

# Whether a block's items are neighbouring channels.
MODES = {"DCR": False, "CRD": True, "blocks_first": False, "depth_first": True}


def _shuffle(
    x: Array, out: Operand, to_space: bool, block: int, channel: int, spatial: list[int], crd: bool
) -> Job:
    """`spatial` lists the spatial axes from the one that is slowest within the channels."""
    area, shape = block ** len(spatial), list(x.shape)
    for axis in [channel] if to_space else spatial:
        divisor = area if to_space else block
        if shape[axis] % divisor:
            raise ValueError(
                f"axis {axis} has {shape[axis]} items, which must be a multiple of {divisor} "
                f"for blocks of {block}"
            )
        shape[axis] //= divisor
    for axis in spatial if to_space else [channel]:
        shape[axis] *= block if to_space else area
    out = operands.result(out, tuple(shape), x.dtype, x.memory_order())

    # Both arrays get the same axes: the coarse ones, then the position within a block.
    deep, wide = (x, out) if to_space else (out, x)
    coarse = list(deep.shape)
    coarse[channel] //= area
    deep_strides, wide_strides = list(deep.strides), list(wide.strides)
    block_stride = deep.strides[channel] * (1 if crd else coarse[channel])
    deep_strides[channel] *= area if crd else 1
    for slower, axis in enumerate(spatial):
        deep_strides.append(block_stride * block ** (len(spatial) - 1 - slower))
        wide_strides.append(wide.strides[axis])
        wide_strides[axis] *= block
    fine = coarse + [block] * len(spatial)
    deep, wide = deep.view(fine, deep_strides), wide.view(fine, wide_strides)
    return copy_job(deep, wide, out) if to_space else copy_job(wide, deep, out)


def _describe(
    to_space: bool, x: Operand, out: Operand, *, block_size: Any, format: Any, mode: Any
) -> Job:
    x = movable(x)
    block = integer("block_size", block_size, least=1)
    order = format_letters("format", format, len(x.shape))
    spatial = [order.index(letter) for letter in SPATIAL if letter in order]
    if CHANNEL not in order or not spatial:
        raise ValueError(f"format {format!r} needs a channel axis (f or C) and a spatial axis")
    return _shuffle(
        x, out, to_space, block, order.index(CHANNEL), spatial, choice("mode", mode, MODES)
    )


def _pixel(x: Operand, out: Operand, to_space: bool, block: int) -> Job:
    x = movable(x)
    rank = len(x.shape)
    if rank < 3:
        raise ValueError("the input needs at least 3 axes, (..., C, H, W)")
    return _shuffle(x, out, to_space, block, rank - 3, [rank - 2, rank - 1], crd=True)


def _describe_pixel_shuffle(x: Operand, out: Operand, *, upscale_factor: Any) -> Job:
    return _pixel(x, out, True, integer("upscale_factor", upscale_factor, least=1))


def _describe_pixel_unshuffle(x: Operand, out: Operand, *, downscale_factor: Any) -> Job:
    return _pixel(x, out, False, integer("downscale_factor", downscale_factor, least=1))


_DEPTH_TO_SPACE = operation("depth_to_space", partial(_describe, True))
_SPACE_TO_DEPTH = operation("space_to_depth", partial(_describe, False))
_PIXEL_SHUFFLE = operation("pixel_shuffle", _describe_pixel_shuffle)
_PIXEL_UNSHUFFLE = operation("pixel_unshuffle", _describe_pixel_unshuffle)


def depth_to_space(
    x: ArrayT, block_size: int, format: str, *, mode: str = "DCR", out: ArrayT | None = None
) -> ArrayT:
    """Moves channels into blocks of one to three spatial axes, keeping format and memory order.

    >>> depth_to_space(np.arange(8).reshape(1, 8, 1, 1), 2, "NCHW").ravel().tolist()
    [0, 2, 4, 6, 1, 3, 5, 7]

    With blocks of r and C output channels, output (c, h*r + i, w*r + j) is input channel
    (i*r + j)*C + c in mode "DCR" (TensorFlow's), and c*r*r + i*r + j in mode "CRD" (PyTorch's).
    """
    return CALLS[type(x)](_DEPTH_TO_SPACE, (x, out), (block_size, format, mode))


def space_to_depth(
    x: ArrayT, block_size: int, format: str, *, mode: str = "DCR", out: ArrayT | None = None
) -> ArrayT:
    """The inverse of `depth_to_space`.

    >>> space_to_depth(np.zeros((1, 6, 4, 3)), 2, "NHWC").shape
    (1, 3, 2, 12)
    """
    return CALLS[type(x)](_SPACE_TO_DEPTH, (x, out), (block_size, format, mode))


def pixel_shuffle(x: ArrayT, upscale_factor: int, *, out: ArrayT | None = None) -> ArrayT:
    """PyTorch's: `depth_to_space` in mode "CRD" on (..., C, H, W).

    >>> pixel_shuffle(np.arange(4).reshape(4, 1, 1), 2).tolist()
    [[[0, 1], [2, 3]]]
    """
    return CALLS[type(x)](_PIXEL_SHUFFLE, (x, out), (upscale_factor,))


def pixel_unshuffle(x: ArrayT, downscale_factor: int, *, out: ArrayT | None = None) -> ArrayT:
    """The inverse of `pixel_shuffle`.

    >>> pixel_unshuffle(np.zeros((3, 4, 6)), 2).shape
    (12, 2, 3)
    """
    return CALLS[type(x)](_PIXEL_UNSHUFFLE, (x, out), (downscale_factor,))
