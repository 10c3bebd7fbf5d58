"""The copy family against the reference: shuffles, slices, reorders, casts and convert."""

import math

import cupy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupyops
from cupyops.testing import assert_parity, generators, inputs, outputs, shapes, upload, views
from tests import drawing
from tests.drawing import check, rarely

KERNELS = [None, "copy_vectors", "copy_tiled", "copy_elements"]
FORMATS = ["bfyx", "byxf", "yxfb", "NCHW", "nhwc", "CHW", "HWC", "bfx", "bfzyx", "NDHWC", "bfxy"]
MASKS = ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"]

# One dtype of each size, as a plain copy knows nothing else about it.
sized = st.sampled_from(["uint8", "float16", "float32", "int64", "complex128"])
reals = st.sampled_from(drawing.REALS)


def draw_shuffle_shape(draw, format, block, to_space):
    spatial = [letter in "zyxdhw" for letter in format.lower()]
    volume = block ** sum(spatial)
    shape = list(draw(shapes(len(format), len(format), max_size=300_000 // volume)))
    for axis, letter in enumerate(format.lower()):
        if to_space and letter in "fc":
            shape[axis] *= volume
        elif not to_space and spatial[axis]:
            shape[axis] *= block
    return tuple(shape)


@given(
    data=st.data(),
    op=st.sampled_from([cupyops.depth_to_space, cupyops.space_to_depth]),
    format=st.sampled_from(FORMATS),
    block=st.sampled_from([2, 3, 4, 5, 1]),
    mode=st.sampled_from(["DCR", "CRD", "blocks_first", "Depth_First"]),
)
def test_depth_and_space(data, op, format, block, mode):
    shape = draw_shuffle_shape(data.draw, format, block, op is cupyops.depth_to_space)
    check(data, op, data.draw(inputs(shape, data.draw(sized))), block, format, mode=mode)


@given(
    data=st.data(),
    op=st.sampled_from([cupyops.pixel_shuffle, cupyops.pixel_unshuffle]),
    format=st.sampled_from(["bfyx", "fyx", "bbfyx"]),
    block=st.integers(2, 5),
)
def test_pixel_shuffles(data, op, format, block):
    shape = draw_shuffle_shape(data.draw, format, block, op is cupyops.pixel_shuffle)
    check(data, op, data.draw(inputs(shape, data.draw(sized))), block)


@pytest.mark.parametrize("place", [np.asarray, upload], ids=["numpy", "cupy"])
def test_a_shuffle_keeps_channels_last_memory(place):
    x = place(np.zeros((2, 5, 6, 12), "float32").transpose(0, 3, 1, 2))
    assert cupyops.depth_to_space(x, 2, "NCHW").transpose(0, 2, 3, 1).flags.c_contiguous


@st.composite
def basic_indices(draw, shape):
    index = []
    for extent in shape:
        if extent and draw(st.integers(0, 5)) == 5:
            index.append(draw(st.integers(-extent, extent - 1)))
            continue
        step = draw(st.sampled_from([1, 1, 1, -1, 2, -2, 3, 17]))
        low = draw(st.none() | st.integers(0, extent // 3) | st.just(-extent - 5))
        high = draw(st.none() | st.integers(-1 - extent // 3, -1) | st.just(2**63 - 1))
        index.append(slice(low, high, step) if step > 0 else slice(high, low, step))
    start = draw(st.integers(0, len(shape)))
    if rarely(draw):
        index[start : draw(st.integers(start, len(shape)))] = [...]
    elif rarely(draw):
        del index[start:]
    if len(shape) < 8 and rarely(draw):
        index.insert(draw(st.integers(0, len(index))), None)
    return tuple(index)


@given(data=st.data(), shape=shapes(), as_lists=st.booleans(), masks_open_ends=st.booleans())
def test_strided_slice_is_a_basic_index(data, shape, as_lists, masks_open_ends):
    x, index = data.draw(inputs(shape, data.draw(sized))), data.draw(basic_indices(shape))
    begin, end, strides, masks = [], [], [], {name: [] for name in MASKS}
    for entry in index:
        shrinks = isinstance(entry, int)
        bounds = entry if isinstance(entry, slice) else slice(entry if shrinks else 7, 7, 1)
        opens = [masks_open_ends and bound is None for bound in (bounds.start, bounds.stop)]
        begin.append(1 if opens[0] else bounds.start)
        end.append(1 if opens[1] else bounds.stop)
        strides.append(bounds.step)
        for name, bit in zip(MASKS, [*opens, entry is ..., entry is None, shrinks], strict=True):
            masks[name].append(int(bit))
    if not as_lists:
        masks = {name: sum(bit << i for i, bit in enumerate(masks[name])) for name in MASKS}
    result = check(data, cupyops.strided_slice, x, begin, end, strides, **masks)
    assert result.shape == x[index].shape
    assert result.get().tobytes() == x[index].tobytes()


def test_strided_slice_takes_the_first_mask_that_applies():
    x = np.arange(24).reshape(2, 3, 4)
    masks = {"ellipsis_mask": 1, "new_axis_mask": [1, 1], "shrink_axis_mask": 7, "begin_mask": 7}
    result = assert_parity(cupyops.strided_slice, x, [0, 0, 2], [0, 0, 0], **masks)
    np.testing.assert_array_equal(result.get(), x[..., None, 2], strict=True)


def test_strided_slice_reads_bounds_back_from_the_gpu():
    x, begin, end = (cupy.asarray(np.array(each)) for each in (range(6), [1], [4]))
    assert cupyops.strided_slice(x, begin, end).get().tolist() == [1, 2, 3]


@given(data=st.data(), source=st.sampled_from(FORMATS))
def test_reorder(data, source):
    x = data.draw(inputs(data.draw(shapes(len(source), len(source))), data.draw(sized)))
    check(data, cupyops.reorder, x, source, "".join(data.draw(st.permutations(source))))


@pytest.mark.parametrize("kernel", KERNELS)
@given(data=st.data(), shape=shapes(), dtype=sized)
def test_any_view_into_any_view(kernel, data, shape, dtype):
    source, target = data.draw(inputs(shape, dtype)), data.draw(outputs(shape, dtype))
    if kernel in ("copy_vectors", "copy_tiled") and not rarely(data.draw):
        target = np.full(shape, 77, dtype)
    check(data, cupyops.copyto, target, source, kernel=kernel)


@pytest.mark.parametrize("kernel", [None, "copy_tiled"])
@given(data=st.data(), dtype=sized, inner=st.lists(st.integers(2, 5), min_size=1, max_size=3))
def test_targets_with_gaps_within_gaps(kernel, data, dtype, inner):
    shape = (*data.draw(shapes(1, 2, max_size=2000, empty=False)), *inner)
    cuts = [slice(data.draw(st.integers(0, 1)), None, data.draw(st.integers(1, 2))) for _ in shape]
    stored = [
        cut.start + (extent - 1) * cut.step + 1 for cut, extent in zip(cuts, shape, strict=True)
    ]
    target = np.full(stored, 77, dtype)[tuple(cuts)]
    check(data, cupyops.copyto, target, data.draw(inputs(shape, dtype)), kernel=kernel)


@given(data=st.data(), shape=shapes(2, 6), dtype=sized, generator=generators())
def test_transposes(data, shape, dtype, generator):
    x = generator.integers(2**15, size=shape).astype(dtype)
    check(data, cupyops.ascontiguousarray, x.transpose(generator.permutation(x.ndim)))


@given(data=st.data(), shape=shapes(1, 3), dtype=sized, shift=st.integers(0, 40))
def test_overlapping_copies(data, shape, dtype, shift):
    size = math.prod(shape)
    buffer = (np.arange(size + 40) % 251).astype(dtype)
    source, target = buffer[20 : size + 20].reshape(shape), buffer[shift : size + shift]
    target = target.reshape(shape[::-1]).T if rarely(data.draw) else target.reshape(shape)
    check(data, cupyops.copyto, target[::-1] if rarely(data.draw) else target, source)


@given(
    data=st.data(),
    shape=shapes(),
    generator=generators(),
    source=st.sampled_from(drawing.NUMBERS),
    target=st.sampled_from(drawing.NUMBERS),
)
def test_casts(data, shape, generator, source, target):
    values = data.draw(inputs(data.draw(drawing.broadcasting(shape)), source))
    if source.kind not in "biu" and target.kind in "iu":  # out of range, the cast is undefined
        values = generator.uniform(0 if target.kind == "u" else -127, 127, values.shape)
        values = data.draw(views(values.astype(source)))
    if data.draw(st.booleans()):
        check(data, cupyops.copyto, data.draw(outputs(shape, target)), values, "unsafe")
    else:
        check(data, cupyops.ascontiguousarray, values, target)


@pytest.mark.parametrize(("dtype", "value"), [("uint8", 200), ("float16", 0.1), ("complex64", 2j)])
def test_copyto_fills_from_a_scalar(dtype, value):
    assert assert_parity(cupyops.copyto, np.zeros((5, 9), dtype)[:, 1::2], value) is None


def test_ascontiguousarray_returns_an_array_that_needs_nothing():
    x = cupy.asarray(np.zeros((2, 3), "float32"))
    assert cupyops.ascontiguousarray(x) is x
    assert cupyops.ascontiguousarray(x, "float32") is x


@pytest.mark.parametrize("kernel", [None, "copy_tiled"])
@given(data=st.data(), shape=shapes(), generator=generators(), source=reals, target=reals)
def test_convert(kernel, data, shape, generator, source, target):
    x = data.draw(inputs(shape, source) | drawing.scores(shape, st.just(source)))
    options = {}
    for name in data.draw(st.sets(st.sampled_from(["scale", "offset"]))):
        if rarely(data.draw):
            options[name] = data.draw(drawing.scales)
        else:
            operand = generator.normal(0, 20, data.draw(drawing.broadcasting(shape)))
            operand = data.draw(views(operand.astype(data.draw(drawing.floats))))
            options[name] = data.draw(drawing.on_either_side(operand))
    check(data, cupyops.convert, x, target, kernel=kernel, **options)


@pytest.mark.parametrize("channels", [3, 4])
def test_convert_a_frame_to_a_network_input(channels):
    frame = np.random.default_rng(0).integers(256, size=(135, 241, channels), dtype="uint8")
    scale, offset = [[[0.0171]], [[0.0175]], [[0.0174]]], [[[-2.1]], [[-2.0]], [[-1.8]]]
    planes = frame[..., 2::-1].transpose(2, 0, 1)
    assert_parity(cupyops.convert, planes, "float16", scale=scale, offset=offset)


def test_convert_shuffles_into_a_display_buffer_and_leaves_alpha():
    y = np.random.default_rng(0).random((3, 4, 4, 45, 67)).astype("float16")
    out = np.full((45, 4, 67, 4, 4), 9, "uint8")[..., :3]
    assert_parity(cupyops.convert, y.transpose(3, 1, 4, 2, 0), "uint8", scale=255, out=out)


# Parity allows one unit, which would hide a wrong rounding or limit.
@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        (np.float32([0.5, 1.5, 2.5, -1, 255.5, np.nan, np.inf]), "u1", [0, 2, 2, 0, 255, 0, 255]),
        (np.float32([-2.5, -1e10, 2**31, np.nan]), "int32", [-2, -(2**31), 2**31 - 1, 0]),
        (np.float64([2.0**63, -np.inf, np.nan]), "int64", [2**63 - 1, -(2**63), 0]),
        (np.float64([2.0**64, 2.0**63, -3]), "uint64", [2**64 - 1, 2**63, 0]),
        (np.uint64([2**64 - 1, 2**53 + 1]), "int64", [2**63 - 1, 2**53 + 1]),
        (np.int16([-300, 300, -7]), "int8", [-128, 127, -7]),
        (np.float32([0.25, -0.0, np.nan, 1e-45]), "bool", [True, False, True, True]),
    ],
)
def test_convert_rounds_half_to_even_and_saturates(values, dtype, expected):
    assert cupyops.convert(values, dtype).tolist() == expected
    assert cupyops.convert(cupy.asarray(values), dtype).get().tolist() == expected


def test_a_tiled_copy_between_two_partly_reversed_views():
    source = np.arange(522 * 2 * 4 * 16).reshape(522, 2, 4, 16)[..., ::-2].transpose(3, 2, 0, 1)
    target = np.full((8, 4, 525, 3), -1)[:, :, 521::-1, :2]
    assert_parity(cupyops.copyto, target, source, kernel="copy_tiled")


@pytest.mark.parametrize("rows", range(353, 363))
def test_the_last_tile_of_a_source_with_gaps_may_start_in_another_phase(rows):
    """It is moved back to end with the array, and must still fit its shared memory."""
    x = np.random.default_rng(0).random((rows, 2, 19)).astype("float16")[..., :18:2]
    assert_parity(cupyops.ascontiguousarray, x.transpose(0, 2, 1))
