"""`python -m cupyops`: print versions and the device, and check every op against the reference."""

from __future__ import annotations

import importlib.metadata
import platform
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import cupyops
from cupyops.testing import assert_matches, assert_parity

Check = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]

_PACKAGES = ("numpy", "cupy", "cupy-cuda12x", "cupy-cuda13x", "ml_dtypes", "torch", "jax", "dask")


def checks() -> list[Check]:
    """A call of each op, on odd shapes so that the kernels' edges run too."""
    random = np.random.default_rng(0)
    rows = 4 * random.standard_normal((37, 1001), dtype=np.float32)
    maps = random.standard_normal((3, 12, 34, 46), dtype=np.float32).astype(np.float16)
    frame = random.integers(256, size=(67, 91, 3), dtype=np.uint8)
    labels = random.integers(1001, size=37)
    logs = cupyops.reference.log_softmax(rows, 1)
    return [
        (cupyops.softmax, (rows, -1), {"scale": 0.5, "where": rows > -3}),
        (cupyops.log_softmax, (maps, 1), {}),
        (cupyops.logsumexp, (rows, 0), {}),
        (cupyops.softmax_argmax, (maps, 1), {}),
        (cupyops.softmax_backward, (rows, np.exp(logs), 1), {}),
        (cupyops.log_softmax_backward, (rows, logs, 1), {}),
        (cupyops.cross_entropy, (rows, labels), {"return_grad": True}),
        (cupyops.one_hot, (labels, 1001), {}),
        (cupyops.depth_to_space, (maps, 2, "NCHW"), {}),
        (cupyops.space_to_depth, (maps, 2, "NCHW"), {}),
        (cupyops.pixel_shuffle, (maps, 2), {}),
        (cupyops.pixel_unshuffle, (maps, 2), {}),
        (cupyops.strided_slice, (frame, [3, 80, None], [60, 1, None], [1, -2, -1]), {}),
        (cupyops.reorder, (frame, "HWC", "CHW"), {}),
        (cupyops.ascontiguousarray, (rows.T,), {}),
        (cupyops.copyto, (np.zeros((1001, 40), np.float32)[:, :37], rows.T), {}),
        (cupyops.convert, (frame.transpose(2, 0, 1), "float16"), {"scale": 1 / 255}),
    ]


def print_versions() -> None:
    print(f"cupyops {cupyops.__version__}")
    print(f"Python {platform.python_version()} on {platform.platform()}")
    installed = {each.name: each.version for each in importlib.metadata.distributions()}
    print(", ".join(f"{name} {installed[name]}" for name in _PACKAGES if name in installed))


def describe_gpu() -> str:
    """Raises ImportError without CuPy, and RuntimeError without a driver or a device."""
    cuda = importlib.import_module("cupy").cuda
    device = cuda.runtime.getDeviceProperties(cuda.runtime.getDevice())
    return (
        f"{device['name'].decode()} (sm_{device['major']}{device['minor']}), "
        f"driver {cuda.runtime.driverGetVersion()}, runtime {cuda.runtime.runtimeGetVersion()}"
    )


def check_on_host(op: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    result = op(*args, **kwargs)
    assert_matches(op, args[0] if op is cupyops.copyto else result, *args, **kwargs)


def main() -> int:
    print_versions()
    check: Callable[..., Any]
    try:
        print(f"GPU: {describe_gpu()}")
        check, verdict = assert_parity, "match the reference on the GPU"
    except (ImportError, RuntimeError) as error:
        print(f"GPU: none ({error})")
        check, verdict = check_on_host, "plan, and run on NumPy. No kernel was run"
    calls, failures = checks(), 0
    for op, args, kwargs in calls:
        try:
            check(op, *args, **kwargs)
            outcome = f"ok      {cupyops.configure(op, *args, **kwargs).kernel}"
        except Exception as error:  # A bug report needs every op's outcome, not only the first.
            outcome = f"FAILED  {type(error).__name__}: {error}"
            failures += 1
        print(f"  {op.__name__:21} {outcome}")
    print(f"{len(calls) - failures} of {len(calls)} ops {verdict}.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
