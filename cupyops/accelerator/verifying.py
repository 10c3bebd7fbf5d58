"""Runs both sides of a call, and raises if ours is wrong."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cupy
import numpy as np

from ..core.dtypes import kind
from ..testing import assert_matches
from ..testing.tolerances import has_same_value, require
from .settings import ASIDE


class Ours(NamedTuple):
    """Our side of a call."""

    run: Callable[[], Any]
    array: Any  # one of its operands
    # Before the call, this takes what it reads to the host. It returns a function that, given our
    # result and where that equals CuPy's, raises AssertionError unless ours is right all the same.
    umpire: Callable[[], Callable[[Any, Any], None]]
    out: Any = None


def to_host(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(to_host, value))
    return value.get() if isinstance(value, cupy.ndarray) else value


def call_of(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Ours:
    """A call of a public function, which is right if it has the documented accuracy."""

    def umpire() -> Callable[[Any, Any], None]:
        given, named = to_host(args), {name: to_host(value) for name, value in kwargs.items()}
        return lambda result, same: assert_matches(op, result, *given, **named)

    array = args[0][0] if isinstance(args[0], list | tuple) else args[0]
    return Ours(partial(op, *args, **kwargs), array, umpire, kwargs.get("out"))


def _form(array: Any) -> tuple[Any, ...]:
    return type(array), array.dtype, array.shape, array.strides


def run(name: str, ours: Ours, theirs: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    stream = cupy.cuda.get_current_stream()
    if stream.is_capturing():
        return ours.run()  # nothing can be read back
    with ASIDE, warnings.catch_warnings(action="ignore"):
        judge, before = ours.umpire(), ours.out is not None and ours.out.copy()
        try:
            expected = theirs(*args, **kwargs)
        except Exception as error:
            expected = error
        else:
            expected = ours.out if expected is None else expected
            values = expected.get()
        if ours.out is not None:
            ours.out[...] = before
    returned = ours.run()
    result = ours.out if returned is None else returned
    if isinstance(expected, Exception):
        raise AssertionError(f"cupyops: {name} was served, but CuPy refuses it") from expected
    if _form(result) != _form(expected):
        raise AssertionError(f"cupyops: {name} gave {_form(result)}, but CuPy {_form(expected)}")
    with ASIDE, np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        found = result.get()
        same = has_same_value(found, values)
        try:
            if not same.all():
                judge(found, same)
        except AssertionError as error:
            raise AssertionError(
                f"cupyops: {name} disagrees with CuPy, and is wrong: {error}"
            ) from None
    return returned


def require_close(expected: Any, result: Any, same: Any) -> None:
    """Each item must be CuPy's, or else NumPy's, but for the last bits of a float."""
    expected = np.broadcast_to(expected, result.shape).astype(result.dtype)
    close = result == expected
    if kind(result.dtype) in "fc":
        info = np.finfo(np.float32 if result.dtype.kind == "V" else result.dtype)
        relative = 8 * float(info.eps) if result.dtype.kind != "V" else 2**-7
        wide = [each.astype(np.complex128) for each in (result, expected)]
        close = np.isclose(wide[0], wide[1], relative, float(info.tiny), equal_nan=True)
    require(same | close, "NumPy", result, expected)
