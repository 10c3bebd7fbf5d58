"""Reads options as people give them. Errors get the function's name and input added later."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
#: A CuPy, NumPy, PyTorch, JAX or Dask array. The result is of the same kind.
ArrayT = TypeVar("ArrayT")
Integers = Iterable[int]
AxisLike = int | Integers | str | None

BATCH, CHANNEL, SPATIAL = "b", "f", "zyx"
_LETTERS = dict(zip("bfzyxncdhw", "bfzyxbfzyx", strict=True))


def plain(value: Any) -> Any:
    """An array of any library as Python numbers, which waits if it is on a GPU."""
    return value.tolist() if hasattr(value, "tolist") else value


def integer(name: str, value: Any, least: int | None = None) -> int:
    number = plain(value)
    if isinstance(number, bool) or not hasattr(number, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    number = operator.index(number)
    if least is not None and number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    return number


def flag(name: str, value: Any) -> bool:
    if plain(value) not in (False, True):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: Any, choices: Mapping[str, T]) -> T:
    if isinstance(value, str):
        for word, meaning in choices.items():
            if value.lower() == word.lower():
                return meaning
    error = ValueError if isinstance(value, str) else TypeError
    raise error(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def as_dtype(value: Any) -> np.dtype[Any]:
    if type(value).__module__ == "torch":
        value = str(value).removeprefix("torch.")
    if isinstance(value, str) and value.lower() == "bfloat16":
        try:
            import ml_dtypes  # NumPy knows the name only once this is imported
        except ImportError:
            raise TypeError("bfloat16 needs the package ml_dtypes; install it") from None

        return np.dtype(ml_dtypes.bfloat16)
    if value is None:
        raise TypeError("dtype must name a type, not None")
    dtype: np.dtype[Any] = np.dtype(value)
    if not dtype.isnative:
        raise TypeError(f"dtype {dtype} must have this machine's byte order")
    return dtype


def axis_number(axis: Any, rank: int) -> int:
    number = integer("axis", axis)
    if not -rank <= number < rank:
        raise np.exceptions.AxisError(f"axis {number} is out of bounds for {rank} axes")
    return number % rank


def letters(name: str, value: Any) -> str:
    """Axis letters of either alphabet, as clDNN's."""
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string of axis letters such as 'NCHW', not {value!r}")
    if not value or any(letter not in _LETTERS for letter in value.lower()):
        raise ValueError(f"{name} {value!r} must be made of the letters bfzyx or NCDHW")
    result = "".join([_LETTERS[letter] for letter in value.lower()])
    if len(set(result)) < len(result):
        raise ValueError(f"{name} {value!r} names an axis twice")
    return result


def format_letters(name: str, value: Any, rank: int) -> str:
    result = letters(name, value)
    if len(result) != rank:
        raise ValueError(f"{name} {value!r} must have one letter for each of the {rank} axes")
    return result


def axis_numbers(axis: Any, format: Any, rank: int) -> list[int]:
    """The axes that `axis` names, in ascending order; all of them for None."""
    order = None if format is None else format_letters("format", format, rank)
    if axis is None:
        return list(range(rank))
    if isinstance(axis, str):
        if order is None:
            raise ValueError(
                f"axis {axis!r} is given by letter, so format is needed, such as 'bfyx'"
            )
        named = letters("axis", axis)
        if not set(named) <= set(order):
            raise ValueError(f"axis {axis!r} names an axis that format {format!r} lacks")
        return sorted(map(order.index, named))
    axis = plain(axis)
    each = axis if isinstance(axis, tuple | list | range) else [axis]
    numbers = sorted([axis_number(one, rank) for one in each])
    if len(set(numbers)) < len(numbers):
        raise ValueError(f"axis {axis!r} names an axis twice")
    return numbers
