"""Calls on host arrays: checked as any other, then run by the NumPy reference."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from . import reference
from .operation import Job, Operation
from .request import USER_ERRORS, Layout, Request, in_context

_NUMBERS = (int, float, complex, np.generic)
_VALUE_ROLES = ("on_value", "off_value", "label_smoothing", "grad_scale")
_ARRAY_ROLES = ("y", "labels")
_LABEL_ROLES = ("indices", "labels")


def as_operands(operation: Operation, operands: Sequence[Any]) -> list[Any]:
    """Turns all but the numbers that stand for themselves into NumPy arrays."""
    converted = list(operands)
    for position, (name, operand) in enumerate(zip(operation.operands, operands, strict=True)):
        if operand is None and position and name not in _ARRAY_ROLES:
            continue
        if name in operation.outputs and operand is not None:
            if not isinstance(operand, np.ndarray):
                raise TypeError(f"{name} must be an array, not {type(operand).__name__}")
            if not operand.flags.writeable:
                raise ValueError(f"{name} is read-only")
        elif type(operand) is np.ndarray:
            continue
        elif isinstance(operand, np.ma.MaskedArray):
            raise TypeError(f"{name} is a masked array, whose mask would be lost; pass its data")
        elif (
            not position
            or name in _ARRAY_ROLES
            or not (isinstance(operand, _NUMBERS) or name in _VALUE_ROLES)
        ):
            array = np.asarray(operand)
            if isinstance(operand, list | tuple) and not array.size and name in _LABEL_ROLES:
                array = array.astype("int64")  # NumPy takes an empty list for floats
            converted[position] = array
    return converted


def layout_of(name: str, operand: Any) -> Layout:
    if operand is None:
        return None
    if isinstance(operand, _NUMBERS):
        return ((),)
    if isinstance(operand, np.ndarray) and name not in _VALUE_ROLES:
        dtype = operand.dtype if operand.dtype.isnative else operand.dtype.newbyteorder("=")
        return operand.shape, operand.strides, dtype, 0, None
    return (np.shape(operand),)


@lru_cache(256)
def _job_for(operation: Operation, options: bytes, *layouts: Layout) -> Job:
    request = Request(operation, layouts, pickle.loads(options))
    return request.describe(request.operands())


def check_host_values(job: Job, operation: Operation, operands: Sequence[Any]) -> None:
    for array in job.host_operands:
        if array and array.encode:
            array.encode(operands[operation.operands.index(array.name)])


def check(operation: Operation, operands: Sequence[Any], options: Sequence[Any]) -> list[Any]:
    layouts: list[Layout] = []
    try:
        operands = as_operands(operation, operands)
        layouts = list(map(layout_of, operation.operands, operands))
        job = _job_for(operation, operation.pickled(tuple(options)), *layouts)
        check_host_values(job, operation, operands)
    except (pickle.PicklingError, AttributeError) as error:
        raise in_context(TypeError(error), operation, layouts) from None
    except USER_ERRORS as error:
        raise in_context(error, operation, layouts) from None
    return operands


def call(operation: Operation, operands: Sequence[Any], options: Sequence[Any]) -> Any:
    operands = check(operation, operands, options)
    given = operation.join(operands, options)
    return getattr(reference, operation.name)(
        **{n: v for n, v in given.items() if v is not None or n == "axis"}
    )
