"""What a planner returns, and the words that cuda_src/arguments.cuh reads."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..layout import CHUNK, Array, Axis
from ..problems import RAW_ITEMS, Problem
from ..source import Variant

WARP = 32
BANK_ROW = 128  # bytes of shared memory: 32 banks of 4
WHOLE_BLOCK = 10
OFFSET_TYPES = np.dtype("int32"), np.dtype("int64")

# Measured on an H100.
RUN_INSTRUCTIONS, CHUNK_INSTRUCTIONS = 40, 10
SMALLEST_GROUP_SHIFT = 3


class Declined(Exception):
    """Why a kernel cannot serve a problem."""


class Launch(NamedTuple):
    variant: Variant
    arrays: tuple[Array, ...]
    geometry: tuple[int, ...]
    blocks: int
    threads: int
    shared_bytes: int


def launch(
    file: str,
    problem: Problem,
    settings: dict[str, Any],
    geometry: list[int],
    blocks: int,
    threads: int,
    shared_bytes: int = 0,
) -> Launch:
    arrays = problem.arrays
    settings["GEOMETRY_WORDS"] = len(geometry)
    settings["ON_HOST"] = sum([1 << n for n, array in enumerate(arrays) if array.encode])
    dtypes = tuple([array.dtype for array in arrays])
    variant = Variant(file, problem.roles, dtypes, tuple(settings.items()))
    return Launch(variant, arrays, tuple(geometry), blocks, threads, shared_bytes)


@lru_cache(1024)
def divider(divisor: int) -> tuple[int, int, int]:
    """The fields of a Divider (Granlund and Montgomery's method), as signed words."""
    if divisor <= 1:
        return 1, 0, 0
    shift = (divisor - 1).bit_length()
    fraction = (((1 << shift) - divisor) << 64) // divisor
    return divisor, fraction - (fraction >> 63 << 64), shift


def axis_words(axes: Iterable[Axis]) -> list[int]:
    words: list[int] = []
    for extent, strides in axes:
        words += divider(extent)
        words += strides
    return words


def index_type(largest: int) -> np.dtype[Any]:
    return RAW_ITEMS[4 if largest < 2**31 else 8]


def offset_type(problem: Problem) -> np.dtype[Any]:
    return OFFSET_TYPES[max([array.high - array.low for array in problem.arrays]) >= 2**31]


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def floor_power_of_two(value: int) -> int:
    return 1 << max(value, 1).bit_length() - 1


def ceil_power_of_two(value: int) -> int:
    return 1 << max(value - 1, 0).bit_length()


def threads_for(units: int, most: int) -> int:
    """The block size that does `units` of work in the fewest rounds, with the fewest idle."""
    return round_up(ceil_div(units, ceil_div(units, most)), WARP)


@lru_cache(1024)
def group_shift(runs: int, length: int, threads: int) -> int:
    """How many threads move each run of staging.cuh, as a power of two: the cheapest choice."""
    chunks = length // CHUNK + 1
    best = runs * (RUN_INSTRUCTIONS + CHUNK_INSTRUCTIONS * ceil_div(chunks, threads)), WHOLE_BLOCK
    for shift in (5, 4, 3, 2, 1) if runs > 1 else ():
        cost = RUN_INSTRUCTIONS + CHUNK_INSTRUCTIONS * ceil_div(chunks, 1 << shift)
        cost *= ceil_div(runs << shift, threads)
        if cost < best[0] and (shift >= SMALLEST_GROUP_SHIFT or 2 << shift >= chunks):
            best = cost, shift
    return best[1]
