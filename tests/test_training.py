"""The backward functions and cross_entropy against the reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupyops
from cupyops import reference
from cupyops.testing import assert_parity, generators, logits, shapes, views
from tests import drawing, support
from tests.catalogue import TINY_GPU
from tests.drawing import check, rarely

FORWARD = {
    cupyops.softmax_backward: reference.softmax,
    cupyops.log_softmax_backward: reference.log_softmax,
}
KERNEL_AXES = {"reduce_rows": 1, "reduce_columns": 0, "reduce_split": 1, "reduce_strided": 0}


def draw_backward_arguments(draw, op, shape, axis):
    dtype = draw(drawing.floats)
    y = FORWARD[op](draw(logits(shape, dtype)), axis)
    grad = draw(generators()).normal(draw(st.sampled_from([0, 1])), size=shape)
    return np.asarray(grad, draw(drawing.floats) if rarely(draw) else dtype), y


def draw_labels(draw, shape, classes, ignore_index):
    generator = draw(generators())
    labels = np.asarray(generator.integers(classes, size=shape))
    labels[generator.random(shape) < draw(st.sampled_from([0, 0.3, 0.3, 1]))] = ignore_index
    if labels.size and rarely(draw):
        labels.flat[generator.integers(labels.size)] = draw(st.sampled_from([-1, classes, 2**32]))
    return labels.astype(draw(st.just("int64") | drawing.integers))


def draw_loss_options(draw, classes):
    options = {
        "reduction": draw(st.sampled_from(["mean", "sum", "none"])),
        "label_smoothing": draw(st.sampled_from([0, 0, 0.1, 1])),
        "return_grad": not rarely(draw),
        "grad_scale": draw(st.sampled_from([None, 1, 1024, -0.5])),
    }
    if draw(st.booleans()):
        weight = draw(generators()).uniform(0.1, 2, classes).astype(draw(drawing.floats))
        options["weight"] = draw(drawing.on_either_side(draw(views(weight))))
    return options


@pytest.mark.parametrize("op", FORWARD)
@given(data=st.data(), shape=shapes(1), scale=st.none() | drawing.scales)
def test_backward(op, data, shape, scale):
    axis = data.draw(drawing.axes(len(shape)))
    grad, y = draw_backward_arguments(data.draw, op, shape, axis)
    if rarely(data.draw):
        check(data, op, grad, y, axis, scale=scale, out=y if y.dtype == grad.dtype else None)
    else:
        check(data, op, data.draw(views(grad)), data.draw(views(y)), axis, scale=scale)


@given(data=st.data(), shape=shapes(1, 5), ignore_index=st.sampled_from([-100, 255, 0]))
def test_cross_entropy(data, shape, ignore_index):
    axis = data.draw(st.integers(0, len(shape) - 1))
    classes, before, after = max(1, shape[axis]), shape[:axis], shape[axis + 1 :]
    x = data.draw(drawing.scores((*before, classes, *after), drawing.floats))
    labels = data.draw(views(draw_labels(data.draw, before + after, classes, ignore_index)))
    options = draw_loss_options(data.draw, classes)
    check(data, cupyops.cross_entropy, x, labels, axis=axis, ignore_index=ignore_index, **options)


@given(data=st.data(), classes=st.integers(65, 1100), rows=st.integers(64, 99))
def test_few_lanes_take_each_row_when_the_gpu_is_busy(data, classes, rows):
    x = data.draw(logits((rows, classes), data.draw(drawing.floats)))
    labels = draw_labels(data.draw, rows, classes, -100)
    with support.planning_for(TINY_GPU):
        check(data, cupyops.cross_entropy, x, labels, **draw_loss_options(data.draw, classes))
        check(
            data, cupyops.softmax_argmax, x, 1, where=data.draw(st.none() | drawing.masks(x.shape))
        )


@given(data=st.data(), kernel=st.sampled_from(list(KERNEL_AXES)), shape=shapes(2, 2, empty=False))
def test_each_kernel(data, kernel, shape):
    axis = KERNEL_AXES[kernel]
    shape = drawing.suited(kernel, shape, axis)
    op = data.draw(st.sampled_from([cupyops.cross_entropy, cupyops.cross_entropy, *FORWARD]))
    if op in FORWARD:
        check(data, op, *draw_backward_arguments(data.draw, op, shape, axis), axis, kernel=kernel)
    else:
        x = data.draw(logits(shape, data.draw(drawing.floats)))
        labels = draw_labels(data.draw, (shape[1 - axis],), shape[axis], -100)
        options = draw_loss_options(data.draw, shape[axis])
        check(data, op, x, labels, axis=axis, kernel=kernel, **options)


def loss_and_grad(x, labels, **options):
    results = assert_parity(
        cupyops.cross_entropy, np.float32(x), labels, return_grad=True, **options
    )
    return [each.get() for each in results]


def test_an_ignored_row_counts_for_nothing_even_if_nan():
    loss, grad = loss_and_grad([[0, 0], [np.nan, 1]], [1, -100])
    np.testing.assert_allclose(loss, np.log(2), rtol=2e-5)
    np.testing.assert_allclose(grad, [[0.5, -0.5], [0, 0]], rtol=2e-5)


def test_an_invalid_label_spoils_the_loss_and_only_its_own_gradient():
    # As a byte, 156 has the bits of -100.
    loss, grad = loss_and_grad([[0, 0], [0, 0]], np.uint8([1, 156]))
    assert np.isnan(loss)
    np.testing.assert_allclose(grad, [[0.5, -0.5], [np.nan, np.nan]], rtol=2e-5)


def test_a_mean_of_only_ignored_labels_is_nan_with_zero_gradient():
    loss, grad = loss_and_grad([[1, 2], [3, 4]], [-100, -100])
    assert np.isnan(loss) and not grad.any()


def test_a_mean_over_many_float16_labels_keeps_its_scaled_gradient():
    x, labels = np.zeros((70_000, 2), "float16"), np.zeros(70_000, "int32")
    _, grad = assert_parity(cupyops.cross_entropy, x, labels, return_grad=True, grad_scale=70_000)
    assert grad.get()[-1].tolist() == [-0.5, 0.5]


def test_smoothing_over_the_lowest_floats_stays_finite():
    lowest = np.finfo("float32").min
    x = np.float32([[lowest, lowest, 0, 1]])
    loss = assert_parity(cupyops.cross_entropy, x, np.array([2]), label_smoothing=0.1)
    assert np.isfinite(loss.get())
