"""NumPy's joins, pads, rolls, repeats and takes, against NumPy."""

import math

import cupy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import cupyops as ops
from cupyops import Spec
from cupyops.calls import call
from cupyops.testing import assert_parity, generators, inputs, outputs, shapes, upload, views
from tests import drawing, planning
from tests.drawing import check, rarely

sized = st.sampled_from(["uint8", "float16", "float32", "int64", "complex128"])
modest = shapes(1, 4, max_size=20_000)
gathers = pytest.mark.parametrize("kernel", [None, "gather_chunks"])
on_host_and_gpu = pytest.mark.parametrize(
    "place", [np.asarray, cupy.asarray], ids=["numpy", "cupy"]
)


def draw_input(draw, shape, dtype, kernel=None):
    """Mostly dense for a forced kernel, which could not run most views."""
    x = draw(inputs(shape, dtype))
    return x.copy() if kernel and not rarely(draw) else x


def axis_of(shape):
    return st.integers(-len(shape), len(shape) - 1)


@pytest.mark.parametrize("kernel", [None, "join_direct", "join_tiled", "join_copies"])
@given(data=st.data(), shape=shapes(1, 4, max_size=3000), dtype=sized)
def test_concatenate(kernel, data, shape, dtype):
    axis, pieces = data.draw(axis_of(shape)), []
    for _ in range(data.draw(st.sampled_from([2, 3, 1, 5, 30]))):
        own = list(shape)
        own[axis] = data.draw(st.sampled_from([shape[axis], 1, 2, 7, 0]))
        pieces.append(draw_input(data.draw, tuple(own), dtype, kernel == "join_tiled"))
    flat = kernel is None and rarely(data.draw)
    check(data, ops.concatenate, tuple(pieces), None if flat else axis, kernel=kernel)


@given(data=st.data(), shape=shapes(0, 3, max_size=3000), count=st.integers(1, 5))
def test_stack_of_mixed_dtypes(data, shape, count):
    dtypes = st.sampled_from([each for each in drawing.NUMBERS if each.name != "bfloat16"])
    pieces = [data.draw(drawing.scores(shape, dtypes)) for _ in range(count)]
    check(data, ops.stack, tuple(pieces), data.draw(axis_of((*shape, 1))))


def test_thousands_of_pieces_take_few_launches_and_variants():
    pieces = [np.full((1 + n % 5, 3), n, "int32") for n in range(3000)]
    planned = planning.program(
        ops.concatenate, [Spec(p.shape, p.dtype) for p in pieces], small=True
    )
    assert len(planned.launches) <= 3000 // 20
    assert len({launch.variant for launch in planned.launches}) <= 3
    result = ops.concatenate([cupy.asarray(piece) for piece in pieces])
    assert_array_equal(result.get(), np.concatenate(pieces))


def test_plans_of_many_pieces_do_not_pile_up():
    call.forget_plans()
    piece = cupy.asarray(np.arange(4.0))
    for count in range(40, 70):
        ops.concatenate([piece] * count)
    assert len(call._recent_large) == call.CACHED_LARGE_PLANS
    assert not call._recent


def test_a_join_into_one_of_its_pieces():
    buffer = np.arange(600, dtype="int32").reshape(20, 30)
    assert_parity(ops.concatenate, (buffer[:, 20:], buffer[:, :20]), 1, out=buffer)


def test_single_rows_above_a_taller_piece_are_not_taken_for_columns(large_kernels):
    x = np.arange(36, dtype="float32").reshape(3, 12)
    assert_parity(ops.concatenate, (x[:1, :5], x[1:, :5]))


def test_a_plan_of_repeat_keeps_its_counts():
    x, counts = cupy.asarray(np.arange(20)), cupy.asarray([2, 0] * 10)
    plan = ops.configure(ops.repeat, x, counts)
    assert plan.run(x).tolist() == np.arange(20).repeat([2, 0] * 10).tolist()
    with pytest.raises(TypeError, match="takes 1 arrays"):
        plan.run(x, counts)


def test_a_pad_that_dask_gets_wrong_is_refused():
    x = pytest.importorskip("dask.array").zeros((3, 4))
    with pytest.raises(ValueError, match="wrong shape"):
        ops.pad(x, 5, "wrap")


def test_a_plan_joins_a_list():
    x, y = cupy.asarray([[1, 2]]), cupy.asarray([[3]])
    plan = ops.configure(ops.concatenate, [x, y], 1)
    assert plan.run([x, y]).tolist() == [[1, 2, 3]]
    with pytest.raises(TypeError, match="joins 2 arrays"):
        plan.run([x])


@gathers
@given(
    data=st.data(),
    shape=shapes(1, 3, max_size=4000),
    dtype=sized,
    mode=st.sampled_from(["constant", "edge", "reflect", "symmetric", "wrap"]),
)
def test_pad(kernel, data, shape, dtype, mode):
    width = st.sampled_from([0, 1, 2, 7, 23])
    pairs = [data.draw(st.tuples(width, width)) if extent else (0, 0) for extent in shape]
    if math.prod(n + sum(pair) for n, pair in zip(shape, pairs, strict=True)) > 100_000:
        pairs = [(1, 2)] * len(shape)
    options = {}
    if mode == "constant":
        values = np.arange(1, 1 + 2 * len(shape)).reshape(-1, 2)
        forms = [None, 3, (4, 5), values.tolist(), values, values.astype(dtype)[:, :1]]
        options["constant_values"] = data.draw(st.sampled_from(forms))
    x = draw_input(data.draw, shape, dtype, kernel)
    check(data, ops.pad, x, pairs, mode, kernel=kernel if any(map(any, pairs)) else None, **options)


@gathers
@given(data=st.data(), shape=modest, dtype=sized)
def test_roll(kernel, data, shape, dtype):
    axes = data.draw(st.none() | axis_of(shape) | st.lists(axis_of(shape), min_size=1, max_size=3))
    shift = st.integers(-3000, 3000)
    if isinstance(axes, list):
        shift |= st.lists(shift, min_size=len(axes), max_size=len(axes))
    x = draw_input(data.draw, shape, dtype, kernel)
    check(data, ops.roll, x, data.draw(shift), axes, kernel=kernel)


@given(data=st.data(), shape=modest, op=st.sampled_from([ops.fft.fftshift, ops.fft.ifftshift]))
def test_fftshift(data, shape, op):
    check(data, op, data.draw(inputs(shape, data.draw(sized))), data.draw(drawing.axes(len(shape))))


@given(
    data=st.data(),
    shape=shapes(0, 3, max_size=2000),
    reps=st.integers(0, 4) | st.lists(st.sampled_from([1, 2, 3, 0]), max_size=4),
)
def test_tile(data, shape, reps):
    check(data, ops.tile, data.draw(inputs(shape, data.draw(sized))), reps)


@given(data=st.data(), shape=modest, random=generators())
def test_repeat(data, shape, random):
    axis = data.draw(st.none() | axis_of(shape))
    counts = random.integers(4, size=math.prod(shape) if axis is None else shape[axis])
    repeats = data.draw(st.sampled_from([counts, counts.tolist(), 3, np.uint8(2), [2], 0]))
    check(data, ops.repeat, data.draw(inputs(shape, data.draw(sized))), repeats, axis)


def draw_indices(draw, shape, extent, mode="raise"):
    dtype = draw(drawing.integers)
    reach = extent if mode == "raise" else 3 * extent
    low, high = max(-reach, np.iinfo(dtype).min), min(reach, np.iinfo(dtype).max)
    indices = np.asarray(draw(generators()).integers(low, high, shape, dtype))
    return indices.tolist() if indices.size and rarely(draw) else draw(views(indices))


@gathers
@given(data=st.data(), shape=modest, mode=st.sampled_from(["raise", "wrap", "clip"]))
def test_take(kernel, data, shape, mode):
    shape = tuple(extent or 1 for extent in shape)
    axis = 0 if kernel else data.draw(st.none() | axis_of(shape))
    extent = math.prod(shape) if axis is None else shape[axis]
    picks = data.draw(shapes(0, 2, max_size=max(1, 30_000 * extent // math.prod(shape))))
    x = draw_input(data.draw, shape, data.draw(sized), kernel)
    indices = draw_indices(data.draw, picks, extent, mode)
    check(data, ops.take, x, indices, axis, mode=mode, kernel=kernel)


@given(data=st.data(), shape=shapes(1, 4, max_size=5000))
def test_take_along_axis(data, shape):
    shape = tuple(extent or 1 for extent in shape)
    axis = data.draw(axis_of(shape))
    picks = [1 if rarely(data.draw) else extent for extent in shape]
    picks[axis] = data.draw(st.integers(0, 9))
    indices = draw_indices(data.draw, tuple(picks), shape[axis])
    check(data, ops.take_along_axis, data.draw(inputs(shape, data.draw(sized))), indices, axis)


@given(data=st.data(), shape=modest, dtype=sized)
def test_copyto_where(data, shape, dtype):
    source = data.draw(inputs(data.draw(drawing.broadcasting(shape)), dtype))
    if rarely(data.draw):
        source = data.draw(drawing.scores(shape, st.just("uint8")))
    mask = data.draw(drawing.masks(shape) | st.booleans())
    check(data, ops.copyto, data.draw(outputs(shape, dtype)), source, where=mask)


def test_a_masked_copy_keeps_the_other_items_when_its_sides_overlap():
    x = np.arange(40.0)
    assert_parity(ops.copyto, x[1:], x[:-1], where=x[1:] % 3 == 0)


def test_items_at_odd_addresses_are_taken_and_joined():
    records = np.zeros((50, 7), [("flag", "u1"), ("value", "f4")])
    records["value"] = np.arange(350).reshape(50, 7)
    column = records["value"][:, 3]
    assert_parity(ops.take, column[1:], np.arange(20))
    assert_parity(ops.roll, records["value"][::2], 5)
    assert_parity(ops.concatenate, (column, column), dtype="float64")


@on_host_and_gpu
@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda a: ops.pad(a([1, 2, 3]), (1, 8), "wrap"), [3, 1, 2] * 4),
        (lambda a: ops.pad(a([[1]]), {-1: (1, 0)}, "Edge"), [[1, 1]]),
        (lambda a: ops.take(a(np.arange(256)), a(np.uint8([200]))), [200]),
        (lambda a: ops.take(a(np.arange(300)), a(np.int8([-1, -128]))), [299, 172]),
        (lambda a: ops.take(a([4, 5]), []), []),
        (lambda a: ops.take(a([4, 5]), range(-2, 2)), [4, 5, 4, 5]),
        (lambda a: ops.take(a([4, 5]), np.int16(1)), 5),
        (lambda a: ops.take(a([4, 5]), [1] * 40), [5] * 40),
        (lambda a: ops.roll(a(np.arange(5)), np.uint8(7)), [3, 4, 0, 1, 2]),
        (lambda a: ops.roll(a(np.arange(5)), (1, 2), (0, -1)), [2, 3, 4, 0, 1]),
        (lambda a: ops.repeat(a([4, 5, 6, 7]), a([0, 2, 0, 1])), [5, 5, 7]),
        (lambda a: ops.tile(a(np.ones((2, 3))), (0, 2)), np.ones((0, 6))),
        (lambda a: ops.stack(a([[1, 2], [3, 4]]), 1), [[1, 3], [2, 4]]),
    ],
)
def test_known_values(place, call, expected):
    result = call(place)
    assert result.shape == np.shape(expected)
    assert result.tolist() == np.asarray(expected).tolist()


@on_host_and_gpu
@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "at least one", lambda x: ops.concatenate([])),
        (ValueError, r"arrays\[1\] has shape", lambda x: ops.concatenate([x, x.T])),
        (ValueError, "zero-dim", lambda x: ops.concatenate([x[0, 0, ...]])),
        (TypeError, "cannot cast", lambda x: ops.concatenate([x], dtype="int8")),
        (TypeError, "not both", lambda x: ops.concatenate([x], out=x, dtype=x.dtype)),
        (ValueError, "the same", lambda x: ops.stack([x, x[1:]])),
        (np.exceptions.AxisError, "axis 3", lambda x: ops.stack([x, x], 3)),
        (ValueError, "negative", lambda x: ops.pad(x, -1)),
        (TypeError, "integers", lambda x: ops.pad(x, 1.5)),
        (ValueError, "2 pairs", lambda x: ops.pad(x, [(1, 1)] * 3)),
        (ValueError, "mode must be", lambda x: ops.pad(x, 1, "mean")),
        (ValueError, "empty axis", lambda x: ops.pad(x[:0], 1, "edge")),
        (ValueError, "too large", lambda x: ops.pad(x, 2**30)),
        (ValueError, "equally long", lambda x: ops.roll(x, (1, 2, 3), (0, 1))),
        (ValueError, "reps", lambda x: ops.tile(x, -1)),
        (ValueError, "not negative", lambda x: ops.repeat(x, [1, -1], 0)),
        (ValueError, "1 or 2 counts", lambda x: ops.repeat(x, [1, 2, 3], 0)),
        (IndexError, "index 3", lambda x: ops.take(x, [0, 3], 1)),
        (IndexError, "index -4", lambda x: ops.take(x, [0] * 99 + [-4], 1)),
        (IndexError, "empty axis", lambda x: ops.take(x[:0], [0], 0, mode="wrap")),
        (TypeError, "integer", lambda x: ops.take(x, [0.5])),
        (IndexError, "index 7", lambda x: ops.take_along_axis(x, [[7]] * 2, 1)),
        (ValueError, "2 axes", lambda x: ops.take_along_axis(x, [0], 1)),
        (TypeError, "bool", lambda x: ops.copyto(x, 1.0, where=x)),
    ],
)
def test_a_bad_call_names_its_cause(place, error, message, call):
    with pytest.raises(error, match=message):
        call(place(np.ones((2, 3))))


def test_an_index_out_of_range_leaves_out_unwritten():
    out = cupy.asarray(np.full(3, 9.0))
    with pytest.raises(IndexError, match="take: index 5"):
        ops.take(cupy.asarray(np.arange(5.0)), cupy.asarray([0, 5, 1]), out=out)
    assert out.tolist() == [9.0] * 3


def test_fortran_order_is_kept_where_cupy_keeps_it():
    x = upload(np.zeros((4, 5), order="F"))
    assert ops.pad(x, 1).flags.fnc
    assert ops.roll(x, 1, 0).flags.fnc
    assert ops.roll(x, 1).flags.c_contiguous


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, x: xp.concatenate([x, x[:, :2]], axis=1),
        lambda xp, x: xp.stack([x, x], axis=-1),
        lambda xp, x: xp.pad(x, (1, 2), constant_values=7),
        lambda xp, x: xp.pad(x, 1, "edge"),
        lambda xp, x: xp.roll(x, 2, 1),
        lambda xp, x: xp.tile(x, (2, 1)),
        lambda xp, x: xp.repeat(x, 2),
        lambda xp, x: xp.repeat(x, [1, 0, 2, 1], 0),
        lambda xp, x: xp.take(x, (3, 0), 1),
        lambda xp, x: xp.take(x, [True, False, True, True], 0),
        lambda xp, x: xp.take(x, 2, 0),
        lambda xp, x: xp.roll(x, 1, (0, 1)),
    ],
)
def test_a_dask_array_goes_to_dasks_function(call):
    da, x = pytest.importorskip("dask.array"), np.arange(24).reshape(4, 6)
    assert_array_equal(call(ops, da.from_array(x, (3, 4))).compute(), call(np, x))
