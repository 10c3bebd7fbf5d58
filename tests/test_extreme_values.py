"""Results near zero, subnormal and huge operands, and single roundings, with known values."""

from collections.abc import Callable
from fractions import Fraction
from math import exp, log
from typing import Any

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose

import cupyops
from cupyops.testing import assert_matches, assert_parity, upload

Run = Callable[..., Any]

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
TOLERANCES = {"float32": 2e-5, "float64": 1e-12}
SUBNORMAL = 2.0**-140  # in float32
KERNEL_AXES = {"reduce_rows": 1, "reduce_columns": 0, "reduce_split": 1, "reduce_strided": 0}
pytestmark = pytest.mark.usefixtures("either_kernels")
in_each_precision = pytest.mark.parametrize("dtype", TOLERANCES)


def on_kernels(op: Run, *args: Any, **kwargs: Any) -> Any:
    result = assert_parity(op, *args, **kwargs)
    return tuple(each.get() for each in result) if isinstance(result, tuple) else result.get()


def on_numpy(op: Run, *args: Any, **kwargs: Any) -> Any:
    result = op(*args, **kwargs)
    assert_matches(op, result, *args, **kwargs)
    return result


@pytest.fixture(params=[on_kernels, on_numpy])
def run(request: pytest.FixtureRequest) -> Run:
    return request.param


def assert_near(result: Any, expected: Any) -> None:
    assert_allclose(result, expected, rtol=TOLERANCES[result.dtype.name])


# Results near zero


@in_each_precision
def test_logsumexp_near_zero(run: Run, dtype: str) -> None:
    a = np.array([[0, -40], [-18, 0], [1e-20, -45], [0, 0], [-3, -40]], dtype)
    expected = [exp(-40), exp(-18) - exp(-36) / 2, 1e-20 + exp(-45), log(2), -3]
    assert_near(run(cupyops.logsumexp, a, 1), expected)
    assert_near(run(cupyops.logsumexp, a[0]), 4.248354255291589e-18)


@in_each_precision
@pytest.mark.parametrize(
    ("b", "expected", "sign"),
    [
        ([1, 0, 1], exp(-40), 1),
        ([0.5, 0.5, 1], exp(-40), 1),
        ([3, -2, -5], -5 * exp(-40), 1),
        ([-1, 0, -2], 2 * exp(-40), -1),
        ([1, 2.0**-50, 0], 2.0**-50, 1),
    ],
)
def test_weighted_logsumexp_near_zero(
    run: Run, dtype: str, b: list[float], expected: float, sign: int
) -> None:
    a = np.array([0, 0, -40], dtype)
    result = run(cupyops.logsumexp, a, b=np.array(b, dtype), return_sign=True)
    assert_near(result[0], expected)
    assert result[1] == sign


@pytest.mark.parametrize("kernel", KERNEL_AXES)
def test_each_kernel_keeps_tiny_results(kernel: str) -> None:
    axis, length = KERNEL_AXES[kernel], 9001 if kernel == "reduce_split" else 201
    x, labels = np.full((40, length), -40, "float32"), np.arange(40) * (length // 40)
    x[np.arange(40), labels] = 0
    x, tiny = np.moveaxis(x, 1, axis).copy(), (length - 1) * exp(-40)
    assert_near(on_kernels(cupyops.logsumexp, x, axis, kernel=kernel), tiny)
    options = {"axis": axis, "reduction": "none", "return_grad": True, "kernel": kernel}
    loss, grad = on_kernels(cupyops.cross_entropy, x, labels, **options)
    assert_near(loss, tiny)
    assert_near(grad, np.where(x == 0, -tiny, exp(-40)))


@in_each_precision
@pytest.mark.parametrize("chunks", [1, 2, 3])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", ["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
def test_logsumexp_near_zero_on_dask(kind: str, weighted: bool, chunks: int, dtype: str) -> None:
    da, library = pytest.importorskip("dask.array"), pytest.importorskip(kind)
    a, b = (
        da.from_array(library.asarray(values, dtype), chunks, asarray=False)
        for values in ([-40, 0, -41], [2, 1, 1])
    )
    result = cupyops.logsumexp(a, b=b if weighted else None).compute(scheduler="sync")
    assert_allclose(float(result), (1 + weighted) * exp(-40) + exp(-41), rtol=TOLERANCES[dtype])


@in_each_precision
def test_a_tiny_loss_and_its_gradient(run: Run, dtype: str) -> None:
    loss, grad = run(cupyops.cross_entropy, np.array([[0, -40]], dtype), [0], return_grad=True)
    assert_near(loss, exp(-40))
    assert_near(grad, [[-exp(-40), exp(-40)]])


def test_tiny_smoothing_beside_a_tiny_gradient(run: Run) -> None:
    options = {"label_smoothing": 2.0**-60, "return_grad": True}
    loss, grad = run(cupyops.cross_entropy, np.float32([[0, -40]]), [0], **options)
    assert_near(loss, exp(-40) + 40 * 2.0**-61)
    assert_near(grad, np.multiply([[-1, 1]], exp(-40) - 2.0**-61))


def test_subnormal_losses_add_up(run: Run) -> None:
    x, labels = np.tile(np.float32([0, -88]), (1000, 1)), np.zeros(1000, int)
    assert_near(run(cupyops.cross_entropy, x, labels, reduction="sum"), 1000 * exp(-88))


# Subnormal and huge operands


@pytest.mark.parametrize("dtype", ["float32", BFLOAT16])
@pytest.mark.parametrize("length", [3, 5000])
def test_argmax_tells_subnormals_apart(run: Run, dtype: Any, length: int) -> None:
    x = np.zeros((3, length))
    x[0, -1], x[1, -2:], x[2, :-1] = 2.0**-130, (2.0**-131, 2.0**-130), -(2.0**-130)
    assert run(cupyops.softmax_argmax, x.astype(dtype), 1)[0].tolist() == [length - 1] * 3


def test_argmax_under_a_subnormal_scale(run: Run) -> None:
    assert run(cupyops.softmax_argmax, np.float32([1, 2]), 0, scale=SUBNORMAL)[0] == 1


@pytest.mark.parametrize(
    ("dtype", "a", "b", "expected"),
    [
        ("float32", [200, 0], [1e-39, 1], 110.19918),
        ("float32", [0, 0], [2.0**-149] * 2, -148 * log(2)),
        ("float32", [0, 0, 0], [3e38] * 3, log(9e38)),
        ("float32", [1e30, 1e30], [3e38] * 2, 1e30),
        ("float32", [-1e30, -1e30], [SUBNORMAL] * 2, -1e30),
        ("float64", [0, -800], [1e-300, 1e300], 300 * log(10) - 800),
        ("float64", [0, 0, 0], [1e308] * 3, log(3) + log(1e308)),
        ("float64", [0, -1], [5e-324] * 2, log(5e-324) + log(1 + exp(-1))),
        ("float64", [1e300, 1e300], [1e308] * 2, 1e300),
    ],
)
def test_logsumexp_with_extreme_weights(
    run: Run, dtype: str, a: list[float], b: list[float], expected: float
) -> None:
    assert_near(run(cupyops.logsumexp, np.array(a, dtype), b=np.array(b, dtype)), expected)


def test_a_subnormal_weight_gives_its_sign(run: Run) -> None:
    a, b = np.float32([200, 0]), np.float32([-SUBNORMAL, 1])
    size, sign = run(cupyops.logsumexp, a, b=b, return_sign=True)
    assert_near(size, 200 + log(SUBNORMAL))
    assert sign == -1


@pytest.mark.parametrize(("dtype", "unit"), [("float32", 2.0**-149), ("float64", 5e-324)])
@pytest.mark.parametrize("smoothing", [0, 0.25])
def test_a_mean_ignores_the_size_of_its_weights(
    run: Run, dtype: str, unit: float, smoothing: float
) -> None:
    x, labels, weight = np.array([[0, 1, 3], [2, 0, 1]], dtype), [0, 2], np.array([1, 2, 6], dtype)
    options = {"label_smoothing": smoothing, "return_grad": True}
    expected = cupyops.cross_entropy(x.astype("float64"), labels, weight=weight, **options)
    results = run(cupyops.cross_entropy, x, labels, weight=weight * unit, **options)
    for result, wanted in zip(results, expected, strict=True):
        assert_near(result, wanted)


@pytest.mark.parametrize(("weight", "scale"), [(SUBNORMAL, 2.0**60), (2.0**60, SUBNORMAL)])
def test_a_subnormal_class_weight_or_grad_scale(run: Run, weight: float, scale: float) -> None:
    options = {"weight": np.float32([weight, 1]), "grad_scale": scale, "reduction": "sum"}
    x = np.float32([[-(2.0**40), 0]])
    loss, grad = run(cupyops.cross_entropy, x, [0], return_grad=True, **options)
    assert_near(loss, weight * 2.0**40)
    assert_near(grad, [[-(2.0**-80), 2.0**-80]])


def test_subnormal_smoothing(run: Run) -> None:
    x = np.float32([[0, -(2.0**100), -(2.0**100)]])
    assert_near(run(cupyops.cross_entropy, x, [0], label_smoothing=SUBNORMAL), 2.0**-39 / 3)


@pytest.mark.parametrize(("size", "scale"), [(SUBNORMAL, 2.0**60), (2.0**60, SUBNORMAL)])
def test_backward_of_a_subnormal_gradient_or_scale(run: Run, size: float, scale: float) -> None:
    grad, y = np.float32([size, 0]), np.float32([0.3, 0.7])
    result = run(cupyops.softmax_backward, grad, y, 0, scale=scale)
    assert_near(result, np.multiply([0.21, -0.21], 2.0**-80))
    result = run(cupyops.log_softmax_backward, grad, np.log(y), 0, scale=scale)
    assert_near(result, np.multiply([0.7, -0.7], 2.0**-80))


def test_subnormal_gradients_add_up(run: Run) -> None:
    grad, y = np.full(4097, 2.0**-130, "float32"), np.full(4097, -200, "float32")
    y[0] = 0
    assert_near(run(cupyops.log_softmax_backward, grad, y, 0)[0], -(2.0**-118))


# The gradient of a float16 mean


def test_an_unscaled_float16_mean_gives_a_float32_gradient(run: Run) -> None:
    x = np.tile(np.float16([0, -12]), (2048, 1))
    _, grad = run(cupyops.cross_entropy, x, np.zeros(2048, int), return_grad=True)
    assert grad.dtype == "float32"
    assert_near(grad[:, 1], 1 / (1 + exp(12)) / 2048)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("float16", {"grad_scale": 1.0}),
        ("float16", {"reduction": "sum"}),
        ("float16", {"reduction": "none"}),
        (BFLOAT16, {}),
    ],
)
def test_other_gradients_keep_their_dtype(run: Run, dtype: Any, options: dict[str, Any]) -> None:
    _, grad = run(cupyops.cross_entropy, np.zeros((1, 2), dtype), [0], return_grad=True, **options)
    assert grad.dtype == dtype


# convert of integers


def test_convert_keeps_every_digit_of_a_timestamp() -> None:
    x = np.int64([1700000000123456789])
    assert cupyops.convert(x, "int64", offset=-17 * 10**17).tolist() == [123456789]
    with pytest.raises(AssertionError):
        assert_matches(cupyops.convert, np.int64([123456788]), x, "int64", offset=-17 * 10**17)


def edges(dtype: str) -> list[int]:
    if dtype == "bool":
        return [0, 1]
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return [low, low + 1, low // 3, 0, 1, 2, high // 2 + 1, high - 1, high]


@pytest.mark.parametrize("source", ["bool", "int8", "uint16", "int32", "int64", "uint64"])
@pytest.mark.parametrize("target", ["bool", "uint8", "int32", "int64", "uint64"])
def test_convert_of_integers_is_exact(source: str, target: str) -> None:
    x = np.array(edges(source), source)
    numbers = [0, 1, -1, 3, 2**31, 2**53 + 1, -(2**63), 2**63, 2**64 - 1, -(2**64 - 5)]
    arrays = [np.resize(np.array(edges(each)[::-1], each), x.shape) for each in ("int64", "uint64")]
    for scale in (*numbers, *arrays, x):
        for offset in (*numbers, *arrays):
            exact = x.astype(object) * np.asarray(scale, object) + np.asarray(offset, object)
            limits = edges(target)[0], edges(target)[-1]
            expected = exact != 0 if target == "bool" else np.clip(exact, *limits)
            result = cupyops.convert(x, target, scale=scale, offset=offset)
            assert result.tolist() == expected.tolist(), (scale, offset)


# Casts to bfloat16


def nearest_bfloat16(value: float) -> float:
    exact = Fraction(value)
    unit = Fraction(2) ** (max(int(abs(exact) * 2**200).bit_length() - 201, -126) - 7)
    rounded = round(exact / unit) * unit
    return float(rounded) if abs(rounded) < 2**128 else float(np.sign(value)) * np.inf


def beside_ties(dtype: str) -> list[Any]:
    """Ties that round down and up, and their neighbours, which float32 cannot tell from them."""
    if dtype in ("float64", "complex128"):
        ties = [1 + 2**-8, 1 + 3 * 2**-8, 2.0**-134, 3 * 2.0**-134, 511 * 2.0**119]
        values = [tie * (1 + nudge) for tie in ties for nudge in (-(2**-40), 0, 2**-40)] + [1e300]
    else:
        shifts = range(16, np.iinfo(dtype).max.bit_length() - 8)
        values = [(tie << n) + nudge for tie in (257, 511) for n in shifts for nudge in (-1, 0, 1)]
    return values if dtype[0] == "u" else values + [-value for value in values]


@pytest.mark.parametrize("dtype", ["float64", "complex128", "int32", "uint32", "int64", "uint64"])
def test_a_cast_to_bfloat16_rounds_once(run: Run, dtype: str) -> None:
    values = beside_ties(dtype)
    x, expected = np.array(values, dtype), [nearest_bfloat16(value) for value in values]
    assert run(cupyops.ascontiguousarray, x, BFLOAT16).tolist() == expected


@pytest.mark.parametrize("dtype", ["float64", "int32", "int64"])
def test_copyto_and_convert_of_numpy_arrays_round_once(dtype: str) -> None:
    values, target = beside_ties(dtype), np.empty(len(beside_ties(dtype)), BFLOAT16)
    x, expected = np.array(values, dtype), [nearest_bfloat16(value) for value in values]
    cupyops.copyto(target, x, "unsafe")
    assert target.tolist() == cupyops.convert(x, BFLOAT16).tolist() == expected


def test_computed_results_round_to_bfloat16_once(run: Run) -> None:
    x = np.float64([1 + 2**-8 + 2**-40])
    assert run(cupyops.convert, x, BFLOAT16, scale=1.0).tolist() == [1.0078125]
    assert run(cupyops.logsumexp, x, dtype=BFLOAT16).tolist() == 1.0078125
    assert run(cupyops.logsumexp, x, dtype=BFLOAT16, out=np.empty((), BFLOAT16)) == 1.0078125


@pytest.mark.parametrize("value", [1 + 2**-8 + 2**-40, (257 << 54) + 1, -(259 << 54) + 1])
def test_a_host_value_rounds_to_bfloat16_once(run: Run, value: float) -> None:
    expected = nearest_bfloat16(value)
    result = run(cupyops.one_hot, [0], 2, dtype=BFLOAT16, on_value=value, off_value=-value)
    assert result.tolist() == [[expected, -expected]]
    target = np.empty(2, BFLOAT16)
    if run is on_kernels:
        target = upload(target)
    cupyops.copyto(target, value)
    assert target.tolist() == [expected] * 2


def test_any_true_byte_is_one_in_bfloat16(run: Run) -> None:
    x = np.uint8([0, 1, 2, 255]).view(bool)
    assert run(cupyops.ascontiguousarray, x, BFLOAT16).tolist() == [0, 1, 1, 1]
    assert run(cupyops.convert, x, BFLOAT16).tolist() == [0, 1, 1, 1]
    target = np.empty(4, BFLOAT16)
    cupyops.copyto(target, x)
    assert target.tolist() == [0, 1, 1, 1]
