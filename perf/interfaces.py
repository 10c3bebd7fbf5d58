"""Time every op through each way in: CuPy, Plan.run, a graph, PyTorch, JAX, NumPy and Dask."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cupy
import numpy as np

from perf import cases, peers, report
from perf.arrays import gather, make
from perf.cases import Array, Case
from perf.floor import floor_us, read_bytes, written_bytes
from perf.formulas import Library, formula
from perf.measure import Outcome, as_tuple, configure, precompile, public_call, recording_failure
from perf.reductions import REDUCTIONS
from perf.timing import Call, measure_rates, synchronize, time_us

# Each job's first axis is a batch, which sets the bytes that it reads and writes.
LARGE_BYTES = 310 * 10**6  # a floor just over 100 us on an H100
HOST_BYTES = 16 * 10**6
CHUNK_BYTES = 256 * 10**6
CHUNKS = 32
SIZES = ("small", "large")
# JAX takes some tenths of a millisecond to start a batch and to report its end.
time_gpu_us = partial(time_us, batches=3, batch_seconds=0.04)
NO_DASK = ("softmax_argmax", "backward", "cross_entropy", "ascontiguousarray", "copyto")

ROWS, MAPS = [19, 1049], [12, 38, 46]
SHUFFLE = {"block_size": 2, "format": "bfyx", "mode": "DCR"}
CROP = {"begin": [0, 1, 3, 2], "end": [None, 12, 36, 45], "strides": [1, 1, 1, 1]}
LOSS = {"axis": 1, "reduction": "mean", "return_grad": True}
PER_CHANNEL = dict.fromkeys(("scale", "offset"), ("uniform", [MAPS[0], 1, 1], "float32"))
# Name, shape and dtype of one batch item, options, and operands as (kind, shape, dtype).
JOBS: list[tuple[str, list[int], str, dict[str, Any], dict[str, tuple]]] = [
    ("softmax", ROWS, "float32", {"axis": -1}, {}),
    ("softmax over the batch", ROWS, "float32", {"axis": 0}, {}),
    ("log_softmax", MAPS, "float32", {"axis": 1}, {}),
    ("logsumexp", ROWS, "float32", {"axis": -1}, {}),
    ("softmax_argmax", MAPS, "float32", {"axis": 1}, {}),
    ("softmax_backward", ROWS, "float32", {"axis": -1}, {"y": ("probabilities", ROWS, "float32")}),
    (
        "log_softmax_backward",
        ROWS,
        "float32",
        {"axis": -1},
        {"y": ("log_probabilities", ROWS, "float32")},
    ),
    ("cross_entropy", MAPS, "float32", LOSS, {"labels": ("labels", MAPS[1:], "int32")}),
    ("one_hot", [523], "int32", {"num_classes": 43, "axis": -1, "dtype": "float32"}, {}),
    ("depth_to_space", MAPS, "float16", SHUFFLE, {}),
    ("space_to_depth", MAPS, "float16", SHUFFLE, {}),
    ("pixel_shuffle", MAPS, "float16", {"upscale_factor": 2}, {}),
    ("pixel_unshuffle", MAPS, "float16", {"downscale_factor": 2}, {}),
    ("strided_slice", MAPS, "float16", CROP, {}),
    ("reorder", MAPS, "float16", {"source": "NCHW", "target": "NHWC"}, {}),
    ("ascontiguousarray", MAPS, "float32", {"dtype": "float16"}, {}),
    ("copyto", MAPS, "float32", {}, {"out": ("destination", MAPS, "float32")}),
    ("convert", MAPS, "float16", {"dtype": "uint8", "scale": 255.0}, {}),
    ("convert with an offset", MAPS, "uint8", {"dtype": "float16"}, PER_CHANNEL),
    *((name, ROWS, "float32", {"axis": -1}, {}) for name in REDUCTIONS),
]


def batched(job: tuple, batch: int) -> Case:
    name, shape, dtype, args, operands = job
    source = {"name": name, "op": name.split()[0], "shape": [batch, *shape], "dtype": dtype}
    described = {
        key: {"kind": kind, "shape": [1 if kind == "uniform" else batch, *extents], "dtype": item}
        for key, (kind, extents, item) in operands.items()
    }
    return Case(source | {"args": args, "operands": described})


def of_traffic(job: tuple, size: int) -> Case:
    item = batched(job, 1)
    return batched(job, size // (read_bytes(item) + written_bytes(item)))


def converted(call: Call, convert: Callable[[Array], Array]) -> Call:
    kwargs = {name: convert(value) for name, value in _array_options(call).items()}
    return Call(call.function, tuple(map(convert, call.args)), call.kwargs | kwargs)


def _array_options(call: Call) -> dict[str, Array]:
    return {name: value for name, value in call.kwargs.items() if isinstance(value, cupy.ndarray)}


def _differing_bytes(case: Case, result: Any) -> int:
    """How far a result is from the CuPy path's, whose bits it should have."""
    if case.destination:
        return 0
    pairs = zip(as_tuple(result), as_tuple(public_call(case, make(case))()), strict=True)
    return sum(
        int((gather(cupy.from_dlpack(got)).view("uint8") != gather(wanted).view("uint8")).sum())
        for got, wanted in pairs
    )


def through_cupy(case: Case, call: Call) -> Outcome:
    return {"us": time_gpu_us([call])}


def through_plan(case: Case, call: Call) -> Outcome:
    run = Call(configure(call).run, call.args, _array_options(call))
    return {"wrong": _differing_bytes(case, run()), "us": time_gpu_us([run])}


def through_graph(case: Case, call: Call) -> Outcome | None:
    if case.op.startswith("nanarg"):  # These wait, to raise on an all-NaN line.
        return None
    configure(call)
    synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        try:
            result = call()
        finally:
            graph = stream.end_capture()
    microseconds = time_gpu_us([Call(graph.launch, (stream,), {})])
    return {"wrong": _differing_bytes(case, result), "us": microseconds}


def through_library(name: str, case: Case, call: Call) -> Outcome | None:
    if name == "jax" and case.destination:  # JAX arrays cannot be written.
        return None
    peer = peers.load(name)
    foreign = converted(call, peer.from_cupy)

    def wait(result: Any) -> None:
        peer.wait(result)
        synchronize()

    result = foreign()
    wait(result)
    return {"wrong": _differing_bytes(case, result), "us": time_gpu_us([foreign], wait)}


def through_numpy(case: Case, call: Call) -> Outcome:
    import scipy.special

    host = converted(call, cupy.asnumpy)
    library = Library(np, scipy.special, lambda x, dtype: x.astype(dtype, order="C"))
    if case.destination:
        plain = Call(np.copyto, host.args, {})
    else:
        operands = [host.kwargs[name] for name in case.operands]
        plain = Call(formula(case, library), (*host.args, *operands), {})
    return {"us": time_us([host], batches=3), "plain_us": time_us([plain], batches=3)}


def _dask_library() -> Library:
    import dask.array as da

    def shifted(x: Array, axis: int) -> Array:
        return x - x.max(axis=axis, keepdims=True)

    def softmax(x: Array, axis: int) -> Array:
        terms = da.exp(shifted(x, axis))
        return terms / terms.sum(axis=axis, keepdims=True)

    def log_softmax(x: Array, axis: int) -> Array:
        z = shifted(x, axis)
        return z - da.log(da.exp(z).sum(axis=axis, keepdims=True))

    def logsumexp(x: Array, axis: int) -> Array:
        peak = x.max(axis=axis, keepdims=True)
        return peak.squeeze(axis) + da.log(da.exp(x - peak).sum(axis=axis))

    def dense(x: Array, dtype: np.dtype) -> Array:
        cast = x.astype(dtype)
        return cast.map_blocks(cupy.ascontiguousarray, meta=cast._meta)

    return Library(
        SimpleNamespace(**vars(da) | {"arange": cupy.arange}),
        SimpleNamespace(softmax=softmax, log_softmax=log_softmax, logsumexp=logsumexp),
        dense,
    )


def through_dask(case: Case, call: Call, count: int = CHUNKS) -> Outcome | None:
    """`case` is one chunk. Building the graph is part of the job, so it is timed too."""
    import dask.array as da

    if case.op.endswith(NO_DASK):
        return None
    chunks = [make(case, seed).input for seed in range(count)]
    x = da.concatenate([da.from_array(chunk, -1, name=False, asarray=False) for chunk in chunks])
    x = x.persist(scheduler="synchronous")

    def job(function: Callable[..., Array]) -> Array:
        return function(x).persist(scheduler="synchronous")

    whole = Case(case.source | {"shape": list(x.shape)})
    plain, operands = formula(whole, _dask_library()), _array_options(call).values()
    forms = {
        "us": partial(call.function, **call.kwargs),
        "plain_us": lambda x: plain(x, *operands),
    }
    return {key: time_us([Call(job, (form,), {})], batches=3) for key, form in forms.items()}


WAYS: dict[str, Callable[[Case, Call], Outcome | None]] = {
    "cupy": through_cupy,
    "plan": through_plan,
    "graph": through_graph,
    "torch": partial(through_library, "torch"),
    "jax": partial(through_library, "jax"),
    "numpy": through_numpy,
    "dask": through_dask,
    "dask_8": partial(through_dask, count=8),  # so short a job shows Dask's fixed costs
}


def case_for(job: tuple, size: str, way: str) -> Case:
    item = batched(job, 1)
    if size == "small":
        return batched(job, 2)
    if way.startswith("dask"):
        return batched(job, CHUNK_BYTES // max(item.input.stand_in().nbytes, written_bytes(item)))
    return of_traffic(job, HOST_BYTES if way == "numpy" else LARGE_BYTES)


def cell(outcome: Outcome | None) -> str:
    if outcome is None:
        return ""
    if report.fault(outcome):
        return "failed"
    if "plain_us" in outcome:
        return f"{outcome['us']:.0f} ({outcome['plain_us'] / outcome['us']:.2f}x)"
    return f"{outcome['us']:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    cases.add_filters(parser)
    parser.add_argument("--way", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--size", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--output", type=Path, default=Path("build/interfaces.json"))
    options = parser.parse_args()

    names = {case.name for case in cases.select((batched(job, 1) for job in JOBS), options)}
    jobs, sizes = [job for job in JOBS if job[0] in names], options.size
    precompile([case_for(job, size, "cupy") for job in jobs for size in sizes])
    results: list[dict[str, Any]] = []
    run, faults = {"machine": report.describe_machine(), "results": results}, []
    for size in sizes:
        rows = []
        for job in jobs:
            outcomes = {}
            for way in options.way:
                case = case_for(job, size, way)
                outcomes[way] = recording_failure(WAYS[way], case, public_call(case, make(case)))
                if reason := report.fault(outcomes[way] or {}):
                    faults.append(f"FAILED {size} {case.name} through {way}: {reason[:300]}")
            floor = floor_us(case_for(job, size, "cupy"), measure_rates())
            results.append({"job": job[0], "size": size, "floor_us": floor, "ways": outcomes})
            report.save(options.output, run)
            rows.append([job[0], f"{floor:.1f}", *map(cell, outcomes.values())])
        report.print_table([size, "floor", *options.way], rows)
    print(
        "Times are microseconds a call. In brackets is the speed-up over SciPy or plain NumPy, and "
        f"over dask.array's own operations.\nLarge NumPy jobs move {HOST_BYTES // 10**6} MB. Dask "
        f"jobs have {CHUNKS} or 8 chunks, of {CHUNK_BYTES // 10**6} MB when large."
    )
    if faults:
        raise SystemExit("\n".join(faults))


if __name__ == "__main__":
    main()
