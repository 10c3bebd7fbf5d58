"""A case's arrays, made and read on the device."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cupy
import numpy as np

from perf.cases import Array, Case, Operand

THREADS = 256


@dataclass(frozen=True)
class Arrays:
    """One set of arguments as they are stored: C-contiguous, before any view is taken."""

    input: Array
    operands: dict[str, Array]
    destination: Array | None


@cache
def _module() -> "cupy.RawModule":
    code = Path(__file__).with_suffix(".cu").read_text()
    return cupy.RawModule(code=code, options=("--std=c++17",))


def _launch(name: str, out: Array, *arguments: object) -> Array:
    blocks = -(-out.size // THREADS)
    _module().get_function(name)((blocks,), (THREADS,), (out, np.int64(out.size), *arguments))
    return out


def gather(view: Array) -> Array:
    """A flat copy of a view, in C order and bit for bit."""
    axes = cupy.asarray(np.array([*zip(view.shape, view.strides, strict=True), (1, 0)], np.int64))
    out = cupy.empty(view.size, view.dtype)
    return _launch("gather", out, view, axes, np.int64(len(axes)), np.int64(view.itemsize))


def _value_range(case: Case, operand: Operand) -> tuple[float, float]:
    match operand.kind:
        case "labels":
            return 0, case.length
        case "probabilities":
            return 0, 2 / case.length
        case "log_probabilities":
            return -math.log(case.length) - 1, -math.log(case.length) + 0.5
        case "mask":  # Truncated to an integer, so a quarter is false.
            return 0, 4
        case _ if operand.dtype.kind in "iu":
            return 0, min(np.iinfo(operand.dtype).max + 1, 2**52)
        case "values" | "destination":
            return -8, 8
        case "pixels":  # Some saturate when they are scaled to integers.
            return -0.1, 1.1
        case "uniform":
            return 0, 1
    raise ValueError(f"{case.name}: unknown kind of operand {operand.kind!r}")


def _make(case: Case, operand: Operand, seed: int) -> Array:
    if operand.kind == "lower_triangle":
        return cupy.asarray(np.tri(*operand.shape, dtype=operand.dtype))
    bounds = map(np.float64, _value_range(case, operand))
    values = _launch("uniform", cupy.empty(operand.allocated, "float64"), np.int64(seed), *bounds)
    if operand.kind == "mask":
        values = values.astype("uint8")
    return operand.store(values.astype(operand.dtype, copy=False))


def make(case: Case, seed: int = 0) -> Arrays:
    """Random arguments for a case. A destination starts as noise too."""
    seeds = iter(range(8 * seed, 8 * seed + 8))
    return Arrays(
        _make(case, case.input, next(seeds)),
        {name: _make(case, operand, next(seeds)) for name, operand in case.operands.items()},
        _make(case, case.destination, next(seeds)) if case.destination else None,
    )
