"""Each of CuPy's spellings reaches our kernels, and the program cannot tell."""

import itertools
import sys

import cupy
import cupyx.scipy.special
import ml_dtypes
import numpy as np
import pytest
from cupy import add, concatenate, nanmean
from cupy.linalg import norm

import cupyops
from cupyops.accelerator import moves, reductions, ufuncs
from tests.accelerator.comparing import assert_cannot_tell
from tests.emulator.real_cupy import without_cupys_kernels

X = np.random.default_rng(0).uniform(0.5, 2, (6, 20)).astype("float32")
INDICES = np.array([[1, -2, 25]] * 6)
NAMES = {"cupy": cupy, "np": np, "special": cupyx.scipy.special}
NAMES |= {"add": add, "concatenate": concatenate, "nanmean": nanmean, "norm": norm}


def program(text):
    """Statements on x and i, of which the last gives the result."""
    *statements, result = text.split("; ")
    scope = dict(NAMES)
    exec(f"def run(x, i): {'; '.join([*statements, f'return {result}'])}", scope)
    return scope["run"]


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("x + x[0]", "add"),
        ("2.5 * x", "multiply"),
        ("i ** 3", "power"),
        ("x > np.float32(1)", "greater"),
        ("-x.T", "negative"),
        ("np.sqrt(x)", "sqrt"),
        ("add(x, 1)", "add"),
        ("x += x; x", "add"),
        ("x -= x[0]; x", "subtract"),
        ("cupy.add(x[1:], x[:-1], out=x[1:])", "add"),
        ("cupy.add(i, 1, dtype='float32')", "add"),
        ("i // 2", "floor_divide"),
        ("cupy.where(i > 0, i, 0.5)", "where"),
        ("x.clip(1, None)", "clip"),
        ("x.T.astype('int16')", "copy"),
        ("x.T.reshape(-1)", "copy"),
        ("x[:, ::2].flatten()", "copy"),
        ("x[:, :3] = i; x", "copy"),
        ("cupy.copyto(x, x[::-1], where=x > 1)", "copy"),
        ("cupy.tile(x, (2, 1))", "copy"),
        ("x.repeat(2, 1)", "copy"),
        ("x.fill(3); x", "fill"),
        ("x[i[0]]", "take"),
        ("x.take(i, 1)", "take"),
        ("cupy.take_along_axis(x, i, 1)", "take_along_axis"),
        ("concatenate([x, i], 1)", "concatenate"),
        ("np.stack([x, x], -1)", "concatenate"),
        ("cupy.pad(x.T, 2, 'reflect')", "pad"),
        ("cupy.pad(i, (1, 2), constant_values=7)", "pad"),
        ("cupy.roll(x.T, 3, 0)", "roll"),
        ("cupy.fft.fftshift(x)", "roll"),
        ("i.cumsum(0)", "cumsum"),
        ("cupy.cumprod(i.reshape(3, 3, 2), 1)", "cumprod"),
        ("x.argmax(0)", "argmax"),
        ("cupy.max(x, 1, keepdims=True)", "max"),
        ("cupy.count_nonzero(i, 0)", "count_nonzero"),
        ("x[0] = np.nan; cupy.nanmin(x, 1)", "nanmin"),
    ],
)
def test_a_spelling_is_served_with_the_same_bits(text, function):
    assert function in assert_cannot_tell(program(text), X, INDICES)


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("x.sum(0)", "sum"),
        ("np.sum(x, dtype='float64')", "sum"),
        ("cupy.mean(x[1:], 0, out=x[0])", "mean"),
        ("x.std(1, ddof=1)", "std"),
        ("nanmean(x, 0)", "nanmean"),
        ("cupy.nancumsum(x.T)", "cumsum"),
        ("norm(x, axis=1)", "linalg.norm"),
        ("special.softmax(x, 1)", "softmax"),
        ("special.logsumexp(x, 1)", "logsumexp"),
    ],
)
def test_a_reduction_is_served_but_for_its_last_bits(text, function):
    assert function in assert_cannot_tell(program(text), X, INDICES, rounds=True)


@pytest.mark.parametrize(
    "text",
    [
        "x + x.T",
        "x + np.ones(20)",
        "x + 'a'",
        "x & x",
        "i += 0.5; i",
        "i.astype('int8') + 300",
        "x.astype('float16') * 1e9",
        "(x * 1j).astype('float32')",
        "cupy.add(x, x, where=True)",
        "cupy.add(x, x, out=x[0])",
        "cupy.add(x, x, x, out=x)",
        "cupy.add(x, 1, (x,))",
        "cupy.roll(x, np.array(1), np.array(1))",
        "cupy.copyto(x, 1e300, where=x > 1)",
        "x.sum(2)",
        "x.cumsum(2)",
        "x.cumsum((0,))",
        "i[:1].cumsum(0)",
        "cupy.percentile(x, 101)",
        "cupy.partition(x, 20)",
        "x.sum([0])",
        "x.sum(0, where=True)",
        "x.argmax((0, 1))",
        "x[:0].max(0)",
        "x[:1].var(0, ddof=1)",
        "concatenate([x, i])",
        "concatenate([])",
        "concatenate(iter([x, x]))",
        "concatenate([x, [1]])",
        "cupy.pad(x, -1)",
        "cupy.pad(x, 1, 'Edge')",
        "cupy.pad(x, {0: 1})",
        "cupy.pad(i.astype('uint8'), 1, constant_values=300)",
        "cupy.roll(x, 1, 2)",
        "x.take(i, 1, out=x)",
        "x[:0].take(i, 0)",
        "x.view(type('Own', (cupy.ndarray,), {'__eq__': None})).sum(0).__class__.__name__",
        "cupy.ElementwiseKernel('raw T a', 'raw T b', 'b[i] = a[i] + 1', 'raw')(x, x, size=7)",
        "i.fill(2.5); i",
        "i.astype('int8').fill(300)",
        "cupy.ElementwiseKernel('T a', 'T b', 'b = a + 1', 'own')(x)",
    ],
)
def test_a_bad_or_unusual_call_gets_what_cupy_gives(text):
    assert_cannot_tell(program(text), X, INDICES)


ORDER_CALLS = [
    ("cupy.median(x, 0)", "median"),
    ("cupy.median(i.reshape(3, 3, 2), (0, 2), keepdims=True)", "median"),
    ("x[0, 1] = np.nan; cupy.nanmedian(x.T, 1)", "nanmedian"),
    ("cupy.percentile(x, 99.5, 1)", "percentile"),
    ("cupy.quantile(x, [0.1, 0.5], 0, keepdims=True)", "quantile"),
    ("cupy.quantile(i, 0.4, method='higher')", "quantile"),
    ("cupy.sort(x.T, 0)", "sort"),
    ("cupy.argsort(x.reshape(6, 4, 5), 1)", "argsort"),
    ("x.argsort(None)", "argsort"),
    ("cupy.partition(x, 3)[:, 3]", "partition"),
    ("cupy.argpartition(x, (1, 2), 0)[2]", "argpartition"),
]


@pytest.mark.gpu  # the emulator lacks CuPy's sort
@pytest.mark.parametrize(("text", "function"), ORDER_CALLS)
def test_an_order_statistic_is_served_as_cupy_gives_it(text, function):
    assert function in assert_cannot_tell(program(text), X, INDICES, rounds=True)


@pytest.mark.parametrize(("text", "function"), ORDER_CALLS)
def test_an_order_statistic_is_served_as_numpy_gives_it(text, function):
    with cupyops.accelerate(all_sizes=True) as report:
        result = program(text)(cupy.asarray(X), cupy.asarray(INDICES)).get()
    assert function in report.served
    np.testing.assert_allclose(result, program(text.replace("cupy", "np"))(X.copy(), INDICES), 1e-6)


def test_a_complex_warning_comes_from_the_programs_line():
    x = cupy.asarray([1 + 2j])
    with cupyops.accelerate(), pytest.warns(np.exceptions.ComplexWarning) as caught:
        line = (x.astype("float64"), sys._getframe().f_lineno)[1]
    assert (caught[0].filename, caught[0].lineno) == (__file__, line)


DTYPES = [*map(np.dtype, "?bBhHiIlLefdFD"), np.dtype(ml_dtypes.bfloat16)]


def their_form(function, *args, **kwargs):
    with without_cupys_kernels():
        result = function(*args, **kwargs)
    return cupyops.Spec(result.shape, result.dtype, result.strides)


def planned_form(ours):
    run = ours.run if ours.run.func in cupyops.core.operation.OPERATIONS else ours.run.args[0]
    return cupyops.validate(run.func, *run.args, **run.keywords)


HOOKED = {name: (getattr(cupy.ndarray, name), o) for name, o in reductions.METHODS.items()}
HOOKED |= {name: (eval(f"cupy.{name}"), o) for name, o in reductions.FUNCTIONS.items()}
HOOKED |= {n: (getattr(NAMES["special"], n), o) for n, o in reductions.SPECIAL_FUNCTIONS.items()}


@pytest.mark.filterwarnings("ignore:All-NaN")
@pytest.mark.parametrize("name", HOOKED)
def test_a_served_reduction_has_cupys_dtype_and_strides(name):
    (function, override), served = HOOKED[name], 0
    options = [{}, {"keepdims": True}, *[{"dtype": each} for each in "efdil"]]
    calls = [(dtype, (0, 1, 2), 1, each) for dtype in DTYPES for each in options]
    orders = itertools.permutations(range(3))
    calls += itertools.product("f", orders, [None, 0, 2, (0, 1)], options[:2])
    for dtype, order, axis, named in calls:
        x = cupy.empty((3, 4, 5), dtype).transpose(order)
        with cupyops.accelerate(all_sizes=True):
            try:
                ours = override.translate(x, axis=axis, **named)
                form = ours if isinstance(ours, str) else planned_form(ours)
            except (TypeError, ValueError):
                continue
        if not isinstance(form, str):
            assert form == their_form(function, x, axis=axis, **named), (dtype, order, axis, named)
            served += 1
    assert served >= 8


@pytest.mark.parametrize("name", ["concatenate", "pad", "roll"])
def test_a_served_move_has_cupys_dtype_and_strides(name):
    views = [cupy.empty((3, 4, 1, 5)).transpose(each) for each in itertools.permutations(range(4))]
    views += [each[::-2] for each in views] + [cupy.broadcast_to(cupy.empty((4, 1)), (3, 4, 5))]
    pairs = itertools.product(DTYPES[:-1], repeat=2)
    calls = {
        "concatenate": [([x, x], 1) for x in views]
        + [([cupy.empty(2, a), cupy.empty(2, b)],) for a, b in pairs],
        "pad": [(x, 1) for x in views],
        "roll": [(x, 1, axis) for x in views for axis in (None, 1)],
    }
    for call in calls[name]:
        with cupyops.accelerate(all_sizes=True):
            form = planned_form(moves.FUNCTIONS[name].translate(*call))
        assert form == their_form(getattr(cupy, name), *call)


@pytest.mark.parametrize("kernel", ufuncs.FUNCTIONS, ids=lambda kernel: kernel.name)
def test_common_dtypes_are_not_left_for_their_promotion(kernel):
    reasons = {
        ufuncs.agreed_loop(kernel, (np.dtype(dtype), *[other] * (kernel.nin - 1)), None, ())
        for dtype in "?Bhilefd"
        for other in (np.dtype(dtype), int, float)
    }
    assert any(isinstance(each, ufuncs.Loop) for each in reasons)
    assert "CuPy promotes these dtypes in its own way" not in reasons


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64", "float16", "float32", "float64", "F"])
@pytest.mark.parametrize("kernel", ufuncs.FUNCTIONS, ids=lambda kernel: kernel.name)
def test_a_ufunc_has_cupys_bits(kernel, dtype):
    random = np.random.default_rng(0)
    real, imaginary = random.standard_normal((2, kernel.nin, 4000)) * random.choice(
        [0.3, 4, 60], 4000
    )
    if np.dtype(dtype).kind == "f":
        real[:, ::5] = random.choice([0, -0.0, np.inf, -np.inf, np.nan, 1, 2], (kernel.nin, 800))
    if kernel in (cupy.floor_divide, cupy.remainder) and np.dtype(dtype).kind == "f":
        real = random.integers(1, 99, real.shape) / 4  # on others CuPy is inexact
    if kernel in (cupy.exp, cupy.exp2, cupy.power):
        real = real.clip(-9, 9)  # no result is subnormal
    operands = (real + 1j * imaginary).astype(dtype) if dtype == "F" else real.astype(dtype)
    assert_cannot_tell(kernel, *operands)


@pytest.mark.gpu
@pytest.mark.parametrize("source", "efd")
@pytest.mark.parametrize("target", "?bBhHiIlLef")
def test_a_cast_out_of_range_is_cupys(source, target):
    sizes = np.array([0.5, 200, 300, 4e4, 7e4, 3e9, 5e9, 1e19, 1e30, np.inf, np.nan])
    with np.errstate(over="ignore"):
        values = np.concatenate([sizes, -sizes]).astype(source)
    assert "copy" in assert_cannot_tell(lambda x: x.astype(target), values)


def test_where_cupys_value_is_wrong_ours_is_right():
    with cupyops.accelerate(all_sizes=True, verify=True):
        assert (cupy.asarray([1.0, -1.0]) // cupy.asarray([0.1, np.inf])).tolist() == [9, -1]
        assert norm(cupy.asarray(np.float16([300, 400]))) == 500
        assert cupy.pad(cupy.asarray([1, 2, 3]), (1, 8), "wrap").tolist() == [3, 1, 2] * 4
