"""Build, check and time one case, for cupyops or a peer.

For an experiment:

    case = perf.draw.draw("copy", seed=1)[0]
    function, args, kwargs, floor = perf.measure.build(case)
    share = floor / perf.timing.time_us(perf.measure.rotation(case))
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import cupy

import cupyops
from perf import check_lines, check_reductions
from perf.arrays import Arrays, make
from perf.cases import Array, Case, CodeCase
from perf.check import count_wrong, differing_bytes
from perf.floor import floor_us, read_bytes
from perf.peers import Peer
from perf.reductions import REDUCTIONS, Reduction, dotted_name, find
from perf.timing import Call, measure_rates, synchronize, time_us, wait_until_quiet
from perf.tolerances import PEER_RELATIVE, tolerance

L2_MULTIPLE = 3
MOST_COPIES = 16
MOST_POOLED_BYTES = 16 * 2**30
COMPILE_THREADS = 12

Outcome = dict[str, Any]


def is_accelerated(case: Case) -> bool:
    """Whether it is timed in CuPy's spelling, as all elementwise work is."""
    return case.family == "elementwise" or case.source.get("accelerated", False)


def switch_for(case: Case) -> AbstractContextManager[Any]:
    return cupyops.accelerate() if is_accelerated(case) else nullcontext()


def public_call(case: Case, arrays: Arrays) -> Call:
    x = case.input.view(arrays.input)
    kwargs = {name: case.operands[name].view(array) for name, array in arrays.operands.items()}
    if case.family == "function":
        fused = cupyops.fuse(case.snippet.bind(partial(find, cupy)))
        return Call(fused, (x, *kwargs.values()), {})
    if isinstance(case, CodeCase):
        library = cupy if is_accelerated(case) else cupyops
        return Call(case.snippet.bind(partial(find, library)), (x, *kwargs.values()), {})
    if case.op == "copyto":
        return Call(cupyops.copyto, (case.destination.view(arrays.destination), x), {})
    if case.destination:
        kwargs["out"] = case.destination.view(arrays.destination)
    return Call(find(cupyops, case.op), (x,), kwargs | case.options)


def library_calls(case: Case, arrays: Arrays) -> list[Call]:
    """The calls of cupyops that a case makes. Code is run to find them."""
    whole, calls = public_call(case, arrays), []
    if not isinstance(case, CodeCase):
        return [whole]

    def record(name: str, *args: Any, **kwargs: Any) -> Any:
        calls.append(Call(find(cupyops, name), args, kwargs))
        return calls[-1]()

    case.snippet.bind(lambda name: partial(record, name))(*whole.args)
    return calls


def build(case: Case) -> tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any], float]:
    """The public function, its arguments on the device, and the floor in microseconds."""
    return *public_call(case, make(case)), floor_us(case, measure_rates())


def array_sets(case: Case) -> list[Arrays]:
    """Enough sets of arguments that each has left the L2 cache before its next turn."""
    cache_bytes = cupy.cuda.Device().attributes["L2CacheSize"]
    copies = min(math.ceil(L2_MULTIPLE * cache_bytes / read_bytes(case)), MOST_COPIES)
    sets = [make(case, seed) for seed in range(copies)]
    synchronize()
    return sets


def rotation(case: Case) -> list[Call]:
    return [public_call(case, arrays) for arrays in array_sets(case)]


def configure(call: Call) -> "cupyops.Plan":
    return cupyops.configure(call.function, *call.args, **call.kwargs)


def kernel_names(case: Case, arrays: Arrays) -> str:
    """Compiles them too."""
    if case.family == "function":
        call = public_call(case, arrays)
        return "+".join(each.kernel for each in call.function.explain(*call.args))
    if is_accelerated(case):
        with cupyops.accelerate() as report:
            public_call(case, arrays)()
        return "accelerated" if report.served else "left to CuPy"
    return "+".join(configure(call).kernel for call in library_calls(case, arrays))


def precompile(cases: Sequence[Case]) -> None:
    """Compile on many cores. A case that fails here fails again, on record, when it is measured."""
    with ThreadPoolExecutor(COMPILE_THREADS) as pool:
        for case in cases:
            pool.submit(lambda case: kernel_names(case, make(case)), case)
    cupy.get_default_memory_pool().free_all_blocks()


class _AllocationCounter(cupy.cuda.MemoryHook):
    name = "AllocationCounter"
    total = 0

    def malloc_preprocess(self, **request: int) -> None:
        self.total += request["mem_size"]


def as_tuple(result: Any) -> tuple[Array, ...]:
    return result if isinstance(result, tuple) else (result,)


def _wrong_lines(call: Call, result: Array, loose: bool) -> int:
    name = dotted_name(call.function)
    if name not in REDUCTIONS:
        raise NotImplementedError(f"perf has no check for {name} in code")
    options = {key: value for key, value in call.kwargs.items() if key != "out"}
    reduction = Reduction.of(name, *call.args, **options)
    return check_reductions.count_wrong(reduction, call.args[0], result, loose)


def _differing_from_cupy(case: Case, arrays: Arrays, result: Array, loose: bool) -> int:
    """Ours must have its bits. A peer may round otherwise."""
    expected = case.snippet.bind(partial(find, cupy))(*public_call(case, arrays).args)
    if result.shape != expected.shape or result.dtype != expected.dtype:
        return expected.size
    if loose:
        return int((~cupy.isclose(result, expected, 1e-2, 1e-5, equal_nan=True)).sum())
    return math.ceil(differing_bytes(result, expected) / result.itemsize)


def _far_from_cupy(case: Case, arrays: Arrays, results: Sequence[Array], loose: bool) -> int:
    """CuPy's side takes float32 inputs as float64. Errors count against the typical magnitude."""
    given = public_call(case, arrays).args
    wide = [each.astype("float64") if each.dtype == "float32" else each for each in given]
    wrong = 0
    for result, expected in zip(
        results, as_tuple(case.snippet.bind(partial(find, cupy))(*wide)), strict=True
    ):
        relative = PEER_RELATIVE if loose else 8 * tolerance(result.dtype)
        size = abs(expected).astype("float64")
        typical = float(cupy.where(cupy.isfinite(size), size, 0).mean())
        close = cupy.isclose(result, expected, relative, relative * typical, equal_nan=True)
        wrong += int((~close).sum())
    return wrong


def _wrong(case: Case, arrays: Arrays, results: Sequence[Array], loose: bool) -> int:
    if case.family in ("elementwise", "move"):
        wrong = _differing_from_cupy(case, arrays, *results, loose)
    elif case.family == "function":
        wrong = _far_from_cupy(case, arrays, results, loose)
    elif case.family in ("scan", "order"):
        wrong = check_lines.count_wrong(*library_calls(case, arrays), results[0], loose)
    elif case.snippet:
        *earlier, last = library_calls(case, arrays)
        wrong = _wrong_lines(last, results[-1], loose)
        wrong += sum(_wrong_lines(call, call(), loose) for call in earlier)
    else:
        wrong = count_wrong(case, arrays, results, loose)
    pool = cupy.get_default_memory_pool()
    if pool.total_bytes() > MOST_POOLED_BYTES:  # Peers cannot take memory back from this pool.
        pool.free_all_blocks()
    return wrong


def _allowed_bytes(case: Case, results: Sequence[Array]) -> float:
    """Besides the results, as docs/api.md states."""
    size = case.input.stand_in().nbytes
    if case.family == "scan":
        return results[0].nbytes // 16 + 2**20
    if case.op.endswith("sort"):
        return 64 * results[0].size + 2**20
    if case.op == "top_k":  # its code drops the indices
        return size // 20 + 2**20 + 8 * results[0].size
    return size // 20 + 2**20 if case.family == "order" else size // 100 + 10**6


def measure_cupyops(case: Case, check: bool = True) -> Outcome:
    sets = array_sets(case)
    calls = [public_call(case, arrays) for arrays in sets]
    kernel = kernel_names(case, sets[0])
    counter = _AllocationCounter()
    with counter, switch_for(case):
        results = as_tuple(calls[0]())
    if case.destination:
        results, extra = (case.destination.view(sets[0].destination),), counter.total
    else:
        extra = counter.total - sum(result.nbytes for result in results)
    wrong = _wrong(case, sets[0], results, loose=False) if check else None
    wait_until_quiet()
    with switch_for(case):
        microseconds = time_us(calls)
    return {
        "kernel": kernel,
        "extra_bytes": extra,
        "extra_bytes_allowed": _allowed_bytes(case, results),
        "wrong": wrong,
        "us": microseconds,
    }


def measure_peer(case: Case, peer: Peer, check: bool = True) -> Outcome | None:
    function = peer.function(case)
    if function is None:
        return None
    sets = array_sets(case)
    calls = []
    for arrays in sets:
        stored = [arrays.input, *arrays.operands.values(), arrays.destination]
        args = tuple(peer.from_cupy(array) for array in stored if array is not None)
        calls.append(Call(function, args, {}))
    wrong = None
    if check:
        result = calls[0]()
        peer.wait(result)
        results = [cupy.from_dlpack(array) for array in as_tuple(result)]
        if case.destination:
            results = [case.destination.view(*results)]
        wrong = _wrong(case, sets[0], results, loose=True)
    wait_until_quiet()
    return {"wrong": wrong, "us": time_us(calls, peer.wait)}


def recording_failure(measure: Callable[..., Outcome | None], *arguments: Any) -> Outcome | None:
    """Turn an exception into an outcome, so that one failure does not cost the rest of a run."""
    try:
        return measure(*arguments)
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"[:1000]}
