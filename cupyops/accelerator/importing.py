"""Acts on a module once the program has imported it.

A program may set environment variables that CuPy or SciPy read as they load, so we load neither.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Action = Callable[[ModuleType], None]


class _Watcher:
    """A finder that finds nothing of its own, and then a loader that only hands on."""

    def __init__(self, name: str, action: Action) -> None:
        self.name, self.action = name, action
        self.loader: Any = None

    def find_spec(self, name: str, *where: Any) -> ModuleSpec | None:
        if name != self.name:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(name, *where):
                self.loader, spec.loader = spec.loader, self  # type: ignore[assignment]
                return spec
        return None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        if self.leave():
            self.action(module)

    def leave(self) -> bool:
        watching = self in sys.meta_path
        # Another thread may be going through the list.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        return watching


def when_imported(name: str, action: Action, undo: ExitStack) -> None:
    if module := sys.modules.get(name):
        action(module)
    else:
        sys.meta_path.insert(0, watcher := _Watcher(name, action))
        undo.callback(watcher.leave)
