"""What NumPy's reductions are defined in: a line's items, and accurate ways to combine them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..core.dtypes import COMPLEX128, FLOAT32, FLOAT64, INT32, INT64, UINT64, DType, kind
from ..core.expression import (
    Each,
    Expression,
    apply,
    computing_type,
    from_parts,
    load,
    number,
    parts,
    saturate,
)
from .reducers import accumulate, moments


def _is_narrow_integer(dtype: DType) -> bool:
    return kind(dtype) in "bi" and dtype.itemsize <= 2


def _in_registers(value: Expression) -> Expression:
    return value.astype(INT32 if _is_narrow_integer(value.dtype) else computing_type(value.dtype))


def widest(dtype: DType) -> DType:
    return COMPLEX128 if kind(dtype) == "c" else FLOAT64


@dataclass(frozen=True)
class Line:
    stored: Expression  # an item, in the dtype that it counts as
    mask: Expression | None
    result: DType
    long: bool  # it has 2**31 items or more, so 64 bits may not hold sums of integers
    given: tuple[str, ...]  # the optional operands that the call has

    @property
    def item(self) -> Expression:
        return _in_registers(self.stored)

    @property
    def may_hold_nan(self) -> bool:
        return kind(self.stored.dtype) in "fc"

    def without_nan(self) -> Line:
        if not self.may_hold_nan:
            return self
        numbers = ~apply(np.isnan, self.item)
        return replace(self, mask=numbers if self.mask is None else self.mask & numbers)

    def as_result(self) -> Line:
        """With the items cast to the result's dtype, where that does more than round them."""
        own, wanted = kind(self.stored.dtype), kind(self.result)
        if wanted in "bi" and not np.can_cast(self.stored.dtype, self.result):
            return replace(self, stored=self.stored.astype(self.result))
        return replace(self, stored=parts(self.stored)[0]) if (own, wanted) == ("c", "f") else self

    def reduce(self, ufunc: np.ufunc, value: Expression, dtype: DType | None = None) -> Expression:
        return accumulate(ufunc, value, value.dtype if dtype is None else dtype, self.mask)

    def with_initial(self, ufunc: np.ufunc, value: Expression) -> Expression:
        if "INITIAL" not in self.given:
            return value
        dtype = COMPLEX128 if kind(self.result) == "c" else value.dtype
        if kind(self.result) == "f" and kind(dtype) != "f":
            dtype = FLOAT64
        return apply(ufunc, value.astype(dtype), load("INITIAL", dtype, Each.CALL))

    def count(self, flag: Expression | None = None) -> Expression:
        """How many items count, or of those how many have the flag."""
        if flag is None and self.mask is None:
            return number("LENGTH", INT64)
        flag = self.mask if flag is None else flag if self.mask is None else flag & self.mask
        assert flag is not None
        return accumulate(np.add, flag.astype(INT32), INT64 if self.long else INT32)

    @property
    def float_type(self) -> DType:
        """For sums of floats. Only float16's range leaves room in float32 for sums and squares."""
        halves = self.stored.dtype == np.float16 and self.result.itemsize <= 2
        return FLOAT32 if halves else widest(self.stored.dtype)

    def sum(self, wraps: bool = False) -> Expression:
        """Of integers, exact if 64 bits hold it or if it `wraps` anyway."""
        dtype = self.stored.dtype
        if _is_narrow_integer(dtype):
            return accumulate(np.add, self.item, INT64, self.mask, partial=INT32)
        exact = kind(dtype) == "i" and (wraps or (dtype.itemsize == 4 and not self.long))
        return self.reduce(np.add, self.item, INT64 if exact else self.float_type)

    def mean(self) -> Expression:
        total = self.sum()
        total = total.astype(FLOAT64) if kind(total.dtype) == "i" else total
        return from_parts(*[part / self.count().astype(part.dtype) for part in parts(total)])

    def spread(self) -> tuple[Expression, Expression]:
        """The count, and the sum of the squared distances from the mean, or from MEAN if given."""
        if "MEAN" in self.given:
            dtype = widest(
                np.result_type(self.item.dtype, *[COMPLEX128] * ("COMPLEX" in self.given))
            )
            distance = self.item.astype(dtype) - load("MEAN", dtype, Each.LINE)
            return self.count().astype(FLOAT64), self.reduce(np.add, squared_magnitude(distance))
        if _is_narrow_integer(self.stored.dtype) and not self.long:
            return self._whole_spread()
        dtype = FLOAT64 if self.float_type == COMPLEX128 else self.float_type
        (count, squares), *others = (moments(part, dtype, self.mask) for part in parts(self.item))
        return count, squares + others[0][1] if others else squares

    def _whole_spread(self) -> tuple[Expression, Expression]:
        """Sums of integers are exact, and so is moving them to the integer nearest the mean."""
        item, count, total = self.item, self.count().astype(INT64), self.sum()
        if self.stored.dtype.itemsize == 1:
            squares = accumulate(np.add, item * item, INT64, self.mask, partial=INT32)
        else:
            squares = self.reduce(np.add, (item * item).astype("uint32"), UINT64).astype(INT64)
        centre = saturate(total / count, INT64)
        rest = total - count * centre
        about_centre = (squares - centre * (total + rest)).astype(FLOAT64)
        return count.astype(FLOAT64), about_centre - rest * (rest / apply(np.maximum, count, 1))


def squared_magnitude(value: Expression) -> Expression:
    real, *imaginary = parts(value)
    return real * real + imaginary[0] * imaginary[0] if imaginary else real * real
