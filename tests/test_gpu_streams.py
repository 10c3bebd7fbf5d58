"""Calls follow the current stream, never wait, can be captured, and are safe from threads."""

import contextlib
import functools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import cupy
import numpy as np
import pytest

import cupyops as ops
from cupyops.runtime import graph_memory
from tests.catalogue import ASYNCHRONOUS, REDUCTIONS, Uploaded, bits

pytestmark = pytest.mark.gpu

# It gives up after several seconds, so a call that waits fails its test and does not hang.
WAIT_SOURCE = """
extern "C" __global__ void wait_until_set(const volatile int* flag) {
  for (long long start = clock64(); !*flag && clock64() - start < 20000000000ll;) {}
}
"""


@functools.cache
def wait_kernel():
    return cupy.RawKernel(WAIT_SOURCE, "wait_until_set")


@pytest.fixture
def stream():
    with cupy.cuda.Stream(non_blocking=True) as stream:
        yield stream
        stream.synchronize()


@contextlib.contextmanager
def held_back(stream):
    """Work that is queued on the current stream inside the block starts only after it."""
    memory = cupy.cuda.alloc_pinned_memory(4)
    flag = np.frombuffer(memory, "int32", 1)
    flag[0] = 0
    wait_kernel()((1,), (1,), (np.uint64(memory.ptr),))
    try:
        yield
    finally:
        flag[0] = 1
        stream.synchronize()


def allocation_of(array):
    memory = array.data.mem
    return cupy.ndarray((memory.size,), "uint8", cupy.cuda.MemoryPointer(memory, 0))


def erase(arrays):
    """Zero the arrays' memory, and return a function that queues its restoration."""
    buffers = [allocation_of(array) for array in arrays]
    saved = [buffer.copy() for buffer in buffers]
    for buffer in buffers:
        buffer.fill(0)

    def restore():
        for buffer, content in zip(buffers, saved, strict=True):
            buffer.data.copy_from_device_async(content.data, content.nbytes)

    return restore


@pytest.mark.parametrize("name", ASYNCHRONOUS)
def test_a_call_queues_behind_the_work_on_its_stream(name, stream):
    call = Uploaded(ASYNCHRONOUS[name])
    expected = bits(call.run())
    restore = erase(call.arrays)
    call.run()  # leaves the pool with blocks to reuse, which hold wrong results
    with held_back(stream):
        restore()
        results = call.run()
        # A launch on the default stream would now finish, on the erased inputs.
        cupy.cuda.Stream.null.synchronize()
        assert not stream.done
    assert bits(results) == expected


def test_eight_threads_on_their_own_streams():
    names = "rows of 3", "rows over a cluster", "split rows", "mean loss", "crop", "one_hot rows"
    together = threading.Barrier(8, timeout=120)

    def work(thread):
        # All threads share each plan, but have different values, so a mix-up shows.
        cases = [ASYNCHRONOUS[name].with_arrays(lambda a: np.roll(a, thread)) for name in names]
        with cupy.cuda.Stream(non_blocking=True):
            together.wait()
            calls = [Uploaded(case) for case in cases]
            together.wait()
            rounds = [[call.run() for call in calls] for _ in range(30)]
            return cases, [list(map(bits, results)) for results in rounds]

    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(work, range(8)))
    for cases, rounds in outcomes:
        expected = [bits(Uploaded(case).run()) for case in cases]
        assert all(results == expected for results in rounds)


def captured(stream, function):
    stream.begin_capture()
    try:
        results = function()
    finally:
        graph = stream.end_capture()
    return graph, results


def replay_among_bystanders(graph, stream, size):
    """Launch while other arrays own whatever the pool has free, and check that they survive."""
    bystanders = [cupy.empty(max(size, 512), "uint8") for _ in range(8)]
    for bystander in bystanders:
        bystander.data.memset_async(7, bystander.nbytes, stream)
    graph.launch(stream)
    assert all((bystander.get() == 7).all() for bystander in bystanders)


@pytest.mark.parametrize("name", ASYNCHRONOUS)
def test_a_graph_replays_after_the_pool_has_moved_on(name, stream):
    call = Uploaded(ASYNCHRONOUS[name])
    expected = bits(call.run())
    restore = erase(call.arrays)
    graph, results = captured(stream, call.run)
    for _ in range(2):
        erase(results)
        restore()
        replay_among_bystanders(graph, stream, call.plan.scratch_bytes)
        assert bits(results) == expected
        cupy.get_default_memory_pool().free_all_blocks()


def test_a_graph_owns_the_temporary_of_an_overlapping_call(stream):
    values = np.arange(301 * 301, dtype="int32").reshape(301, 301)
    x = cupy.asarray(values)
    ops.copyto(x, x.T)
    graph, _ = captured(stream, lambda: ops.copyto(x, x.T))
    for expected in values, values.T, values:
        replay_among_bystanders(graph, stream, x.nbytes)
        np.testing.assert_array_equal(x.get(), expected)
        cupy.get_default_memory_pool().free_all_blocks()


def test_a_graph_keeps_the_host_values_of_each_call(stream):
    x = cupy.asarray(np.ones(5, "float32"))
    ops.configure(ops.convert, x, "int32", scale=1.0)
    graph, results = captured(stream, lambda: [ops.convert(x, "int32", scale=n) for n in (2, 3)])
    ops.convert(x, "int32", scale=4)
    graph.launch(stream)
    assert [result.tolist() for result in results] == [[2] * 5, [3] * 5]


@pytest.mark.parametrize("name", REDUCTIONS)
def test_two_hundred_runs_give_the_same_bits(name):
    call = Uploaded(REDUCTIONS[name])
    first, *others = [call.run() for _ in range(200)]
    expected = bits(first)
    assert all(bits(results) == expected for results in others)


def test_a_graph_owns_its_scratch_on_a_gpu_without_memory_pools(stream, monkeypatch):
    monkeypatch.setattr(graph_memory, "attribute", lambda name, device: 0)
    monkeypatch.setattr(cupy.cuda.runtime, "mallocAsync", None)
    call, pool = Uploaded(REDUCTIONS["split rows"]), cupy.get_default_memory_pool()
    expected, used = bits(call.run()), []
    for _ in range(12):
        graph, results = captured(stream, call.run)
        pool.free_all_blocks()
        replay_among_bystanders(graph, stream, call.plan.scratch_bytes)
        assert bits(results) == expected
        del graph, results
        time.sleep(0.02)  # CUDA ends a graph on a thread of its own
        used.append(pool.used_bytes())
    assert used[-1] <= used[1] + 2 * call.plan.scratch_bytes
