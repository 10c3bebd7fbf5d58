"""The dispatch table: (family, dtype, memory format) -> kernels, of which the first that accepts
the problem runs it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .limits import Limits
from .planners import (
    copy_direct,
    copy_tiled,
    one_hot_direct,
    one_hot_shallow,
    one_hot_tiled,
    softmax,
)
from .planners.launch import Declined, Launch
from .problems import MemoryFormat, Problem

PLANNERS: dict[str, Callable[[Any, Limits], list[Launch]]] = {
    "softmax_rows": softmax.rows,
    "softmax_columns": softmax.columns,
    "softmax_split": softmax.split,
    "softmax_strided": softmax.strided,
    "copy_vectors": copy_direct.vectors,
    "copy_scattered": copy_direct.scattered,
    "copy_tiled": copy_tiled.tiled,
    "copy_elements": copy_direct.elements,
    "one_hot_shallow": one_hot_shallow.shallow,
    "one_hot_tiled": one_hot_tiled.tiled,
    "one_hot_direct": one_hot_direct.direct,
}

# A copy that keeps its dtype is keyed by the widest unsigned item that its layout allows.
NARROW = ("bool", "int8", "uint8", "int16", "uint16", "float16", "bfloat16")
WIDE_REAL = ("int32", "uint32", "int64", "uint64", "float32", "float64")
WIDE = (*WIDE_REAL, "complex64", "complex128", "void128")
REAL = NARROW + WIDE_REAL
NUMBERS = (*REAL, "complex64", "complex128")
OFF_CHIP = ("softmax_split", "softmax_strided")
ANY_COPY = ("copy_scattered", "copy_tiled", "copy_elements")
ANY_ONE_HOT = ("one_hot_shallow", "one_hot_tiled", "one_hot_direct")


class Row(NamedTuple):
    family: str
    dtypes: tuple[str, ...]
    memory_format: MemoryFormat
    kernels: tuple[str, ...]


TABLE = (
    Row("softmax", REAL, MemoryFormat.ROWS, ("softmax_rows", *OFF_CHIP)),
    Row("softmax", REAL, MemoryFormat.COLUMNS, ("softmax_columns", *OFF_CHIP)),
    Row("softmax", REAL, MemoryFormat.STRIDED, ("softmax_columns", *OFF_CHIP)),
    Row("copy", NARROW, MemoryFormat.CONTIGUOUS, ("copy_tiled", "copy_elements")),
    Row("copy", NARROW, MemoryFormat.PERMUTED, ANY_COPY),
    Row("copy", NARROW, MemoryFormat.STRIDED, ANY_COPY),
    Row("copy", WIDE, MemoryFormat.CONTIGUOUS, ("copy_vectors",)),
    Row("copy", WIDE, MemoryFormat.PERMUTED, ("copy_vectors", *ANY_COPY)),
    Row("copy", WIDE, MemoryFormat.STRIDED, ("copy_vectors", *ANY_COPY)),
    Row("one_hot", NUMBERS, MemoryFormat.ROWS, ANY_ONE_HOT),
    Row("one_hot", NUMBERS, MemoryFormat.COLUMNS, ANY_ONE_HOT),
    Row("one_hot", NUMBERS, MemoryFormat.STRIDED, ("one_hot_direct",)),
)


class Choice(NamedTuple):
    problem: Problem
    kernel: str
    launches: list[Launch]
    declined: dict[str, str]  # the kernels ranked higher, and their reasons


@cache
def row_for(family: str, dtype: np.dtype[Any], memory_format: MemoryFormat) -> Row:
    (row,) = [
        row
        for row in TABLE
        if (row.family, row.memory_format) == (family, memory_format) and dtype.name in row.dtypes
    ]
    return row


def choose(problem: Problem, limits: Limits, forced: str | None = None) -> Choice:
    row = row_for(*problem.key)
    if forced is not None and not forced.startswith(row.family):
        raise ValueError(f"kernel {forced} cannot serve an op of the {row.family} family")
    declined: dict[str, str] = {}
    for kernel in row.kernels if forced is None else (forced,):
        try:
            return Choice(problem, kernel, PLANNERS[kernel](problem, limits), declined)
        except Declined as reason:
            declined[kernel] = str(reason)
    raise ValueError(f"kernel {kernel} cannot serve this call: {declined[kernel]}")
