"""Check a case's results on the device, against plain CuPy in float64.

Everything is first gathered into flat arrays or rows, so that CuPy compiles few kernels.
"""

import math
from collections.abc import Iterator, Sequence

import cupy
import numpy as np

from perf.arrays import Arrays, gather
from perf.cases import SHUFFLES, Array, Case
from perf.formulas import affine, gradient_scale, reduce_losses, shuffle_steps
from perf.tolerances import Expected, allowance, tolerance, unit


def count_wrong(case: Case, arrays: Arrays, results: Sequence[Array], loose: bool = False) -> int:
    """How many items are outside the documented accuracy, or far outside it if `loose`."""
    x = case.input.view(arrays.input)
    operands = {name: case.operands[name].view(array) for name, array in arrays.operands.items()}
    if case.family == "copy":
        return _wrong_copy(case, x, *results)
    if case.op == "one_hot":
        return _wrong_one_hot(case, x, *results)
    if case.op == "convert":
        return _wrong_conversion(case, x, operands, *results, loose)
    if case.options.get("return_grad") and results[1].dtype != case.gradient_dtype and not loose:
        return x.size
    wrong = 0
    for result, (values, magnitude) in zip(results, _reduce(case, x, operands), strict=True):
        actual = _rows(case, result) if result.shape == case.shape else _wide(result)
        actual = actual.reshape(values.shape)
        if magnitude is not None:
            relative = tolerance(result.dtype)
            wrong += _outside(actual, values, _allowance(result.dtype, magnitude, relative, loose))
        elif not loose:  # A peer may break an arg-max's ties otherwise.
            wrong += _outside(actual, values, 0.0)
    return wrong


def _count(flags: Array) -> int:
    return int(flags.sum())


def _wide(view: Array) -> Array:
    return gather(view).astype("float64", copy=False)


def _rows(case: Case, operand: Array) -> Array:
    """An operand, broadcast to the input, in float64 with one reduction a row."""
    kept = [axis for axis in range(len(case.shape)) if axis not in case.reduced_axes]
    view = cupy.broadcast_to(operand, case.shape).transpose(*kept, *case.reduced_axes)
    return _wide(view).reshape(-1, case.length)


def _allowance(dtype: np.dtype, magnitude: Array, relative: float, loose: bool) -> Array:
    # An infinite magnitude would excuse anything.
    return allowance(dtype, cupy.where(cupy.isfinite(magnitude), magnitude, 0.0), relative, loose)


def _outside(actual: Array, expected: Array, allowed: Array) -> int:
    return actual.size - _count((actual == expected) | (abs(actual - expected) <= allowed))


def differing_bytes(result: Array, expected: Array) -> int:
    return _count(gather(result).view("uint8") != gather(expected).view("uint8"))


def _wrong_copy(case: Case, x: Array, result: Array) -> int:
    expected = x[case.slices]
    shape = expected.shape
    if case.op in SHUFFLES:
        split, permutation, shape = shuffle_steps(case)
        expected = x.reshape(split).transpose(permutation)
    if (result.shape, result.dtype) != (shape, x.dtype):
        return expected.size
    return math.ceil(differing_bytes(result, expected) / x.itemsize)


def _wrong_one_hot(case: Case, labels: Array, result: Array) -> int:
    actual = _wide(cupy.moveaxis(result, case.options["axis"], -1)).reshape(-1, case.length)
    return actual.size - _count(actual == _matches(case, labels))


def _matches(case: Case, labels: Array) -> Array:
    classes = cupy.asarray(np.arange(case.length, dtype="float64"))
    return (_wide(labels)[:, None] == classes).astype("float64")


def _wrong_conversion(
    case: Case, x: Array, operands: dict[str, Array], result: Array, loose: bool
) -> int:
    full = {name: _wide(cupy.broadcast_to(array, case.shape)) for name, array in operands.items()}
    product = affine(_wide(x), full.get("scale", case.options.get("scale")), None)
    expected = affine(product, None, full.get("offset"))
    if result.dtype.kind in "iu":
        limits = np.iinfo(result.dtype)
        expected = cupy.rint(expected).clip(float(limits.min), float(limits.max))
        return _outside(_wide(result), expected, 1.0)
    # In float64, the check's own product is rounded as coarsely as the result.
    magnitude = abs(expected) + abs(product) if result.dtype == "float64" else abs(expected)
    allowed = _allowance(result.dtype, magnitude, unit(result.dtype), loose)
    return _outside(_wide(result), expected, allowed)


def _sum(rows: Array) -> Array:
    return rows.sum(axis=1, keepdims=True)


def _log_softmax(z: Array) -> tuple[Array, Array]:
    """The rows' log_softmax and logsumexp. The maximum's own 1 is kept apart, for tiny values."""
    maximum = z.max(axis=1, keepdims=True)
    maximum = cupy.where(cupy.isfinite(maximum), maximum, 0.0)
    shifted = z - maximum
    ones = (shifted == 0.0).astype("float64")
    log_sum = cupy.log1p(_sum(cupy.exp(shifted) - ones) + (_sum(ones) - 1.0))
    return shifted - log_sum, maximum + log_sum


def _reduce(case: Case, x: Array, operands: dict[str, Array]) -> Iterator[Expected]:
    """What each result of a softmax-family op should be."""
    scale = case.options.get("scale", 1.0)
    z = _rows(case, x) * scale
    if case.op.endswith("backward"):
        y = _rows(case, operands["y"])
        if case.op == "softmax_backward":
            yield Expected(y * (z - _sum(z * y)), y * (abs(z) + _sum(abs(z) * y)))
        else:
            yield Expected(z - cupy.exp(y) * _sum(z), abs(z) + cupy.exp(y) * _sum(abs(z)))
        return
    if "bias" in operands:
        z = z + _rows(case, operands["bias"])
    if "float64" not in (x.dtype.name, case.options.get("dtype")):
        z = z.astype("float32").astype("float64")
    if "where" in operands:
        z = cupy.where(_rows(case, operands["where"]) == 0.0, -math.inf, z)
    logs, total = _log_softmax(z)
    if "where" in operands:
        logs = cupy.where(z == -math.inf, -math.inf, logs)

    match case.op:
        case "softmax":
            probabilities = cupy.exp(logs)
            yield Expected(probabilities, probabilities)
        case "log_softmax":
            yield Expected(logs, abs(logs))
        case "logsumexp":
            peak = cupy.minimum(abs(z.max(axis=1, keepdims=True)), 1.0)
            yield Expected(total, cupy.maximum(abs(total), peak))
        case "softmax_argmax":
            yield Expected(z.argmax(axis=1).astype("float64"), None)
            confidence = cupy.exp(logs.max(axis=1, keepdims=True))
            yield Expected(confidence, confidence)
        case "cross_entropy":
            del z  # The largest cases take gigabytes an array.
            hot = _matches(case, operands["labels"])
            loss = abs(reduce_losses(case, _sum(logs * hot))).reshape(-1)
            yield Expected(loss, loss)
            if case.options["return_grad"]:
                weight, probabilities = gradient_scale(case) or 1.0, cupy.exp(logs)
                yield Expected((probabilities - hot) * weight, (probabilities + hot) * weight)
