"""depth_to_space, space_to_depth and PyTorch's names for them."""

from __future__ import annotations

import itertools
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np  # noqa: F401 - for the examples

from .. import reference
from ..calls.call import CALLS
from ..core.layout import Array
from ..core.operation import Accuracy, Job, declare
from . import operands
from .arguments import CHANNEL, SPATIAL, ArrayT, choice, format_letters, integer, letters
from .copies import copy_job, movable
from .operands import Input, Operand, Output

if TYPE_CHECKING:
    from ..arrays.dask_arrays import ChunkedCall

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
    to_space: bool, x: Input, out: Output, *, block_size: Any, format: Any, mode: Any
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


def _describe_pixel_shuffle(x: Input, out: Output, *, upscale_factor: Any) -> Job:
    return _pixel(x, out, True, integer("upscale_factor", upscale_factor, least=1))


def _describe_pixel_unshuffle(x: Input, out: Output, *, downscale_factor: Any) -> Job:
    return _pixel(x, out, False, integer("downscale_factor", downscale_factor, least=1))


def _multiples(sizes: tuple[int, ...], unit: int) -> tuple[int, ...]:
    """Chunk sizes with each boundary moved down to a multiple of `unit`."""
    bounds = sorted({0, *(bound - bound % unit for bound in itertools.accumulate(sizes))})
    return tuple(high - low for low, high in itertools.pairwise(bounds)) or (0,)


def _on_chunks(to_space: bool, call: ChunkedCall) -> Any:
    """Chunk boundaries move to whole blocks."""
    x, options = call.x, call.options
    if "format" in options:
        block, format = options["block_size"], letters("format", options["format"])
        neighbouring = choice("mode", options["mode"], MODES)
    else:
        (block,), format, neighbouring = options.values(), "fyx".rjust(x.ndim, "b"), True
    volume = block ** sum(letter in "zyx" for letter in format)
    # How many items of each axis go together, before the shuffle and after it.
    deep, wide = {"f": volume}, dict.fromkeys("zyx", block)
    before, after = (deep, wide) if to_space else (wide, deep)
    source, result = [], []
    for letter, sizes in zip(format, x.chunks, strict=True):
        # In mode DCR, one block's channels lie all along the feature axis.
        whole = letter == "f" and not neighbouring
        unit = before.get(letter, 1)
        source.append(_multiples((sum(sizes),) if whole else sizes, unit))
        result.append(tuple(size // unit * after.get(letter, 1) for size in source[-1]))
    call.x = call.rechunked(x, tuple(source))
    return call.chunkwise(tuple(result))


@declare(
    partial(_describe, True),
    reference=reference.depth_to_space,
    accuracy=Accuracy.EXACT,
    example=lambda samples: ((samples.maps, 2, "NCHW"), {}),
    on_chunks=partial(_on_chunks, True),
)
def depth_to_space(
    x: ArrayT, block_size: int, format: str, *, mode: str = "DCR", out: ArrayT | None = None
) -> ArrayT:
    """Moves channels into blocks of one to three spatial axes, keeping format and memory order.

    >>> depth_to_space(np.arange(8).reshape(1, 8, 1, 1), 2, "NCHW").ravel().tolist()
    [0, 2, 4, 6, 1, 3, 5, 7]

    With blocks of r and C output channels, output (c, h*r + i, w*r + j) is input channel
    (i*r + j)*C + c in mode "DCR" (TensorFlow's), and c*r*r + i*r + j in mode "CRD" (PyTorch's).
    """
    return CALLS[type(x)](depth_to_space, (x, out), (block_size, format, mode))


@declare(
    partial(_describe, False),
    reference=reference.space_to_depth,
    accuracy=Accuracy.EXACT,
    example=lambda samples: ((samples.maps, 2, "NCHW"), {}),
    on_chunks=partial(_on_chunks, False),
)
def space_to_depth(
    x: ArrayT, block_size: int, format: str, *, mode: str = "DCR", out: ArrayT | None = None
) -> ArrayT:
    """The inverse of `depth_to_space`.

    >>> space_to_depth(np.zeros((1, 6, 4, 3)), 2, "NHWC").shape
    (1, 3, 2, 12)
    """
    return CALLS[type(x)](space_to_depth, (x, out), (block_size, format, mode))


@declare(
    _describe_pixel_shuffle,
    reference=reference.pixel_shuffle,
    accuracy=Accuracy.EXACT,
    example=lambda samples: ((samples.maps, 2), {}),
    on_chunks=partial(_on_chunks, True),
)
def pixel_shuffle(x: ArrayT, upscale_factor: int, *, out: ArrayT | None = None) -> ArrayT:
    """PyTorch's: `depth_to_space` in mode "CRD" on (..., C, H, W).

    >>> pixel_shuffle(np.arange(4).reshape(4, 1, 1), 2).tolist()
    [[[0, 1], [2, 3]]]
    """
    return CALLS[type(x)](pixel_shuffle, (x, out), (upscale_factor,))


@declare(
    _describe_pixel_unshuffle,
    reference=reference.pixel_unshuffle,
    accuracy=Accuracy.EXACT,
    example=lambda samples: ((samples.maps, 2), {}),
    on_chunks=partial(_on_chunks, False),
)
def pixel_unshuffle(x: ArrayT, downscale_factor: int, *, out: ArrayT | None = None) -> ArrayT:
    """The inverse of `pixel_shuffle`.

    >>> pixel_unshuffle(np.zeros((3, 4, 6)), 2).shape
    (12, 2, 3)
    """
    return CALLS[type(x)](pixel_unshuffle, (x, out), (downscale_factor,))
