"""Hypothesis strategies for the shapes, values and views that break kernels.

Hypothesis draws the structure and a seed; NumPy fills in the items, so large arrays stay cheap.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from hypothesis import strategies as st
from numpy.typing import DTypeLike

from ..reference.conventions import Array, is_float

Shape = tuple[int, ...]

_GUARD_BYTES = 64
_POISON = 0xFF  # NaN in every float type, and no bool


def generators() -> st.SearchStrategy[np.random.Generator]:
    """Seeded NumPy generators."""
    return st.integers(0, 2**32 - 1).map(np.random.default_rng)


@st.composite
def shapes(
    draw: st.DrawFn,
    min_rank: int = 0,
    max_rank: int = 8,
    max_size: int = 300_000,
    empty: bool = True,
) -> Shape:
    """Shapes of every size up to `max_size`: mostly ragged, often beside a power of two."""
    room = max(1, max_size // draw(st.sampled_from([10_000, 300, 30, 8, 3, 2, 1, 1])))
    # Hypothesis dwells on its simplest choices, and would spend half of a short run on rank 0.
    generator = draw(generators())
    ranks = np.arange(min_rank, max_rank + 1)
    odds = np.where((ranks >= 2) & (ranks <= 4), 4, np.where(ranks == 0, 1, 2))
    rank = int(generator.choice(ranks, p=odds / odds.sum()))
    extents = []
    for left in range(rank, 0, -1):
        share = generator.uniform(0.9, 1) if left == 1 else generator.beta(1.5, 1.5 * (left - 1))
        extent = round(room**share)
        if generator.random() < 0.4:
            extent = 2 ** int(math.log2(extent)) + int(generator.choice([-1, 0, 0, 0, 1]))
        extents.append(min(max(extent, 1), room))
        room //= extents[-1]
    if empty and rank and generator.random() < 0.04:
        extents[0] = 0
    return tuple(generator.permutation(extents).tolist())


@st.composite
def logits(draw: st.DrawFn, shape: Shape, dtype: DTypeLike, finite: bool = False) -> Array:
    """C-contiguous scores, with ties, outliers and (unless `finite`) -inf, +inf and NaN."""
    generator, dtype = draw(generators()), np.dtype(dtype)
    spread = draw(st.sampled_from([1, 1, 5, 30, 0.01, 0]))
    values = generator.standard_normal(math.prod(shape)) * spread
    values += draw(st.sampled_from([0, 0, 0, -200, 1000]))
    if not is_float(dtype):
        return values.astype(np.int64).astype(dtype).reshape(shape)
    plants = ["outlier", "ties"] + ([] if finite else ["run", "run", "nan", "inf"])
    for plant in draw(st.lists(st.sampled_from(plants), max_size=2)) if values.size else []:
        # The ends are where a tail is dropped.
        place = generator.choice([0, values.size - 1, *generator.integers(values.size, size=2)])
        if plant == "outlier":
            values[place] += generator.choice([20, 95, -95, 3000])
        elif plant == "ties":
            values = np.round(values)
        elif plant == "run":
            start, stop = sorted([place, generator.integers(values.size + 1)])
            values[start:stop] = -np.inf
        else:
            values[place] = float(plant)
    return values.astype(dtype).reshape(shape)


@st.composite
def views(draw: st.DrawFn, values: Array, repeats: bool = True) -> Array:
    """`values` in a transposed, stepped, reversed, padded or misaligned view.

    With `repeats`, items may also share memory, by zero or overlapping strides; such a view
    holds only some of the values.
    """
    view = draw(_layouts(values.shape, values.dtype, guard=0))
    view[...] = values
    if not repeats or view.size == 0 or view.ndim == 0 or draw(st.integers(0, 5)) < 5:
        return view
    strides = list(view.strides)
    axis = draw(st.integers(0, view.ndim - 1))
    # A smaller stride of the same sign stays inside the buffer, but would see a gap's poison.
    dense = sum(abs(s) * (n - 1) for s, n in zip(strides, view.shape, strict=True)) < view.nbytes
    overlaps = dense and draw(st.booleans())
    strides[axis] = int(np.sign(strides[axis])) * view.itemsize if overlaps else 0
    return _restride(view, strides)


@st.composite
def inputs(draw: st.DrawFn, shape: Shape, dtype: DTypeLike) -> Array:
    """Awkward views of random bits, NaN payloads and subnormals included."""
    generator, dtype = draw(generators()), np.dtype(dtype)
    size = math.prod(shape) * dtype.itemsize
    bits = generator.integers(2 if dtype.kind == "b" else 256, size=size, dtype=np.uint8)
    return draw(views(bits.view(dtype).reshape(shape)))


def outputs(shape: Shape, dtype: DTypeLike) -> st.SearchStrategy[Array]:
    """Awkward views for `out=`, poisoned, between guard bytes."""
    return _layouts(tuple(shape), np.dtype(dtype), guard=_GUARD_BYTES)


@st.composite
def _layouts(draw: st.DrawFn, shape: Shape, dtype: np.dtype, guard: int) -> Array:
    """Views into a poisoned buffer that has `guard` bytes to spare at each end."""
    rank, size = len(shape), dtype.itemsize
    kind = draw(st.sampled_from(["plain", "plain", "permuted", "gaps", "anything"]))
    order: Any = range(rank)
    if kind in ("permuted", "anything"):
        order = draw(st.permutations(order))
    steps, pads = [1] * rank, [0] * rank
    if kind in ("gaps", "anything") and rank:
        for axis in draw(st.sets(st.integers(0, rank - 1), min_size=1, max_size=3)):
            steps[axis] = draw(st.sampled_from([1, 1, -1, -1, 2, -2, 3]))
            pads[axis] = draw(st.sampled_from([0, 1, 3, 16 if shape[axis] > 16 else 0]))

    strides, pitch, start, reach = [0] * rank, size, 0, size
    for axis in reversed(order):
        strides[axis] = pitch * steps[axis]
        length = abs(strides[axis]) * max(shape[axis] - 1, 0)
        start += length if steps[axis] < 0 else 0
        reach += length
        pitch *= max(shape[axis], 1) * abs(steps[axis]) + pads[axis]

    misalignment = draw(st.sampled_from([0, 0, 0, 1, 2, 3, 4, 7, 8, 15])) * size % 32
    buffer = np.full(reach + 2 * guard + 32, _POISON, np.uint8)
    lead = guard + (misalignment - buffer.ctypes.data) % 32
    return np.ndarray(shape, dtype, buffer, lead + start, strides)


def _restride(view: Array, strides: list[int]) -> Array:
    buffer: Any = view.base
    offset = view.ctypes.data - buffer.ctypes.data
    repeated = np.ndarray(view.shape, view.dtype, buffer, offset, strides)
    repeated.flags.writeable = False
    return repeated
