"""The tail of a segmentation network in four ops: python -m examples.demo"""

from collections.abc import Callable
from typing import Any

import numpy as np

import cupyops
from cupyops.testing import assert_matches
from examples.backend import DEVICE, ON_GPU, Array, timed, to_host, xp

CLASSES = 21


def step(op: Callable[..., Array], x: Array, *args: Any, **kwargs: Any) -> Array:
    """Run an op, check it against the reference, and print its kernel and its time."""
    result, seconds = timed(lambda: op(x, *args, **kwargs), repeats=100 if ON_GPU else 1)
    assert_matches(op, to_host(result), to_host(x), *args, **kwargs)
    kernel = cupyops.configure(op, x, *args, **kwargs).kernel
    print(f"{op.__name__:15} {result.shape!s:19} {1e6 * seconds:9.0f} us  ok     {kernel}")
    return result


def main() -> None:
    print(f"Running on {DEVICE}.\n")
    print(f"{'op':15} {'result':19} {'time':>12}  check  kernel{'' if ON_GPU else ' on a GPU'}")
    # For each pixel of a half-size frame, the network gives the scores of a 2 x 2 block.
    height, width = (540, 960) if ON_GPU else (135, 240)
    shape = (1, 4 * CLASSES, height + 4, width)
    head = xp.asarray(np.random.default_rng(0).standard_normal(shape, dtype=np.float32))

    padded = step(cupyops.depth_to_space, head, 2, "NCHW")
    scores = step(cupyops.strided_slice, padded, [0, 0, 4], [1, CLASSES, -4])
    probabilities = step(cupyops.softmax, scores, axis=1)
    labels = probabilities.argmax(axis=1).astype("uint8")
    step(cupyops.one_hot, labels, CLASSES, axis=1, dtype="uint8")


if __name__ == "__main__":
    main()
