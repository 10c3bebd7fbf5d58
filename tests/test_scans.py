"""NumPy's running sums and products, against NumPy in wider types."""

import cupy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupyops as ops
from cupyops import Spec
from cupyops.testing import assert_parity, shapes, views
from tests import drawing, planning
from tests.drawing import check, rarely
from tests.test_reductions import each_place, items

SCANS = [ops.cumsum, ops.nancumsum, ops.cumprod, ops.nancumprod]


@pytest.mark.parametrize("kernel", [None, "scan_tiled", "scan_strided"])
@given(data=st.data(), op=st.sampled_from(SCANS), shape=shapes(0, 4, max_size=60_000))
def test_any_scan(kernel, data, op, shape):
    x = data.draw(views(data.draw(items(op, shape, data.draw(st.sampled_from(drawing.NUMBERS))))))
    axis = data.draw(st.sampled_from([*range(-len(shape), len(shape)), None]))
    wider = {"dtype": "float64"} if x.dtype.kind != "c" and rarely(data.draw) else {}
    check(data, op, x, axis, kernel=kernel, **wider)


@pytest.mark.usefixtures("either_kernels")
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((2, 70_001), 1),
        ((30_011, 3), 0),
        ((3001, 37), 0),
        ((2, 2501, 131), 1),
        ((5, 9001, 3), None),
    ],
)
@pytest.mark.parametrize("dtype", ["int64", "float32", "uint8"])
def test_lines_that_span_many_tiles(shape, axis, dtype):
    assert_parity(ops.cumsum, np.random.default_rng(0).uniform(0, 200, shape).astype(dtype), axis)


@pytest.mark.parametrize("shape", [(3, 20_003), (301, 64)])
def test_in_place(large_kernels, shape):
    x = np.random.default_rng(0).integers(200, size=shape, dtype="uint8")
    for axis in 0, 1:
        assert_parity(ops.cumsum, x, axis, "uint8", out=x)


@each_place
def test_a_float16_sum_does_not_stall(place):
    assert ops.cumsum(place(np.ones(6000, "float16"))).tolist()[-1] == 6000


@each_place
def test_an_empty_scan_keeps_its_shape(place):
    assert ops.cumsum(place(np.zeros((0, 3))), 0).shape == (0, 3)


@each_place
def test_a_bad_call_names_its_cause(place):
    x = place(np.ones((2, 3)))
    with pytest.raises(np.exceptions.AxisError, match="cumsum: axis 2"):
        ops.cumsum(x, 2)
    with pytest.raises(TypeError, match="axis must be an integer"):
        ops.cumsum(x, (0, 1))
    with pytest.raises(ValueError, match=r"out must have shape \(6,\)"):
        ops.cumsum(x, out=x)


@pytest.mark.gpu
def test_every_run_gives_the_same_bits():
    x = cupy.random.default_rng(0).standard_normal((3_000_001, 8))
    for axis in None, 0:
        first = ops.cumsum(x, axis)
        assert all((ops.cumsum(x, axis) == first).all() for _ in range(10))


@pytest.mark.gpu
@pytest.mark.xdist_group("huge")
def test_rows_of_two_billion_bytes_in_place():
    x = cupy.zeros((3, 2**31 - 5), "uint8")
    x[:, 1] = x[:, -1] = 1
    ops.cumsum(x, 1, "uint8", out=x)
    assert x[:, [0, 2**30, -1]].tolist() == [[0, 1, 2]] * 3


@pytest.mark.parametrize("limits", planning.GPUS.values(), ids=map(str, planning.GPUS))
def test_any_large_scan_can_be_launched_with_little_scratch(limits):
    random = np.random.default_rng(0)
    for _ in range(300):
        shape = [max(2, round(2**bits)) for bits in random.dirichlet([0.7] * 3) * 30]
        x = Spec(shape, random.choice(["uint8", "float16", "float32", "complex128"]))
        planned = planning.program(ops.cumsum, x, int(random.integers(3)), limits=limits)
        planning.assert_launchable(planned)
        assert planned.scratch_bytes <= planned.new_results[0].high // 16 + 2**20, x
