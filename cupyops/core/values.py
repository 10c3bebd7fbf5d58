"""Options and host values, as people give them and as the caches need them."""

from __future__ import annotations

import marshal
import operator
import pickle
import sys
from functools import lru_cache
from typing import Any

import numpy as np

from .dtypes import FLOAT64, INT32, INT64, INT128, as_dtype, names_a_dtype
from .limits import MAX_HOST_VALUES
from .request import Layout

# The layouts of Python's numbers.
FLOAT, SMALL_INTEGER, LARGE_INTEGER = ((), FLOAT64), ((), INT32), ((), INT128)
SMALL = 2**31
MARSHAL_VERSION = 2  # later ones depend on reference counts

_BUILT_IN = {type(None), bool, int, float, complex, str, range}


def refuse_masked(name: str, value: Any) -> None:
    if isinstance(value, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        raise TypeError(f"{name} is a masked array, whose mask would be lost; pass its data")


def as_array(name: str, value: Any) -> np.ndarray[Any, Any]:
    """NumPy's reading of host values, unless it would lose a mask or round integers."""
    refuse_masked(name, value)
    listed = isinstance(value, list | tuple)
    for item in value[:MAX_HOST_VALUES] if listed else ():
        refuse_masked(f"an item of {name}", item)
    array = np.asarray(value)
    if listed and array.dtype == FLOAT64 and array.size and array.max() >= 2**63:
        items = np.asarray(value, object).flat
        if all(isinstance(item, int | np.integer) for item in items):
            raise ValueError(f"{name} has integers that no one dtype holds; pass them as floats")
    return array


def host_layout(name: str, value: Any) -> Layout:
    """Integers that fit in 32 bits are told from others, as exact arithmetic on them is quicker."""
    if type(value) is int:
        return SMALL_INTEGER if -SMALL <= value < SMALL else LARGE_INTEGER
    if isinstance(value, list | tuple | range) and len(value) > MAX_HOST_VALUES:
        return (len(value),), FLOAT64  # too many in any case, so they are not read
    array = as_array(name, value)
    few = 0 < array.size <= MAX_HOST_VALUES
    small = few and array.dtype == INT64 and array.min() >= -SMALL and array.max() < SMALL
    return array.shape, INT32 if small else array.dtype


def plain(value: Any) -> Any:
    """An option made of Python's own values and NumPy's dtypes, which holds on to no array.

    This waits for an array that is on a GPU.
    """
    kind = type(value)
    if kind in _BUILT_IN:
        return value
    if kind is tuple and _BUILT_IN.issuperset(map(type, value)):
        return value
    if isinstance(value, (list, tuple)):
        items = [item if type(item) in _BUILT_IN else plain(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    if names_a_dtype(value):
        return as_dtype(value)
    if hasattr(value, "tolist"):
        refuse_masked("an option", value)
        return plain(value.tolist())
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, str):
        return str.__str__(value)
    if hasattr(value, "__index__"):
        return int(operator.index(value))
    raise TypeError(
        f"options must be numbers, strings, dtypes, or sequences of those, not {value!r}"
    )


@lru_cache(256, typed=True)
def _pickled(*options: Any) -> bytes | None:
    """Remembered, as pickling a dtype takes as long as a launch."""
    if not all(type(each) in _BUILT_IN or names_a_dtype(each) for each in options):
        raise TypeError  # and so not remembered: it may change, or must not be kept alive
    return pickle.dumps(plain(options))


def options_key(options: tuple[Any, ...]) -> bytes | None:
    """Bytes that tell 1 from 1.0 and True. Only the key of plain options may be stored.

    Other options give None, or a key that no plain ones have: to marshal, an array is bytes.
    """
    try:
        return marshal.dumps(options, MARSHAL_VERSION)
    except ValueError:
        try:
            return _pickled(*options)
        except TypeError:
            return None
