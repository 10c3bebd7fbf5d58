"""Puts our hooks into CuPy, so that leaving an ExitStack takes them out again."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from operator import attrgetter
from types import FunctionType, ModuleType
from typing import Any

from . import lines, moves, reductions, ufuncs
from .serving import Override, hooked

OLDEST_CUPY = 14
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


def _set(target: Any, name: str, value: Any, undo: ExitStack) -> None:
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


def _hook_function(name: str, function: Any, override: Override, undo: ExitStack) -> None:
    """Changes the function itself, and so every name that it was ever imported under."""
    code, defaults = function.__code__, function.__kwdefaults__
    if type(function) is not FunctionType or function.__closure__:
        raise TypeError(f"{name} is not a plain function")
    theirs = FunctionType(code, function.__globals__, argdefs=function.__defaults__)
    theirs.__kwdefaults__ = defaults
    _set(function, "__wrapped__", theirs, undo)  # for its signature and source
    # In this order, a call from another thread finds its defaults at any moment.
    function.__kwdefaults__ = (defaults or {}) | {"_cupyops_hook": hooked(name, override, theirs)}
    undo.callback(setattr, function, "__kwdefaults__", defaults)
    function.__code__ = _trampoline.__code__
    undo.callback(setattr, function, "__code__", code)


def _hook_cupy(cupy: ModuleType, undo: ExitStack) -> None:
    if int(cupy.__version__.partition(".")[0]) < OLDEST_CUPY:
        raise TypeError(f"its version {cupy.__version__} is below {OLDEST_CUPY}")
    _set(cupy.ufunc, "__call__", ufuncs.hooked_call(cupy.ufunc.__call__), undo)
    methods = reductions.METHODS | lines.METHODS | moves.METHODS | ufuncs.METHODS
    for name, override in methods.items():
        _set(cupy.ndarray, name, hooked(name, override, getattr(cupy.ndarray, name)), undo)
    for name, override in (reductions.FUNCTIONS | lines.FUNCTIONS | moves.FUNCTIONS).items():
        _hook_function(name, attrgetter(name)(cupy), override, undo)


def _hook_special(special: ModuleType, undo: ExitStack) -> None:
    for name, override in reductions.SPECIAL_FUNCTIONS.items():
        _hook_function(name, getattr(special, name), override, undo)


INSTALLERS = {"cupy": _hook_cupy, "cupyx.scipy.special": _hook_special}
