"""The map engine's ufuncs, on any layouts and dtypes, against NumPy."""

import cupy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import cupyops
from cupyops import Spec
from cupyops.arrays.cupy_arrays import LIBRARY
from cupyops.calls import call
from cupyops.core.dtypes import kind
from cupyops.core.expression import UFUNCS
from cupyops.ops import elementwise
from cupyops.testing import outputs, shapes, upload
from cupyops.testing.tolerances import has_same_value
from tests import drawing, planning, support

# They come from CUDA's library, or in complex arithmetic have several roundings.
INEXACT = {np.power, np.cbrt, np.hypot, np.exp, np.exp2, np.expm1, np.arctan2}
INEXACT |= {u for u in UFUNCS if u.__name__.removeprefix("arc")[:3] in ("sin", "cos", "tan")}
INEXACT |= {np.log, np.log2, np.log10, np.log1p}
DTYPES = {"b": ["bool"], "i": ["int8", "uint32", "int64"], "f": ["f4", "f8"], "c": ["complex64"]}
LOOPS = [(u, t) for u, kinds in UFUNCS.items() for each in kinds for t in DTYPES[each]]


def compute(function, *operands, out=None, dtype=None):
    types = [getattr(each, "dtype", type(each)) for each in operands]
    operation = elementwise.operation(elementwise.resolve(function, types, dtype))
    return call.entry_for(LIBRARY)(operation, (*operands, *[None] * (3 - len(operands)), out), ())


def edge_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        return np.array([0, 1, 2, 3, 7, 8, 33, 64, -1, -2, -7, info.min, info.max]).astype(dtype)
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal * 5, 0.1, 0.5, 1, 2.5, 3, 77.7, info.max * 0.6, np.inf]
    reals = np.array([*sizes, *[-float(size) for size in sizes], np.nan], info.dtype)
    if dtype.kind == "f":
        return reals
    pairs = np.stack(np.meshgrid(reals[[0, 4, 9, 15, 20]], reals[[0, 5, 14, 19]]), -1)
    return pairs.view(dtype).ravel()


@pytest.mark.parametrize(
    ("ufunc", "dtype"), LOOPS, ids=lambda each: getattr(each, "__name__", each)
)
def test_a_ufunc_on_edge_values(ufunc, dtype):
    values = edge_values(dtype)
    operands = [grid.ravel() for grid in np.meshgrid(*[values] * ufunc.nin)]
    if ufunc is np.power and values.dtype.kind == "i":
        operands[1] = np.maximum(operands[1], 0)
    with np.errstate(all="ignore"):
        expected = ufunc(*operands)
    result = compute(ufunc, *map(cupy.asarray, operands)).get()
    assert result.dtype == expected.dtype
    rounds = ufunc in INEXACT or (ufunc is np.absolute and dtype == "complex64")
    if rounds and kind(result.dtype) == "f":
        info = np.finfo(result.dtype)
        assert_allclose(result, expected, rtol=8 * info.eps, atol=info.tiny)
    elif ufunc in (np.maximum, np.minimum, np.fmax, np.fmin):  # NumPy's zeros have either sign
        assert_array_equal(result, expected)
    else:
        wrong = ~has_same_value(result, expected)
        assert not wrong.any(), [each[wrong] for each in (*operands, result, expected)]


@given(data=st.data(), shape=shapes(0, 4, max_size=40_000))
def test_any_layouts_and_dtypes(data, shape):
    function = data.draw(st.sampled_from([np.add, np.multiply, np.less, np.absolute, np.where]))
    dtypes = st.sampled_from(["float32", "uint8", "float16", "int16", "float64", "bool"])
    operands = [
        data.draw(drawing.scores(data.draw(drawing.broadcasting(shape)), dtypes))
        for _ in range(getattr(function, "nin", 3))
    ]
    if len(operands) > 1 and drawing.rarely(data.draw):
        operands[-1] = data.draw(st.sampled_from([3, 2.5]))
    with np.errstate(all="ignore"):
        expected = np.asarray(function(*operands))
    out = (
        upload(data.draw(outputs(expected.shape, expected.dtype)))
        if data.draw(st.booleans())
        else None
    )
    with support.planning_for():
        uploaded = [upload(each) if isinstance(each, np.ndarray) else each for each in operands]
        result = compute(function, *uploaded, out=out).get()
    assert result.dtype == expected.dtype
    assert has_same_value(result, expected).all()


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
@pytest.mark.parametrize("columns", [3, 301, 320])
@pytest.mark.parametrize("other", [np.s_[:], np.s_[0], np.s_[:, :1], np.s_[::-1], np.s_[0, 0, ...]])
def test_packs_of_broadcast_operands_in_place(large_kernels, dtype, columns, other):
    x, y = np.random.default_rng(0).integers(99, size=(2, 37, columns)).astype(dtype)
    target = cupy.asarray(x)
    assert compute(np.add, target, upload(y[other]), out=target) is target
    assert_array_equal(target.get(), x + y[other])


def test_in_place_beside_a_transpose(large_kernels):
    x, y = np.random.default_rng(0).integers(99, size=(2, 301, 301)).astype("float32")
    target = cupy.asarray(x)
    compute(np.add, target, cupy.asarray(y).T, out=target)
    assert_array_equal(target.get(), x + y.T)


def test_a_shifted_output_gets_the_values_from_before(large_kernels):
    x = cupy.asarray(np.ones(2**16, "float32"))
    compute(np.add, x[1:], x[:-1], out=x[1:])
    assert x.tolist() == [1] + [2] * (2**16 - 1)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_convert_in_place_takes_no_temporary(large_kernels, monkeypatch, dtype):
    values = np.arange(9999).astype(dtype)
    x = cupy.asarray(values)
    monkeypatch.setattr(LIBRARY, "scratch", None)
    cupyops.convert(x, dtype, scale=0.5, out=x)
    assert_array_equal(x.get(), cupyops.convert(values, dtype, scale=0.5))


def test_floor_division_is_exact():
    result = compute(np.floor_divide, cupy.asarray([1.0, -1.0]), cupy.asarray([0.1, np.inf]))
    assert result.tolist() == [9, -1]


def test_cupys_conventions_hold():
    floats = cupy.asarray(np.float32([-1.5, 300.9, 1e20, np.nan]))
    assert compute(np.copy, floats, dtype=np.dtype("uint8")).tolist() == [0, 44, 255, 0]
    assert compute(np.power, cupy.asarray([2, 1, -1]), -3).tolist() == [0, 1, -1]
    assert compute(np.clip, cupy.asarray([1.0, 5.0]), float("nan"), 2.0).tolist() == [1, 2]


def test_a_number_that_the_dtype_cannot_hold_is_refused():
    with pytest.raises(OverflowError, match="300"):
        compute(np.add, cupy.asarray(np.uint8([1])), 300)


@pytest.mark.parametrize(("dtype", "pack"), [("uint8", 16), ("float16", 8), ("float32", 4)])
def test_dense_operands_move_in_whole_chunks(dtype, pack):
    planned = planning.program(cupyops.convert, Spec(10**7 + 1, dtype), dtype, scale=2.0)
    assert planning.setting(planned.launches[0], "PACK") == pack
