"""Medians, quantiles, top-k and sorts, against NumPy."""

import math

import cupy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import cupyops as ops
from cupyops import Spec
from cupyops.ops.quantiles import METHODS
from cupyops.testing import assert_parity, generators, shapes, views
from tests import drawing, planning
from tests.drawing import check, rarely
from tests.test_reductions import each_place

INF, NAN = np.inf, np.nan
reals = st.sampled_from(["float32", "float32", *drawing.REALS]).map(np.dtype)
PATTERNS = {
    "random": lambda random, n: random.normal(0.5, 30, n),
    "sorted": lambda random, n: np.linspace(-90, 90, n),
    "reversed": lambda random, n: np.linspace(90, -90, n),
    "constant": lambda random, n: np.full(n, 7.0),
    "two-valued": lambda random, n: random.choice([3.0, 4.0], n),
    "heavy-tailed": lambda random, n: random.standard_cauchy(n).clip(-6e4, 6e4),
    "close": lambda random, n: 1 + random.integers(9, size=n) * 2.0**-23,
}


@st.composite
def lines(draw, shape, dtypes=reals):
    random, size, dtype = draw(generators()), math.prod(shape), draw(dtypes)
    values = PATTERNS[draw(st.sampled_from(list(PATTERNS)))](random, size)
    if dtype.kind in "iu" and draw(st.booleans()):
        values = random.integers(
            np.iinfo(dtype).min, np.iinfo(dtype).max, size, dtype, endpoint=True
        )
    elif dtype.kind in "biu":
        values = values.astype("int64")
    elif size and draw(st.booleans()):
        special = draw(st.sampled_from([[NAN, -NAN], [0.0, -0.0, 1e-40, -1e-40], [INF, -INF, NAN]]))
        count = draw(st.sampled_from([1, size // 3, size]))
        values[random.integers(size, size=count)] = random.choice(special, count)
    return draw(views(values.astype(dtype).reshape(shape)))


@st.composite
def shape_and_axis(draw, kernel):
    """A block for each line is slow to emulate, so those kernels get few."""
    if kernel in (None, "order_sort"):
        shape = draw(shapes(1, 4, max_size=20_000 if kernel else 3000))
        return shape, draw(st.integers(-len(shape), len(shape) - 1))
    shape = [draw(st.integers(1, 3)), draw(st.integers(1, 2))]
    shape.insert(
        axis := draw(st.integers(0, 2)), draw(st.sampled_from([1, 2, 40, 301, 5000, 20_001]))
    )
    return tuple(shape), axis


SELECTING = [None, "order_sort", "order_select", "order_split"]


@pytest.mark.parametrize("kernel", SELECTING)
@given(data=st.data(), op=st.sampled_from([ops.median, ops.nanmedian]))
def test_median(kernel, data, op):
    shape, axis = data.draw(shape_and_axis(kernel))
    axis = data.draw(drawing.axes(len(shape))) if rarely(data.draw) and not kernel else axis
    check(data, op, data.draw(lines(shape)), axis, keepdims=rarely(data.draw), kernel=kernel)


@pytest.mark.parametrize("kernel", SELECTING)
@given(data=st.data(), op=st.sampled_from([ops.quantile, ops.nanquantile, ops.nanpercentile]))
def test_quantiles(kernel, data, op):
    shape, axis = data.draw(shape_and_axis(kernel))
    shape = tuple(extent or 1 for extent in shape)
    q = np.array(data.draw(st.sampled_from([0.3, 1, 0, [0.995], [0.5, 0, 0.25, 1, 0.6]])))
    q = (q * 100 if op is ops.nanpercentile else q).tolist()
    x = data.draw(lines(shape, reals.filter(lambda dtype: dtype.kind != "b")))
    method = data.draw(st.sampled_from(METHODS))
    check(data, op, x, q, axis, method=method, keepdims=rarely(data.draw), kernel=kernel)


@pytest.mark.parametrize("kernel", [*SELECTING, "order_by_cupy"])
@given(data=st.data(), mode=st.sampled_from(["largest", "smallest"]))
def test_top_k(kernel, data, mode):
    shape, axis = data.draw(shape_and_axis(kernel))
    k = min(data.draw(st.sampled_from([1, 5, 50, 700, 0])), shape[axis])
    check(data, ops.top_k, data.draw(lines(shape)), k, axis=axis, mode=mode, kernel=kernel)


@pytest.mark.parametrize("kernel", [None, "order_sort", "order_by_cupy"])
@given(data=st.data(), op=st.sampled_from([ops.sort, ops.argsort]), descending=st.booleans())
def test_sorts(kernel, data, op, descending):
    shape, axis = data.draw(shape_and_axis(kernel))
    axis = None if rarely(data.draw) else axis
    check(data, op, data.draw(lines(shape)), axis, descending=descending, kernel=kernel)


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_long_line_equals_numpys(pattern, dtype):
    x = PATTERNS[pattern](np.random.default_rng(0), 70_000).astype(dtype)
    assert assert_parity(ops.median, x).item() == np.median(x)
    assert_array_equal(assert_parity(ops.top_k, x, 40)[0].get(), np.sort(x)[:-41:-1])


@given(
    data=st.data(), shape=shapes(1, 3, max_size=300).filter(all), method=st.sampled_from(METHODS)
)
def test_the_reference_is_numpys_on_ordinary_values(data, shape, method):
    x, axis = data.draw(generators()).normal(size=shape), data.draw(drawing.axes(len(shape)))
    assert_array_equal(ops.median(x, axis), np.median(x, axis), strict=True)
    expected = np.percentile(x, [10, 77], axis, method=method)
    assert_array_equal(ops.percentile(x, [10, 77], axis, method=method), expected, strict=True)
    assert_array_equal(ops.argsort(x.round()), np.argsort(x.round(), stable=True), strict=True)


@each_place
@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda a: ops.top_k(a([-INF, 4, -INF, -INF]), 3)[1], [1, 0, 2]),
        (lambda a: ops.top_k(a([NAN, 2, 1]), 3, mode="Smallest")[1], [2, 1, 0]),
        (lambda a: ops.top_k(a([[1, 9], [8, 2]]), 2, axis=None)[1], [1, 2]),
        (lambda a: ops.top_k(a([1, 2]), 0)[0], []),
        (lambda a: ops.median(a(np.int8([127, 125]))), 126),
        (lambda a: ops.median(a([2**63 - 1] * 2)), 2.0**63),
        (lambda a: ops.median(a([1.7e308, 1.5e308])), 1.6e308),
        (lambda a: ops.median(a(np.float32([0, 3e-45, 1]))), np.float32(3e-45).item()),
        (lambda a: ops.median(a([1, NAN, 2])), NAN),
        (lambda a: ops.median(a(np.zeros(0))), NAN),
        (lambda a: ops.nanmedian(a([[NAN, NAN], [1, NAN]]), 1), [NAN, 1]),
        (lambda a: ops.quantile(a([INF, INF, 1]), [0.25, 0.75]), [INF, INF]),
        (lambda a: ops.quantile(a([-(2.0**1023), 2.0**1023]), 0.25), -(2.0**1022)),
        (lambda a: ops.quantile(a([2**62 + 1, 5]), 1, method="lower"), 2**62 + 1),
        (lambda a: ops.quantile(a([1, 3]), np.linspace(0, 1, 513))[::256], [1, 2, 3]),
        (lambda a: ops.argsort(a([0.0, -0.0, -NAN, -1, NAN])), [3, 0, 1, 2, 4]),
        (lambda a: ops.partition(a([3, 1, 2]), [0, -1]), [1, 2, 3]),
    ],
)
def test_known_values(place, call, expected):
    assert_array_equal(call(place).tolist(), expected)


@each_place
@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, r"range \[0, 1\]", lambda x: ops.quantile(x, 1.5)),
        (ValueError, r"range \[0, 100\]", lambda x: ops.percentile(x, [5, NAN])),
        (ValueError, "method must be", lambda x: ops.quantile(x, 0.5, method="hazen")),
        (IndexError, "empty line", lambda x: ops.quantile(x[:0], 0.5)),
        (ValueError, "k 4 is out of bounds", lambda x: ops.top_k(x, 4)),
        (ValueError, "at least 0", lambda x: ops.top_k(x, -1)),
        (ValueError, "kth -4", lambda x: ops.partition(x, -4)),
        (TypeError, "kth must be an integer", lambda x: ops.argpartition(x, 1.0)),
        (np.exceptions.AxisError, "axis 2", lambda x: ops.sort(x, 2)),
        (TypeError, "not complex", lambda x: ops.median(x[:, :2].copy().view(complex))),
    ],
)
def test_a_bad_call_names_its_cause(place, error, message, call):
    with pytest.raises(error, match=message):
        call(place(np.ones((2, 3))))


def test_dask_arrays_go_to_dasks_functions():
    da, x = pytest.importorskip("dask.array"), np.random.default_rng(0).normal(size=(9, 6))
    lazy = da.from_array(x, 4)
    assert_array_equal(ops.median(lazy, 0).compute(), np.median(x, 0))
    assert_array_equal(ops.percentile(lazy, 30, 1).compute(), np.percentile(x, 30, 1))
    np.testing.assert_allclose(ops.cumsum(lazy).compute(), np.cumsum(x), atol=1e-14)


CALLS = {
    "median": lambda x, axis, **more: planning.program(ops.median, x, axis, **more),
    "quantile": lambda x, axis, **more: planning.program(ops.quantile, x, [0.1] * 9, axis, **more),
    "top_k": lambda x, axis, **more: planning.program(ops.top_k, x, 2, axis=axis, **more),
}


@pytest.mark.parametrize("limits", planning.GPUS.values(), ids=map(str, planning.GPUS))
@pytest.mark.parametrize("name", CALLS)
def test_any_large_selection_can_be_launched_with_little_scratch(name, limits):
    random = np.random.default_rng(0)
    for _ in range(200):
        bits = random.dirichlet([0.5] * 3) * random.uniform(16, 33)
        x = Spec([max(2, round(2**each)) for each in bits], random.choice(["u1", "f2", "f4", "f8"]))
        planned = CALLS[name](x, int(random.integers(3)), limits=limits)
        planning.assert_launchable(planned)
        assert planned.scratch_bytes <= math.prod(x.shape) * x.dtype.itemsize // 20 + 2**20, x


@pytest.mark.parametrize("name", [*CALLS, "sort"])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_thousand_lengths_need_few_compiles(name, axis):
    plan = CALLS.get(name) or (lambda x, axis: planning.program(ops.sort, x, axis))
    lengths = np.unique(np.geomspace(2, 10**6, 1300).astype(int)).tolist()
    shapes = [(n, 100) if axis == 0 else (100, n) for n in lengths]
    assert len({each.variant for s in shapes for each in plan(Spec(s, "f4"), axis).launches}) <= 30


@pytest.mark.gpu
@pytest.mark.xdist_group("huge")
def test_a_line_of_more_than_four_billion_items():
    x = cupy.zeros(2**32 + 10, "uint8")
    x[2**31 + 5 :], x[-2] = 3, 9
    assert ops.median(x).item() == 1.5
    assert [each.tolist() for each in ops.top_k(x, 2)] == [[9, 3], [2**32 + 8, 2**31 + 5]]
