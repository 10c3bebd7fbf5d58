"""Calls on host arrays: checked as any other, then run by the op's reference."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ..core.operation import Job, Kind, Operation
from ..core.request import USER_ERRORS, Layout, Request, in_context
from ..core.values import as_array, host_layout, plain, refuse_masked

_NUMBERS = (int, float, complex, np.generic)
_ARRAYS, _WRITTEN = (Kind.INPUT, Kind.LABELS), (Kind.OUTPUT, Kind.TARGET)


def _as_operand(name: str, kind: Kind, operand: Any) -> Any:
    """All but the numbers that stand for themselves become NumPy arrays."""
    if operand is None and kind not in (*_ARRAYS, Kind.TARGET):
        return None
    if kind in _WRITTEN:
        if not isinstance(operand, np.ndarray):
            raise TypeError(f"{name} must be an array, not {type(operand).__name__}")
        if not operand.flags.writeable:
            raise ValueError(f"{name} is read-only")
        refuse_masked(name, operand)
        return operand
    if type(operand) is np.ndarray:
        return operand
    if kind not in _ARRAYS and (isinstance(operand, _NUMBERS) or kind is Kind.NUMBER):
        return operand
    array = as_array(name, operand)
    if kind in (Kind.LABELS, Kind.INDICES) and isinstance(operand, list | tuple) and not array.size:
        return array.astype("int64")  # NumPy takes an empty list for floats
    return array


def _layout(name: str, kind: Kind, operand: Any) -> Layout:
    if operand is None:
        return None
    if not isinstance(operand, np.ndarray) or kind is Kind.NUMBER:
        return host_layout(name, operand)
    dtype = operand.dtype if operand.dtype.isnative else operand.dtype.newbyteorder("=")
    return operand.shape, operand.strides, dtype, 0, None


def unwrap(operation: Operation, operands: Sequence[Any]) -> tuple[list[Any], list[Layout]]:
    names, kinds = operation.operands.keys(), operation.operands.values()
    arrays = list(map(_as_operand, names, kinds, operands))
    return arrays, list(map(_layout, names, kinds, arrays))


@lru_cache(256)
def _job_for(operation: Operation, options: bytes, *layouts: Layout) -> Job:
    return Request(operation, layouts, pickle.loads(options)).job()


def check_host_values(job: Job, operation: Operation, operands: Sequence[Any]) -> None:
    for array in job.host_operands:
        if array and array.encode:
            array.encode(operands[list(operation.operands).index(array.name)])


def call(operation: Operation, operands: Sequence[Any], options: tuple[Any, ...]) -> Any:
    layouts: list[Layout] = []
    try:
        operands, layouts = unwrap(operation, operands)
        options = plain(options)
        job = _job_for(operation, pickle.dumps(options), *layouts)
        check_host_values(job, operation, operands)
    except USER_ERRORS as error:
        raise in_context(error, operation, layouts) from None
    return operation.reference(**operation.arguments(operands, options))
