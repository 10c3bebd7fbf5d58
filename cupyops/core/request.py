"""One call, reduced to what decides its plan: the operands' layouts and the options."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .dtypes import name_of, refuse_sub_byte
from .layout import SECTOR, Array, whole_array
from .limits import MAX_ITEMS, MAX_RANK
from .operation import HostValues, Job, Operation

# None for an operand left out; (shape, dtype) for host values; else (shape, strides, dtype, address
# modulo a sector, device). They are plain tuples, as every call makes them anew.
Layout = tuple[Any, ...] | None
USER_ERRORS = (TypeError, ValueError, IndexError, OverflowError)


def is_array(layout: Layout) -> bool:
    return layout is not None and len(layout) > 2


def essence(layout: Layout) -> Layout:
    """What a Plan fixes: not the address, unused strides or the type of host values."""
    if layout is None or len(layout) == 2:
        return layout and layout[:1]
    shape, strides, dtype = layout[:3]
    pairs = zip(shape, strides, strict=True)
    return shape, tuple([stride if n > 1 and 0 not in shape else 0 for n, stride in pairs]), dtype


def in_context(error: Exception, operation: Operation, layouts: Sequence[Layout] = ()) -> Exception:
    """The same error, naming the function and its input."""
    message = f"{operation.name}: {error}"
    if layouts and layouts[0] and is_array(layouts[0]):
        shape, _, dtype = layouts[0][:3]
        message += f" ({operation.first} has shape {shape} and dtype {dtype})"
    kinds = (np.exceptions.AxisError, *USER_ERRORS)
    return next(kind for kind in kinds if isinstance(error, kind))(message)


class Request(NamedTuple):
    operation: Operation
    layouts: Sequence[Layout]
    options: Sequence[Any]

    def resolved(self) -> tuple[Request, int]:
        """The request that `describe` takes, and how far its input lies from this one's."""
        operation, layouts, options = self
        if operation.planned is not None:
            self._check_planned(operation.planned)
        first = layouts[0]
        if operation.select is None or first is None or len(first) == 2:
            return self, 0
        shape, strides, dtype, residue, device = first
        shape, strides, offset = operation.select(shape, strides, *options)
        view = shape, strides, dtype, (residue + offset) % SECTOR, device
        return Request(operation, (view, *layouts[1:]), ()), offset

    def operands(self) -> dict[str, Any]:
        operands: dict[str, Any] = {}
        for name, layout in zip(self.operation.operands, self.layouts, strict=True):
            if layout is None or len(layout) == 2:
                operands[name] = layout and HostValues(name, *layout)
            else:
                shape, strides, dtype, residue, _ = layout
                refuse_sub_byte(name_of(dtype))
                operands[name] = check_size(whole_array(name, shape, dtype, strides, residue))
        return operands

    def describe(self, operands: dict[str, Any]) -> Job:
        operation = self.operation
        options = (
            {} if operation.select else dict(zip(operation.options, self.options, strict=True))
        )
        return operation.describe(*operation.grouped([*operands.values()]), **options)

    def job(self) -> Job:
        """Checks the call."""
        request, _ = self.resolved()
        return request.describe(request.operands())

    def _check_planned(self, planned: Sequence[Layout]) -> None:
        names = self.operation.operands
        for name, layout, wanted in zip(names, self.layouts, planned, strict=True):
            left_out = layout is None and name in self.operation.outputs
            # Beside a NumPy input, host values have become an array that is on no device.
            as_values = layout is not None and layout[-1] is None and layout[:1] == wanted
            if essence(layout) != wanted and not left_out and not as_values:
                raise ValueError(
                    f"the plan needs {name} to be {_words(wanted)}, not {_words(essence(layout))}"
                )


def _words(layout: Layout) -> str:
    if layout is None:
        return "left out"
    if len(layout) == 1:
        return f"host values of shape {layout[0]}"
    return "an array of shape {}, strides {} and dtype {}".format(*layout)


def check_size(array: Array) -> Array:
    shape = array.shape
    if len(shape) > MAX_RANK:
        raise ValueError(f"{array.name} has {len(shape)} axes; the limit is {MAX_RANK}")
    if (prod(shape) or max(shape)) > MAX_ITEMS:
        raise ValueError(f"{array.name} of shape {shape} is too large; the limit is 2**40 items")
    return array
