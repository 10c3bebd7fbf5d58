"""A case's arrays, made and read on the device."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cupy
import numpy as np

from perf import noise
from perf.cases import Array, Case, CodeCase, Operand

THREADS = 256
# What an input of code may be besides noise, as the time of a selection depends on its values.
PATTERNS = {
    "random": lambda noise: noise,
    "sorted": lambda noise: cupy.sort(noise),
    "constant": lambda noise: cupy.ones_like(noise),
    "two-valued": lambda noise: (noise > 0).astype(noise.dtype),
}


@dataclass(frozen=True)
class Arrays:
    """One set of arguments as they are stored: C-contiguous, before any view is taken."""

    input: Array
    operands: dict[str, Array]
    destination: Array | None


@cache
def _module(file: str) -> "cupy.RawModule":
    folder = Path(__file__).parent
    code = (folder / f"{file}.cu").read_text()
    code = code.replace('#include "items.cuh"', (folder / "items.cuh").read_text())
    return cupy.RawModule(code=code, options=("--std=c++17",))


def launch(file: str, kernel: str, count: int, *arguments: object) -> None:
    """Run `count` threads. Python's numbers are passed as `long long` and `double`."""
    types = {int: np.int64, float: np.float64}
    typed = [types[type(one)](one) if type(one) in types else one for one in (count, *arguments)]
    _module(file).get_function(kernel)((-(-count // THREADS),), (THREADS,), tuple(typed))


def item_type(dtype: np.dtype) -> tuple[int, int]:
    """A dtype as items.cuh takes it."""
    return ord("V" if dtype.name == "bfloat16" else dtype.kind), dtype.itemsize


def gather(view: Array) -> Array:
    """A flat copy of a view, in C order and bit for bit."""
    axes = cupy.asarray(np.array([*zip(view.shape, view.strides, strict=True), (1, 0)], np.int64))
    out = cupy.empty(view.size, view.dtype)
    launch("arrays", "gather", out.size, out, view, axes, len(axes), view.itemsize)
    return out


def _fill(operand: Operand, values: noise.Noise, seed: int) -> Array:
    out = cupy.empty(operand.allocated, operand.dtype)
    launch("arrays", "fill", out.size, out, *item_type(operand.dtype), seed, *values)
    return operand.store(PATTERNS[operand.pattern](out))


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
    if isinstance(case, CodeCase):
        return _fill(operand, noise.for_code(operand), seed)
    if case.family == "reduce" and operand is case.input:
        return _fill(operand, noise.for_reduction(case), seed)
    if operand.kind == "lower_triangle":
        return cupy.asarray(np.tri(*operand.shape, dtype=operand.dtype))
    values = cupy.empty(operand.allocated, "float64")
    launch("arrays", "uniform", values.size, values, seed, *map(float, _value_range(case, operand)))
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
