"""Checks arrays, host values and destinations."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np

from ..layout import Array, Shape, dense_strides, whole_array
from ..limits import MAX_HOST_VALUES
from ..operation import HostValues
from ..request import check_size
from ..source import C_TYPES

Operand = Array | HostValues | None
BOOL = np.dtype("bool")
_KIND_WORDS = {"b": "bool", "i": "integer", "f": "floating-point", "c": "complex"}


@cache
def kind(dtype: np.dtype[Any]) -> str:
    """b, i, f or c for the bools, integers, floats and complex numbers that kernels know."""
    if dtype.name not in C_TYPES or dtype.name == "void128" or not dtype.isnative:
        return "?"
    return "f" if dtype.name == "bfloat16" else dtype.kind.replace("u", "i")


def check_kind(name: str, dtype: np.dtype[Any], kinds: str) -> np.dtype[Any]:
    if kind(dtype) not in kinds:
        wanted = " or ".join(_KIND_WORDS[letter] for letter in kinds)
        raise TypeError(f"{name} must be {wanted}, not {dtype}")
    return dtype


def array(operand: Operand, kinds: str | None = None, name: str = "the input") -> Array:
    """An operand that must be an array of the call's kind."""
    if operand is None:
        raise TypeError(f"{name} must be an array, not None")
    if isinstance(operand, HostValues):
        raise TypeError(
            f"{operand.name} must be an array on the same device as the input, not host values "
            f"of shape {operand.shape}; upload it with cupy.asarray"
        )
    if kinds is not None:
        check_kind(operand.name, operand.dtype, kinds)
    return operand


def host_array(values: HostValues, dtype: np.dtype[Any], encode: Callable[..., bytes]) -> Array:
    """`encode(name, dtype, value)` checks the values of each call, and returns their bytes."""
    encoder = partial(encode, values.name, dtype)
    return whole_array(values.name, values.shape, dtype)._replace(encode=encoder)


def encode_real(name: str, dtype: np.dtype[Any], value: Any) -> bytes:
    if type(value) is float and abs(value) < 1e38:  # the common case, and NumPy takes 2 us
        return struct.pack(dtype.char, value)
    items = np.asarray(float(value) if type(value) is int and dtype != BOOL else value)
    check_kind(name, items.dtype, "b" if dtype == BOOL else "bif")
    with np.errstate(over="ignore"):
        return items.astype(dtype).tobytes()


def values(
    operand: Operand, dtype: np.dtype[Any], most: int = MAX_HOST_VALUES, kinds: str = "bif"
) -> Array | None:
    """An optional operand: an array, or up to `most` host values that travel as `dtype`."""
    if operand is None:
        return None
    if isinstance(operand, Array) or (operand.shape and most == 1):
        return array(operand, kinds)
    if prod(operand.shape) > most:
        raise TypeError(
            f"{operand.name} has {prod(operand.shape)} host values, but only {most} can travel "
            "with a launch; upload it with cupy.asarray"
        )
    return host_array(operand, dtype, encode_real)


def scalar(operand: Operand, dtype: np.dtype[Any]) -> Array | None:
    if operand is not None and prod(operand.shape) != 1:
        raise ValueError(f"{operand.name} must be a scalar, not of shape {operand.shape}")
    found = values(operand, dtype)
    return found and found.view((), ())


def result(
    out: Operand,
    shape: Shape,
    dtype: np.dtype[Any],
    order: Iterable[int] | None = None,
    name: str = "out",
) -> Array:
    """The destination: `out` if it is given and fits, else a new array in this memory order."""
    if out is None:
        strides = dense_strides(shape, dtype.itemsize, order)
        return check_size(whole_array(name, shape, dtype, strides))
    out = array(out)
    if out.shape != shape:
        raise ValueError(f"{out.name} must have shape {shape}, not {out.shape}")
    if out.dtype != dtype:
        raise TypeError(f"{out.name} must have dtype {dtype}, not {out.dtype}")
    if out.may_overlap_itself():
        raise ValueError(
            f"{out.name} is broadcast or overlaps itself (strides {out.strides}); "
            "each of its items needs memory of its own"
        )
    return out
