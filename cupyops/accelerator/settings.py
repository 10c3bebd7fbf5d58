"""What the open switches have asked for."""

from __future__ import annotations

import sys
import threading
from functools import cache
from typing import NamedTuple


class Options(NamedTuple):
    verify: bool
    all_sizes: bool


class _Settings:
    """Hooks read these on every call, so they are plain attributes."""

    on = verify = all_sizes = False

    def combine(self, switches: list[Options]) -> None:
        self.verify = any(each.verify for each in switches)
        self.all_sizes = any(each.all_sizes for each in switches)
        self.on = bool(switches)


class _Aside(threading.local):
    """Inside `with ASIDE`, this thread's calls are CuPy's own."""

    depth = 0

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *exception: object) -> None:
        self.depth -= 1


SETTINGS, ASIDE = _Settings(), _Aside()


@cache
def say(message: str) -> None:
    """Once, and not as a warning, which the program may have made an error."""
    print(f"cupyops: {message}", file=sys.stderr)
