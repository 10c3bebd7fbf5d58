"""The reference against independent sources: SciPy, mpmath, exact fractions and differences."""

from fractions import Fraction

import ml_dtypes
import mpmath
import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from cupyops import reference
from cupyops.reference.arithmetic import multiply_add
from cupyops.testing import generators, logits, shapes, views

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SMALL = shapes(1, 4, max_size=3000, empty=False)
INF, NAN = np.inf, np.nan


def draw_axes(data, rank):
    return tuple(data.draw(st.sets(st.integers(0, rank - 1), min_size=1)))


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
@given(data=st.data(), shape=SMALL)
def test_agrees_with_scipy(name, data, shape):
    x = data.draw(views(data.draw(logits(shape, "float64", finite=True))))
    axes = draw_axes(data, len(shape))
    assert_allclose(
        getattr(reference, name)(x, axes),
        getattr(scipy.special, name)(x, axes),
        rtol=1e-12,
        atol=1e-300 if name == "softmax" else 1e-13,  # SciPy rounds tiny logs to 0
    )


@given(data=st.data(), shape=SMALL, generator=generators(), keepdims=st.booleans())
def test_signed_logsumexp_agrees_with_scipy(data, shape, generator, keepdims):
    a, b = generator.normal(size=shape[1:]), generator.integers(-2, 3, shape).astype(float)
    arguments = (a, draw_axes(data, len(shape)), b, keepdims, True)
    log, sign = reference.logsumexp(*arguments)
    expected_log, expected_sign = scipy.special.logsumexp(*arguments)
    assert type(log) is type(expected_log) and log.shape == expected_log.shape
    assert_allclose(sign * np.exp(log), expected_sign * np.exp(expected_log), atol=1e-10)


@pytest.mark.parametrize("gap", [18, 40, 300, 700])
def test_log_softmax_keeps_tiny_values(gap):
    with mpmath.workdps(400):
        expected = float(-mpmath.log(1 + 2 * mpmath.exp(-gap)))
    assert_allclose(reference.log_softmax([-gap, 0.0, -gap])[1], expected, rtol=1e-14)


def test_a_long_strided_sum_does_not_drift():
    x = np.full((1_000_003, 2), -0.7)
    x[0] = 0
    expected = float(1 / (1 + 1_000_002 * mpmath.exp(-0.7)))
    assert_allclose(reference.softmax(x, 0)[0], expected, rtol=1e-13)


def test_scale_bias_and_mask_act_before_the_softmax():
    x, bias, inside = np.array([[1, NAN, 2.0]] * 2), [1, 0, 0.5], [[1, 0, 1], [0, 0, 0]]
    options = {"scale": 2, "bias": bias, "where": np.array(inside, bool)}
    low, high = scipy.special.softmax([3, 4.5])
    assert_allclose(reference.softmax(x, 1, **options), [[low, 0, high], [0, 0, 0]])
    assert_allclose(np.exp(reference.log_softmax(x, 1, **options)), [[low, 0, high], [0, 0, 0]])
    assert_allclose(reference.logsumexp(x, 1, **options), [np.logaddexp(3, 4.5), -INF])
    assert_allclose(reference.softmax_argmax(x, 1, **options), [[2, 0], [high, 0]])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_multiply_add_rounds_once(dtype):
    x, scale = np.random.default_rng(0).normal(size=(2, 200)).astype(dtype)
    offset = -(x * scale)  # what is left is the product's rounding error
    exact = [
        float(Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c)))
        for a, b, c in zip(x, scale, offset, strict=True)
    ]
    assert_array_equal(multiply_add(x, scale, offset, np.dtype(dtype)), exact)


def test_multiply_add_lets_a_tiny_offset_break_a_tie():
    x = np.full(2, 2**23 + 1, np.float32)  # three times this lies midway between two floats
    result = multiply_add(x, 3, [1e-20, -1e-20], np.dtype("float32"))
    assert result.tolist() == [3 * 2**23 + 4, 3 * 2**23 + 2]


@pytest.mark.parametrize("power", range(-60, 0, 3))
def test_multiply_add_of_integers_rounds_once_however_small_the_offset(power):
    x, scale = np.full(2, 3, "uint8"), np.float32(2**23 + 1)
    result = multiply_add(x, scale, [2.0**power, -(2.0**power)], np.dtype("float32"))
    assert result.tolist() == [3 * 2**23 + 4, 3 * 2**23 + 2]


def differences(function, x, step=1e-6):
    gradient = np.empty_like(x)
    for place in np.ndindex(x.shape):
        nudge = np.zeros_like(x)
        nudge[place] = step
        gradient[place] = (function(x + nudge) - function(x - nudge)) / (2 * step)
    return gradient


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("axis", [0, -1, (0, 2)])
def test_backward_matches_finite_differences(name, axis):
    x, grad = np.random.default_rng(1).normal(size=(2, 3, 2, 4))
    forward, backward = getattr(reference, name), getattr(reference, f"{name}_backward")
    expected = differences(lambda x: (forward(x, axis, scale=0.7) * grad).sum(), x)
    result = backward(grad, forward(x, axis, scale=0.7), axis, scale=0.7)
    assert_allclose(result, expected, atol=1e-8)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("smoothing", [0, 0.2])
@pytest.mark.parametrize("weight", [None, [0.5, 2, 0, 1]])
def test_cross_entropy_gradient_matches_finite_differences(reduction, smoothing, weight):
    x, labels = np.random.default_rng(2).normal(size=(2, 4, 3)), [[0, 3, -100], [2, 1, 1]]
    options = {"axis": 1, "weight": weight, "label_smoothing": smoothing, "reduction": reduction}
    expected = differences(lambda x: reference.cross_entropy(x, labels, **options).sum(), x)
    _, grad = reference.cross_entropy(x, labels, return_grad=True, grad_scale=3, **options)
    assert_allclose(grad, 3 * expected, atol=1e-7)


def test_label_smoothing_follows_pytorchs_formula():
    x, weight = np.array([[1.0, 2, 4], [0, 3, 1]]), np.array([0.5, 2, 1])
    costs = -scipy.special.log_softmax(x, 1) * weight
    expected = (0.7 * (costs[0, 1] + costs[1, 0]) + 0.3 / 3 * costs.sum()) / (2 + 0.5)
    loss = reference.cross_entropy(x, [1, 0], weight=weight, label_smoothing=0.3)
    assert_allclose(loss, expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        ("bool", "float32"),
        ("uint16", "float32"),
        ("int32", "float64"),
        ("float16", "float16"),
        (ml_dtypes.bfloat16, ml_dtypes.bfloat16),
    ],
)
def test_result_dtype_and_memory_order(dtype, expected):
    x = np.ones((2, 3, 4), dtype).transpose(2, 0, 1)
    for result in (
        reference.softmax(x, 1, scale=2, bias=np.ones(3), where=np.ones(x.shape, bool)),
        reference.log_softmax(x, 1),
        reference.softmax_backward(x, x, 1),
        reference.log_softmax_backward(x, x, 1),
        reference.cross_entropy(x, np.zeros((4, 3), int), axis=1, return_grad=True, grad_scale=1)[
            1
        ],
    ):
        assert result.dtype == expected
        assert result.transpose(1, 2, 0).flags.c_contiguous


def test_two_arrays_promote_but_a_scalar_does_not():
    half, brain = np.ones(3, "float16"), np.ones(3, ml_dtypes.bfloat16)
    assert reference.logsumexp(half, b=2.0).dtype == "float16"
    assert reference.logsumexp(half, b=np.ones(3)).dtype == "float64"
    assert reference.logsumexp(half, b=brain).dtype == "float32"
    assert reference.softmax_backward(half, brain, 0).dtype == "float32"


def test_out_may_overlap_the_input():
    x = np.random.default_rng(3).normal(size=(5, 5))
    expected, out = scipy.special.softmax(x, 1), x.T
    assert reference.softmax(x, 1, out=out) is out
    assert_allclose(out, expected)
    line = np.arange(12)
    reference.copyto(line[2:8], line[::2])
    assert line[2:8].tolist() == [0, 2, 4, 6, 8, 10]
