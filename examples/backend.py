"""What the examples share: CuPy where there is a GPU and NumPy elsewhere, and a timer."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any  # Of CuPy or NumPy.

try:
    import cupy as xp

    DEVICE = xp.cuda.runtime.getDeviceProperties(xp.cuda.runtime.getDevice())["name"].decode()
except (ImportError, RuntimeError):
    xp, DEVICE = np, "NumPy, as there is no GPU or no CuPy. No kernel runs, so expect no speed-up"

ON_GPU = xp is not np
LIBRARY = "CuPy" if ON_GPU else "NumPy"


def to_host(array: Array) -> np.ndarray:
    return array.get() if ON_GPU else np.asarray(array)


def timed(job: Callable[[], Any], repeats: int = 1) -> tuple[Any, float]:
    """A job's result and its seconds a run, after a first run that compiles."""
    for count in (1, repeats):
        start = time.perf_counter()
        for _ in range(count):
            result = job()
        if ON_GPU:
            xp.cuda.Device().synchronize()
    return result, (time.perf_counter() - start) / repeats


def compare(fused: Callable[[], Array], plain: Callable[[], Array], tolerance: float) -> Array:
    """Time two forms of a job, check that they agree, and return the first one's result."""
    (result, seconds), (expected, plain_seconds) = timed(fused), timed(plain)
    np.testing.assert_allclose(to_host(result), to_host(expected), rtol=0, atol=tolerance)
    print(f"Running on {DEVICE}.")
    print(f"cupyops {1e3 * seconds:.1f} ms, plain {LIBRARY} {1e3 * plain_seconds:.1f} ms: ", end="")
    print(f"{plain_seconds / seconds:.1f} times the speed, and the results agree.")
    return result
