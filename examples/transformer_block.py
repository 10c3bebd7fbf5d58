"""A block of GPT-2's size, with the work between its matrix products fused.

python -m examples.transformer_block
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import cupyops
from examples.backend import ON_GPU, Array, compare, xp

WIDTH, HEADS = 768, 12
BATCH, TOKENS = (8, 1024) if ON_GPU else (1, 32)


def layer_norm(x: Array) -> Array:
    distance = x - x.mean(-1, keepdims=True)
    return distance / xp.sqrt((distance * distance).mean(-1, keepdims=True) + 1e-5)


def causal_softmax(scores: Array, mask: Array) -> Array:
    scores = xp.where(mask, scores * (WIDTH // HEADS) ** -0.5, -1e9)
    weights = xp.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def gelu(x: Array) -> Array:
    return 0.5 * x * (1 + xp.tanh(0.79788456 * (x + 0.044715 * x * x * x)))


STEPS = layer_norm, causal_softmax, gelu


def block(x: Array, weights: list[Array], *steps: Callable[..., Any]) -> Array:
    (norm, softmax, activate), (inward, outward, up, down) = steps, weights
    heads = (norm(x) @ inward).reshape(BATCH, TOKENS, 3, HEADS, -1)
    queries, keys, values = heads.transpose(2, 0, 3, 1, 4)
    attention = softmax(queries @ keys.swapaxes(-1, -2), xp.tri(TOKENS, dtype=bool))
    x = x + (attention @ values).swapaxes(1, 2).reshape(x.shape) @ outward
    return x + activate(norm(x) @ up) @ down


def main() -> None:
    random = np.random.default_rng(0)
    shapes = (WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)
    weights = [xp.asarray(0.02 * random.standard_normal(each, np.float32)) for each in shapes]
    x = xp.asarray(random.standard_normal((BATCH, TOKENS, WIDTH), np.float32))
    fused = list(map(cupyops.fuse, STEPS))
    compare(lambda: block(x, weights, *fused), lambda: block(x, weights, *STEPS), tolerance=1e-3)


if __name__ == "__main__":
    main()
