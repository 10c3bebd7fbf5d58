"""Inputs of the kinds that have broken other libraries, each with its known value."""

import cupy
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cupyops
from cupyops.testing import assert_parity

pytestmark = pytest.mark.usefixtures("either_kernels")


def run(op, *args, **kwargs):
    """The kernels' result, which also has to match the reference."""
    return assert_parity(op, *args, **kwargs).get()


def test_softmax_of_a_transposed_view():
    result = run(cupyops.softmax, np.arange(6.0).reshape(2, 3).T, -1)
    assert_allclose(result, [[0.047426, 0.952574]] * 3, atol=1e-6)


def test_softmax_of_a_reversed_view():
    result = run(cupyops.softmax, np.arange(3.0)[::-1])
    assert_allclose(result, [0.665241, 0.244728, 0.090031], atol=1e-6)


def test_softmax_into_every_other_column():
    buffer = cupy.asarray(np.full((2, 8), 9.0))
    cupyops.softmax(cupy.asarray(np.zeros((2, 4))), -1, out=buffer[:, ::2])
    assert_array_equal(buffer.get(), [[0.25, 9] * 4] * 2)


def test_float16_at_an_odd_offset_as_input_and_out():
    x = np.random.default_rng(0).normal(size=4100).astype("float16")[1:4097].reshape(64, 64)
    fresh = run(cupyops.softmax, x.copy(), -1)
    for out in (None, x, np.zeros(4100, "float16")[1:4097].reshape(64, 64)):
        assert_allclose(run(cupyops.softmax, x, -1, out=out), fresh, rtol=2**-10)


def test_a_matrix_copied_onto_its_own_transpose():
    values = np.arange(1024 * 1024, dtype="float32").reshape(1024, 1024)
    x = cupy.asarray(values)
    cupyops.copyto(x, x.T)
    assert_array_equal(x.get(), values.T)


@pytest.mark.parametrize("length", [8192, 200_000])
@pytest.mark.parametrize("step", [1, -1])
def test_softmax_after_a_long_run_of_minus_infinity(length, step):
    x, expected = np.full(length, -np.inf, "float32"), np.zeros(length)
    x[-2:], expected[-2:] = (0, np.log(3)), (0.25, 0.75)
    for view in (x[::step], x[::step].copy()):
        assert_allclose(run(cupyops.softmax, view), expected[::step], rtol=2e-5)


def test_log_softmax_with_most_lanes_idle():
    assert_allclose(run(cupyops.log_softmax, np.zeros((3, 5), "float32"), -1), -1.609438, rtol=2e-5)


def test_logsumexp_of_only_minus_infinity():
    assert run(cupyops.logsumexp, np.full(3, -np.inf, "float32")) == -np.inf


@pytest.mark.parametrize("shape", [(1, 2160, 3840, 3), (70_000, 2, 3, 3)])
def test_reorders_past_the_grid_limits(shape):
    x = np.random.default_rng(0).integers(256, size=shape, dtype="uint8")
    planes = cupyops.reorder(cupy.asarray(x), "NHWC", "NCHW")
    assert np.array_equal(planes.get(), x.transpose(0, 3, 1, 2))
    assert np.array_equal(cupyops.reorder(planes, "NCHW", "NHWC").get(), x)


def test_a_float16_sum_does_not_overflow():
    assert_array_equal(run(cupyops.softmax, np.zeros(131_072, "float16")), 2.0**-17)
    assert run(cupyops.logsumexp, np.zeros(70_000, "float16")) == np.float16(11.156)


def test_log_softmax_of_large_equal_values():
    assert_allclose(run(cupyops.log_softmax, np.full(4, 3e8, "float32")), -1.386294, rtol=2e-5)


def test_log_softmax_keeps_a_tiny_value():
    assert_allclose(run(cupyops.log_softmax, np.float32([0, -18, -18]))[0], -3.046e-8, rtol=2e-5)


def test_softmax_of_unsigned_bytes_does_not_wrap():
    assert_allclose(run(cupyops.softmax, np.uint8([1, 3])), [0.119203, 0.880797], rtol=2e-5)


@pytest.mark.parametrize(
    ("mode", "expected"), [("DCR", [0, 2, 4, 6, 1, 3, 5, 7]), ("CRD", [0, 1, 2, 3, 4, 5, 6, 7])]
)
def test_the_modes_of_depth_to_space(mode, expected):
    result = run(cupyops.depth_to_space, np.arange(8).reshape(1, 8, 1, 1), 2, "NCHW", mode=mode)
    assert result.ravel().tolist() == expected


def test_a_backward_slice_clamps_as_numpy_does():
    assert run(cupyops.strided_slice, np.arange(6), [4], [-50], [-1]).tolist() == [4, 3, 2, 1, 0]
    assert run(cupyops.strided_slice, np.arange(6), [-50], [None], [-1]).tolist() == []


def test_the_void_label_is_no_class():
    assert run(cupyops.one_hot, np.uint8([2, 255]), 5).tolist() == [[0, 0, 1, 0, 0], [0] * 5]


def test_classes_beyond_the_index_type_do_not_wrap():
    assert np.flatnonzero(run(cupyops.one_hot, np.uint8([44]), 400)).tolist() == [44]


def test_a_fractional_on_value():
    assert run(cupyops.one_hot, [1], 2, on_value=0.5).tolist() == [[0, 0.5]]


def test_softmax_of_every_width():
    zeros = cupy.asarray(np.zeros(3 * 4100))
    for width in range(1, 4101):
        result = cupyops.softmax(zeros[: 3 * width].reshape(3, width), -1).get()
        assert np.abs(result * width - 1).max() <= 1e-12, width


@pytest.mark.gpu  # the emulator's order of threads is the same on every launch
def test_repeated_calls_give_the_same_bits():
    x = cupy.asarray(np.random.default_rng(0).standard_normal((512, 4096), "float32"))
    assert len({hash(cupyops.softmax(x, -1).get().tobytes()) for _ in range(200)}) == 1


def test_empty_arrays():
    assert run(cupyops.space_to_depth, np.zeros((0, 5, 6, 6)), 3, "NCHW").shape == (0, 45, 2, 2)
    assert run(cupyops.logsumexp, np.zeros((3, 0)), 1).tolist() == [-np.inf] * 3


def test_an_empty_list_of_labels():
    assert cupyops.one_hot([], 3).shape == (0, 3)
    assert cupyops.cross_entropy(np.zeros((0, 3)), [], reduction="sum") == 0


def test_a_scale_of_one_item_may_have_more_axes_than_the_input():
    x, two = np.float32([[1, 2, 3], [4, 1, 1]]), [[[2.0]]]
    assert_parity(cupyops.softmax, x, 1, scale=two)
    assert_parity(cupyops.softmax_backward, x, x, 1, scale=two)
    assert_parity(cupyops.cross_entropy, x, np.array([0, 2]), return_grad=True, grad_scale=two)
