"""Replaces attributes and functions of another library, so that an ExitStack can restore them."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FunctionType
from typing import Any

# CPython's Py_TPFLAGS_IMMUTABLETYPE, and where a PyTypeObject has its tp_flags.
IMMUTABLE_TYPE, FLAGS_OFFSET = 1 << 8, object.__basicsize__ + 19 * ctypes.sizeof(ctypes.c_void_p)


@contextmanager
def _mutable(target: Any) -> Iterator[None]:
    """Lets an attribute be set on `cupy.ufunc`, whose type is compiled, and so immutable.

    CuPy's own way in, `__cupy_override_elementwise_kernel__`, also catches each ElementwiseKernel,
    and drops its `size` and `stream`.
    """
    if not isinstance(target, type) or not target.__flags__ & IMMUTABLE_TYPE:
        yield
        return
    flags = ctypes.c_ulong.from_address(id(target) + FLAGS_OFFSET)
    if flags.value != target.__flags__:
        raise TypeError("this Python lays its types out in another way")
    flags.value &= ~IMMUTABLE_TYPE
    try:
        yield
    finally:
        flags.value |= IMMUTABLE_TYPE


def set_attribute(target: Any, name: str, value: Any, undo: ExitStack) -> None:
    own = vars(target)
    before = [own[name]] if name in own else []

    def restore() -> None:
        if own.get(name) is value:  # or else another library has since put its own on top
            with _mutable(target):
                setattr(target, name, *before) if before else delattr(target, name)

    with _mutable(target):
        setattr(target, name, value)
    undo.callback(restore)


def _trampoline(*args: Any, _cupyops_hook: Any, **kwargs: Any) -> Any:
    return _cupyops_hook(*args, **kwargs)


def is_plain_function(function: Any) -> bool:
    return type(function) is FunctionType and not function.__closure__


def wrap_function(function: Any, wrap: Callable[[Any], Any], undo: ExitStack) -> None:
    """Changes the function itself, and so every name that it was ever imported under."""
    if not is_plain_function(function):
        raise TypeError(f"{function.__name__} is not a plain function")
    code, defaults = function.__code__, function.__kwdefaults__
    theirs = FunctionType(code, function.__globals__, argdefs=function.__defaults__)
    theirs.__kwdefaults__ = defaults
    # For its signature and source.
    set_attribute(function, "__wrapped__", getattr(function, "__wrapped__", theirs), undo)
    ours = (defaults or {}) | {"_cupyops_hook": wrap(theirs)}

    def restore() -> None:
        if function.__kwdefaults__ is ours:  # or else it has since been wrapped again
            function.__code__, function.__kwdefaults__ = code, defaults

    # In this order, a call from another thread finds its defaults at any moment.
    function.__kwdefaults__, function.__code__ = ours, _trampoline.__code__
    undo.callback(restore)
