"""The gradients of softmax and log_softmax, and cross_entropy."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..call import CALLS
from ..layout import Array, whole_array
from ..operation import HostValues, Job, operation, unless_zero
from ..problems import Classes, Problem, reduction
from . import operands
from .arguments import ArrayT, Integers, axis_number, axis_numbers, choice, flag, integer
from .operands import Operand
from .softmax import float_type, working_type


def _describe_backward(
    policy: str, grad: Operand, y: Operand, scale: Operand, out: Operand, *, axis: Any
) -> Job:
    grad, y = operands.array(grad, "bif"), operands.array(y, "bif", "y")
    if y.shape != grad.shape:
        raise ValueError(f"y must have the shape of grad, not {y.shape}")
    along = axis_numbers(axis, None, len(grad.shape))
    dtype = float_type(grad.dtype, y.dtype)
    real = working_type(dtype)
    scale = operands.scalar(scale, real)
    out = operands.result(out, grad.shape, dtype, grad.memory_order())
    cast = {"X": grad, "OUT": out, "Y": y, "SCALE": scale}
    todo = [reduction(policy, real, cast, along)] if grad.size else []
    return Job([out], todo, [scale], may_replace=("grad", "y"))


def _encode_smoothing(name: str, dtype: np.dtype[Any], value: Any) -> bytes:
    encoded = operands.encode_real(name, dtype, value)
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value!r}")
    return encoded


def _classes(number: int, labels: Array, ignore_index: Any, weight: Array | None) -> Classes:
    ignored = -1 if ignore_index is None else integer("ignore_index", ignore_index)
    lowest, highest = 0, 1
    if labels.dtype != operands.BOOL:
        lowest, highest = np.iinfo(labels.dtype).min, np.iinfo(labels.dtype).max
    ignores = ignore_index is not None and lowest <= ignored <= highest
    as_int64 = (ignored + 2**63) % 2**64 - 2**63
    return Classes(number, as_int64, ignores, weight.strides[0] if weight else 0)


def _describe_cross_entropy(
    logits: Operand,
    labels: Operand,
    weight: Operand,
    label_smoothing: Operand,
    grad_scale: Operand,
    *,
    axis: Any,
    ignore_index: Any,
    reduction: Any,
    return_grad: Any,
) -> Job:
    logits, labels = operands.array(logits, "bif"), operands.array(labels, "bi", "labels")
    rank = len(logits.shape)
    if axis is None and rank > 2:
        raise ValueError("axis is needed above rank 2: PyTorch's class axis is 1, others' the last")
    along = axis_number(-1 if axis is None else axis, rank)
    number, shape = logits.shape[along], logits.shape[:along] + logits.shape[along + 1 :]
    if labels.shape != shape:
        raise ValueError(f"labels must have shape {shape}, not {labels.shape}")
    mode = choice("reduction", reduction, {word: word for word in ("mean", "sum", "none")})
    real = working_type(float_type(logits.dtype))
    weight = operands.values(weight, real)
    if weight and weight.shape != (number,):
        raise ValueError(f"weight must have shape {(number,)}, not {weight.shape}")
    smoothing = None
    if label_smoothing is not None:
        if not isinstance(label_smoothing, HostValues) or label_smoothing.shape:
            raise TypeError("label_smoothing must be a number on the host")
        smoothing = operands.host_array(label_smoothing, real, _encode_smoothing)
    scale = operands.scalar(grad_scale, real)

    results = [operands.result(None, shape if mode == "none" else (), real, name="loss")]
    if flag("return_grad", return_grad):
        dtype = float_type(logits.dtype)
        if dtype == np.float16 and mode == "mean" and scale is None:
            dtype = real  # float16 would round most of it to zero
        results.append(operands.result(None, logits.shape, dtype, logits.memory_order(), "grad"))
    cast = {
        "X": logits,
        "OUT": results[1] if return_grad else None,
        "LABELS": labels.expand([along]),
        "WEIGHT": weight and weight.expand(range(1, rank - along)),
        "SMOOTHING": smoothing,
        "SCALE": scale,
    }
    classes = _classes(number, labels, ignore_index, weight)
    todo = _loss_problems(cast, along, real, classes, mode, labels, results[0])
    return Job(results, todo, [weight, smoothing, scale])


def _loss_problems(
    cast: dict[str, Array | None],
    along: int,
    real: np.dtype[Any],
    classes: Classes,
    mode: str,
    labels: Array,
    loss: Array,
) -> list[Problem]:
    todo: list[Problem] = []
    every_label = range(len(labels.shape))
    if mode == "mean":
        cast["DIVISOR"] = whole_array("divisor", (), real)
        weight = cast["WEIGHT"] and cast["WEIGHT"].view((), ())
        summed = {"X": labels, "WEIGHT": weight, "RESULT": cast["DIVISOR"]}
        todo.append(reduction("LabelWeights", real, summed, every_label, classes=classes))
    if labels.size:
        total = None if mode == "none" else loss
        cast["RESULT"] = None if total else loss.expand([along])
        details: dict[str, Any] = {"numbered": True, "classes": classes, "total": total}
        todo.append(reduction("CrossEntropy", real, cast, [along], **details))
    elif mode != "none":
        nothing = {"X": labels, "DIVISOR": cast.get("DIVISOR"), "RESULT": loss}
        todo.append(reduction("Total", real, nothing, every_label))
    return todo


_BACKWARD = operation("softmax_backward", partial(_describe_backward, "SoftmaxBackward"))
_LOG_BACKWARD = operation("log_softmax_backward", partial(_describe_backward, "LogSoftmaxBackward"))
_CROSS_ENTROPY = operation("cross_entropy", _describe_cross_entropy)


def softmax_backward(
    grad: ArrayT,
    y: ArrayT,
    axis: int | Integers | None,
    *,
    scale: Any = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """The gradient for `x` of `y = softmax(x, axis, scale=scale)`, given the gradient for `y`.

    >>> softmax_backward([1.0, 0.0], [0.5, 0.5], axis=0)
    array([ 0.25, -0.25])
    """
    return CALLS[type(grad)](_BACKWARD, (grad, y, scale, out), (axis,))


def log_softmax_backward(
    grad: ArrayT,
    y: ArrayT,
    axis: int | Integers | None,
    *,
    scale: Any = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """The gradient for `x` of `y = log_softmax(x, axis, scale=scale)`, given the gradient for `y`.

    >>> log_softmax_backward([1.0, 0.0], np.log([0.5, 0.5]), axis=0)
    array([ 0.5, -0.5])
    """
    return CALLS[type(grad)](_LOG_BACKWARD, (grad, y, scale, out), (axis,))


def cross_entropy(
    logits: Any,
    labels: Any,
    *,
    axis: int | None = None,
    weight: Any = None,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
    return_grad: bool = False,
    grad_scale: Any = None,
) -> Any:
    """PyTorch's cross-entropy loss of class `labels`, and optionally its gradient in the same pass.

    >>> loss, grad = cross_entropy([[0.0, 0.0]], [1], return_grad=True)
    >>> round(float(loss), 4), grad.tolist()
    (0.6931, [[0.5, -0.5]])

    `axis` is the class axis, and may be left out up to rank 2. A label that is neither a class nor
    `ignore_index` gives NaN. The gradient is that of the returned loss (for "none", of its sum)
    times `grad_scale`, in the logits' dtype. A float16 mean with no `grad_scale` gives it in
    float32, as float16 would round most of it to zero.
    """
    smoothing = unless_zero(label_smoothing)
    options = (axis, ignore_index, reduction, return_grad)
    return CALLS[type(logits)](
        _CROSS_ENTROPY, (logits, labels, weight, smoothing, grad_scale), options
    )
