"""Calls allocate little, leak nothing, and survive running out of memory."""

import gc
import sys

import cupy
import numpy as np
import pytest

import cupyops as ops
from tests.catalogue import CASES, Uploaded, bits

pytestmark = pytest.mark.gpu


@pytest.fixture
def pool():
    """An empty pool that serves all of the test's allocations."""
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        yield pool
    pool.free_all_blocks()


def assert_allocates_little(function, inputs):
    # A fresh pool keeps all that it ever handed out, so its total is at least the call's peak.
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        results = function()
    cupy.cuda.get_current_stream().synchronize()
    results = results if isinstance(results, tuple) else (results,)
    fresh = sum(result.nbytes for result in results if not any(result is a for a in inputs))
    assert fresh <= pool.total_bytes() <= fresh + sum(a.nbytes for a in inputs) // 100 + 2**20


@pytest.mark.parametrize("name", CASES)
def test_a_call_allocates_little_besides_its_result(name):
    call = Uploaded(CASES[name])
    assert_allocates_little(call.run, call.arrays)


LARGE_CALLS = {
    "whole array": lambda x: ops.softmax(x),
    "tall columns": lambda x: ops.log_softmax(x.reshape(-1, 1001), 0),
    "in place": lambda x: ops.softmax(x, -1, out=x),
    "strided": lambda x: ops.logsumexp(x[::-1, :, ::2], (0, 2)),
    "argmax": lambda x: ops.softmax_argmax(x.T, 1),
    "backward": lambda x: ops.softmax_backward(x, x, None),
    "convert": lambda x: ops.convert(x.T, "uint8", scale=255),
}


@pytest.mark.parametrize("name", LARGE_CALLS)
def test_a_large_call_makes_no_hidden_copy(name):
    x = cupy.zeros((31, 1003, 1001), "float16")
    assert_allocates_little(lambda: LARGE_CALLS[name](x), [x])


def test_a_hundred_thousand_calls_on_changing_shapes(pool):
    buffer = cupy.zeros(200 * 200, "float32")
    shapes = [(rows, length) for rows in range(100, 200) for length in range(100, 200)]
    np.random.default_rng(0).shuffle(shapes)

    def call_on(shapes):
        for rows, length in shapes:
            x = buffer[: rows * length].reshape(rows, length)
            for scale in range(5):
                ops.softmax(x, -1, scale=rows + scale / length)
                ops.reorder(x, "HW", "WH")
        cupy.cuda.get_current_stream().synchronize()
        gc.collect()
        return sys.getallocatedblocks(), pool.used_bytes()

    # The first part fills every bounded cache; the rest must add less than an object a shape.
    early_objects, early_bytes = call_on(shapes[:3000])
    late_objects, late_bytes = call_on(shapes[3000:])
    assert late_objects - early_objects < 7000
    assert late_bytes == early_bytes
    assert pool.total_bytes() < 2**25


def test_a_result_larger_than_the_gpu():
    labels = cupy.zeros(2**20, "int32")
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        ops.one_hot(labels, 2**19)
    assert ops.one_hot(labels[:2], 2).tolist() == [[1, 0], [1, 0]]


def test_no_room_for_scratch_writes_nothing_and_leaves_the_plan_usable():
    call = Uploaded(CASES["split rows"])
    (x,) = call.arrays
    out = cupy.zeros(x.shape, x.dtype)
    cupy.cuda.get_current_stream().synchronize()
    full = cupy.cuda.MemoryPool()
    full.set_limit(size=1)
    with cupy.cuda.using_allocator(full.malloc), pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        call.plan.run(x, out=out)
    assert not out.get().any()
    assert bits([call.plan.run(x, out=out)]) == bits(call.run())
