"""Measure what a first call costs: compiling, the disk cache, and planning a new shape."""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import cupy

import cupyops
from cupyops.runtime.compiling import load_kernel
from perf import report
from perf.arrays import Arrays
from perf.cases import Case, Operand
from perf.interfaces import JOBS, LARGE_BYTES, of_traffic
from perf.measure import public_call
from perf.reductions import find
from perf.timing import Call, synchronize

SHAPES = 1000
LONGEST = 2500
CROP = 224
# Shape, dtype, and the axis of the height, which that of the width follows.
IMAGES = {
    "planar crop": ((3, 1080, 1920), "float32", 1),
    "packed crop": ((1080, 1920, 3), "uint8", 0),
}

Table = tuple[list[str], list[list[Any]]]  # a header, and rows


def _zeros(operand: Operand) -> Any:
    return operand.store(cupy.zeros(operand.allocated, operand.dtype))  # Compiles nothing.


def _cache_files(directory: str) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in Path(directory).rglob("*")}


def first_call(case: Case) -> tuple[float, int]:
    """Seconds for this process's first call, and the kernels that it wrote to the disk cache."""
    operands = {name: _zeros(operand) for name, operand in case.operands.items()}
    destination = case.destination and _zeros(case.destination)
    call = public_call(case, Arrays(_zeros(case.input), operands, destination))
    synchronize()
    before = _cache_files(os.environ["CUPY_CACHE_DIR"])
    start = time.perf_counter()
    call()
    synchronize()
    seconds = time.perf_counter() - start
    return seconds, len(_cache_files(os.environ["CUPY_CACHE_DIR"]).items() - before.items())


def _sized_calls(job: str) -> Iterator[Call]:
    random = Random(0)
    memory = cupy.zeros(2**24, "float32")
    labels = cupy.zeros(4096, "int64")
    image = memory[: 3 * 2048 * 2048].reshape(3, 2048, 2048)
    # Short lengths are as likely as long ones, since kernels change most among the short.
    lengths: set[int] = set()
    while len(lengths) < SHAPES:
        lengths.add(round(2 ** random.uniform(1, 17)))
    for length in random.sample(sorted(lengths), SHAPES):
        matrix = memory[: 128 * length]
        top, left, height, width = (random.randint(1, 1024) for _ in range(4))
        yield {
            "softmax rows": Call(cupyops.softmax, (matrix.reshape(128, length), 1), {}),
            "softmax columns": Call(cupyops.softmax, (matrix.reshape(length, 128), 0), {}),
            "transpose": Call(cupyops.ascontiguousarray, (matrix.reshape(128, length).T,), {}),
            "one_hot": Call(cupyops.one_hot, (labels[:128], length), {}),
            "crop": Call(
                cupyops.strided_slice, (image, (0, top, left), (3, top + height, left + width)), {}
            ),
        }[job]


def many_shapes(job: str) -> tuple[int, float, float]:
    """Compiles over many shapes, and the median and 99th percentile of the other calls, in ms."""
    milliseconds = []
    cupy.cuda.alloc(2**29)  # Fills the pool, so that the driver's allocator is not what is timed.
    for call in _sized_calls(job):
        compiles = load_kernel.cache_info().misses
        start = time.perf_counter()
        call()
        elapsed = time.perf_counter() - start
        if load_kernel.cache_info().misses == compiles:
            milliseconds.append(1e3 * elapsed)
        synchronize()
    percentiles = statistics.quantiles(milliseconds, n=100)
    return load_kernel.cache_info().misses, percentiles[49], percentiles[98]


def _growing_calls(op: str, library: str) -> Iterator[Call]:
    import cupyx.scipy.special

    function = find(cupyops, op)
    if library == "cupy":
        function = find(cupy, op) or find(cupyx.scipy.special, op)
    memory = cupy.zeros(32 * LONGEST, "float32")
    for length in range(1, LONGEST + 1):
        yield Call(function, (memory[: 32 * length].reshape(32, length),), {"axis": 1})


def _moving_crops(job: str, library: str) -> Iterator[Call]:
    shape, dtype, axis = IMAGES[job]
    image = cupy.zeros(shape, dtype)
    tops, lefts = (extent - CROP + 1 for extent in shape[axis : axis + 2])
    for position in Random(0).sample(range(tops * lefts), LONGEST):
        top, left = divmod(position, lefts)
        begin, end = [0, 0, 0], list(shape)
        begin[axis : axis + 2], end[axis : axis + 2] = (top, left), (top + CROP, left + CROP)
        if library == "cupy":
            yield Call(lambda x, index: x[index].copy(), (image, tuple(map(slice, begin, end))), {})
        else:
            yield Call(cupyops.strided_slice, (image, tuple(begin), tuple(end)), {})


class Loop(NamedTuple):
    """The median and the mean leave out the calls that compiled. The whole loop has them."""

    compiles: int
    median_us: float
    mean_us: float
    whole_seconds: float


def ever_new(job: tuple[str, str]) -> Loop:
    """Time a library's calls, no two of which have the same length or position."""
    name, library = job
    calls = list((_moving_crops if name in IMAGES else _growing_calls)(name, library))

    def compiles() -> int:
        if library == "cupy":  # It keeps no count, but leaves a file for each.
            return len(os.listdir(os.environ["CUPY_CACHE_DIR"]))
        return load_kernel.cache_info().misses

    cupy.cuda.alloc(2**29)  # Fills the pool, so that the driver's allocator is not what is timed.
    synchronize()
    microseconds, whole, at_first = [], 0.0, compiles()
    for function, args, kwargs in calls:
        before = compiles()
        start = time.perf_counter()
        function(*args, **kwargs)
        elapsed = time.perf_counter() - start
        synchronize()
        whole += time.perf_counter() - start
        if compiles() == before:
            microseconds.append(1e6 * elapsed)
    median, mean = statistics.median(microseconds), statistics.mean(microseconds)
    return Loop(compiles() - at_first, median, mean, whole)


def in_fresh_processes(function: Callable, jobs: list[tuple[Any, str]], parallel: int) -> list:
    """Run `function(argument)` for each job, in a new process with the job's cache directory."""
    results = []
    for start in range(0, len(jobs), parallel):
        running = []
        for argument, directory in jobs[start : start + parallel]:
            os.environ["CUPY_CACHE_DIR"] = directory
            pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            running.append((pool, pool.submit(function, argument)))
        for pool, future in running:
            results.append(future.result())
            pool.shutdown()
    return results


def first_calls(root: str, options: argparse.Namespace) -> Table:
    cases = [of_traffic(job, LARGE_BYTES) for job in JOBS]
    cases = [case for case in cases if options.op is None or case.op in options.op]
    jobs = [(case, tempfile.mkdtemp(dir=root)) for case in cases]
    cold = in_fresh_processes(first_call, jobs, options.parallel)
    warm = in_fresh_processes(first_call, jobs, options.parallel)
    rows = [[case.name, *one, *two] for case, one, two in zip(cases, cold, warm, strict=True)]
    return ["op", "first call, s", "compiles", "in a later process, s", "compiles"], rows


def random_shapes(root: str, options: argparse.Namespace) -> Table:
    names = ["softmax rows", "softmax columns", "transpose", "one_hot", "crop"]
    counts = in_fresh_processes(many_shapes, [(name, root) for name in names], options.parallel)
    rows = [[name, *count] for name, count in zip(names, counts, strict=True)]
    return [f"{SHAPES} shapes", "compiles", "new shape, median ms", "99th percentile ms"], rows


def _beside_cupy(title: str, names: Sequence[str], root: str, parallel: int) -> Table:
    pairs = [(name, library) for name in names for library in ("cupyops", "cupy")]
    jobs = [(pair, tempfile.mkdtemp(dir=root)) for pair in pairs]
    loops = in_fresh_processes(ever_new, jobs, parallel)
    rows = [[*pair, *loop] for pair, loop in zip(pairs, loops, strict=True)]
    return [title, "library", "compiles", "median us", "mean us", "whole loop, s"], rows


def lengths(root: str, options: argparse.Namespace) -> Table:
    names = ("softmax", "sum", "var")
    return _beside_cupy(f"(32, 1 to {LONGEST})", names, root, options.parallel)


def crops(root: str, options: argparse.Namespace) -> Table:
    return _beside_cupy(f"moving {CROP} x {CROP}", list(IMAGES), root, options.parallel)


MEASURES = {
    "first_calls": first_calls,
    "many_shapes": random_shapes,
    "lengths": lengths,
    "crops": crops,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measure", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--op", nargs="+", help="only these ops' first calls")
    parser.add_argument("--parallel", type=int, default=1, help="more is quicker, and noisier")
    parser.add_argument("--output", type=Path, default=Path("build/startup.json"))
    options = parser.parse_args()

    # The driver keeps a cache of its own, which NVRTC consults too.
    os.environ["CUDA_CACHE_DISABLE"] = "1"
    run = {"machine": report.describe_machine()}
    with tempfile.TemporaryDirectory() as root:
        for name in options.measure:
            header, run[name] = MEASURES[name](root, options)
            report.print_table(header, _rounded(run[name]))
            report.save(options.output, run)


def _rounded(rows: list[list[Any]]) -> list[list[Any]]:
    return [[f"{cell:.3f}" if isinstance(cell, float) else cell for cell in row] for row in rows]


if __name__ == "__main__":
    main()
