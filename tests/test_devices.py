"""A call runs on its arrays' device. The emulator has two, and refuses to mix them."""

from concurrent.futures import ThreadPoolExecutor

import cupy
import numpy as np
import pytest

import cupyops as ops
from tests.catalogue import CASES, Uploaded, bits

needs_two = pytest.mark.skipif(cupy.cuda.runtime.getDeviceCount() < 2, reason="needs two GPUs")
NAMES = "rows over a cluster", "split rows", "mean loss", "crop", "one_hot checked"


@needs_two
@pytest.mark.parametrize("name", NAMES)
def test_the_array_and_not_the_current_device_decides(name):
    expected = bits(Uploaded(CASES[name]).run())
    with cupy.cuda.Device(1):
        call = Uploaded(CASES[name])
    for current in 0, 1:
        with cupy.cuda.Device(current):
            results = call.run()
            assert cupy.cuda.runtime.getDevice() == current
        assert {result.device.id for result in results} == {1}
        assert bits(results) == expected


@needs_two
def test_one_plan_serves_both_devices():
    plan = ops.configure(ops.softmax, ops.Spec(2, "float32"))
    with cupy.cuda.Device(1):
        x = cupy.zeros(2, "float32")
    result = plan.run(x)
    assert (result.device.id, result.tolist()) == (1, [0.5, 0.5])


@needs_two
def test_arrays_on_two_devices_are_refused():
    x = cupy.zeros(2, "float32")
    with cupy.cuda.Device(1):
        out = cupy.zeros(2, "float32")
    with pytest.raises(ValueError, match=r"GPUs \[0, 1\]"):
        ops.softmax(x, out=out)
    assert not out.get().any()


def test_a_thread_that_has_never_used_cuda():
    # With a cached plan and out=, the launch is the first that needs the thread to have a context.
    x, out = cupy.asarray(np.float32([0, 0])), cupy.zeros(2, "float32")
    ops.softmax(x, out=cupy.zeros(2, "float32"))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(ops.softmax, x, out=out).result()
    assert out.tolist() == [0.5, 0.5]
