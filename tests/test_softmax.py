"""softmax, log_softmax, logsumexp and softmax_argmax against the reference."""

import math

import cupy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupyops
from cupyops.testing import assert_parity, generators, logits, shapes, upload, views
from tests import drawing
from tests.drawing import check, rarely

OPS = [cupyops.softmax, cupyops.log_softmax, cupyops.logsumexp, cupyops.softmax_argmax]
KERNELS = ["reduce_rows", "reduce_columns", "reduce_split", "reduce_strided"]
INF, NAN = np.inf, np.nan


def draw_options(draw, shape):
    options = {}
    if draw(st.booleans()):
        options["scale"] = draw(drawing.scales)
    if draw(st.booleans()):
        bias = draw(drawing.scores(draw(drawing.broadcasting(shape)), drawing.floats))
        options["bias"] = draw(drawing.on_either_side(bias))
    if draw(st.booleans()):
        options["where"] = draw(drawing.masks(shape))
    if rarely(draw):
        options["dtype"] = draw(drawing.floats)
    return options


def draw_shape_and_axis(draw, op):
    needs_items = op is cupyops.softmax_argmax
    shape = draw(shapes(min_rank=int(needs_items), empty=not needs_items))
    return shape, draw(drawing.axes(len(shape)))


@pytest.mark.parametrize("op", OPS)
@given(data=st.data())
def test_any_view_and_axes(op, data):
    shape, axis = draw_shape_and_axis(data.draw, op)
    check(data, op, data.draw(drawing.scores(shape)), axis)


@given(data=st.data(), op=st.sampled_from(OPS))
def test_fused_options(data, op):
    shape, axis = draw_shape_and_axis(data.draw, op)
    check(data, op, data.draw(drawing.scores(shape)), axis, **draw_options(data.draw, shape))


@pytest.mark.parametrize("kernel", KERNELS)
@given(data=st.data(), op=st.sampled_from(OPS), shape=shapes(2, 3, empty=False))
def test_each_kernel(kernel, data, op, shape):
    axis = {"reduce_rows": -1, "reduce_columns": -2}.get(kernel) or data.draw(st.integers(-2, -1))
    shape = drawing.suited(kernel, shape, axis)
    x = data.draw(logits(shape, data.draw(drawing.floats)))
    if kernel == "reduce_strided" or rarely(data.draw):
        x = data.draw(views(x))
    options = draw_options(data.draw, shape) if data.draw(st.booleans()) else {}
    check(data, op, x, axis, kernel=kernel, **options)


@given(
    data=st.data(),
    op=st.sampled_from(OPS),
    length=st.builds(
        lambda power, step: 2**power + step, st.integers(12, 18), st.integers(-3, 3000)
    ),
    axis=st.sampled_from([1, 1, 0]),
)
def test_long_lines(data, op, length, axis):
    count = data.draw(st.integers(1, max(3, 200_000 // length)))
    x = data.draw(logits((count, length) if axis else (length, count), data.draw(drawing.floats)))
    check(data, op, x, axis)


@given(data=st.data(), op=st.sampled_from(OPS[:3]), length=st.integers(2100, 5000))
def test_long_lines_over_axes_that_lie_apart(data, op, length):
    shape = data.draw(st.lists(st.integers(2, 5), min_size=3, max_size=4))
    shape[data.draw(st.sampled_from([0, 2]))] = length
    x = data.draw(logits(tuple(shape), data.draw(drawing.floats)))
    options = draw_options(data.draw, x.shape) if rarely(data.draw) else {}
    check(data, op, x, (0, 2), **options)


@given(data=st.data(), op=st.sampled_from(OPS), shape=shapes(3, 4, empty=False))
def test_columns_between_the_axes_of_a_line(data, op, shape):
    x = data.draw(logits(shape, data.draw(drawing.floats)))
    x = x[..., 1:, :] if shape[-2] > 1 and rarely(data.draw) else x
    options = draw_options(data.draw, x.shape) if rarely(data.draw) else {}
    check(data, op, x, (-3, -1), **options)


@given(
    data=st.data(),
    op=st.sampled_from(OPS),
    slabs=st.integers(2, 300),
    length=st.sampled_from([8, 16, 32, 48, 64, 128]),
    width=st.sampled_from([2, 3, 4, 8]),
)
def test_small_slabs_that_are_padded_against_bank_conflicts(data, op, slabs, length, width):
    check(data, op, data.draw(logits((slabs, length, width), data.draw(drawing.floats))), 1)


@given(
    data=st.data(),
    op=st.sampled_from(OPS),
    rows=st.integers(2, 700),
    length=st.sampled_from([8, 16, 24, 32, 56, 64, 128, 200]),
    start=st.sampled_from([0, 0, 1, 8]),
    gap=st.sampled_from([8, 16, 33, 40, 56, 129]),
)
def test_short_rows_of_a_wider_array(data, op, rows, length, start, gap):
    x = data.draw(logits((rows, length + gap), data.draw(drawing.floats)))
    check(data, op, x[:, start : start + length], 1)


@pytest.mark.parametrize("kernel", [None, "reduce_split"])
@given(
    data=st.data(),
    op=st.sampled_from(OPS),
    length=st.sampled_from([2, 7, 40, 300]),
    pixels=st.integers(2, 150),
    channels=st.sampled_from([3, 4, 6, 9, 24]),
    start=st.integers(0, 1),
    steps=st.tuples(*[st.sampled_from([1, 1, -1, 2, -3])] * 3),
    axis=st.integers(0, 1),
)
def test_pixels_with_gaps_or_flips(kernel, data, op, length, pixels, channels, start, steps, axis):
    x = data.draw(logits((length, pixels, channels), data.draw(drawing.floats)))[..., start:]
    x = x[tuple(slice(None, None, step) for step in steps)]
    in_place = {"out": x} if op in OPS[:2] and rarely(data.draw) else {}
    check(data, op, x, axis, kernel=kernel, **in_place)


@given(data=st.data(), shape=shapes(), generator=generators(), signed=st.booleans())
def test_weighted_logsumexp(data, shape, generator, signed):
    a = data.draw(drawing.scores(data.draw(drawing.broadcasting(shape)), drawing.floats))
    b_shape = data.draw(drawing.broadcasting(shape))
    b = generator.uniform(data.draw(st.sampled_from([0, -0.3, -1])), 1, b_shape)
    b *= generator.choice(data.draw(st.sampled_from([[1], [0, 1], [1e-4, 1, 1e4]])), b_shape)
    b = data.draw(views(np.asarray(b, data.draw(st.just(a.dtype) | drawing.floats))))
    if rarely(data.draw):
        b = data.draw(st.sampled_from([2, -0.5, 0]))
    axis = data.draw(drawing.axes(max(a.ndim, np.ndim(b))))
    options = draw_options(data.draw, a.shape) if rarely(data.draw) else {}
    check(data, cupyops.logsumexp, a, axis, b, data.draw(st.booleans()), signed, **options)


@given(data=st.data(), op=st.sampled_from(OPS[:2]), shape=shapes(1, 4))
def test_out_may_be_or_overlap_the_input(data, op, shape):
    size = math.prod(shape)
    buffer = data.draw(logits((size + 3,), data.draw(drawing.floats)))
    x = buffer[1 : size + 1].reshape(shape)
    overlaps = [x, x, x[::-1], buffer[3:].reshape(shape), x.reshape(shape[::-1]).T]
    out = overlaps[data.draw(st.integers(0, len(overlaps) - 1))]
    check(data, op, x, data.draw(drawing.axes(len(shape))), out=out)


@pytest.mark.parametrize("kernel", ["reduce_columns", "reduce_split"])
def test_ragged_columns_in_place(kernel):
    """Out of place, neighbouring tiles share a few of such columns."""
    x = np.random.default_rng(0).normal(size=(2, 21, 3003)).astype("float16")
    assert_parity(cupyops.softmax, x, 1, out=x, kernel=kernel)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_block_takes_millions_of_short_lines_in_rounds(axis):
    x = np.random.default_rng(0).standard_normal((2, 2**22 + 77), "float32")
    assert_parity(cupyops.softmax, x.T.copy() if axis else x, axis, kernel="reduce_strided")


def test_out_may_overlap_the_bias():
    x, out = np.random.default_rng(0).normal(size=(2, 300, 70)).astype("float32")
    assert_parity(cupyops.softmax, x, 1, bias=out[0], out=out)


@pytest.mark.parametrize("format", ["bfyx", "byxf", "yxfb"])
@pytest.mark.parametrize("mode", ["x", "y", "f", "fyx"])
def test_cldnn_modes(format, mode):
    x = np.random.default_rng(0).normal(size=(3, 5, 6, 7)).astype("float32")
    by_letters = assert_parity(cupyops.softmax, x, mode, format=format)
    by_numbers = cupyops.softmax(upload(x), tuple(map(format.index, mode)))
    np.testing.assert_allclose(by_letters.get(), by_numbers.get(), rtol=2e-5)


@pytest.mark.parametrize("order", [(1, 0, 2), (2, 0, 1), (2, 1, 0)])
def test_the_result_keeps_the_memory_order(order):
    x = cupy.asarray(np.zeros((3, 4, 5), "float32")).transpose(order)
    assert cupyops.softmax(x, 1).strides == x.strides


@pytest.mark.parametrize("place", [np.asarray, cupy.asarray], ids=["numpy", "cupy"])
def test_non_finite_rows(place):
    def expect(result, expected):
        np.testing.assert_array_equal(result.get() if hasattr(result, "get") else result, expected)

    x = place(np.float32([[-INF, 5], [-INF, -INF], [1, INF], [NAN, INF]]))
    undefined = [[NAN, NAN]] * 3
    expect(cupyops.softmax(x, 1), [[0, 1], *undefined])
    expect(cupyops.log_softmax(x, 1), [[-INF, 0], *undefined])
    expect(cupyops.logsumexp(x, 1), [5, -INF, INF, NAN])
    index, probability = cupyops.softmax_argmax(x, 1)
    expect(index, [1, 0, 1, 0])
    expect(probability, [1, NAN, NAN, NAN])

    inside = place(np.array([[0, 0], [0, 1], [1, 0], [0, 0]], bool))
    expect(cupyops.softmax(x, 1, where=inside), [[0, 0], [0, NAN], [1, 0], [0, 0]])
    expect(cupyops.logsumexp(x, 1, where=inside), [-INF, -INF, 1, -INF])
    index, probability = cupyops.softmax_argmax(x, 1, where=inside)
    expect(index, [0, 1, 0, 0])
    expect(probability, [0, NAN, 1, 0])


@pytest.mark.parametrize("index_dtype", ["uint8", "int16", "int32"])
def test_argmax_gives_the_first_maximum_in_c_order(index_dtype):
    x = np.zeros((16, 2, 16), "float32", order="F")
    x[3, 0, 9] = x[4, 0, 0] = x[15, 1, 15] = 1
    index, _ = assert_parity(cupyops.softmax_argmax, x, (2, 0), index_dtype=index_dtype)
    assert index.get().tolist() == [3 * 16 + 9, 255]


@pytest.mark.parametrize("op", OPS[:3])
def test_a_0_d_array_is_a_line_of_one_item(op):
    assert_parity(op, np.array(3, "float32"))


def test_two_staged_arrays_fit_a_tiny_tile():
    a, b = np.ones((2, 12, 2), "float32")
    assert_parity(cupyops.logsumexp, a, -1, b)
