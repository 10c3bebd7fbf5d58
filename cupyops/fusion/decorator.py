"""The public face of `fuse`. It imports CuPy only once it is given a GPU array."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any

from ..arrays.kinds import is_on_gpu, require_cupy
from .explanation import Explanation


def _on_gpu(value: Any) -> bool:
    return any(map(_on_gpu, value)) if type(value) is tuple else is_on_gpu(value)


class Fused[**P, R]:
    """A function whose array work is done in as few launches as it allows."""

    def __init__(self, function: Callable[P, R]) -> None:
        if not callable(function):
            raise TypeError(f"fuse takes a function, not {type(function).__name__}")
        update_wrapper(self, function)
        self._function = function
        self._run: Callable[..., Any] | None = None

    def _call(self, args: Any, kwargs: Any, log: Explanation | None) -> Any:
        if not _on_gpu((*args, *kwargs.values())):
            return self._function(*args, **kwargs)
        if self._run is None:
            require_cupy("fuse")
            from . import running, watching

            watching.watch(self._function)
            self._run = running.run
        return self._run(self._function, args, kwargs, log)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._call(args, kwargs, None)  # type: ignore[no-any-return]

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        bound: Any = partial(self, instance)
        bound.explain = partial(self.explain, instance)
        return bound

    def __reduce__(self) -> str:
        return self.__qualname__  # type: ignore[attr-defined, no-any-return]

    def explain(self, *args: P.args, **kwargs: P.kwargs) -> Explanation:
        """Makes the call, with its effects, and tells each launch and why it ends where it does."""
        log = Explanation()
        self._call(args, kwargs, log)
        return log


def fuse[**P, R](function: Callable[P, R]) -> Fused[P, R]:
    """Runs a function's NumPy-style work on GPU arrays in few passes, with the same results.

    The body runs at every call, so nothing goes stale. On NumPy arrays it simply runs.

    >>> import numpy as np
    >>> fuse(lambda x: x - x.mean())(np.array([1.0, 3.0])).tolist()
    [-1.0, 1.0]
    """
    return Fused(function)
