"""The library's reductions by their NumPy names, and what NumPy says of a call of one."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import ml_dtypes
import numpy as np

import cupyops
from cupyops.ops import reducing


def dotted_name(function: Callable[..., Any]) -> str:
    """What follows `cupyops.`, and so `numpy.` too."""
    name = function.__name__.rpartition(".")[2]
    return name if getattr(cupyops, name, None) is function else f"linalg.{name}"


# Sorted, so that a seed's cases do not depend on the order in which the library declares them.
REDUCTIONS = tuple(sorted(map(dotted_name, reducing.DEFINITIONS)))


def find(library: Any, name: str) -> Any:
    """A library's function of a dotted name, or None."""
    try:
        return attrgetter(name)(library)
    except AttributeError:
        return None


def is_inexact(dtype: np.dtype) -> bool:
    return dtype.kind not in "biu"  # The kind of bfloat16 is not "f".


@dataclass(frozen=True)
class Reduction:
    """A call, without its input's values."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    options: dict[str, Any]

    @classmethod
    def of(cls, name: str, x: Any, /, *args: Any, **kwargs: Any) -> "Reduction":
        _, *options = inspect.signature(find(np, name)).bind(x, *args, **kwargs).arguments.items()
        return cls(name, x.shape, x.dtype, dict(options))

    @property
    def axes(self) -> tuple[int, ...]:
        axis, rank = self.options.get("axis"), len(self.shape)
        return np.lib.array_utils.normalize_axis_tuple(range(rank) if axis is None else axis, rank)

    @property
    def length(self) -> int:
        return math.prod(self.shape[axis] for axis in self.axes)

    @property
    def result_shape(self) -> tuple[int, ...]:
        if self.options.get("keepdims"):
            return tuple(1 if axis in self.axes else size for axis, size in enumerate(self.shape))
        return tuple(size for axis, size in enumerate(self.shape) if axis not in self.axes)

    def result_dtype(self) -> np.dtype:
        """Raises NumPy's error if the function does not take such a dtype or such axes."""
        # NumPy does not know that bfloat16 is a float, and would widen it as it does integers.
        disguised = self.dtype == ml_dtypes.bfloat16
        probe = np.ones((2,) * len(self.shape), "float16" if disguised else self.dtype)
        dtype = np.asarray(find(np, self.name)(probe, **self.options)).dtype
        return self.dtype if disguised and dtype == "float16" else dtype
