"""Time whole programs on plain CuPy and under the switch, and other libraries' on PyTorch too.

Each run is a new process with empty kernel caches: its first round, and then the best of the next.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from importlib import import_module
from itertools import batched
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import cupy
import numpy as np

import cupyops
from perf import report
from perf.scripts import SCRIPTS, Job, normal
from perf.startup import in_fresh_processes
from perf.timing import synchronize

ROUNDS = 5
TABLE, TARGETS, FIELD = (400_000, 200), (4_000_000, 12), (365, 363, 360)


def _scikit_learn(module: str) -> Any:
    import_module("sklearn").set_config(array_api_dispatch=True)
    return import_module(f"sklearn.{module}")


def _scaler(name: str, data: Callable[..., Any]) -> Job:
    scaler, x = getattr(_scikit_learn("preprocessing"), name), data(*TABLE)
    return lambda: scaler().fit_transform(x)


def _r2_score(data: Callable[..., Any]) -> Job:
    x = data(*TARGETS)
    return partial(_scikit_learn("metrics").r2_score, x, x * 0.9, multioutput="raw_values")


def _ttest(data: Callable[..., Any]) -> Job:
    test, x = import_module("scipy.stats").ttest_ind, data(*TABLE)
    y = x * 0.9
    return lambda: test(x, y, axis=0).statistic


def _xarray(work: Callable[[Any], Any], data: Callable[..., Any]) -> Job:
    a = import_module("xarray").DataArray(data(*FIELD), dims=("time", "lat", "lon"))
    return lambda: work(a).data


def _pooling(data: Callable[..., Any]) -> Job:
    pattern = "b c (h 2) (w 2) -> b c h w"
    return partial(import_module("einops").reduce, data(64, 64, 112, 112), pattern, "max")


# Each takes a function that makes an array of a shape.
LIBRARY_JOBS: dict[str, Callable[[Callable[..., Any]], Job]] = {
    "standard_scaler": partial(_scaler, "StandardScaler"),
    "min_max_scaler": partial(_scaler, "MinMaxScaler"),
    "r2_score": _r2_score,
    "zscore": lambda data: partial(import_module("scipy.stats").zscore, data(*FIELD), axis=0),
    "ttest": _ttest,
    "xarray_anomaly": partial(_xarray, lambda a: (a - a.mean("time")) / a.std("time")),
    "xarray_coarsen": partial(_xarray, lambda a: a.coarsen(time=5, lon=4).mean()),
    "einops_pooling": _pooling,
}


class Run(NamedTuple):
    first_seconds: float
    milliseconds: float
    peak_bytes: int
    sample: list[float]
    report: str


class _Peak(cupy.cuda.MemoryHook):
    name = "Peak"
    bytes = 0

    def malloc_postprocess(self, **request: int) -> None:
        self.bytes = max(self.bytes, cupy.get_default_memory_pool().used_bytes())


def _seconds(job: Job) -> float:
    synchronize()
    start = time.perf_counter()
    job()
    synchronize()
    return time.perf_counter() - start


def _tensor(*shape: int) -> Any:
    return import_module("torch").from_dlpack(normal(*shape))


def run(request: tuple[str, str, Any, Any]) -> Run | str:
    """The side is cupy, cupyops or torch. Processes start side by side, and are timed in turn."""
    name, side, everyone, turn = request
    make = SCRIPTS.get(name) or partial(LIBRARY_JOBS[name], _tensor if side == "torch" else normal)
    try:
        job = make()
        switch = cupyops.accelerate() if side == "cupyops" else ""
        first = _seconds(job)
        with _Peak() as peak:
            sample = cupy.asarray(job()).ravel()[:50].tolist()
    except Exception as error:
        everyone.wait()
        return f"{type(error).__name__}: {error}"[:300]
    else:
        everyone.wait()
        with turn:
            best = min(_seconds(job) for _ in range(ROUNDS))
    finally:
        everyone.wait()  # as a process that ends disturbs the GPU
    return Run(first, 1e3 * best, peak.bytes, sample, str(switch))


def _row(name: str, runs: dict[str, Run | str]) -> list[str]:
    plain, ours, torch = runs["cupy"], runs["cupyops"], runs.get("torch")
    if isinstance(plain, str) or isinstance(ours, str):
        return [name, f"failed: {ours if isinstance(ours, str) else plain}", *[""] * 6]
    return [
        name,
        f"{plain.milliseconds:.2f}",
        f"{ours.milliseconds:.2f}",
        f"{plain.milliseconds / ours.milliseconds:.2f}x",
        f"{torch.milliseconds:.2f}" if isinstance(torch, Run) else "fails" if torch else "",
        f"{ours.first_seconds:.1f} / {plain.first_seconds:.1f}",
        f"{ours.peak_bytes / plain.peak_bytes - 1:+.1%}",
        "yes" if np.allclose(ours.sample, plain.sample, 1e-2, 1e-3) else "NO",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", nargs="+", default=["*"], help="names, with wildcards")
    parser.add_argument("--no-torch", dest="torch", action="store_false")
    parser.add_argument("--parallel", type=int, default=1, help="first rounds at a time")
    parser.add_argument("--output", type=Path, default=Path("build/programs.json"))
    options = parser.parse_args()

    os.environ |= {"SCIPY_ARRAY_API": "1", "CUDA_CACHE_DISABLE": "1"}
    names = [n for n in (*LIBRARY_JOBS, *SCRIPTS) if any(fnmatch(n, each) for each in options.job)]
    pairs = [
        (name, side)
        for name in names
        for side in ("cupy", "cupyops", "torch")
        if side != "torch" or (options.torch and name in LIBRARY_JOBS and "xarray" not in name)
    ]
    results: dict[str, dict[str, Run | str]] = {name: {} for name in names}
    with tempfile.TemporaryDirectory() as root, multiprocessing.Manager() as manager:
        for group in batched(pairs, options.parallel):
            turns = manager.Barrier(len(group)), manager.Lock()
            jobs = [((*pair, *turns), tempfile.mkdtemp(dir=root)) for pair in group]
            for (name, side), each in zip(
                group, in_fresh_processes(run, jobs, len(jobs)), strict=True
            ):
                results[name][side] = each
    report.save(options.output, {"machine": report.describe_machine(), "results": results})
    header = ["job", "CuPy, ms", "accelerated", "gain", "PyTorch", "first round, s", "peak memory"]
    report.print_table([*header, "agree"], [_row(name, runs) for name, runs in results.items()])
    timed = [
        runs["cupy"].milliseconds / runs["cupyops"].milliseconds
        for name, runs in results.items()
        if name in LIBRARY_JOBS and all(isinstance(runs[side], Run) for side in ("cupy", "cupyops"))
    ]
    if timed:
        print(f"Other libraries' jobs: {geometric_mean(timed):.2f}x CuPy in the geometric mean")


if __name__ == "__main__":
    main()
