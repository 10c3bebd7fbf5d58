"""Compares a result on the host with the reference, at the accuracy each function documents."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .. import reference
from ..core.dtypes import as_dtype, names_a_dtype
from ..core.operation import OPERATIONS, Accuracy, Operation, operation_of
from ..reference.arithmetic import multiply_add, total
from ..reference.casts import is_whole
from ..reference.conventions import Array, float_types, is_float, reduced_axes
from ..reference.labels import as_integers
from ..reference.training import gradient_type
from . import reductions
from .tolerances import (
    allowance,
    has_same_bits,
    has_same_value,
    is_close,
    require,
    require_types,
    unit,
)

Arguments = dict[str, Any]


def assert_matches(op: Callable[..., Any], result: Any, /, *args: Any, **kwargs: Any) -> None:
    """Raises AssertionError unless `result` is what `op(*args, **kwargs)` should give.

    Every array is a NumPy array, and none is written. For `copyto`, `result` is the destination
    after the call.
    """
    operation, given = declaration(op), bind(op, args, kwargs)
    arguments = {name: as_dtype(v) if names_a_dtype(v) else v for name, v in given.items()}
    results = [np.asarray(each) for each in (result if isinstance(result, tuple) else [result])]
    out: Any = arguments.pop("out", None)
    if out is not None and operation.accuracy is Accuracy.SAME_ITEMS:
        arguments["dtype"] = out.dtype
    if out is not None and operation.accuracy is Accuracy.QUANTILE:
        arguments["out"] = np.empty_like(out)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        if operation.accuracy in reductions.CLASSES:
            reductions.check(operation, results, arguments, out)
        else:
            _CHECKS[operation.accuracy](operation, results, arguments)


def declaration(op: Callable[..., Any]) -> Operation:
    """Another implementation is checked as the op whose name it has."""
    namesakes = [each for each in OPERATIONS.values() if each.name == getattr(op, "__name__", "")]
    return namesakes[0] if namesakes else operation_of(op)


def bind(op: Callable[..., Any], args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
    """The arguments that were given, each under its name."""
    return dict(inspect.signature(declaration(op).function).bind(*args, **kwargs).arguments)


def _require_close(what: str, result: Array, exact: Any, magnitude: Any, working: np.dtype) -> None:
    allowed = allowance(magnitude, result.dtype, working)
    require(is_close(result, exact, allowed), what, result, exact)


def _widen(value: Any, working: np.dtype) -> Array:
    """`value` as the working type holds it, in float64."""
    return np.asarray(value).astype(working, copy=False).astype(np.float64, copy=False)


def _take_logits(x: Array, arguments: Arguments, working: np.dtype) -> Array:
    """Removes scale and bias from the arguments, and gives the `z` that accuracy is stated on."""
    z = multiply_add(x, arguments.pop("scale", None), arguments.pop("bias", None), working)
    return _widen(z, working)


def _check_softmax(op: Operation, results: list[Array], arguments: Arguments) -> None:
    x = np.asarray(arguments.pop("x"))
    dtype, working = float_types(x, dtype=arguments.pop("dtype", None))
    exact = op.reference(_take_logits(x, arguments, working), **arguments)
    if isinstance(exact, tuple):
        index, exact = exact
        require_types(op.name, results, (index.shape, index.dtype), (exact.shape, dtype))
        require(results[0] == index, f"{op.name} (index)", results[0], index)
    else:
        require_types(op.name, results, (exact.shape, dtype))
    _require_close(op.name, results[-1], exact, np.abs(exact), working)


def _check_logsumexp(op: Operation, results: list[Array], arguments: Arguments) -> None:
    a, b = np.asarray(arguments.pop("a")), arguments.pop("b", None)
    inputs = [a] if b is None or np.isscalar(b) else [a, np.asarray(b)]
    dtype, working = float_types(*inputs, dtype=arguments.pop("dtype", None))
    a = np.broadcast_to(a, np.broadcast_shapes(a.shape, np.shape(b)))
    z, b = _take_logits(a, arguments, working), None if b is None else _widen(b, working)
    signed = bool(arguments.pop("return_sign", False))
    log, sign = reference.logsumexp(z, b=b, return_sign=True, **arguments)
    require_types(op.name, results, *[(log.shape, dtype)] * (1 + signed))

    exact = log if signed else np.where(sign < 0, np.nan, log)
    size = np.maximum(np.abs(log), _cancelling(z, b, arguments).reshape(log.shape))
    good = is_close(results[0], exact, allowance(size, dtype, working))
    if signed:
        good = good & is_close(results[1], sign, 0)
    if b is not None and (b < 0).any():
        # Terms may cancel, so the sum itself is judged, in units of the sum of their magnitudes.
        size = reference.logsumexp(z, b=np.abs(b), **arguments)
        share, allowed = sign * np.exp(log - size), allowance(1.0, dtype, working)
        found = np.exp(results[0].astype(np.float64) - size)
        if signed:
            found = found * results[1].astype(np.float64)
        else:
            good = good | (np.isnan(results[0]) & (share < allowed))
        good = good | (np.abs(found - share) <= allowed)
    require(good, f"{op.name} (or its sign)" if signed else op.name, results[0], exact)


def _cancelling(z: Array, b: Array | None, arguments: Arguments) -> Array:
    """The size, up to 1, of what may cancel in a logsumexp: the peak, and the weights' logs."""
    axes = reduced_axes(arguments.get("axis"), z.ndim, arguments.get("format"))
    inside = np.asarray(True if arguments.get("where") is None else arguments["where"], bool)
    if b is not None:
        inside = inside & (b != 0)
    size = np.abs(z.max(axes, where=inside, initial=-np.inf))
    if b is not None:
        logs = np.broadcast_to(np.where(b < 0, 1, np.abs(np.log(b))), z.shape)
        size = np.maximum(size, logs.max(axes, where=inside, initial=0))
    return np.asarray(np.minimum(1, size))


def _check_backward(
    of_probabilities: bool, op: Operation, results: list[Array], arguments: Arguments
) -> None:
    grad, y, scale = np.asarray(arguments["grad"]), np.asarray(arguments["y"]), 1.0
    dtype, working = float_types(grad, y)
    if arguments.get("scale") is not None:
        scale = _widen(arguments["scale"], working).item()
    grad, y, axes = _widen(grad, working), _widen(y, working), arguments["axis"]
    exact = op.reference(grad, y, axes, scale=scale)
    require_types(op.name, results, (exact.shape, dtype))
    size, axes = np.abs(grad), reduced_axes(axes, y.ndim)
    if of_probabilities:
        size = np.abs(y) * (size + total(np.asarray(size * np.abs(y)), axes))
    else:
        size = size + np.exp(y) * total(np.asarray(size), axes)
    _require_close(op.name, results[0], exact, abs(scale) * size, working)


def _check_cross_entropy(op: Operation, results: list[Array], arguments: Arguments) -> None:
    logits = np.asarray(arguments.pop("logits"))
    dtype, working = float_types(logits)
    for operand in ("weight", "label_smoothing", "grad_scale"):
        if arguments.get(operand) is not None:
            arguments[operand] = _widen(arguments[operand], working)
    logits = _widen(logits, working)
    loss = reference.cross_entropy(logits, **arguments)
    if arguments.get("return_grad"):
        loss, grad = loss
        dtype = gradient_type(
            dtype, arguments.get("reduction", "mean"), arguments.get("grad_scale")
        )
        require_types(op.name, results, (loss.shape, working), (grad.shape, dtype))
        size = _gradient_terms(logits, arguments)
        _require_close(f"{op.name} (gradient)", results[1], grad, size, working)
    else:
        require_types(op.name, results, (loss.shape, working))
    may_cancel = arguments.get("weight") is not None and (arguments["weight"] < 0).any()
    _require_close(op.name, results[0], loss, np.maximum(float(may_cancel), np.abs(loss)), working)


def _gradient_terms(logits: Array, arguments: Arguments) -> Array:
    """The summed magnitudes of the gradient's terms, of which `softmax - 1` at the label is one."""
    axis = -1 if arguments.get("axis") is None else int(arguments["axis"])
    classes, labels = logits.shape[axis], as_integers(arguments["labels"])
    weights = np.ones(classes) if arguments.get("weight") is None else arguments["weight"]
    smoothing = float(arguments.get("label_smoothing", 0))
    at_label = reference.one_hot(labels, classes, dtype=bool)
    ignored = np.asarray(labels == arguments.get("ignore_index", -100))
    if arguments.get("reduction", "mean").lower() == "mean":
        weights = weights / np.where(at_label, weights, 0)[~ignored].sum()
    if arguments.get("grad_scale") is not None:
        weights = weights * arguments["grad_scale"].item()
    on_label = (1 - smoothing) * np.where(at_label, weights, 0).sum(-1, keepdims=True)
    on_each = smoothing * weights / classes
    logs = np.moveaxis(reference.log_softmax(logits, axis), axis, -1)
    size = np.abs(on_label * np.where(at_label, np.expm1(logs), np.exp(logs)))
    size += np.abs(on_each).sum() * np.exp(logs) + np.abs(on_each)
    # An ignored row's gradient is exactly zero.
    return np.moveaxis(np.where(ignored[..., None], 0, size), -1, axis)


def _check_convert(op: Operation, results: list[Array], arguments: Arguments) -> None:
    expected = reference.convert(**arguments)
    require_types(op.name, results, (expected.shape, expected.dtype))
    (result,) = results
    operands = np.asarray(arguments["x"]), arguments.get("scale"), arguments.get("offset")
    if is_float(result.dtype):
        exact = expected.astype(np.float64)
        good = is_close(result, exact, unit(np.abs(exact), result.dtype))
    elif result.dtype.kind != "b" and not all(map(is_whole, operands)):
        gap = np.maximum(result, expected) - np.minimum(result, expected)
        good = (gap == 0) | (gap == 1)
    else:
        good = has_same_bits(result, expected)
    require(good, op.name, result, expected)


def _check_cast(op: Operation, results: list[Array], arguments: Arguments) -> None:
    if op.outputs:
        source, expected = arguments["src"], np.array(arguments.pop("dst"))
        reference.copyto(expected, **arguments)
    else:
        source, expected = arguments["a"], reference.ascontiguousarray(**arguments)
    require_types(op.name, results, (expected.shape, expected.dtype))
    compare = has_same_bits if np.asarray(source).dtype == expected.dtype else has_same_value
    require(compare(results[0], expected), op.name, results[0], expected)


def _check_join(op: Operation, results: list[Array], arguments: Arguments) -> None:
    expected = op.reference(**arguments)
    require_types(op.name, results, (expected.shape, expected.dtype))
    casts = any(np.asarray(piece).dtype != expected.dtype for piece in arguments["arrays"])
    compare = has_same_value if casts else has_same_bits
    require(compare(results[0], expected), op.name, results[0], expected)


def _check_exact(op: Operation, results: list[Array], arguments: Arguments) -> None:
    wanted = op.reference(**arguments)
    wanted = list(map(np.asarray, wanted if isinstance(wanted, tuple) else [wanted]))
    require_types(op.name, results, *[(each.shape, each.dtype) for each in wanted])
    for result, expected in zip(results, wanted, strict=True):
        require(has_same_bits(result, expected), op.name, result, expected)


def _check_quantile(op: Operation, results: list[Array], arguments: Arguments) -> None:
    """Between two items it is rounded, and its last bit may depend on how the step is taken."""
    expected = np.asarray(op.reference(**arguments))
    require_types(op.name, results, (expected.shape, expected.dtype))
    good = results[0] == expected
    if is_float(expected.dtype):
        methods = [{"method": end, "out": None} for end in ("lower", "higher") if "q" in arguments]
        ends = [op.reference(**arguments | each) for each in methods] or [expected]
        size = np.max([np.abs(np.asarray(each, np.float64)) for each in (*ends, expected)], 0)
        exact = expected.astype(np.float64)
        allowed = unit(np.abs(exact), expected.dtype) + 2 * unit(size, np.dtype(np.float64))
        good = is_close(results[0], exact, np.where(ends[0] == ends[-1], 0, allowed))
    require(good, op.name, results[0], expected)


_CHECKS: dict[Accuracy, Callable[[Operation, list[Array], Arguments], None]] = {
    Accuracy.EXACT: _check_exact,
    Accuracy.SAME_ITEMS: _check_join,
    Accuracy.QUANTILE: _check_quantile,
    Accuracy.CAST: _check_cast,
    Accuracy.ONE_UNIT: _check_convert,
    Accuracy.PROBABILITY: _check_softmax,
    Accuracy.LOG_SUM: _check_logsumexp,
    Accuracy.PROBABILITY_GRADIENT: partial(_check_backward, True),
    Accuracy.LOG_GRADIENT: partial(_check_backward, False),
    Accuracy.LOSS: _check_cross_entropy,
}
