"""Train a linear classifier by gradient descent: python -m examples.train_classifier"""

from collections.abc import Callable

import numpy as np

import cupyops
from examples.backend import ON_GPU, Array, compare, xp

SAMPLES, CLASSES = (65_536, 1000) if ON_GPU else (2000, 20)
FEATURES = 32
STEPS = 50
LEARNING_RATE = CLASSES / 10  # Each class is seen in one sample out of CLASSES.


def fused_loss(logits: Array, labels: Array) -> tuple[Array, Array]:
    """The mean loss and its gradient, from one pass over the logits."""
    return cupyops.cross_entropy(logits, labels, return_grad=True)


def plain_loss(logits: Array, labels: Array) -> tuple[Array, Array]:
    shifted = logits - logits.max(axis=1, keepdims=True)
    grad = xp.exp(shifted)
    totals = grad.sum(axis=1, keepdims=True)
    picked = xp.arange(SAMPLES), labels
    grad /= totals * SAMPLES
    grad[picked] -= 1 / SAMPLES
    return (xp.log(totals[:, 0]) - shifted[picked]).mean(), grad


def train(features: Array, labels: Array, loss_and_grad: Callable) -> Array:
    """The loss at each step."""
    weights = xp.zeros((FEATURES, CLASSES), "float32")
    losses = []
    for _ in range(STEPS):
        loss, grad = loss_and_grad(features @ weights, labels)
        weights -= LEARNING_RATE * (features.T @ grad)
        losses.append(loss)
    return xp.stack(losses)


def main() -> None:
    random = np.random.default_rng(0)
    classes = random.integers(CLASSES, size=SAMPLES)
    centres = random.standard_normal((CLASSES, FEATURES), dtype=np.float32)
    noise = random.standard_normal((SAMPLES, FEATURES), dtype=np.float32)
    features, labels = xp.asarray(centres[classes] + noise), xp.asarray(classes)
    losses = compare(
        lambda: train(features, labels, fused_loss),
        lambda: train(features, labels, plain_loss),
        tolerance=1e-3,
    )
    print(
        f"In {STEPS} steps, the loss fell from {float(losses[0]):.3f} to {float(losses[-1]):.3f}."
    )


if __name__ == "__main__":
    main()
