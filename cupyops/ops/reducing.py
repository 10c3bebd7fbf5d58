"""Turns the definition of one of NumPy's reductions into an op."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..core import problems
from ..core.dtypes import BOOL, FLOAT32, DType, as_dtype, check_kind, kind
from ..core.expression import Expression, load
from ..core.formula import Formula, Total
from ..core.layout import Array, whole_array
from ..core.operation import Accuracy, HostValues, Job, declare
from ..reference import numpy_reductions
from ..reference.conventions import ready_to_cast
from . import operands, reduction_chunks
from .arguments import axis_numbers, flag
from .lines import Line, widest
from .operands import Input, Operand, Output, Single
from .reducers import accumulate

if TYPE_CHECKING:
    from ..arrays.dask_arrays import ChunkedCall


class Definition(NamedTuple):
    numpy: Callable[..., Any]  # it gives the result's dtype
    define: Callable[[Line], Expression]
    needs_items: bool = False  # it has no identity
    one_axis: bool = False
    keeps_fortran_order: bool = True  # as CuPy's does when CUB runs it
    # For floats: whether a line has no result, and the message of the ValueError if one has none.
    refuses: tuple[Callable[[Line], Expression], str] | None = None


#: Of each public function that `reduction` has declared.
DEFINITIONS: dict[Callable[..., Any], Definition] = {}


@cache
def _formula(
    definition: Definition, source: DType, result: DType, long: bool, *given: str
) -> Formula:
    mask = load("WHERE", BOOL) if "WHERE" in given else None
    line = Line(load("X", source), mask, result, long, given)
    total = None
    if definition.refuses and line.may_hold_nan:
        count = Formula({"REFUSED": accumulate(np.add, load("X", FLOAT32), FLOAT32)})
        total = Total(definition.refuses[0](line).astype(FLOAT32), count)
    return Formula({"RESULT": definition.define(line).astype(result)}, total)


def _raise_if(message: str, refused: float) -> None:
    if refused:
        raise ValueError(message)


def _encode_item(name: str, dtype: DType, value: Any) -> bytes:
    with np.errstate(over="ignore"):
        return np.array(ready_to_cast(value, dtype), dtype).tobytes()


def _item(operand: Operand, dtype: DType) -> Array | None:
    """An operand of any kind of number, which on the host is a single value."""
    if not isinstance(operand, HostValues) or prod(operand.shape) != 1:
        return operand and operands.array(operand, "bifc")
    return operands.host_array(operand, dtype, _encode_item)


def reduced_axes(axis: Any, rank: int, one_axis: bool = False) -> list[int]:
    if isinstance(axis, str) or (one_axis and isinstance(axis, tuple | list | range)):
        raise TypeError(f"axis must be an integer{'' if one_axis else ' or a tuple'}, not {axis!r}")
    if not rank and type(axis) is int and axis in (0, -1):  # as NumPy's ufuncs allow
        return []
    return axis_numbers(axis, None, rank)


def _is_cub_case(x: Array, along: list[int]) -> bool:
    """The first axes of an array in Fortran order."""
    leading = along == list(range(len(along))) and x.strides[0] < x.strides[-1]
    return leading and x.is_dense(range(len(x.shape))) and not x.is_dense()


def reduction_job(
    definition: Definition,
    x: Array,
    along: list[int],
    dtype: Any,
    keepdims: Any,
    out: Operand = None,
    where: Operand = None,
    initial: Operand = None,
    mean: Operand = None,
    **numbers: float,
) -> Job:
    wanted = None if dtype is None else check_kind("dtype", as_dtype(dtype), "bifc")
    dtype = numpy_reductions.result_type(definition.numpy, x.dtype, wanted)
    if out is not None and wanted is None:
        dtype = numpy_reductions.type_before(out.dtype, dtype)
    kept_shape, length = list(x.shape), 1
    for axis in along:
        length *= kept_shape[axis]
        kept_shape[axis] = 1
    if definition.needs_items and initial is None and (where is not None or not length):
        cause = "a where mask" if length else "zero-size array"
        raise ValueError(f"{cause} to a reduction that has no identity, and no initial value")

    arrays = {"X": x}
    if where or initial or mean:
        if initial and prod(initial.shape) != 1:
            raise ValueError(f"initial must be a scalar, not of shape {initial.shape}")
        first = _item(initial, dtype)
        optional = {
            "WHERE": operands.values(where, BOOL, most=1, kinds="b"),
            "INITIAL": first and first.view((), ()),
            "MEAN": _item(mean, widest(mean.dtype)) if mean else None,
        }
        arrays |= {name: array for name, array in optional.items() if array}
        for array in arrays.values():
            array.broadcast(x.shape)
    hosts = list(arrays.values())[1:]
    given = [*arrays, *["COMPLEX"] * (mean is not None and kind(mean.dtype) == "c")]
    formula = _formula(definition, x.dtype, dtype, length >= 2**31, *given)

    shape = kept_shape
    if not flag("keepdims", keepdims):
        shape = [extent for axis, extent in enumerate(x.shape) if axis not in along]
    fortran = definition.keeps_fortran_order and len(shape) > 1 and _is_cub_case(x, along)
    order = range(len(shape)) if fortran else None
    result = operands.result(out, tuple(shape), dtype, order, casts=True)
    if not result.high:
        return Job([result], [], hosts)
    numbers["LENGTH"] = length
    written = {"RESULT": result if keepdims else result.expand(along)}
    if not (formula.total and definition.refuses):
        return Job([result], [problems.reduction(formula, arrays | written, along, numbers)], hosts)

    refused = arrays["REFUSED"] = whole_array("refused", (), FLOAT32)
    todo = [problems.reduction(formula, arrays | written, along, numbers)]
    verdict: dict[str, Any] = {
        "verdict": [refused],
        "judge": partial(_raise_if, definition.refuses[1]),
    }
    if out is None:
        return Job([result], todo, hosts, **verdict)
    # Nothing may be written before the verdict, which then takes a read of its own.
    guard = Job([], [problems.reduction(formula, arrays, along, numbers)], hosts, **verdict)
    return Job([result], todo, hosts, guard=guard)


def describe(
    definition: Definition,
    a: Input,
    where: Single,
    initial: Single,
    out: Output,
    *,
    axis: Any,
    dtype: Any,
    keepdims: Any,
) -> Job:
    a = operands.array(a, "bifc")
    along = reduced_axes(axis, len(a.shape), definition.one_axis)
    return reduction_job(definition, a, along, dtype, keepdims, out, where, initial)


def _on_chunks(across: reduction_chunks.AcrossChunks | None, call: ChunkedCall) -> Any:
    axes = tuple(reduced_axes(call.options["axis"], call.x.ndim))
    return reduction_chunks.reduce(across, call, axes)


def reduction[F: Callable[..., Any]](
    numpy: Callable[..., Any],
    define: Callable[[Line], Expression],
    accuracy: Accuracy,
    describe: Callable[..., Job] = describe,
    on_host: Callable[..., Any] = numpy_reductions.reduce,
    across_chunks: reduction_chunks.AcrossChunks | None = None,
    **facts: Any,
) -> Callable[[F], F]:
    """Declares a function with NumPy's signature. `facts` are the rest of its Definition.

    Without `across_chunks`, lines that Dask's chunks split go to Dask's function of the name.
    """

    def register(function: F) -> F:
        definition = DEFINITIONS[function] = Definition(numpy, define, **facts)
        return declare(
            partial(describe, definition),
            reference=partial(on_host, numpy),
            accuracy=accuracy,
            example=lambda samples: ((1 + samples.rows / 400,), {"axis": 0}),
            on_chunks=partial(_on_chunks, across_chunks),
        )(function)

    return register
