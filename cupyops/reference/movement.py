"""The functions that rearrange items and leave their bits alone."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .conventions import Array, deliver, letters


def depth_to_space(
    x: ArrayLike, block_size: int, format: str, *, mode: str = "DCR", out: Array | None = None
) -> Array:
    """Spreads channels over blocks of `block_size` along each spatial axis."""
    return _shuffle(np.asarray(x), int(block_size), letters(format), mode, out, to_space=True)


def space_to_depth(
    x: ArrayLike, block_size: int, format: str, *, mode: str = "DCR", out: Array | None = None
) -> Array:
    """The inverse of `depth_to_space`."""
    return _shuffle(np.asarray(x), int(block_size), letters(format), mode, out, to_space=False)


def pixel_shuffle(x: ArrayLike, upscale_factor: int, *, out: Array | None = None) -> Array:
    """`depth_to_space` in mode CRD on (..., C, H, W)."""
    return depth_to_space(x, upscale_factor, "fyx".rjust(np.ndim(x), "b"), mode="CRD", out=out)


def pixel_unshuffle(x: ArrayLike, downscale_factor: int, *, out: Array | None = None) -> Array:
    """The inverse of `pixel_shuffle`."""
    return space_to_depth(x, downscale_factor, "fyx".rjust(np.ndim(x), "b"), mode="CRD", out=out)


def strided_slice(
    x: ArrayLike,
    begin: Any,
    end: Any,
    strides: Any = None,
    *,
    begin_mask: Any = 0,
    end_mask: Any = 0,
    ellipsis_mask: Any = 0,
    new_axis_mask: Any = 0,
    shrink_axis_mask: Any = 0,
    out: Array | None = None,
) -> Array:
    """A C-contiguous copy of the basic index that the bounds and masks spell."""
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    open_begins, open_ends, ellipses, new_axes, shrinks = map(_bit_field, masks)
    index: list[Any] = []
    for entry, (start, stop) in enumerate(zip(begin, end, strict=True)):
        bit = 1 << entry
        if ellipses & bit:
            index.append(...)
        elif new_axes & bit:
            index.append(None)
        elif shrinks & bit:
            index.append(int(start))
        else:
            start = None if open_begins & bit else start
            stop = None if open_ends & bit else stop
            index.append(slice(start, stop, None if strides is None else strides[entry]))
    if ... not in index:
        index.append(...)  # so that shrinking every axis gives an array, not a scalar
    x = np.asarray(x)
    return deliver(x[tuple(index)].copy("C"), x.dtype, out)


def reorder(x: ArrayLike, source: str, target: str, *, out: Array | None = None) -> Array:
    """A C-contiguous copy with the axes in the order `target`."""
    x = np.asarray(x)
    axes = [letters(source).index(letter) for letter in letters(target)]
    return deliver(x.transpose(axes).copy("C"), x.dtype, out)


def _bit_field(mask: Any) -> int:
    if isinstance(mask, int) or np.ndim(mask) == 0:
        return int(mask)
    return sum(bool(bit) << entry for entry, bit in enumerate(mask))


def _shuffle(
    x: Array, block: int, format: str, mode: str, out: Array | None, *, to_space: bool
) -> Array:
    volume = block ** sum(letter in "zyx" for letter in format)
    shape = list(x.shape)
    for axis, letter in enumerate(format):
        if letter == "f":
            shape[axis] = shape[axis] // volume if to_space else shape[axis] * volume
        elif letter in "zyx":
            shape[axis] = shape[axis] * block if to_space else shape[axis] // block
    result = np.empty_like(x, shape=shape)
    if result.size:
        deep, wide = (x, result) if to_space else (result, x)
        for channels, pixels in _block_places(deep, wide, block, format, mode):
            np.copyto(*((pixels, channels) if to_space else (channels, pixels)))
    return deliver(result, x.dtype, out)


def _block_places(
    deep: Array, wide: Array, block: int, format: str, mode: str
) -> Iterator[tuple[Array, Array]]:
    """For each place in a block: its channels in `deep`, and its pixels in `wide`."""
    spatial = [letter for letter in "zyx" if letter in format]
    count = wide.shape[format.index("f")]
    for number, place in enumerate(itertools.product(range(block), repeat=len(spatial))):
        if mode.lower() in ("dcr", "blocks_first"):
            channels = slice(number * count, (number + 1) * count)
        else:
            channels = slice(number, None, block ** len(spatial))
        starts = dict(zip(spatial, place, strict=True))
        pixels = {letter: slice(start, None, block) for letter, start in starts.items()}
        yield (
            deep[tuple(channels if letter == "f" else slice(None) for letter in format)],
            wide[tuple(pixels.get(letter, slice(None)) for letter in format)],
        )
