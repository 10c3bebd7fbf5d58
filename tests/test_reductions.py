"""NumPy's reductions: against NumPy itself, on hard values, and with its errors."""

import inspect
import math
import warnings

import cupy
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.exceptions import AxisError
from numpy.testing import assert_allclose, assert_array_equal

import cupyops as ops
from cupyops.ops.reducing import DEFINITIONS
from cupyops.testing import assert_matches, assert_parity, generators, shapes, views
from tests import drawing
from tests.drawing import check, rarely

INF, NAN = np.inf, np.nan
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
KERNELS = ["reduce_rows", "reduce_columns", "reduce_split", "reduce_strided", "reduce_small"]
each_place = pytest.mark.parametrize("place", [np.array, cupy.asarray], ids=["numpy", "cupy"])
REDUCTIONS = list(DEFINITIONS)
each_reduction = pytest.mark.parametrize("op", REDUCTIONS, ids=lambda op: op.__name__)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def numpy_of(op):
    return getattr(np, op.__name__, None) or getattr(np.linalg, op.__name__)


def takes(op, name):
    return name in inspect.signature(op).parameters


@st.composite
def items(draw, op, shape, dtype):
    """Values with ties and zeros, far from zero or spread over the whole range."""
    random, size = draw(generators()), math.prod(shape)
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < draw(st.sampled_from([0.5, 0.01, 0.99])))
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        low, high = draw(st.sampled_from([(low, high), (high - 3, high), (low, low + 3), (0, 2)]))
        return np.asarray(random.integers(low, high, shape, dtype, endpoint=True))
    centre, width = draw(st.sampled_from([(0, 1), (0.5, 30), (1000, 1), (-1, 0)]))
    values = random.normal(centre, width, (2, size))
    if "prod" in op.__name__:  # which stays in range, and exact enough however long it is
        values = random.choice([1.0, -1.0], (2, size)) * [[1], [0]]
        values[0, :5] = random.uniform(0.98, 1.02, values[0, :5].size)
    if rarely(draw):
        values = values.round()
    if size and draw(st.booleans()) and dtype.kind != "c":
        special = draw(st.sampled_from([[NAN], [NAN], [INF], [-INF, INF, NAN]]))
        count = draw(st.sampled_from([1, size // 9, size]))
        values[0, random.integers(size, size=count)] = random.choice(special, count)
    values = values[0] + 1j * values[1] if dtype.kind == "c" else values[0]
    return values.reshape(shape).astype(dtype)


def draw_options(draw, op, x):
    axis = draw(drawing.axes(x.ndim))
    if isinstance(axis, tuple) and ("arg" in op.__name__ or (takes(op, "ord") and len(axis) > 2)):
        axis = axis[0]
    options = {"axis": axis, "keepdims": rarely(draw)}
    if takes(op, "initial") and rarely(draw):
        options["initial"] = draw(st.sampled_from([0, 1]))
    has_identity = "initial" in options or not op.__name__.endswith(("min", "max"))
    if takes(op, "where") and has_identity and rarely(draw):
        options["where"] = draw(drawing.masks(x.shape))
    if takes(op, "ddof") and rarely(draw):
        options[draw(st.sampled_from(["ddof", "correction"]))] = draw(st.sampled_from([1, 2, 0.5]))
    if takes(op, "dtype") and x.dtype.kind != "c" and rarely(draw):
        options["dtype"] = draw(drawing.floats)
    if takes(op, "ord") and isinstance(axis, int):
        options["ord"] = draw(st.sampled_from([None, 2, 1, 0, INF, -INF, 3]))
    return options


def check_like_numpy(data, op, x, **options):
    """Parity, or the error that NumPy gives."""
    try:
        numpy_of(op)(x.astype("float32") if x.dtype == BFLOAT16 else x, axis=options["axis"])
    except (ValueError, TypeError) as error:
        if "initial" not in options:
            with pytest.raises(ValueError if isinstance(error, ValueError) else TypeError):
                op(cupy.asarray(x), **options)
            return
    if options.get("ord") != -INF or x.size:
        check(data, op, x, **options)


@each_reduction
@given(data=st.data(), shape=shapes(), dtype=st.sampled_from(drawing.NUMBERS))
def test_any_view_dtype_and_options(op, data, shape, dtype):
    x = data.draw(views(data.draw(items(op, shape, dtype))))
    check_like_numpy(data, op, x, **draw_options(data.draw, op, x))


@pytest.mark.parametrize("kernel", KERNELS)
@given(
    data=st.data(),
    op=st.sampled_from([op for op in REDUCTIONS if "nanarg" not in op.__name__]),
    shape=shapes(2, 3, empty=False),
    dtype=st.sampled_from(drawing.NUMBERS[:-3] + drawing.NUMBERS[-2:]),
)
def test_each_kernel(kernel, data, op, shape, dtype):
    axis = {"reduce_rows": -1, "reduce_columns": -2}.get(kernel) or data.draw(st.integers(-2, -1))
    x = data.draw(items(op, drawing.suited(kernel, shape, axis), dtype))
    check(data, op, x, axis=axis, kernel=kernel)


@given(
    data=st.data(),
    op=st.sampled_from(REDUCTIONS),
    length=st.integers(20_000, 300_000),
    axis=st.sampled_from([0, 1, None]),
    dtype=st.sampled_from(drawing.NUMBERS),
)
def test_long_lines(data, op, length, axis, dtype):
    x = data.draw(items(op, (length, 3) if axis == 0 else (2, length), dtype))
    check_like_numpy(data, op, x, axis=axis)


@each_reduction
@given(data=st.data(), shape=shapes(empty=False), dtype=st.sampled_from(["f8", "c16", "i2", "u1"]))
def test_numpy_input_agrees_with_numpy(op, data, shape, dtype):
    """The kernels' oracle is this path, so here it is held to the plain function."""
    values = data.draw(generators()).uniform(0.5, 1.5, (2, *shape))
    x = np.asarray(values[0] + 0.1j * values[1] if dtype == "c16" else values[0] * 1.1).astype(
        dtype
    )
    options = draw_options(data.draw, op, x) | ({"dtype": None} if takes(op, "dtype") else {})
    result, expected = op(x, **options), np.asarray(numpy_of(op)(x, **options))
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    if "prod" not in op.__name__ or x.size < 500:
        assert_allclose(result, expected, rtol=1e-10, atol=1e-20)


@each_reduction
def test_the_signature_is_numpys(op):
    own, numpys = (inspect.signature(each).parameters.values() for each in (op, numpy_of(op)))
    assert [(each.name, each.kind) for each in own] == [(each.name, each.kind) for each in numpys]


def on_kernels(op, *args, **kwargs):
    return assert_parity(op, *args, **kwargs).get()


def on_numpy(op, *args, **kwargs):
    result = op(*args, **kwargs)
    assert_matches(op, result, *args, **kwargs)
    return result


@pytest.fixture(params=["small kernels", "large kernels", "numpy"])
def run(request):
    if request.param == "large kernels":
        request.getfixturevalue("large_kernels")
    return on_numpy if request.param == "numpy" else on_kernels


f2, f4 = np.float16, np.float32
HARD = {
    "cancellation": (ops.var, 2**24 - f4([4, 3, 1]), {}, 14 / 9),
    "a constant": (ops.std, np.full((300_000, 2), 77.7, f4), {"axis": 0}, [0, 0]),
    "a constant double": (ops.std, np.full((9001, 2), 77.7), {"axis": 0}, [0, 0]),
    "an outlier first": (
        ops.var,
        np.r_[1e9, np.full(29_999, 0.1)],
        {},
        (1e9 - 0.1) ** 2 * 29_999 / 9e8,
    ),
    "large integers": (ops.var, 2**62 + np.int64([0, 1, 2]), {}, 2 / 3),
    "one odd integer": (ops.var, np.r_[1, np.zeros(29_999, int)], {}, 29_999 / 9e8),
    "both ends of int64": (ops.std, np.int64([-(2**63), 2**63 - 1]), {}, 2.0**63),
    "both ends of uint16": (ops.var, np.uint16([0, 65535] * 9), {}, 32767.5**2),
    "float16 squares": (ops.var, np.tile(f2([-2, 2]), 20_000), {}, 4),
    "float16 sums": (ops.nanmean, f2([[6e4, 1], [NAN, 1], [6e4, 1]]), {"axis": 0}, [6e4, 1]),
    "a float16 norm": (ops.linalg.norm, f2([300, 400]), {}, 500),
    "float32 sums": (ops.mean, f4([3e38, 3e38]), {}, 3e38),
    "float32 squares": (ops.std, f4([[3e30, 3e-30], [-3e30, -3e-30]]), {"axis": 0}, [3e30, 3e-30]),
    "float64 squares": (
        ops.linalg.norm,
        np.array([[3e200, 4e200], [3e-200, 4e-200], [0, 0], [INF, 1]]),
        {"axis": 1},
        [5e200, 5e-200, 0, INF],
    ),
    "integer range": (ops.mean, np.full(3, 2**62), {}, 4.611686018427388e18),
    "a wrapping sum": (ops.sum, np.uint8([200, 100]), {"dtype": "uint8"}, 44),
    "a truncating sum": (ops.nansum, f4([1.9, NAN, 2.9]), {"dtype": "int32"}, 3),
    "a sum of truths": (ops.sum, np.int8([[0, 0], [1, -1]]), {"axis": 1, "dtype": bool}, [0, 1]),
    "a wrapping range": (ops.ptp, np.int8([127, -128]), {}, -1),
    "a subnormal range": (ops.ptp, f4([0, 2.0**-140]), {}, 2.0**-140),
    "only the identity": (ops.max, np.full(5, -INF, f4), {}, -INF),
    "its index": (ops.argmax, np.full(5, -INF, f4), {}, 0),
    "ties and layout": (ops.argmax, np.asfortranarray([[0, 0, 7], [7, 0, 0]]), {}, 2),
    "NaN": (ops.max, f4([2, NAN, 9]), {}, NAN),
    "the first NaN": (ops.argmax, f4([2, NAN, 9, NAN]), {}, 1),
    "inf is not missing": (ops.nanstd, f4([INF, NAN, INF]), {}, NAN),
    "only NaN": (ops.nanmax, f4([[NAN, NAN], [NAN, -INF]]), {"axis": 1}, [NAN, -INF]),
    "a subnormal is true": (ops.any, f4([0, 1e-40]), {}, True),
    "and counts": (ops.count_nonzero, f4([0, 1e-40, -0.0]), {}, 1),
    "and is larger": (ops.argmax, f4([0, 1e-40]), {}, 1),
    "and smaller": (ops.min, np.array([0, -1e-40], BFLOAT16), {}, BFLOAT16.type(-1e-40)),
    "and adds up": (ops.sum, f4([2.0**-140] * 3), {}, 3 * 2.0**-140),
    "any true byte": (ops.sum, np.uint8([2, 0, 255]).view(bool), {}, 2),
    "no lines": (ops.max, np.zeros((0, 3)), {"axis": 1}, np.zeros(0)),
    "empty lines": (ops.sum, np.zeros((0, 3)), {"axis": 0}, [0, 0, 0]),
    "an empty mean": (ops.mean, np.zeros((0, 1)), {"axis": 0}, [NAN]),
    "an initial value": (ops.max, np.zeros((0, 1)), {"axis": 0, "initial": -7}, [-7]),
    "no freedom": (ops.var, f4([1, 3]), {"ddof": 2}, INF),
    "none without NaN": (ops.nanvar, f4([1, NAN, 3]), {"ddof": 2}, NAN),
    "a given mean": (ops.var, f4([[1, 3], [2, 2]]), {"axis": 1, "mean": f4([[0], [2]])}, [5, 0]),
    "complex order": (ops.argmax, np.complex64([1 + 5j, 2 - 1j, 2 + 0j, 2 + 0j]), {}, 2),
    "complex NaN": (ops.nanmean, np.array([complex(1, NAN), 2j, 4]), {}, 2 + 1j),
    "a packed field": (ops.sum, np.array([(1, 2.5), (1, 4)], "u1,f8")["f1"], {}, 6.5),
}


@pytest.mark.parametrize("name", HARD)
def test_a_hard_case(run, name):
    op, x, options, expected = HARD[name]
    result = np.asarray(run(op, x, **options))
    tolerance = 1e-12 if result.itemsize >= 8 else 2e-5
    assert result.shape == np.shape(expected)
    assert_allclose(result.astype(complex), np.asarray(expected).astype(complex), rtol=tolerance)


@pytest.mark.gpu
def test_three_million_equal_items_have_no_spread():
    assert ops.std(cupy.full((3_000_000, 2), 77.7, "float32"), 0).tolist() == [0, 0]


X = np.arange(6.0).reshape(2, 3)
BAD = [
    (ops.sum, X, {"axis": 2}, AxisError),
    (ops.sum, X, {"axis": (0, -2)}, ValueError),
    (ops.sum, X, {"axis": 1.0}, TypeError),
    (ops.sum, X, {"axis": "f"}, TypeError),
    (ops.sum, X, {"where": np.ones(3)}, TypeError),
    (ops.sum, X, {"where": np.ones(2, bool)}, ValueError),
    (ops.sum, X, {"dtype": "no such type"}, TypeError),
    (ops.sum, X.astype("uint8"), {"initial": -1}, OverflowError),
    (ops.max, X[:0], {"axis": 0}, ValueError),
    (ops.max, X, {"where": X > 1}, ValueError),
    (ops.ptp, X > 1, {}, TypeError),
    (ops.argmax, X, {"axis": (0, 1)}, TypeError),
    (ops.argmin, X[:, :0], {}, ValueError),
    (ops.nanargmax, np.array([[1, 2], [NAN, NAN]]), {"axis": 1}, ValueError),
    (ops.nanmean, X, {"dtype": "int32"}, TypeError),
    (ops.var, X, {"ddof": 1, "correction": 1}, ValueError),
    (ops.var, X, {"ddof": "1"}, TypeError),
    (ops.linalg.norm, X, {"ord": "fro", "axis": 1}, ValueError),
    (ops.linalg.norm, X[None], {"ord": 2}, ValueError),
]


@each_place
@pytest.mark.parametrize(("op", "x", "options", "error"), BAD)
def test_bad_input_gets_numpys_error_and_nothing_is_written(place, op, x, options, error):
    with pytest.raises(error), warnings.catch_warnings(action="ignore"):
        numpy_of(op)(x, **options)
    placed = {name: place(v) if isinstance(v, np.ndarray) else v for name, v in options.items()}
    with pytest.raises(error):
        op(place(x), **placed)
    if takes(op, "out"):
        out = place(
            np.full(
                2 if options.get("axis") == 1 else (), 7, "int64" if "arg" in op.__name__ else "f8"
            )
        )
        with pytest.raises(error):
            op(place(x), out=out, **placed)
        assert set(np.ravel(out.tolist())) == {7}


def test_other_matrix_norms_are_refused():
    with pytest.raises(ValueError, match="norm: of the matrix norms only Frobenius"):
        ops.linalg.norm(cupy.asarray(X), 2)


def test_out_may_be_wider_and_may_overlap_but_may_not_drop_a_kind(run):
    x = X.astype("float32")
    assert_array_equal(run(ops.sum, x, 0, out=np.zeros(3)), [3, 5, 7])
    if run is on_kernels:
        assert_array_equal(run(ops.sum, x[:, ::-1], 0, out=x[0]), [7, 5, 3])
    with pytest.raises(TypeError, match="mean: out must have dtype"):
        run(ops.mean, x, 0, out=np.zeros(3, int))


@each_place
def test_floats_are_rounded_only_to_the_dtype_of_out(place):
    for op, items, dtype, expected in [
        (ops.sum, np.float16([6e4, 6e4]), "float32", 12e4),
        (ops.sum, np.float32([1e8, 3]), "float64", 100_000_003),
        (ops.var, np.float16([0, 1024]), "complex64", 2**18),
        (ops.sum, np.float32([1, 2**-11, 2**-40]), "float16", 1 + 2**-10),
    ]:
        assert op(place(items), out=place(np.zeros((), dtype))).tolist() == expected


@pytest.mark.filterwarnings("ignore:Degrees of freedom")
@each_place
def test_too_few_integers_have_an_infinite_variance_as_in_numpy(place):
    assert ops.nanvar(place(np.int32([0, 3])), ddof=2).tolist() == math.inf


@pytest.mark.gpu
@each_reduction
@pytest.mark.parametrize("dtype", ["float32", "float16", "int32", "int64", "bool"])
def test_a_result_has_the_strides_of_cupys(op, dtype):
    theirs = getattr(cupy, op.__name__, None) or getattr(cupy.linalg, op.__name__)
    whole = cupy.asarray(np.ones((3, 4, 5), dtype))
    for x, axis in (whole, 1), (whole.T, 0), (whole.T, 2), (whole.transpose(1, 0, 2), 2):
        if dtype != "bool" or op.__name__ != "ptp":
            own, cupys = op(x, axis=axis), theirs(x, axis=axis)
            assert [n // own.itemsize for n in own.strides] == [
                n // cupys.itemsize for n in cupys.strides
            ]
