"""Whole programs in plain CuPy. Each makes its data, and returns the job that is timed."""

from collections.abc import Callable
from typing import Any

import cupy

Job = Callable[[], Any]


def normal(*shape: int) -> Any:
    return cupy.random.default_rng(len(shape)).standard_normal(shape, "float32") + 0.5


def gaussian_mixture() -> Job:
    x = normal(1_000_000, 16)

    def job() -> Any:
        means, variances = x[:8].copy(), cupy.ones((8, 16), "float32")
        weights = cupy.full(8, 1 / 8, "float32")
        for _ in range(3):
            distances = ((x[:, None] - means) ** 2 / variances).sum(2)
            logs = cupy.log(weights) - 0.5 * (distances + cupy.log(variances).sum(1))
            shares = cupy.exp(logs - logs.max(1, keepdims=True))
            shares /= shares.sum(1, keepdims=True)
            totals = shares.sum(0)[:, None]
            means = shares.T @ x / totals
            variances = shares.T @ (x * x) / totals - means**2 + 1e-3
            weights = totals[:, 0] / len(x)
        return means

    return job


def single_cell() -> Job:
    counts = cupy.floor(cupy.maximum(normal(40_000, 2_500), 0) * 3)

    def job() -> Any:
        genes = cupy.flatnonzero(cupy.count_nonzero(counts, 0) > 10)
        x = counts[:, genes]
        x = cupy.log1p(x * (1e4 / x.sum(1, keepdims=True)))
        x = x[:, cupy.sort(cupy.argsort(x.var(0) / x.mean(0))[500:])]
        return ((x - x.mean(0)) / x.std(0)).clip(-10, 10).std()

    return job


def image_pipeline() -> Job:
    frames = (normal(16, 1080, 1920, 3) * 40 + 100).clip(0, 255).astype("uint8")

    def job() -> Any:
        x = frames.astype("float32") / 255
        x = (x - x.mean((0, 1, 2))) / x.std((0, 1, 2))
        x = cupy.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), "reflect")
        edges = abs(x[:, 2:, 1:-1] - x[:, :-2, 1:-1]) + abs(x[:, 1:-1, 2:] - x[:, 1:-1, :-2])
        grey = edges.max(3)
        planes = cupy.stack([grey, cupy.where(grey > 2, grey, 0)], -1)
        return (planes * 40).clip(0, 255).astype("uint8").transpose(0, 3, 1, 2).copy()

    return job


def stencil_solver() -> Job:
    source = normal(320, 320, 320)

    def job() -> Any:
        u, inner = cupy.zeros_like(source), slice(1, -1)
        for _ in range(4):
            around = u[2:, inner, inner] + u[:-2, inner, inner] + u[inner, 2:, inner]
            around += u[inner, :-2, inner] + u[inner, inner, 2:] + u[inner, inner, :-2]
            update = (around + source[inner, inner, inner]) / 6
            change = abs(update - u[inner, inner, inner]).max()
            u[inner, inner, inner] = update
        return change

    return job


def small_arrays() -> Job:
    x, w = normal(64, 100), normal(100)

    def job() -> Any:
        for _ in range(100):
            y = cupy.maximum(x * w + 1, 0)
            y = cupy.concatenate([y, -y], 1)[:, ::2].astype("float64")
            total = (y - y.mean(0)).sum()
        return total

    return job


def _changing_shapes(rows: int, rounds: int) -> Job:
    data, lengths = normal(rows * 4000), iter(range(2000, 4000))

    def job() -> Any:
        for _ in range(rounds):
            x = data[: rows * next(lengths)].reshape(rows, -1)
            total = ((x - x.mean(0)) * 2).max(1).sum()
        return total

    return job


SCRIPTS: dict[str, Callable[[], Job]] = {
    **{each.__name__: each for each in (gaussian_mixture, single_cell, image_pipeline)},
    **{each.__name__: each for each in (stencil_solver, small_arrays)},
    "changing_small": lambda: _changing_shapes(32, 100),
    "changing_medium": lambda: _changing_shapes(1000, 50),
    "changing_large": lambda: _changing_shapes(9000, 20),
}
