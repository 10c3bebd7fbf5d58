"""Estimates CuPy's time for a call, in microseconds, from the call alone.

A call is served if that covers our planning of a layout never seen. So a program whose shapes keep
changing does not slow down, and a result's last bits do not depend on the calls before it. The
constants fit CuPy 14.2's times on perf/numpy_cases.json, on an H100.
"""

from __future__ import annotations

from functools import lru_cache
from math import prod
from typing import NamedTuple

from ..core.layout import Shape

PLANNING, MOVE_PLANNING, PIECE_PLANNING = 80, 200, 35
LAUNCH = 15
ELEMENTWISE_ITEM = 4.8e-6
# A reduction's block takes this long for an item, and gets one line or so many columns.
BLOCK_ITEM, BLOCK_COLUMNS, BUSY_BLOCKS = 4.8e-4, 64, 200
ROW = 5e-4

LEAST_ELEMENTWISE_ITEMS = round(PLANNING / ELEMENTWISE_ITEM)
LEAST_SCAN_ITEMS, LEAST_ORDER_ITEMS = 2**23, 2**19
LONGEST_SORT = 7000  # items of a line, which fit on chip in any dtype


class Steps(NamedTuple):
    """How CuPy runs a reduction."""

    launches: int = 1
    passes: int = 1
    splits_lines: bool = True  # a whole contiguous array is spread over the GPU

    @property
    def least_items(self) -> int:
        return round((PLANNING - LAUNCH * self.launches) / (BLOCK_ITEM * self.passes))


@lru_cache(1024)
def reduction_gains(steps: Steps, shape: Shape, strides: Shape, along: Shape, dense: bool) -> bool:
    items = prod(shape)
    lines = items // prod([shape[axis] for axis in along])
    fastest = min(range(len(shape)), key=lambda axis: (shape[axis] == 1, abs(strides[axis])))
    blocks = lines if fastest in along else -(-lines // BLOCK_COLUMNS)
    if lines == 1 and dense and steps.splits_lines:
        blocks = BUSY_BLOCKS
    each_pass = max(items * BLOCK_ITEM / min(blocks, BUSY_BLOCKS), blocks * ROW)
    return LAUNCH * steps.launches + steps.passes * each_pass >= PLANNING


def move_gains(items: int, launches: int = 1, pieces: int = 0) -> bool:
    return LAUNCH * launches + ELEMENTWISE_ITEM * items >= MOVE_PLANNING + PIECE_PLANNING * pieces
