"""The item types that kernels know, and how people name them."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

import numpy as np

DType = np.dtype[Any]

BOOL, INT32, INT64, UINT64 = map(np.dtype, ("bool", "int32", "int64", "uint64"))
FLOAT32, FLOAT64, COMPLEX128 = map(np.dtype, ("float32", "float64", "complex128"))
# Two's complement. It holds any Python integer that is sent to a kernel exactly.
INT128: DType = np.dtype([("low", "u8"), ("high", "i8")])
RAW_ITEMS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)} | {16: np.dtype("V16")}

INTEGERS = tuple(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u"))
FLOATS = ("float16", "bfloat16", "float32", "float64")
NUMBERS = ("bool", *INTEGERS, *FLOATS, "complex64", "complex128")

_KIND_WORDS = {"b": "bool", "i": "integer", "f": "floating-point", "c": "complex"}
_SUB_BYTE = re.compile(r"(u?int|float)[1-7](_\w+)?")


@cache
def name_of(dtype: DType) -> str:
    """NumPy takes a microsecond to spell it."""
    return dtype.name


@cache
def kind(dtype: DType) -> str:
    """b, i, f or c for the bools, integers, floats and complex numbers that kernels know."""
    if dtype.name not in NUMBERS or not dtype.isnative:
        return "?"
    return "f" if dtype.name == "bfloat16" else dtype.kind.replace("u", "i")


def check_kind(name: str, dtype: DType, kinds: str) -> DType:
    if kind(dtype) not in kinds:
        wanted = " or ".join(_KIND_WORDS[letter] for letter in kinds)
        raise TypeError(f"{name} must be {wanted}, not {dtype}")
    return dtype


@cache
def refuse_sub_byte(name: str) -> None:
    if _SUB_BYTE.fullmatch(name):
        raise TypeError(
            f"{name} has items of less than a byte, which libraries pack in different ways; "
            "cast it to a wider dtype first"
        )


def names_a_dtype(value: Any) -> bool:
    return isinstance(value, np.dtype | type) or type(value).__qualname__ == "dtype"


def as_dtype(value: Any) -> DType:
    """Takes what `numpy.dtype` takes, dtype classes, and the dtypes of PyTorch and ml_dtypes."""
    if value is None:
        raise TypeError("dtype must name a type, not None")
    if type(value).__module__ == "torch":
        value = str(value).removeprefix("torch.")
    if isinstance(value, str):
        refuse_sub_byte(value)
        if value.lower().startswith(("bfloat16", "float8")):
            try:
                import ml_dtypes  # noqa: F401 - NumPy knows the names only once this is imported
            except ImportError:
                raise TypeError(f"{value} needs the package ml_dtypes; install it") from None
            value = value.lower()
    elif isinstance(value, type) and issubclass(value, np.dtype):
        value = value.type
    dtype: DType = np.dtype(value)
    refuse_sub_byte(name_of(dtype))
    if not dtype.isnative:
        raise TypeError(f"dtype {dtype} must have this machine's byte order")
    return dtype
