"""Bad arguments raise the right type, name the function, and leave out= as it was."""

import cupy
import numpy as np
import pytest
from numpy.exceptions import AxisError

import cupyops

X = np.zeros((2, 4, 6, 6), "float32")
LOGITS, LABELS = np.zeros((3, 5), "float32"), np.array([0, 4, 2])

# For each function, a call that works. Every case below spoils one thing about it.
GOOD = {
    "softmax": {"x": X, "axis": 1},
    "log_softmax": {"x": X, "axis": 1},
    "logsumexp": {"a": X, "axis": 1},
    "softmax_argmax": {"x": X, "axis": 1},
    "softmax_backward": {"grad": X, "y": X, "axis": 1},
    "log_softmax_backward": {"grad": X, "y": X, "axis": 1},
    "cross_entropy": {"logits": LOGITS, "labels": LABELS},
    "one_hot": {"indices": LABELS, "num_classes": 5, "dtype": "uint8"},
    "depth_to_space": {"x": X, "block_size": 2, "format": "NCHW"},
    "space_to_depth": {"x": X, "block_size": 2, "format": "NCHW"},
    "pixel_shuffle": {"x": X, "upscale_factor": 2},
    "pixel_unshuffle": {"x": X, "downscale_factor": 2},
    "strided_slice": {"x": X, "begin": [0, 1], "end": [2, 3]},
    "reorder": {"x": X, "source": "NCHW", "target": "NHWC"},
    "convert": {"x": X, "dtype": "float16"},
    "ascontiguousarray": {"a": X},
    "copyto": {"dst": np.full(X.shape, 7, "float32"), "src": X},
}
WITH_OUT = [name for name in GOOD if name not in ("cross_entropy", "ascontiguousarray", "copyto")]

BAD = [
    ("softmax", {"axis": 4}, AxisError),
    ("softmax", {"axis": (0, -5)}, AxisError),
    ("softmax", {"axis": (1, -3)}, ValueError),
    ("softmax", {"axis": 1.0}, TypeError),
    ("softmax", {"axis": "f"}, ValueError),
    ("softmax", {"axis": "z", "format": "bfyx"}, ValueError),
    ("softmax", {"axis": "f", "format": "fyx"}, ValueError),
    ("softmax", {"axis": "f", "format": "bffx"}, ValueError),
    ("softmax", {"x": X.astype("complex64")}, TypeError),
    ("softmax", {"dtype": "int32"}, TypeError),
    ("softmax", {"scale": 1j}, TypeError),
    ("softmax", {"scale": "2"}, TypeError),
    ("softmax", {"scale": [1.0] * 6}, (TypeError, ValueError)),
    ("softmax", {"bias": np.zeros(5)}, ValueError),
    ("softmax", {"bias": np.zeros((3, *X.shape))}, ValueError),
    ("softmax", {"where": np.ones(6)}, TypeError),
    ("log_softmax", {"where": np.ones(5, bool)}, ValueError),
    ("logsumexp", {"b": np.ones(5)}, ValueError),
    ("logsumexp", {"b": np.ones(6, complex)}, TypeError),
    ("softmax_argmax", {"index_dtype": "float32"}, TypeError),
    ("softmax_argmax", {"x": X.reshape(1, -1), "index_dtype": "uint8"}, ValueError),
    ("softmax_argmax", {"x": X[:, :0]}, ValueError),
    ("softmax_backward", {"y": X[:, :3]}, ValueError),
    ("log_softmax_backward", {"axis": 7}, AxisError),
    ("cross_entropy", {"labels": LABELS.astype(float)}, TypeError),
    ("cross_entropy", {"labels": LABELS[:2]}, ValueError),
    ("cross_entropy", {"logits": X, "labels": np.zeros((2, 4, 6), int)}, ValueError),
    ("cross_entropy", {"axis": 2}, AxisError),
    ("cross_entropy", {"weight": np.ones(4)}, ValueError),
    ("cross_entropy", {"reduction": "average"}, ValueError),
    ("cross_entropy", {"label_smoothing": 1.5}, ValueError),
    ("cross_entropy", {"ignore_index": 0.5}, TypeError),
    ("one_hot", {"indices": LABELS.astype(float)}, TypeError),
    ("one_hot", {"num_classes": -1}, ValueError),
    ("one_hot", {"num_classes": 5.0}, TypeError),
    ("one_hot", {"num_classes": 2**63}, ValueError),
    ("one_hot", {"axis": 2}, AxisError),
    ("one_hot", {"dtype": "U3"}, TypeError),
    ("one_hot", {"on_value": 256}, ValueError),
    ("one_hot", {"on_value": 0.5}, ValueError),
    ("one_hot", {"off_value": -1}, ValueError),
    ("one_hot", {"off_value": np.nan}, ValueError),
    ("one_hot", {"invalid": "clip"}, ValueError),
    ("one_hot", {"indices": LABELS + 1, "invalid": "raise"}, IndexError),
    ("depth_to_space", {"block_size": 0}, ValueError),
    ("depth_to_space", {"block_size": 3}, ValueError),
    ("depth_to_space", {"block_size": 2.0}, TypeError),
    ("depth_to_space", {"format": "CHW"}, ValueError),
    ("depth_to_space", {"format": "NDHW"}, ValueError),
    ("depth_to_space", {"format": "NCHQ"}, ValueError),
    ("depth_to_space", {"mode": "RCD"}, ValueError),
    ("space_to_depth", {"block_size": 4}, ValueError),
    ("pixel_shuffle", {"x": LOGITS}, ValueError),
    ("pixel_unshuffle", {"downscale_factor": -2}, ValueError),
    ("strided_slice", {"strides": [1, 0]}, ValueError),
    ("strided_slice", {"end": [2]}, ValueError),
    ("strided_slice", {"begin": [0.0, 1]}, TypeError),
    ("strided_slice", {"ellipsis_mask": 3}, (IndexError, ValueError)),
    ("strided_slice", {"begin": [2, 1], "shrink_axis_mask": 1}, IndexError),
    ("strided_slice", {"begin": [0] * 5, "end": [1] * 5}, IndexError),
    ("reorder", {"target": "NDHW"}, ValueError),
    ("reorder", {"target": "NHW"}, ValueError),
    ("convert", {"x": X.astype("complex64")}, TypeError),
    ("convert", {"dtype": "complex64"}, TypeError),
    ("convert", {"offset": [1, 2, 3]}, ValueError),
    ("ascontiguousarray", {"dtype": "no such type"}, TypeError),
    ("copyto", {"src": X[:, :3]}, ValueError),
    ("copyto", {"src": X.astype("complex64")}, TypeError),
    ("copyto", {"src": X.astype("float64"), "casting": "safe"}, TypeError),
    ("copyto", {"casting": "careless"}, ValueError),
]

on_both_sides = pytest.mark.parametrize("place", [np.array, cupy.asarray], ids=["numpy", "cupy"])


def placed(place, arguments):
    return {
        name: place(value) if isinstance(value, np.ndarray) else value
        for name, value in arguments.items()
    }


def sevens_like(place, result, reshape=lambda shape: shape, dtype=None):
    if isinstance(result, tuple):
        return tuple(sevens_like(place, each, reshape, dtype) for each in result)
    return place(np.full(reshape(result.shape), 7, dtype or result.dtype))


def assert_refused(name, error, arguments):
    with pytest.raises(error, match=rf"\b{name}\b"):
        getattr(cupyops, name)(**arguments)
    out = arguments.get("out", arguments.get("dst", ()))
    for each in out if isinstance(out, tuple) else [out]:
        assert ((each.get() if isinstance(each, cupy.ndarray) else each) == 7).all()


def good_result(name):
    return getattr(cupyops, name)(**placed(np.array, GOOD[name]))


@on_both_sides
@pytest.mark.parametrize(
    ("name", "change", "error"), BAD, ids=[f"{name}-{'-'.join(change)}" for name, change, _ in BAD]
)
def test_a_bad_argument(place, name, change, error):
    result, arguments = good_result(name), placed(place, GOOD[name] | change)
    assert_refused(name, error, arguments)
    if name in WITH_OUT:
        assert_refused(name, error, arguments | {"out": sevens_like(place, result)})


@on_both_sides
@pytest.mark.parametrize("name", WITH_OUT)
def test_out_needs_the_exact_shape_and_dtype(place, name):
    result, arguments = good_result(name), placed(place, GOOD[name])
    longer = sevens_like(place, result, reshape=lambda shape: (1, *shape))
    assert_refused(name, ValueError, arguments | {"out": longer})
    wider = sevens_like(place, result, dtype="float64")
    assert_refused(name, (TypeError, ValueError), arguments | {"out": wider})


@pytest.mark.parametrize("name", WITH_OUT)
@pytest.mark.parametrize(("inputs", "out"), [(np.array, cupy.asarray), (cupy.asarray, np.array)])
def test_out_must_be_on_the_side_of_the_input(name, inputs, out):
    arguments = placed(inputs, GOOD[name]) | {"out": sevens_like(out, good_result(name))}
    assert_refused(name, TypeError, arguments)


@pytest.mark.parametrize(
    ("name", "on_host"),
    [
        ("softmax", {"bias": np.zeros((6, 6))}),
        ("softmax", {"where": np.ones(6, bool)}),
        ("softmax_backward", {"y": X}),
        ("cross_entropy", {"labels": LABELS}),
        ("convert", {"scale": np.ones((6, 6))}),
        ("copyto", {"src": X}),
    ],
)
def test_host_arrays_do_not_mix_with_gpu_arrays(name, on_host):
    assert_refused(name, TypeError, placed(cupy.asarray, GOOD[name]) | on_host)


@pytest.mark.parametrize("strides", [(0, 4), (4, 4)], ids=["broadcast", "overlapping"])
def test_out_may_not_overlap_itself(strides):
    out = cupy.ndarray((3, 5), "float32", cupy.asarray(np.full(15, 7, "float32")).data, strides)
    assert_refused("softmax", ValueError, {"x": cupy.asarray(LOGITS), "out": out})


def test_out_may_not_be_read_only():
    out = sevens_like(np.array, X)
    out.flags.writeable = False
    assert_refused("softmax", ValueError, {"x": X, "out": out})


@pytest.mark.parametrize(
    ("name", "argument"), [("softmax", "axis"), ("depth_to_space", "block_size")]
)
def test_a_cached_plan_does_not_let_an_equal_float_through(name, argument):
    arguments = placed(cupy.asarray, GOOD[name])
    getattr(cupyops, name)(**arguments)
    assert_refused(name, TypeError, arguments | {argument: float(arguments[argument])})
