"""Puts our hooks into CuPy, so that leaving an ExitStack takes them out again."""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial
from operator import attrgetter
from types import ModuleType

from . import lines, moves, reductions, ufuncs
from .patching import set_attribute, wrap_function
from .serving import Override, hooked

OLDEST_CUPY = 14


def _hook_function(name: str, function: object, override: Override, undo: ExitStack) -> None:
    wrap_function(function, partial(hooked, name, override), undo)


def _hook_cupy(cupy: ModuleType, undo: ExitStack) -> None:
    if int(cupy.__version__.partition(".")[0]) < OLDEST_CUPY:
        raise TypeError(f"its version {cupy.__version__} is below {OLDEST_CUPY}")
    set_attribute(cupy.ufunc, "__call__", ufuncs.hooked_call(cupy.ufunc.__call__), undo)
    methods = reductions.METHODS | lines.METHODS | moves.METHODS | ufuncs.METHODS
    for name, override in methods.items():
        set_attribute(cupy.ndarray, name, hooked(name, override, getattr(cupy.ndarray, name)), undo)
    for name, override in (reductions.FUNCTIONS | lines.FUNCTIONS | moves.FUNCTIONS).items():
        _hook_function(name, attrgetter(name)(cupy), override, undo)


def _hook_special(special: ModuleType, undo: ExitStack) -> None:
    for name, override in reductions.SPECIAL_FUNCTIONS.items():
        _hook_function(name, getattr(special, name), override, undo)


INSTALLERS = {"cupy": _hook_cupy, "cupyx.scipy.special": _hook_special}
