"""Optimal transport between two point clouds, in the log domain: python -m examples.sinkhorn"""

import math
from collections.abc import Callable

import numpy as np

import cupyops
from examples.backend import ON_GPU, Array, compare, xp

POINTS = 10_000 if ON_GPU else 300
ITERATIONS = 50
EPSILON = 0.05


def fused_update(cost: Array, potential: Array, axis: int) -> Array:
    """One read of the cost matrix, and no temporary of its size."""
    return cupyops.logsumexp(cost, axis, keepdims=True, scale=-1 / EPSILON, bias=potential)


def plain_update(cost: Array, potential: Array, axis: int) -> Array:
    z = potential - cost / EPSILON
    peak = z.max(axis, keepdims=True)
    return peak + xp.log(xp.exp(z - peak).sum(axis, keepdims=True))


def sinkhorn(cost: Array, update: Callable[[Array, Array, int], Array]) -> Array:
    """The potentials of the rows and of the columns, for points of equal weight."""
    log_weight = -math.log(POINTS)
    columns = xp.zeros((1, POINTS), "float32")
    for _ in range(ITERATIONS):
        rows = log_weight - update(cost, columns, 1)
        columns = log_weight - update(cost, rows, 0)
    return xp.stack([rows.ravel(), columns.ravel()])


def main() -> None:
    random = np.random.default_rng(0)
    sources, targets = xp.asarray(random.random((2, POINTS, 2), dtype=np.float32))
    cost = sum((sources[:, None, axis] - targets[:, axis] ** 2) ** 2 for axis in range(2))
    rows, columns = compare(
        lambda: sinkhorn(cost, fused_update), lambda: sinkhorn(cost, plain_update), tolerance=1e-3
    )
    transport = xp.exp(rows[:, None] + columns - cost / EPSILON)
    print(f"Moving {POINTS} points costs {float((transport * cost).sum()):.4f}.")


if __name__ == "__main__":
    main()
