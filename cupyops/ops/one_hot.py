"""one_hot."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from .. import reference
from ..calls.call import CALLS
from ..core import problems
from ..core.dtypes import BOOL, DType, as_dtype, check_kind, kind
from ..core.layout import Array
from ..core.operation import Accuracy, HostValues, Job, declare
from ..reference.conventions import ready_to_cast
from . import operands
from .arguments import ArrayT, axis_number, choice, integer
from .operands import Labels, Number, Operand, Output
from .ranges import range_check

if TYPE_CHECKING:
    from ..arrays.dask_arrays import ChunkedCall


@lru_cache(256, typed=True)
def _item_bytes(name: str, dtype: DType, value: complex, spelling: str = "") -> bytes:
    if isinstance(value, complex) and kind(dtype) != "c":
        raise TypeError(f"{name} {value!r} is complex, but dtype is {dtype}")
    if kind(dtype) in "bi":
        low, high = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not low <= value.real <= high or value != int(value.real):
            raise ValueError(f"{name} {value!r} is not a value of dtype {dtype}")
        return np.array(int(value.real), dtype).tobytes()
    with np.errstate(over="ignore"):
        ready = ready_to_cast(value, dtype)
        return np.array(ready * 1.0 if isinstance(ready, int) else ready).astype(dtype).tobytes()


def _encode_value(name: str, dtype: DType, value: Any) -> bytes:
    if type(value) is int:
        return _item_bytes(name, dtype, value)
    item = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(item, int | float | complex):
        raise TypeError(f"{name} must be a number, not {value!r}")
    return _item_bytes(name, dtype, item, repr(item))  # the spelling tells 0.0 from -0.0


def _value(name: str, value: Operand, dtype: DType) -> Array:
    if not isinstance(value, HostValues) or value.shape:
        raise TypeError(f"{name} must be a single number on the host")
    return operands.host_array(value, dtype, _encode_value)


def _describe(
    indices: Labels,
    on_value: Number,
    off_value: Number,
    out: Output,
    *,
    num_classes: Any,
    axis: Any,
    dtype: Any,
    invalid: Any,
) -> Job:
    indices = operands.array(indices, "bi")
    classes = integer("num_classes", num_classes, least=0)
    along = axis_number(axis, len(indices.shape) + 1)
    dtype = check_kind("dtype", as_dtype(dtype), "bifc")
    rule = choice("invalid", invalid, {word: word for word in ("off", "wrap", "raise")})
    on, off = _value("on_value", on_value, dtype), _value("off_value", off_value, dtype)
    out = operands.result(out, (*indices.shape[:along], classes, *indices.shape[along:]), dtype)
    todo = [problems.one_hot(indices, out, on, off, along, rule == "wrap")] if out.size else []
    guard = None
    if rule == "raise" and indices.size:
        guard = range_check(indices, range(classes), f"the {classes} classes [0, {classes})")
        guard = guard._replace(host_operands=[on, off])
    return Job([out], todo, [on, off], guard=guard)


def _on_chunks(call: ChunkedCall) -> Any:
    x = call.x
    axis = call.options["axis"] % (x.ndim + 1)
    chunks = (*x.chunks[:axis], (call.options["num_classes"],), *x.chunks[axis:])
    return call.chunkwise(chunks, (*range(axis), -1, *range(axis, x.ndim)))


@declare(
    _describe,
    reference=reference.one_hot,
    accuracy=Accuracy.EXACT,
    example=lambda samples: ((samples.labels, 1001), {}),
    on_chunks=_on_chunks,
)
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
        one_hot, (indices, on_value, off_value, out), (num_classes, axis, dtype, invalid)
    )
