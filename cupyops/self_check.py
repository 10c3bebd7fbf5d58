"""Prints versions and the device, and checks every op against the reference."""

from __future__ import annotations

import importlib.metadata
import platform
from collections.abc import Callable
from typing import Any

import cupyops
from cupyops.core.operation import OPERATIONS
from cupyops.ops.samples import Samples
from cupyops.testing import assert_matches, assert_parity

Check = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]

_PACKAGES = ("numpy", "cupy", "cupy-cuda12x", "cupy-cuda13x", "ml_dtypes", "torch", "jax", "dask")


def checks() -> list[Check]:
    """Each op's example."""
    samples = Samples()
    return [
        (function, *each.example(samples)) for function, each in OPERATIONS.items() if each.example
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
    assert_matches(op, args[0] if result is None else result, *args, **kwargs)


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
