"""Which random values an input gets, so that a wrong reduction of them shows."""

import math
from typing import NamedTuple

import numpy as np

from perf.cases import Case, Operand

NORMAL, POSITIVE, FACTORS = range(3)
EXACT_IN_FLOAT64 = 2**52


class Noise(NamedTuple):
    """The last arguments of `fill` in arrays.cu, which says what they mean."""

    pattern: int = NORMAL
    low: float = 0.0
    high: float = 2.0
    scale: float = 1.0
    zero_share: float = 0.0
    factor_share: float = 0.0
    nan_share: float = 0.0
    spared_start: int = 0
    spared_run: int = 0
    spared_period: int = 1


def for_code(operand: Operand) -> Noise:
    return Noise(
        POSITIVE if operand.kind == "positive" else NORMAL,
        high=2.0 if operand.dtype == "bool" else float(operand.below),
        nan_share=operand.nan,
    )


def for_reduction(case: Case) -> Noise:
    dtype, name = case.input.dtype, case.op.removeprefix("nan")
    noise = Noise(nan_share=case.input.nan)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        low, high = max(limits.min, -EXACT_IN_FLOAT64), min(limits.max + 1, EXACT_IN_FLOAT64)
        noise = noise._replace(low=float(low), high=float(high))
    if case.op.startswith("nanarg"):  # An all-NaN line would raise.
        noise = _sparing_each_line(case, noise)

    nonzero = noise._replace(pattern=POSITIVE, low=1.0)
    in_half_the_lines = 1 - 0.5 ** (1 / case.length)
    if name == "any" or (dtype == "bool" and name.endswith("max")):
        return nonzero._replace(zero_share=1 - in_half_the_lines)
    if name == "all" or (dtype == "bool" and name.endswith(("min", "prod"))):
        return nonzero._replace(zero_share=in_half_the_lines)
    if name == "count_nonzero" and dtype != "bool":
        return noise._replace(zero_share=0.3)
    if name == "prod":
        return noise._replace(pattern=FACTORS, factor_share=8 / case.length)
    if name == "sum" and dtype == "float16":  # or it would overflow
        return noise._replace(scale=min(1.0, 2**15 / case.length))
    return noise


def _sparing_each_line(case: Case, noise: Noise) -> Noise:
    """Keep NaN from the view's first position along one reduced axis."""
    operand, axis = case.input, case.reduced_axes[0]
    stored_axis = operand.axes[axis] if operand.axes else axis
    positions = range(operand.shape[stored_axis])
    if stored_axis < len(operand.index):
        positions = positions[operand.index[stored_axis]]
    run = math.prod(operand.shape[stored_axis + 1 :])
    return noise._replace(
        spared_start=operand.offset + positions[0] * run,
        spared_run=run,
        spared_period=run * operand.shape[stored_axis],
    )
