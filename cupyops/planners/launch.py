"""What a planner returns, and the words that cuda_src/arguments.cuh reads."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..layout import Array, Axis
from ..problems import RAW_ITEMS, Problem
from ..source import Variant

WARP = 32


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


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def floor_power_of_two(value: int) -> int:
    return 1 << max(value, 1).bit_length() - 1


def threads_for(units: int, most: int) -> int:
    """The block size that does `units` of work in the fewest rounds, with the fewest idle."""
    return round_up(ceil_div(units, ceil_div(units, most)), WARP)
