"""Runs a function's body on stand-ins, and hands back real arrays."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import Any

import cupy

from ..arrays.cupy_arrays import view_of
from ..arrays.kinds import adapter, is_on_gpu, library_of
from ..calls.routing import CHECKED
from . import functions  # noqa: F401 - it fills the tables of stand_in.py
from .explanation import Explanation
from .stand_in import StandIn, as_usual, stand_in_for
from .state import TRACE
from .tracing import evaluate_all, ndarray

CURE = "Inside a fused function, arrays are stand-ins. cupy.asarray(x) gives a real one."


def _replace_arrays(value: Any, change: Callable[[Any], Any], depth: int = 4) -> Any:
    """Changes the arrays in nested tuples, and in place those in lists, dicts and attributes."""
    if isinstance(value, ndarray):
        return change(value)
    if not depth:
        return value
    if isinstance(value, tuple):
        items = [_replace_arrays(item, change, depth - 1) for item in value]
        if any(new is not old for new, old in zip(items, value, strict=True)):
            return getattr(value, "_make", type(value))(items)
        return value
    if isinstance(value, list | dict):
        for key, item in [*(value.items() if isinstance(value, dict) else enumerate(value))]:
            if (new := _replace_arrays(item, change, depth - 1)) is not item:
                value[key] = new
    elif not isinstance(value, type | ModuleType):
        _replace_arrays(getattr(value, "__dict__", {}), change, depth)
        for name in getattr(value, "__slots__", ()):
            item = getattr(value, name, None)
            if (new := _replace_arrays(item, change, depth - 1)) is not item:
                object.__setattr__(value, name, new)
    return value


def _given(value: Any, made: dict[int, Any]) -> Any:
    if type(value) is tuple:
        return tuple([_given(each, made) for each in value])
    return made.setdefault(id(value), stand_in_for(value))


def _real(array: Any) -> Any:
    return array.evaluated("it is a result") if type(array) is StandIn else array


def _is_refusal(error: TypeError) -> bool:
    frames = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    compiled = frames[-1].co_filename.endswith(".pyx") and as_usual.__code__ not in frames
    return compiled or StandIn.__name__ in str(error)


def _traced(function: Callable[..., Any], args: Any, kwargs: Any, log: Explanation | None) -> Any:
    def call() -> Any:
        made: dict[int, Any] = {}  # an array that is given twice has one stand-in
        named = {key: _given(each, made) for key, each in kwargs.items()}
        return function(*[_given(each, made) for each in args], **named)

    if TRACE.on:  # the outer call finishes what is pending
        return call()
    outer = TRACE.log, TRACE.living  # of a call whose unfused step makes this one
    living: dict[int, Any] = {}
    TRACE.log, TRACE.living, TRACE.on = log, living, True
    try:
        result = call()
    except TypeError as error:
        if _is_refusal(error):
            error.add_note(CURE)
        raise
    finally:
        TRACE.on = False
        try:
            evaluate_all("it is a result")
        finally:
            TRACE.log, TRACE.living = outer
    result = _replace_arrays(result, _real)
    if living:  # some have been stored
        _replace_arrays((*args, *kwargs.values()), _real)
    return result


def run(function: Callable[..., Any], args: Any, kwargs: Any, log: Explanation | None) -> Any:
    named = {**dict(enumerate(args)), **kwargs}
    foreign = {
        key: each for key, each in named.items() if library_of(each) in CHECKED and is_on_gpu(each)
    }
    if not foreign:
        return _traced(function, args, kwargs, log)

    for key, array in foreign.items():
        adapter(library_of(array)).check(f"argument {key}", array, False)
    views = {key: view_of(array) for key, array in foreign.items()}

    def on_views() -> Any:
        given = {key: stand_in_for(each) for key, each in (named | views).items()}
        for key, array in foreign.items():
            if library_of(array) == "jax":  # whose memory must not change
                given[key] = given[key].copy()
        return function(*[given.pop(place) for place in range(len(args))], **given)

    written: list[Any] = []
    outer_written, TRACE.written = TRACE.written, written
    try:
        result = _traced(on_views, (), {}, log)
    finally:
        TRACE.written = outer_written
        for key, array in foreign.items():
            _to_library(array, views[key])  # so that its stream waits for ours
            if library_of(array) == "torch" and any(
                cupy.may_share_memory(views[key], each) for each in written
            ):
                adapter("torch").note_written(array)
    first = next(iter(foreign.values()))
    return _replace_arrays(result, lambda array: _to_library(first, _real(array)))


def _to_library(like: Any, array: Any) -> Any:
    if library_of(like) == "torch":
        return sys.modules["torch"].from_dlpack(
            array if min(array.strides, default=0) >= 0 else array.copy()
        )
    return sys.modules["jax"].dlpack.from_dlpack(
        array if array.flags.c_contiguous else array.copy()
    )
