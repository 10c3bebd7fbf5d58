"""one_hot."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import problems
from ..call import CALLS
from ..layout import Array, whole_array
from ..operation import HostValues, Job, operation
from ..reference.conventions import ready_to_cast
from . import operands
from .arguments import ArrayT, as_dtype, axis_number, choice, integer, plain
from .operands import Operand

INT64, UINT64 = np.dtype("int64"), np.dtype("uint64")


@lru_cache(256, typed=True)
def _item_bytes(name: str, dtype: np.dtype[Any], value: complex, spelling: str = "") -> bytes:
    kind = operands.kind(dtype)
    if isinstance(value, complex) and kind != "c":
        raise TypeError(f"{name} {value!r} is complex, but dtype is {dtype}")
    if kind in "bi":
        low, high = (0, 1) if kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not low <= value.real <= high or value != int(value.real):
            raise ValueError(f"{name} {value!r} is not a value of dtype {dtype}")
        return np.array(int(value.real), dtype).tobytes()
    with np.errstate(over="ignore"):
        ready = ready_to_cast(value, dtype)
        return np.array(ready * 1.0 if isinstance(ready, int) else ready).astype(dtype).tobytes()


def _encode_value(name: str, dtype: np.dtype[Any], value: Any) -> bytes:
    if type(value) is int:
        return _item_bytes(name, dtype, value)
    number = plain(value)
    if not isinstance(number, int | float | complex):
        raise TypeError(f"{name} must be a number, not {value!r}")
    return _item_bytes(name, dtype, number, repr(number))  # the spelling tells 0.0 from -0.0


def _value(name: str, value: Operand, dtype: np.dtype[Any]) -> Array:
    if not isinstance(value, HostValues) or value.shape:
        raise TypeError(f"{name} must be a single number on the host")
    return operands.host_array(value, dtype, _encode_value)


def _raise_if_found(classes: int, found: int, value: int) -> None:
    if found:
        raise IndexError(f"index {value} is outside the {classes} classes [0, {classes})")


def _first_invalid(indices: Array, classes: int, values: list[Array]) -> Job:
    found = whole_array("found", (), INT64)
    value = whole_array("value", (), UINT64 if indices.dtype == UINT64 else INT64)
    search = problems.reduction(
        "FirstInvalid",
        problems.FLOAT32,
        {"X": indices, "RESULT": found, "EXTRA": value},
        range(len(indices.shape)),
        numbered=True,
        classes=problems.Classes(classes),
    )
    return Job([found, value], [search], values)


def _describe(
    indices: Operand,
    on_value: Operand,
    off_value: Operand,
    out: Operand,
    *,
    num_classes: Any,
    axis: Any,
    dtype: Any,
    invalid: Any,
) -> Job:
    indices = operands.array(indices, "bi")
    classes = integer("num_classes", num_classes, least=0)
    along = axis_number(axis, len(indices.shape) + 1)
    dtype = operands.check_kind("dtype", as_dtype(dtype), "bifc")
    rule = choice("invalid", invalid, {word: word for word in ("off", "wrap", "raise")})
    on, off = _value("on_value", on_value, dtype), _value("off_value", off_value, dtype)
    out = operands.result(out, (*indices.shape[:along], classes, *indices.shape[along:]), dtype)
    todo = [problems.one_hot(indices, out, on, off, along, rule == "wrap")] if out.size else []
    guard = None
    if rule == "raise" and indices.size:
        guard = _first_invalid(indices, classes, [on, off]), partial(_raise_if_found, classes)
    return Job([out], todo, [on, off], guard=guard)


_ONE_HOT = operation("one_hot", _describe)


def one_hot(
    indices: ArrayT,
    num_classes: int,
    *,
    axis: int = -1,
    dtype: DTypeLike = "float32",
    on_value: complex = 1,
    off_value: complex = 0,
    invalid: str = "off",
    out: ArrayT | None = None,
) -> ArrayT:
    """Adds an axis of `num_classes` items that are `on_value` at each index, else `off_value`.

    >>> one_hot([2, 255], 3, dtype="int8").tolist()
    [[0, 0, 1], [0, 0, 0]]

    An index that is no class gives a line of `off_value`. With `invalid="wrap"`, negative indices
    count from the end; `invalid="raise"` waits for the GPU and raises IndexError.
    """
    return CALLS[type(indices)](
        _ONE_HOT, (indices, on_value, off_value, out), (num_classes, axis, dtype, invalid)
    )
