"""The parity checks must fail on wrong results, and the strategies must reach awkward views."""

import subprocess
import sys
import unittest

import cupy
import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

import cupyops
from cupyops import reference
from cupyops.testing import assert_matches, assert_parity, inputs, outputs, shapes, upload

X = np.random.default_rng(0).normal(size=(4, 6)).astype("float32")
LABELS = np.array([0, 5, -100, 2])
CALLS = [
    (reference.softmax, (X, 1), {"scale": 3, "bias": X[0]}),
    (reference.log_softmax, (X, 1), {}),
    (reference.logsumexp, (X, 1), {}),
    (reference.logsumexp, (X, 1, X[0]), {"return_sign": True}),
    (reference.softmax_argmax, (X, 1), {}),
    (reference.softmax_backward, (X, reference.softmax(X, 1), 1), {}),
    (reference.log_softmax_backward, (X, reference.log_softmax(X, 1), 1), {}),
    (reference.cross_entropy, (X, LABELS), {"return_grad": True, "label_smoothing": 0.1}),
    (reference.one_hot, (LABELS, 6), {}),
    (reference.reorder, (X, "HW", "WH"), {}),
    (reference.ascontiguousarray, (X, "float64"), {}),
    (reference.convert, (X, "float32"), {"scale": 3}),
    (reference.convert, (X, "int16"), {"scale": 300}),
]


@pytest.mark.parametrize(("op", "args", "kwargs"), CALLS, ids=[each[0].__name__ for each in CALLS])
def test_one_wrong_item_in_any_result_fails(op, args, kwargs):
    right = op(*args, **kwargs)
    assert_matches(op, right, *args, **kwargs)
    right = right if isinstance(right, tuple) else (right,)
    for position, part in enumerate(right):
        value = part.flat[0]
        wrongs = [value + 2] if part.dtype.kind == "i" else [value * 1.001, np.nan, np.inf]
        for wrong in wrongs:
            spoiled = [np.array(each) for each in right]
            spoiled[position].flat[0] = wrong
            with pytest.raises(AssertionError, match=r": 1 of .* differ"):
                assert_matches(op, tuple(spoiled), *args, **kwargs)


@pytest.mark.parametrize(
    ("dtype", "near", "far"),
    [("float16", 2**-10, 2**-9), ("float32", 1.9e-5, 2.1e-5), ("float64", 0.9e-12, 1.1e-12)],
)
def test_the_tolerance_is_the_documented_one(dtype, near, far):
    x = np.zeros(1024, dtype)
    assert_matches(reference.softmax, np.full(1024, (1 + near) / 1024, dtype), x)
    with pytest.raises(AssertionError):
        assert_matches(reference.softmax, np.full(1024, (1 + far) / 1024, dtype), x)


@pytest.mark.parametrize(
    ("op", "result", "args"),
    [
        (reference.softmax, [1, 0], ([0, -80],)),
        (reference.log_softmax, [0, -18], ([0, -18],)),
        (reference.logsumexp, 0, ([0, -18],)),
        (reference.logsumexp, 0, ([0, -18], None, np.float32([1, 1]))),
        (reference.cross_entropy, 0, ([[0, -40]], [0])),
        (reference.softmax, [0, 0], ([np.nan, 1],)),
        (reference.log_softmax, [0, -3e38], ([0, -np.inf],)),
        (reference.log_softmax, [0, np.inf], ([0, -np.inf],)),
        (reference.softmax, [[0.5, 0.5]], ([1, 1],)),
        (reference.reorder, [0.0], ([-0.0], "x", "x")),
        (reference.ascontiguousarray, [-np.nan], ([np.nan],)),
    ],
)
def test_lost_tiny_values_infinities_shapes_and_bits_fail(op, result, args):
    with pytest.raises(AssertionError):
        assert_matches(op, np.float32(result), np.float32(args[0]), *args[1:])


def test_a_lost_gradient_at_the_label_fails():
    x, tiny = np.float32([[0, -40]]), np.float32(np.exp(-40))
    results = tiny, np.float32([[-tiny, tiny]])
    assert_matches(reference.cross_entropy, results, x, [0], return_grad=True)
    results[1][0, 0] = 0
    with pytest.raises(AssertionError, match="gradient"):
        assert_matches(reference.cross_entropy, results, x, [0], return_grad=True)


def test_a_wrong_dtype_fails():
    with pytest.raises(AssertionError, match="dtypes"):
        assert_matches(reference.softmax, np.float64([0.5, 0.5]), np.float32([1, 1]))


def test_a_write_beside_out_fails():
    def reorder(x, source, target, out):
        cupyops.copyto(cupy.ndarray((5,), out.dtype, out.data), 1.0)
        return out

    with pytest.raises(AssertionError, match="outside the result"):
        assert_parity(reorder, np.ones(3), "x", "x", out=np.zeros(5)[::2])
    with pytest.raises(AssertionError, match="outside the result"):
        assert_parity(reorder, np.ones(4), "x", "x", out=np.zeros(5)[:4])
    assert_parity(reorder, np.ones(5), "x", "x", out=np.zeros(6)[:5])


def test_a_result_computed_on_the_host_fails():
    def softmax(x):
        return reference.softmax(x.get())

    with pytest.raises(AssertionError, match="not on the GPU"):
        assert_parity(softmax, [1.0, 2.0])


def test_views_of_one_buffer_overlap_on_the_device():
    def reorder(x, source, target, out):
        assert out.data.ptr == x.data.ptr + 8
        return out

    buffer = np.zeros(5)
    assert_parity(reorder, buffer[:4], "x", "x", out=buffer[1:])


def test_without_cupy_parity_skips(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(unittest.SkipTest):
        assert_parity(reference.softmax, X)


def test_the_checks_need_no_hypothesis():
    program = "import sys, cupyops.testing; assert 'hypothesis' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


@given(shapes(max_size=1000, empty=False).flatmap(lambda shape: inputs(shape, "int16")))
def test_upload_keeps_values_strides_and_alignment(view):
    uploaded = upload(view)
    assert (uploaded.strides, uploaded.data.ptr % 32) == (view.strides, view.ctypes.data % 32)
    np.testing.assert_array_equal(uploaded.get(), view)


@given(st.data(), shapes(max_size=1000))
def test_outputs_are_poisoned_guarded_and_never_overlap_themselves(data, shape):
    out = data.draw(outputs(shape, "float32"))
    assert np.isnan(out).all()
    out[...] = 0
    assert np.count_nonzero(out.base == 0) == out.nbytes
    assert out.base[:64].all() and out.base[-64:].all()


@pytest.mark.parametrize(
    "is_wanted",
    [
        lambda view: min(view.strides) < 0,
        lambda view: 0 in view.strides,
        lambda view: view.strides[0] == view.strides[1],
        lambda view: view.flags.f_contiguous,
        lambda view: view.ctypes.data % 4 == 2,
    ],
    ids=["reversed", "broadcast", "overlapping", "transposed", "misaligned"],
)
def test_inputs_reach(is_wanted):
    find(inputs((3, 4), "int16"), is_wanted, settings=settings(max_examples=2000))
