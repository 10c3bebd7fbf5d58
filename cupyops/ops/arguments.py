"""Reads options that have been made plain. Errors get the function's name added later."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

#: A CuPy, NumPy, PyTorch, JAX or Dask array. The result is of the same kind.
ArrayT = TypeVar("ArrayT")
Integers = Iterable[int]
Axes = int | Integers | None
AxisLike = Axes | str

BATCH, CHANNEL, SPATIAL = "b", "f", "zyx"
_LETTERS = dict(zip("bfzyxncdhw", "bfzyxbfzyx", strict=True))


def integer(name: str, value: Any, least: int | None = None) -> int:
    if type(value) is not int:
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if least is not None and value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return value


def flag(name: str, value: Any) -> bool:
    if value not in (False, True):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice[T](name: str, value: Any, choices: Mapping[str, T]) -> T:
    if isinstance(value, str):
        for word, meaning in choices.items():
            if value.lower() == word.lower():
                return meaning
    error = ValueError if isinstance(value, str) else TypeError
    raise error(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def listed(value: Any) -> Sequence[Any]:
    """An option that takes one value or several."""
    return value if isinstance(value, tuple | list | range) else [value]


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
    if type(axis) is int:
        return [axis_number(axis, rank)]
    each = listed(axis)
    numbers = sorted([axis_number(one, rank) for one in each])
    if len(set(numbers)) < len(numbers):
        raise ValueError(f"axis {axis!r} names an axis twice")
    return numbers
