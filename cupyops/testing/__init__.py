"""Parity checks of the kernels against `cupyops.reference`, for your own tests.

The hypothesis strategies of `cupyops.testing.strategies` are also reachable from here. Only they
need hypothesis, so it is imported when one is first used.
"""

from __future__ import annotations

import importlib
from typing import Any

from .accuracy import assert_matches
from .parity import assert_parity, upload

__all__ = ["assert_matches", "assert_parity", "upload"]

_STRATEGIES = ("generators", "inputs", "logits", "outputs", "shapes", "views")


def __getattr__(name: str) -> Any:
    if name in _STRATEGIES:
        return getattr(importlib.import_module(".strategies", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
