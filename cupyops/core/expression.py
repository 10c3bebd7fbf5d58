"""Expressions: small typed graphs that tell an engine what to compute.

They are built by ops and printed as C++ by runtime/printing.py. Sizes and users' numbers are
never part of one: they arrive with each launch.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .dtypes import BOOL, FLOAT32, DType, kind

# The kinds of input that each ufunc's function takes. It has the ufunc's name, in
# cuda_src/common/functions.cuh or ufuncs.cuh.
UFUNCS: dict[np.ufunc, str] = {
    getattr(np, name): kinds
    for kinds, names in {
        "bifc": "add multiply absolute maximum minimum fmax fmin isnan equal not_equal less "
        "less_equal greater greater_equal",
        "ifc": "subtract negative positive conjugate square isfinite isinf",
        "if": "sign power floor_divide remainder",
        "f": "divide reciprocal sqrt cbrt hypot fmod copysign signbit floor ceil trunc rint "
        "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh "
        "arcsin arccos arctan arctan2 arcsinh arccosh arctanh",
        "bi": "bitwise_and bitwise_or bitwise_xor invert",
        "i": "left_shift right_shift",
        "b": "logical_and logical_or logical_xor logical_not",
    }.items()
    for name in names.split()
}
_CUDA_NAMES = {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}


class Each(enum.Enum):
    """How often an operand has a new value."""

    ITEM, LINE, CALL = range(3)


class Load(NamedTuple):
    """An operand's value."""

    name: str
    each: Each


class Number(NamedTuple):
    """A number that follows from the call's shapes and options."""

    name: str


class Constant(NamedTuple):
    value: float


class Function(NamedTuple):
    """One of functions.cuh."""

    name: str
    targeted: bool = False  # it needs to be told the result's type


class Reducer(NamedTuple):
    """A template in cuda_src/reduce/reducers/, which takes an input and then `parameters`."""

    source: str
    name: str
    state_bytes: int
    parameters: tuple[DType | np.ufunc, ...] = ()
    registers: int = 0  # beyond those of a running sum and a peak
    item_registers: float = 0  # for each word of the values that a thread holds
    numbered: bool = False  # it reads each item's index in its line
    # The operands and numbers that its source names, whether or not a call has them.
    loads: tuple[Load, ...] = ()
    numbers: tuple[str, ...] = ()


class Reduced(NamedTuple):
    """A method of the reducer that took the node's arguments: a value and perhaps a mask."""

    reducer: Reducer
    method: str


@dataclass(frozen=True)
class Expression:
    node: Load | Number | Constant | Function | Reduced
    dtype: DType
    arguments: tuple[Expression, ...] = ()

    def astype(self, dtype: Any) -> Expression:
        """NumPy's cast."""
        dtype = np.dtype(dtype)
        return self if dtype == self.dtype else Expression(Function("cast", True), dtype, (self,))

    def walk(self) -> Iterator[Expression]:
        """Every node, after its arguments."""
        for argument in self.arguments:
            yield from argument.walk()
        yield self

    def __add__(self, other: Term) -> Expression:
        return apply(np.add, self, other)

    def __sub__(self, other: Term) -> Expression:
        return apply(np.subtract, self, other)

    def __mul__(self, other: Term) -> Expression:
        return apply(np.multiply, self, other)

    def __truediv__(self, other: Term) -> Expression:
        return apply(np.divide, self, other)

    def __lt__(self, other: Term) -> Expression:
        return apply(np.less, self, other)

    def __and__(self, other: Expression) -> Expression:
        return apply(np.logical_and, self, other)

    def __invert__(self) -> Expression:
        return apply(np.logical_not, self)


Term = Expression | float


def computing_type(dtype: DType) -> DType:
    """16-bit floats are only stored: arithmetic on them is float32's."""
    return FLOAT32 if kind(dtype) == "f" and dtype.itemsize == 2 else dtype


def load(name: str, dtype: DType, each: Each = Each.ITEM) -> Expression:
    """The operand `name`, cast to `dtype`."""
    return Expression(Load(name, each), dtype)


def number(name: str, dtype: DType) -> Expression:
    """`dtype` has 64 bits."""
    return Expression(Number(name), dtype)


def constant(value: float, dtype: DType) -> Expression:
    return Expression(Constant(value), dtype)


def _typed(term: Term, dtype: DType) -> Expression:
    return term.astype(dtype) if isinstance(term, Expression) else constant(term, dtype)


def apply(ufunc: np.ufunc, *terms: Term) -> Expression:
    """A ufunc with NumPy's promotion, in which Python's numbers are weak."""
    given = [computing_type(t.dtype) if isinstance(t, Expression) else type(t) for t in terms]
    *inputs, result = ufunc.resolve_dtypes((*given, None))
    kinds = UFUNCS.get(ufunc, "")
    if kinds == "b":
        inputs = [BOOL] * len(inputs)
    if len(set(inputs)) > 1 or kind(inputs[0]) not in kinds:
        raise TypeError(f"no kernel has {ufunc.__name__} of {', '.join(map(str, inputs))}")
    function = Function(_CUDA_NAMES.get(ufunc.__name__, ufunc.__name__))
    return Expression(function, result, tuple(map(_typed, terms, inputs)))


def clip(value: Expression, low: Expression, high: Expression) -> Expression:
    """All three have one type."""
    return Expression(Function("clip"), value.dtype, (value, low, high))


def where(condition: Expression, chosen: Expression, other: Term) -> Expression:
    arguments = condition.astype(BOOL), chosen, _typed(other, chosen.dtype)
    return Expression(Function("where"), chosen.dtype, arguments)


def parts(value: Expression) -> tuple[Expression, ...]:
    """The real and imaginary parts of a complex value; a real value alone."""
    if kind(value.dtype) != "c":
        return (value,)
    part = np.finfo(value.dtype).dtype
    return tuple(Expression(Function(name), part, (value,)) for name in ("real", "imaginary"))


def from_parts(real: Expression, imaginary: Expression | None = None) -> Expression:
    if imaginary is None:
        return real
    dtype = np.result_type(real.dtype, np.complex64)
    return Expression(Function("complex"), dtype, (real, imaginary))


def multiply_add(value: Expression, scale: Term, offset: Term) -> Expression:
    """Rounded once, in the type of `value`."""
    arguments = tuple(_typed(term, value.dtype) for term in (value, scale, offset))
    return Expression(Function("multiply_add"), value.dtype, arguments)


def saturate(value: Expression, dtype: DType) -> Expression:
    """A cast that, to an integer, rounds half to even and clamps, with NaN as 0."""
    return Expression(Function("saturate", True), dtype, (value,))


def truncate(value: Expression, dtype: DType) -> Expression:
    """CuPy's cast, which differs from NumPy's for a float that an integer cannot hold."""
    if kind(value.dtype) != "f" or kind(dtype) != "i":
        return value.astype(dtype)
    wide = value.astype(computing_type(value.dtype))
    return Expression(Function("truncate", True), dtype, (wide,))


def reduced(
    reducer: Reducer, method: str, dtype: DType, value: Expression, mask: Expression | None = None
) -> Expression:
    """What a reducer makes of a line's values, without those where `mask` is false.

    The method `emit` gives a result for each item, and any other one for the line.
    """
    return Expression(Reduced(reducer, method), dtype, (value,) if mask is None else (value, mask))
