"""The state of the fused call that a thread is in."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import Any

from .explanation import Explanation


class _Trace(threading.local):
    on = False  # also false while a launch or an unfused step runs
    log: Explanation | None = None
    written: list[Any] | None = None  # if anyone asks: the arrays that may have been written

    def __init__(self) -> None:
        # The call's stand-ins, in the order of their making.
        self.living: dict[int, weakref.ref[Any]] = {}

    def add(self, value: Any) -> None:
        living, key = self.living, id(value)
        living[key] = weakref.ref(value, lambda _: living.pop(key, None))

    def aside(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        was_on, self.on = self.on, False
        try:
            return function(*args, **kwargs)
        finally:
            self.on = was_on


TRACE = _Trace()
