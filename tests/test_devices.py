"""A call runs on its arrays' device. The emulator has two, and refuses to mix them."""

from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import cupy
import numpy as np
import pytest

import cupyops as ops
from cupyops.runtime import compiling, devices, driver
from tests import planning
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


@pytest.mark.gpu
def test_cupy_goes_on_in_a_new_thread_whose_first_call_compiled():
    x = cupy.asarray(np.int16([[1, 2], [3, 4]]))
    assert (x + x).tolist() == [[2, 4], [6, 8]]  # so that nothing is left to load or allocate

    def work():
        product = ops.prod(x, 0, "int16", keepdims=True, initial=2)
        assert devices.current_context() == devices.context_of(0)
        return (product + product).tolist()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(work).result() == [[12, 32]]


def test_the_attributes_have_the_drivers_numbers():
    known = pytest.importorskip("cuda.bindings.driver").CUdevice_attribute
    for attribute in devices.Attribute:
        assert getattr(known, f"CU_DEVICE_ATTRIBUTE_{attribute.name}") == attribute


@pytest.mark.skipif(devices.compute_capability(0) < 90, reason="needs clusters")
@pytest.mark.parametrize(("allowed", "cluster"), [(16, 16), (14, 8), (4, 4), (1, 1)])
def test_the_driver_says_how_large_a_cluster_is_and_how_many_threads_fit(allowed, cluster):
    def attribute(name, device):
        fewer = name is devices.Attribute.MAX_THREADS_PER_MULTIPROCESSOR
        return 1024 if fewer else devices.attribute(name, device)

    with (
        mock.patch.object(driver, "largest_cluster", return_value=allowed),
        mock.patch.object(compiling, "attribute", attribute),
    ):
        limits = compiling.limits.__wrapped__(0)
    assert (limits.largest_cluster, limits.threads_per_multiprocessor) == (cluster, 1024)
    planning.assert_launchable(CASES["a large cluster"].program(limits))
