"""What a planner returns, and the words that cuda_src/common/arguments.cuh reads."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from ..core.dtypes import INT32, INT64, RAW_ITEMS, DType
from ..core.formula import Formula
from ..core.layout import CHUNK, Array, Axis
from ..core.problems import SingleProblem
from .tuning import Tuning

WARP = 32
BANK_ROW = 128  # bytes of shared memory: 32 banks of 4
WHOLE_BLOCK = 10  # the shift of a group that is as large as any block


class Declined(Exception):
    """Why a kernel cannot run a problem. What it would merely run slowly is the table's concern."""


class Source(NamedTuple):
    """A kernel's file in cuda_src/, whose entry point has the file's name."""

    path: str
    optional: tuple[str, ...] = ()  # the arrays that it names even where a problem lacks them


class Variant(NamedTuple):
    """Everything that is fixed at compile time."""

    source: Source
    formula: Formula | None
    names: tuple[str, ...]  # an empty one hides its array from the kernel
    dtypes: tuple[DType, ...]
    settings: tuple[tuple[str, int | str | DType], ...]
    value_bytes: int = 64  # room in a launch for addresses and host values


class Argsort(NamedTuple):
    """A call of CuPy's, on two scratch arrays with a row for each line."""

    keys: Array
    order: Array
    as_one_line: bool


class Launch(NamedTuple):
    variant: Variant
    arrays: tuple[Array, ...]
    numbers: tuple[int | float, ...]
    geometry: list[int]
    blocks: int
    threads: int
    shared_bytes: int
    design: Any = None  # the planner's choices, for the table's conditions
    then: Argsort | None = None


def mask(flags: Iterable[Any]) -> int:
    """A set of arrays, as a kernel takes it."""
    return sum([1 << position for position, flag in enumerate(flags) if flag])


def launch(
    source: Source,
    problem: SingleProblem,
    settings: dict[str, Any],
    geometry: list[int],
    blocks: int,
    threads: int,
    shared_bytes: int = 0,
    design: Any = None,
) -> Launch:
    arrays = problem.arrays
    settings["GEOMETRY_WORDS"] = len(geometry)
    settings["ON_HOST"] = mask([array.encode for array in arrays])
    settings["MISALIGNED"] = mask([not array.is_aligned for array in arrays])
    dtypes = tuple([array.dtype for array in arrays])
    variant = Variant(source, problem.formula, problem.names, dtypes, tuple(settings.items()))
    return Launch(variant, arrays, problem.numbers, geometry, blocks, threads, shared_bytes, design)


def require_alignment(problem: SingleProblem) -> None:
    for array in problem.arrays:
        if not array.is_aligned:
            raise Declined(f"{array.name} is not aligned to its {array.dtype.itemsize}-byte items")


@lru_cache(1024)
def divider(divisor: int) -> tuple[int, int, int]:
    """The fields of a Divider (Granlund and Montgomery's method), as signed words."""
    if divisor <= 1:
        return 1, 0, 0
    shift = (divisor - 1).bit_length()
    fraction = (((1 << shift) - divisor) << 64) // divisor
    return divisor, fraction - (fraction >> 63 << 64), shift


def bits_of(number: float) -> int:
    """A double as a word."""
    return int.from_bytes(struct.pack("<d", number), "little", signed=True)


def axis_words(axes: Iterable[Axis]) -> list[int]:
    words: list[int] = []
    for extent, strides in axes:
        words += divider(extent)
        words += strides
    return words


def index_type(largest: int) -> DType:
    return RAW_ITEMS[4 if largest < 2**31 else 8]


def offset_type(problem: SingleProblem) -> DType:
    return INT64 if max([array.high - array.low for array in problem.arrays]) >= 2**31 else INT32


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
def group_shift(runs: int, length: int, threads: int, tuning: Tuning) -> int:
    """How many threads move each run of staging.cuh, as a power of two: the cheapest choice."""
    chunks = length // CHUNK + 1
    for_run, for_chunk = tuning.run_instructions, tuning.chunk_instructions
    best = runs * (for_run + for_chunk * ceil_div(chunks, threads)), WHOLE_BLOCK
    for shift in (5, 4, 3, 2, 1) if runs > 1 else ():
        cost = for_run + for_chunk * ceil_div(chunks, 1 << shift)
        cost *= ceil_div(runs << shift, threads)
        if cost < best[0] and (shift >= tuning.smallest_group_shift or 2 << shift >= chunks):
            best = cost, shift
    return best[1]
