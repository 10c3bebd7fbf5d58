"""Checks arrays, host values and destinations."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable
from functools import cache, partial
from math import prod
from typing import Annotated, Any

import numpy as np

from ..core.dtypes import BOOL, FLOAT32, FLOAT64, DType, check_kind, kind
from ..core.layout import Array, Shape, dense_strides, whole_array
from ..core.limits import MAX_HOST_VALUES
from ..core.operation import HostValues, Kind
from ..core.request import check_size

Operand = Array | HostValues | None
# What a describe function's parameters are annotated with.
Input = Annotated[Operand, Kind.INPUT]
Pieces = Annotated[list[Operand], Kind.PIECES]
Indices = Annotated[Operand, Kind.INDICES]
Labels = Annotated[Operand, Kind.LABELS]
Single = Annotated[Operand, Kind.SINGLE]
Values = Annotated[Operand, Kind.VALUES]
Number = Annotated[Operand, Kind.NUMBER]
Output = Annotated[Operand, Kind.OUTPUT]
Target = Annotated[Operand, Kind.TARGET]


@cache
def float_type(*dtypes: DType) -> DType:
    """The dtype of a result computed from arrays of these dtypes."""
    floats = {d if kind(d) == "f" else FLOAT32 if d.itemsize <= 2 else FLOAT64 for d in dtypes}
    return floats.pop() if len(floats) == 1 else working_type(*floats)


@cache
def working_type(*floats: DType) -> DType:
    return FLOAT64 if FLOAT64 in floats else FLOAT32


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


def host_array(values: HostValues, dtype: DType, encode: Callable[..., bytes]) -> Array:
    """`encode(name, dtype, value)` checks the values of each call, and returns their bytes."""
    encoder = partial(encode, values.name, dtype)
    return whole_array(values.name, values.shape, dtype)._replace(encode=encoder)


def encode_real(name: str, dtype: DType, value: Any) -> bytes:
    if type(value) is float and abs(value) < 1e38:  # the common case, and NumPy takes 2 us
        return struct.pack(dtype.char, value)
    items = np.asarray(float(value) if type(value) is int and dtype != BOOL else value)
    check_kind(name, items.dtype, "b" if dtype == BOOL else "bif")
    with np.errstate(over="ignore"):
        return items.astype(dtype).tobytes()


def values(
    operand: Operand, dtype: DType, most: int = MAX_HOST_VALUES, kinds: str = "bif"
) -> Array | None:
    """An optional operand: an array, or up to `most` host values that travel as `dtype`."""
    if operand is None:
        return None
    if isinstance(operand, Array) or (most == 1 and prod(operand.shape) != 1):
        return array(operand, kinds)
    if prod(operand.shape) > most:
        raise TypeError(
            f"{operand.name} has {prod(operand.shape)} host values, but only {most} can travel "
            "with a launch; upload it with cupy.asarray"
        )
    return host_array(operand, dtype, encode_real)


def scalar(operand: Operand, dtype: DType) -> Array | None:
    if operand is None:
        return None
    if prod(operand.shape) != 1:
        raise ValueError(f"{operand.name} must be a scalar, not of shape {operand.shape}")
    found = values(operand, dtype)
    return found and found.view((), ())


def result(
    out: Operand,
    shape: Shape,
    dtype: DType,
    order: Iterable[int] | None = None,
    name: str = "out",
    casts: bool = False,
) -> Array:
    """The destination: `out` if it is given and fits, else a new array in this memory order.

    If it `casts`, `out` may have any dtype of the result's kind or a higher one.
    """
    if out is None:
        strides = None if order is None else dense_strides(shape, dtype.itemsize, order)
        return check_size(whole_array(name, shape, dtype, strides))
    out = array(out)
    if out.shape != shape:
        raise ValueError(f"{out.name} must have shape {shape}, not {out.shape}")
    if out.dtype != dtype and not (
        casts and "bifc".find(kind(out.dtype)) >= "bifc".find(kind(dtype))
    ):
        raise TypeError(f"{out.name} must have dtype {dtype}, not {out.dtype}")
    if out.may_overlap_itself():
        raise ValueError(
            f"{out.name} is broadcast or overlaps itself (strides {out.strides}); "
            "each of its items needs memory of its own"
        )
    return out
