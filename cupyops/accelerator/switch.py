"""Turns the accelerator on and off, for the whole process."""

from __future__ import annotations

import os
import sys
import threading
from contextlib import ExitStack
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, Self

from .importing import when_imported
from .report import Report
from .settings import SETTINGS, Options, say

_lock = threading.RLock()
_switches: list[Switch] = []
_undo = ExitStack()
_extensions: dict[Any, Switch] = {}


class Switch(Report):
    """One `accelerate()`, and its report. The accelerator is on until every switch is closed."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        self._options = options

    def close(self) -> None:
        super().close()
        with _lock:
            if self in _switches:
                _switches.remove(self)
                SETTINGS.combine([each._options for each in _switches])
                if not _switches:
                    _undo.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@cache
def _has_driver() -> bool:
    """Asking for a device would start CUDA, which fixes the visible GPUs and forbids a fork."""
    try:
        import_module("..runtime.driver", __package__)
    except OSError:
        return False
    return True


def _hook(module: ModuleType) -> None:
    with _lock, ExitStack() as attempt:
        if not _switches:
            return
        try:
            from . import hooks

            hooks.INSTALLERS[module.__name__](module, attempt)
        except (AttributeError, ImportError, TypeError) as error:
            say(f"{module.__name__} is not as expected ({error}), so it runs as it is")
            return
        _undo.push(attempt.pop_all())
        if module.__name__ == "cupy":
            when_imported("cupyx.scipy.special", _hook, _undo)


def accelerate(*, verify: bool = False, all_sizes: bool = False) -> Switch:
    """Runs CuPy's functions, methods and operators on our kernels, wherever that is faster.

    It lasts until the result is closed, or its `with` block ends. Printed, the result tells which
    calls were served.

    `verify` runs CuPy's side of each served call too, and raises if ours is wrong. `all_sizes` also
    serves calls that are too small to gain.
    """
    switch = Switch(Options(bool(verify), bool(all_sizes)))
    with _lock:
        _switches.append(switch)
        SETTINGS.combine([each._options for each in _switches])
        if len(_switches) > 1:
            return switch
        if not (sys.modules["cupy"] if "cupy" in sys.modules else find_spec("cupy")):
            say("CuPy is not installed, so the program runs as it is")
        elif os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not _has_driver():
            say("there is no GPU, so the program runs as it is")
        else:
            when_imported("cupy", _hook, _undo)
    return switch


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext cupyops`."""
    if shell not in _extensions:
        _extensions[shell] = accelerate()


def unload_ipython_extension(shell: Any) -> None:
    _extensions.pop(shell).close()
