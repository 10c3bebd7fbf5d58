"""one_hot against the reference."""

import math

import cupy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupyops
from cupyops.testing import assert_parity, generators, shapes, views
from tests import drawing
from tests.drawing import check

VALUES = {
    "b": [(True, False), (False, True)],
    "u": [(1, 0), (255, 3)],
    "i": [(1, 0), (-128, 127)],
    "c": [(1, 0), (1 - 2j, 0.5j)],
}
FLOAT_VALUES = [(1, 0), (0.9, 0.01), (0, -np.inf), (np.nan, -0.0)]


@pytest.mark.parametrize("kernel", [None, "one_hot_tiled", "one_hot_direct"])
@given(data=st.data(), shape=shapes(1), generator=generators())
def test_any_axis_and_types(kernel, data, shape, generator):
    axis = data.draw(st.integers(0, len(shape) - 1))
    classes = max(1, shape[axis])
    indices = np.asarray(generator.integers(classes, size=shape[:axis] + shape[axis + 1 :]))
    strays = generator.random(indices.shape) < 0.2
    edges = [-1, -classes, -classes - 1, classes, 255, 2**32, -(2**63)]
    indices[strays] = generator.choice(edges, strays.sum())
    indices = indices.astype(data.draw(st.sampled_from([*drawing.INTEGERS, bool])))
    if kernel != "one_hot_tiled" or drawing.rarely(data.draw):
        indices = data.draw(views(indices))
    dtype = data.draw(st.sampled_from(drawing.NUMBERS))
    on, off = data.draw(st.sampled_from(VALUES.get(dtype.kind, FLOAT_VALUES)))
    options = {
        "axis": axis - data.draw(st.sampled_from([0, len(shape)])),
        "invalid": data.draw(st.sampled_from(["off", "wrap"])),
    }
    options.update(dtype=dtype, on_value=on, off_value=off)
    check(data, cupyops.one_hot, indices, classes, kernel=kernel, **options)


@given(
    data=st.data(),
    shape=st.lists(st.sampled_from([2, 3, 8, 37, 70]), min_size=1, max_size=2),
    length=st.integers(40, 300),
    classes=st.integers(2, 12),
    generator=generators(),
    invalid=st.sampled_from(["off", "wrap"]),
)
def test_few_classes_of_transposed_labels(data, shape, length, classes, generator, invalid):
    shape = data.draw(st.permutations([*shape, length]))
    values = generator.choice([*range(-classes - 1, classes + 1), 2**32, -(2**63)], shape)
    indices = values.astype(data.draw(drawing.integers))[:: data.draw(st.sampled_from([1, -1]))].T
    dtype = data.draw(st.sampled_from(drawing.NUMBERS))
    on, off = data.draw(st.sampled_from(VALUES.get(dtype.kind, FLOAT_VALUES)))
    options = {"dtype": dtype, "on_value": on, "off_value": off, "invalid": invalid}
    axis = data.draw(st.integers(0, len(shape)))
    check(data, cupyops.one_hot, indices, classes, axis=axis, kernel="one_hot_shallow", **options)


@given(data=st.data(), shape=shapes(1, 3, max_size=100_000, empty=False), generator=generators())
def test_raise_names_the_first_bad_value(data, shape, generator):
    indices = generator.integers(2, size=shape, dtype="int32")
    assert_parity(cupyops.one_hot, indices, 2, invalid="raise")
    first = generator.integers(math.prod(shape))
    indices.reshape(-1)[first::7] = 99
    indices.flat[first] = -77
    with pytest.raises(IndexError, match=r"one_hot.*-77"):
        assert_parity(cupyops.one_hot, data.draw(views(indices, False)), 2, invalid="raise")


def test_out_may_overlap_the_indices():
    out = np.random.default_rng(0).integers(5, size=(5, 9000), dtype="int32")
    assert_parity(cupyops.one_hot, out[0], 5, axis=0, dtype="int32", out=out)


def test_values_that_compare_equal_do_not_share_a_cached_plan():
    indices = cupy.asarray(np.array([0]))
    for off in (0.0, -0.0, 0):
        result = cupyops.one_hot(indices, 2, off_value=off).get()
        assert np.signbit(result[0, 1]) == np.signbit(off)


def test_extreme_values_are_kept_exactly():
    options = {"dtype": "uint64", "on_value": 2**64 - 1, "off_value": 2**53 + 1}
    result = assert_parity(cupyops.one_hot, [1], 2, **options)
    assert result.get().tolist() == [[2**53 + 1, 2**64 - 1]]
