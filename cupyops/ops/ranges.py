"""Finds an index that is out of range, on the GPU or among host values."""

from __future__ import annotations

from functools import cache, partial

from ..core import problems
from ..core.dtypes import BOOL, INT64, UINT64, DType
from ..core.expression import Reducer, load, number, reduced
from ..core.formula import Formula
from ..core.layout import Array, whole_array
from ..core.operation import Job

FIRST_VALUE = Reducer("first_value.cuh", "FirstValue", 16, numbered=True)


def raise_if_found(range_in_words: str, found: int, value: int) -> None:
    if found:
        raise IndexError(f"index {value} is outside {range_in_words}")


@cache
def _first_outside(dtype: DType) -> Formula:
    index = load("X", dtype)
    # One below the start becomes huge.
    outside = ~((index - number("START", dtype)).astype(UINT64) < number("COUNT", UINT64))
    found = reduced(FIRST_VALUE, "found", BOOL, index, outside)
    return Formula({"FOUND": found, "VALUE": reduced(FIRST_VALUE, "value", dtype, index, outside)})


def range_check(indices: Array, valid: range, range_in_words: str) -> Job:
    """A job whose verdict raises IndexError for the first index that is not valid."""
    dtype = UINT64 if indices.dtype == UINT64 else INT64
    start = max(valid.start, 0) if dtype == UINT64 else valid.start
    found, value = whole_array("found", (), BOOL), whole_array("value", (), dtype)
    arrays, every_axis = {"X": indices, "FOUND": found, "VALUE": value}, range(len(indices.shape))
    numbers = {"START": start, "COUNT": valid.stop - start}
    search = problems.reduction(_first_outside(dtype), arrays, every_axis, numbers)
    return Job([], [search], verdict=[found, value], judge=partial(raise_if_found, range_in_words))
