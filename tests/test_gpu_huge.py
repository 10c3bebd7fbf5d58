"""Every kernel on arrays past 2^31 and 2^32 items.

Inputs repeat a short pattern, so results must too: the host checks one period against the
reference, and the GPU checks that all the others equal it.
"""

import functools
import math

import cupy
import numpy as np
import pytest

import cupyops as ops
from cupyops.testing import assert_matches
from tests.huge_cases import BATCHED, PERIOD, THRESHOLDS

# One worker runs them all, so that only one holds memory at a time.
pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("huge")]
past_each_threshold = pytest.mark.parametrize("items", THRESHOLDS.values(), ids=THRESHOLDS)

NEEDED_BYTES = 20 * 2**30
POISON = 113
PATTERN = np.random.default_rng(0).integers(100, size=1009).astype("uint8")


@pytest.fixture(autouse=True)
def room():
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    if cupy.cuda.runtime.memGetInfo()[0] < NEEDED_BYTES:
        pytest.skip("needs 20 GiB of free GPU memory")
    yield
    pool.free_all_blocks()


@functools.cache
def comparison():
    # CuPy's own reductions over so many items take seconds.
    operation = "if (item != first) differs[0] = 1"
    return cupy.ElementwiseKernel("T item, T first", "raw int32 differs", operation, "compare")


def repeated(pattern, times):
    array = cupy.empty((times, pattern.size), pattern.dtype)
    array[...] = cupy.asarray(pattern.ravel())
    return array.reshape(-1, *pattern.shape[1:])


def only_period(array, length):
    """Return the first `length` entries of the first axis, which all the others must repeat."""
    periods = array.reshape(len(array) // length, -1)
    differs = cupy.zeros(1, "int32")
    comparison()(periods, periods[0], differs)
    assert not differs.item()
    return array[:length].get()


def run(kernel, op, x, *args, **kwargs):
    """Run into poison: the pool could hand out memory that holds an earlier, right result."""
    plan = ops.configure(op, x, *args, kernel=kernel, **kwargs)
    out = cupy.empty(plan.result.shape, plan.result.dtype)
    out.fill(POISON)
    return plan.run(x, out=out)


@past_each_threshold
@pytest.mark.parametrize("name", BATCHED)
def test_a_huge_batch(name, items):
    kernel, op, sample, dtype, kwargs = case = BATCHED[name]
    if name == "long rows" and int(cupy.cuda.Device().compute_capability) < 80:
        kernel = None  # such a row outgrows that GPU's shared memory
    values = np.random.default_rng(0).uniform(0, 23 if dtype == "uint8" else 5, (PERIOD, *sample))
    pattern = values.astype(dtype)
    x = case.input(repeated(pattern, case.shape(items)[0] // PERIOD))
    result = only_period(run(kernel, op, x, **kwargs), PERIOD)
    assert_matches(op, result, case.input(pattern), **kwargs)


@past_each_threshold
@pytest.mark.parametrize("kernel", ["copy_tiled", "copy_elements"])
def test_reversing_one_huge_axis(kernel, items):
    x = repeated(PATTERN, items // len(PATTERN) + 2)
    result = run(kernel, ops.strided_slice, x, [None], [None], [-1])
    np.testing.assert_array_equal(only_period(result, len(PATTERN)), PATTERN[::-1])


@past_each_threshold
def test_transposing_two_huge_planes(items):
    length = len(PATTERN)
    planes = cupy.empty((2, items // length + 2, length), "uint8")
    planes[0], planes[1] = cupy.asarray(PATTERN), cupy.asarray(PATTERN + 100)
    result = run("copy_tiled", ops.reorder, planes.reshape(2, -1), "CW", "WC")
    np.testing.assert_array_equal(only_period(result, length).T, [PATTERN, PATTERN + 100])


@past_each_threshold
def test_scattering_into_a_huge_target(items):
    x = repeated(PATTERN, items // len(PATTERN) + 2)
    pairs = cupy.empty((x.size, 2), "uint8")
    pairs.fill(POISON)
    ops.configure(ops.copyto, pairs[:, 1], x, kernel="copy_scattered").run(pairs[:, 1], x)
    expected = [np.full_like(PATTERN, POISON), PATTERN]
    np.testing.assert_array_equal(only_period(pairs, len(PATTERN)).T, expected)


@past_each_threshold
@pytest.mark.parametrize("kernel", ["reduce_split", "reduce_strided"])
def test_reducing_one_huge_line(kernel, items):
    x = cupy.zeros(items + 1001, "float16")
    x[items + 7] = 20
    total = math.exp(20) + x.size - 1
    index, share = ops.configure(ops.softmax_argmax, x, 0, dtype="float32", kernel=kernel).run(x)
    assert index.item() == items + 7
    assert share.item() == pytest.approx(math.exp(20) / total, rel=2e-5)

    result = run(kernel, ops.log_softmax, x)
    assert result[items + 7].item() == pytest.approx(20 - math.log(total), rel=2**-10)
    result[items + 7] = result[0]
    assert only_period(result, 1).item() == pytest.approx(-math.log(total), rel=2**-10)


@past_each_threshold
@pytest.mark.parametrize("kernel", ["one_hot_tiled", "one_hot_direct"])
def test_one_hot_of_a_huge_depth(kernel, items):
    label = cupy.asarray(np.int64([items + 7]))
    (row,) = run(kernel, ops.one_hot, label, items + 1001, dtype="int8")
    assert row[items + 7].item() == 1
    row[items + 7] = 0
    assert only_period(row, 1).item() == 0


@pytest.mark.parametrize("shape", [(2_200_000, 1000), (132_000, 32_768)])
def test_softmax_of_zeros_reaches_the_last_row(shape):
    result = run(None, ops.softmax, cupy.zeros(shape, "float16"), -1)
    assert only_period(result.reshape(-1), 1).item() == np.float16(1 / shape[1])


def test_a_step_of_a_gibibyte():
    x = cupy.zeros(2**32 + 1, "uint8")
    x[-1] = 7
    assert ops.strided_slice(x, [0], [None], [2**30]).tolist() == [0, 0, 0, 0, 7]
    assert ops.softmax_argmax(x[:: 2**30], 0)[0].item() == 4
