"""Hooks by which a fused call sees CuPy's work on real arrays, and hands it no stand-in.

They stay for good, as taking them out would cost each call more than its launch. Outside a fused
call they only pass on.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial, wraps
from itertools import product
from operator import attrgetter
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cupy

from ..accelerator.patching import is_plain_function, set_attribute, wrap_function
from ..accelerator.private import COPY
from ..accelerator.ufuncs import FUNCTIONS, as_if_from, drops_imaginary_part
from .stand_in import READERS, StandIn, arrays_in, as_usual, assign, call_function, call_ufunc
from .state import TRACE
from .tracing import before_writing, evaluate_all, ndarray

LIBRARIES = ("cupy", "cupyx", "cupyops")
KERNEL_TYPES = cupy.ElementwiseKernel, cupy.ReductionKernel, cupy.RawKernel, cupy.cuda.Function
WRITERS = "fill", "set", "sort", "partition", "put", cupy.copyto
# All that is pending is computed before these methods.
BARRIER_TYPES = attrgetter("Stream", "ExternalStream", "Device", "Event", "MemoryPointer")(
    cupy.cuda
)
BARRIERS = ["__enter__", "__exit__", "use", "synchronize", "record", "memset", "memset_async"]
BARRIERS += [name for name in dir(cupy.cuda.MemoryPointer) if name.startswith("copy_from")]
# CuPy's operators that would take a stand-in for an array of theirs, and fail.
NOT_REFLECTED = "lt", "le", "eq", "ne", "gt", "ge", "matmul", "imatmul"
# These take a stand-in as it is.
UNHOOKED = {"get_array_module", "result_type", "shape", "ndim", "size", "fuse"}
UNHOOKED |= {"iscomplexobj", "isscalar", "empty_like", "zeros_like", "ones_like", "full_like"}

_lock, _forever = threading.Lock(), ExitStack()
_hooked: set[Any] = set()


def _when_tracing(handle: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(theirs)
    def hook(*args: Any, **kwargs: Any) -> Any:
        if TRACE.on:
            return handle(theirs, *args, **kwargs)
        if args and args[0] is COPY and drops_imaginary_part(*args[1:]):
            return as_if_from(sys._getframe(1))(theirs, args, kwargs)
        return theirs(*args, **kwargs)

    return hook


def _has_stand_in(*values: Any) -> bool:
    return any(type(each) is StandIn for each in arrays_in(values))


def _ufunc(theirs: Any, kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    if StandIn in map(type, args) or _has_stand_in(kwargs):
        return call_ufunc(FUNCTIONS.get(kernel), kernel, *args, **kwargs)
    for out in arrays_in([args[kernel.nin :], kwargs.get("out")]):
        before_writing(out)
    return theirs(kernel, *args, **kwargs)


def _assignment(theirs: Any, target: Any, index: Any, value: Any) -> None:
    assign(target, index, value)


def _indexing(theirs: Any, array: Any, index: Any) -> Any:
    return (
        as_usual("getitem", theirs, array, index) if _has_stand_in(index) else theirs(array, index)
    )


def _barrier(theirs: Any, /, *args: Any, **kwargs: Any) -> Any:
    evaluate_all("a stream, a device or a pointer is used")
    return theirs(*args, **kwargs)


def _hook_attribute(owner: Any, name: str, handle: Callable[..., Any]) -> None:
    if (owner, name) not in _hooked:
        _hooked.add((owner, name))
        set_attribute(owner, name, _when_tracing(handle, getattr(owner, name)), _forever)


def _hook_operator(name: str) -> None:
    """Also outside a fused call, for a stand-in that was kept."""
    theirs: Any = getattr(ndarray, name, None)

    def hook(array: Any, other: Any) -> Any:
        if type(other) is not StandIn:
            return theirs(array, other)
        return as_usual(name, theirs, array, other) if name == "__imatmul__" else NotImplemented

    if theirs and (ndarray, name) not in _hooked:
        _hooked.add((ndarray, name))
        set_attribute(ndarray, name, hook, _forever)


def _names(code: CodeType) -> set[str]:
    inner = [_names(each) for each in code.co_consts if isinstance(each, CodeType)]
    return set(code.co_names).union(*inner)


def _is_of_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in LIBRARIES


def _named_by(function: Any, seen: set[int]) -> Iterator[Any]:
    """The libraries' functions that it and its helpers may call, and the names that they use."""
    names = _names(function.__code__)
    yield from names
    found = [cupy, *[function.__globals__.get(name) for name in names]]
    found += [cell.cell_contents for cell in function.__closure__ or () if cell != type(cell)()]
    modules = set()
    for value in found:
        if type(value) is ModuleType and value not in modules and _is_of_library(value.__name__):
            modules.add(value)
            found += [vars(value).get(name) for name in names]
        elif type(value) is FunctionType and id(value) not in seen:
            seen.add(id(value))
            if _is_of_library(value.__module__):
                yield value
            elif value.__module__ == function.__module__:
                yield from _named_by(value, seen)


def watch(function: Any) -> None:
    """Hooks what every fused call must see, and the functions and methods that this one names."""
    with _lock:
        _hook_attribute(cupy.ufunc, "__call__", _ufunc)
        _hook_attribute(ndarray, "__setitem__", _assignment)
        _hook_attribute(ndarray, "__getitem__", _indexing)
        for owner in KERNEL_TYPES:
            _hook_attribute(owner, "__call__", partial(as_usual, owner.__name__))
        _hook_attribute(cupy.broadcast, "__init__", partial(as_usual, "broadcast"))
        for owner, name in product(BARRIER_TYPES, BARRIERS):
            if hasattr(owner, name):
                _hook_attribute(owner, name, _barrier)
        for name in NOT_REFLECTED:
            _hook_operator(f"__{name}__")
        named = _named_by(function, set()) if type(function) is FunctionType else ()
        for each in (*WRITERS, *named):
            if isinstance(each, str):
                is_method = callable(getattr(ndarray, each, None)) and not each.startswith("_")
                if is_method and each not in READERS:
                    _hook_attribute(ndarray, each, partial(as_usual, each))
            elif each not in _hooked and each.__name__ not in UNHOOKED and is_plain_function(each):
                _hooked.add(each)
                wrap_function(each, partial(_when_tracing, partial(call_function, each)), _forever)
