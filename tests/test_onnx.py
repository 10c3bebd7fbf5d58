"""The node cases of the onnx package, through the reference and through the kernels."""

import functools
import importlib
import pkgutil
import warnings

import cupy
import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node

import cupyops
from cupyops import reference


def softmax(ops, x, axis=-1):
    return ops.softmax(x, axis)


def log_softmax(ops, x, axis=-1):
    return ops.log_softmax(x, axis)


def one_hot(ops, indices, depth, values, axis=-1):
    off, on = values.tolist()
    options = {"axis": axis, "dtype": values.dtype, "on_value": on, "off_value": off}
    return ops.one_hot(indices, int(depth.item()), invalid="wrap", **options)


def depth_to_space(ops, x, blocksize, mode=b"DCR"):
    return ops.depth_to_space(x, blocksize, "NCHW", mode=mode.decode())


def space_to_depth(ops, x, blocksize, mode=b"DCR"):
    return ops.space_to_depth(x, blocksize, "NCHW", mode=mode.decode())


def strided_slice(ops, x, starts, ends, axes=None, steps=None):
    begin, end, strides = [None] * x.ndim, [None] * x.ndim, [1] * x.ndim
    for entry, axis in enumerate(range(len(starts)) if axes is None else axes):
        begin[axis], end[axis] = starts[entry], ends[entry]
        strides[axis] = 1 if steps is None else steps[entry]
    return ops.strided_slice(x, begin, end, strides)


def cross_entropy(ops, scores, labels, weight=None, reduction=b"mean", ignore_index=-100):
    options = {"weight": weight, "reduction": reduction.decode(), "ignore_index": ignore_index}
    return ops.cross_entropy(scores, labels, axis=1, **options)


# For each operator: our form of it, and how many of its leading inputs go to the GPU.
OPERATORS = {
    "Softmax": (softmax, 1),
    "LogSoftmax": (log_softmax, 1),
    "OneHot": (one_hot, 1),
    "DepthToSpace": (depth_to_space, 1),
    "SpaceToDepth": (space_to_depth, 1),
    "Slice": (strided_slice, 1),
    "SoftmaxCrossEntropyLoss": (cross_entropy, 3),
}


@functools.cache
def cases_of(operator):
    # Importing a module registers its cases; collect_testcases would build every operator's.
    prefix = operator.lower().removesuffix("loss")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for module in pkgutil.iter_modules(node.__path__):
            if module.name.replace("_", "").startswith(prefix):
                importlib.import_module(f"{node.__name__}.{module.name}")
    return [
        case
        for case in node._NodeTestCases
        if [each.op_type for each in case.model.graph.node] == [operator]
    ]


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("on_gpu", [False, True], ids=["reference", "kernels"])
def test_node_cases(operator, on_gpu):
    function, array_count = OPERATORS[operator]
    assert cases_of(operator)
    for case in cases_of(operator):
        attributes = {
            each.name: onnx.helper.get_attribute_value(each)
            for each in case.model.graph.node[0].attribute
        }
        for inputs, outputs in case.data_sets:
            inputs, expected = [as_array(each) for each in inputs], as_array(outputs[0])
            if operator == "OneHot":
                inputs[0] = inputs[0].astype(np.int64)  # ONNX also takes float indices
            if on_gpu:
                inputs[:array_count] = map(cupy.asarray, inputs[:array_count])
            result = function(cupyops if on_gpu else reference, *inputs, **attributes)
            result = result.get() if on_gpu else result
            assert result.shape == expected.shape, case.name
            if operator.endswith("Loss"):
                # Our losses are at least float32, so ONNX's own rounding may be the larger error.
                exact = expected.astype(float)
                allowed = 2e-5 * np.maximum(1, np.abs(exact)) + np.spacing(expected) / 2
                assert (np.abs(result - exact) <= allowed).all(), case.name
            elif operator.endswith("Softmax"):
                np.testing.assert_allclose(result, expected, rtol=2e-5, err_msg=case.name)
            else:
                np.testing.assert_array_equal(result, expected, case.name, strict=True)
