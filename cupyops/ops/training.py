"""The gradients of softmax and log_softmax, and cross_entropy."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

import numpy as np

from .. import reference
from ..calls.call import CALLS
from ..core.dtypes import BOOL, INT64, DType
from ..core.expression import Each, Load, Reducer, apply, constant, load, reduced, where
from ..core.formula import Formula, Total
from ..core.layout import Array, whole_array
from ..core.operation import Accuracy, Example, HostValues, Job, declare
from ..core.problems import Problem, reduction
from . import operands
from .arguments import ArrayT, Integers, axis_number, axis_numbers, choice, flag, integer
from .operands import Input, Labels, Number, Output, Values, float_type, working_type
from .reducers import accumulate
from .samples import Samples

# What cuda_src/reduce/reducers/labels.cuh needs to know.
LABEL_NUMBERS = "CLASSES", "IGNORED", "IGNORES", "WEIGHT_STRIDE"


@cache
def _backward(name: str, real: DType, scaled: bool) -> Formula:
    reducer = Reducer("gradients.cuh", name, real.itemsize, loads=(Load("Y", Each.ITEM),))
    # The scale comes first, so that it does not magnify the rounding of subnormal terms.
    grad = load("X", real) * load("SCALE", real, Each.CALL) if scaled else load("X", real)
    return Formula({"OUT": reduced(reducer, "emit", real, grad)})


def _describe_backward(
    reducer: str, grad: Input, y: Input, scale: Values, out: Output, *, axis: Any
) -> Job:
    grad, y = operands.array(grad, "bif"), operands.array(y, "bif", "y")
    if y.shape != grad.shape:
        raise ValueError(f"y must have the shape of grad, not {y.shape}")
    along = axis_numbers(axis, None, len(grad.shape))
    dtype = float_type(grad.dtype, y.dtype)
    real = working_type(dtype)
    scale = operands.scalar(scale, real)
    out = operands.result(out, grad.shape, dtype, grad.memory_order())
    formula = _backward(reducer, real, scale is not None)
    arrays = {"X": grad, "OUT": out, "Y": y, "SCALE": scale}
    todo = [reduction(formula, arrays, along)] if grad.size else []
    return Job([out], todo, [scale], may_replace=("grad", "y"))


@cache
def _divisor(real: DType, weighted: bool) -> Formula:
    """The labels' total weight. A tiny one is boosted, as subnormal terms would lose digits."""
    loads = (Load("WEIGHT", Each.CALL),)
    reducer = Reducer("labels.cuh", "LabelWeights", real.itemsize, (real,), loads=loads)
    total = reduced(reducer._replace(numbers=LABEL_NUMBERS), "total", real, load("X", INT64))
    if not weighted:
        return Formula({"DIVISOR": total})
    factor = 2.0 ** (np.finfo(real).maxexp // 2)
    boost = where(apply(np.absolute, total) < 1 / factor, constant(factor, real), 1)
    return Formula({"DIVISOR": total * boost, "BOOST": boost})


@cache
def _sum_of_losses(real: DType, mean: bool) -> Formula:
    total = accumulate(np.add, load("X", real), real)
    return Formula({"LOSS": total / load("DIVISOR", real, Each.CALL) if mean else total})


@cache
def _losses(real: DType, mode: str, weighted: bool, smoothed: bool) -> Formula:
    loads = [Load(name, Each.CALL) for name in ("SMOOTHING", "SCALE", "DIVISOR", "BOOST")]
    # Without smoothing, only each label's own weight is looked up.
    loads += Load("LABELS", Each.LINE), Load("WEIGHT", Each.ITEM if smoothed else Each.CALL)
    reducer = Reducer(
        "cross_entropy.cuh",
        "CrossEntropy",
        6 * real.itemsize,
        item_registers=weighted,
        numbered=True,
        loads=tuple(loads),
        numbers=LABEL_NUMBERS,
    )
    loss, grad = (reduced(reducer, each, real, load("X", real)) for each in ("line_loss", "emit"))
    if mode == "none":
        return Formula({"OUT": grad, "LOSS": loss})
    return Formula({"OUT": grad}, Total(loss, _sum_of_losses(real, mode == "mean")))


def _encode_smoothing(name: str, dtype: DType, value: Any) -> bytes:
    encoded = operands.encode_real(name, dtype, value)
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value!r}")
    return encoded


def _label_numbers(
    classes: int, labels: Array, ignore_index: Any, weight: Array | None
) -> dict[str, int]:
    ignored = -1 if ignore_index is None else integer("ignore_index", ignore_index)
    lowest, highest = 0, 1
    if labels.dtype != BOOL:
        lowest, highest = np.iinfo(labels.dtype).min, np.iinfo(labels.dtype).max
    ignores = ignore_index is not None and lowest <= ignored <= highest
    as_int64 = (ignored + 2**63) % 2**64 - 2**63
    numbers = classes, as_int64, ignores, weight.strides[0] if weight else 0
    return dict(zip(LABEL_NUMBERS, numbers, strict=True))


def _describe_cross_entropy(
    logits: Input,
    labels: Labels,
    weight: Values,
    label_smoothing: Number,
    grad_scale: Values,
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
    arrays = {
        "X": logits,
        "OUT": results[1] if return_grad else None,
        "LABELS": labels.expand([along]),
        "WEIGHT": weight and weight.expand(range(1, rank - along)),
        "SMOOTHING": smoothing,
        "SCALE": scale,
    }
    numbers = _label_numbers(number, labels, ignore_index, weight)
    todo = _loss_problems(arrays, along, real, numbers, mode, labels, results[0])
    return Job(results, todo, [weight, smoothing, scale])


def _loss_problems(
    arrays: dict[str, Array | None],
    along: int,
    real: DType,
    numbers: dict[str, int],
    mode: str,
    labels: Array,
    loss: Array,
) -> list[Problem]:
    todo: list[Problem] = []
    every_label, weight = range(len(labels.shape)), arrays["WEIGHT"]
    if mode == "mean":
        formula = _divisor(real, weight is not None)
        found = {name: whole_array(name.lower(), (), real) for name in formula.results}
        summed = {"X": labels, "WEIGHT": weight and weight.view((), ()), **found}
        todo.append(reduction(formula, summed, every_label, numbers))
        arrays |= found
    if labels.size:
        arrays["LOSS"] = loss.expand([along]) if mode == "none" else loss
        formula = _losses(real, mode, weight is not None, arrays["SMOOTHING"] is not None)
        todo.append(reduction(formula, arrays, [along], numbers))
    elif mode != "none":
        nothing = {"X": labels, "DIVISOR": arrays.get("DIVISOR"), "LOSS": loss}
        todo.append(reduction(_sum_of_losses(real, mode == "mean"), nothing, every_label))
    return todo


def _backward_example(forward: Any, samples: Samples) -> Example:
    return (samples.rows, forward(samples.rows, 1), 1), {}


@declare(
    partial(_describe_backward, "SoftmaxBackward"),
    reference=reference.softmax_backward,
    accuracy=Accuracy.PROBABILITY_GRADIENT,
    example=partial(_backward_example, reference.softmax),
)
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
    return CALLS[type(grad)](softmax_backward, (grad, y, scale, out), (axis,))


@declare(
    partial(_describe_backward, "LogSoftmaxBackward"),
    reference=reference.log_softmax_backward,
    accuracy=Accuracy.LOG_GRADIENT,
    example=partial(_backward_example, reference.log_softmax),
)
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
    return CALLS[type(grad)](log_softmax_backward, (grad, y, scale, out), (axis,))


@declare(
    _describe_cross_entropy,
    reference=reference.cross_entropy,
    accuracy=Accuracy.LOSS,
    example=lambda samples: ((samples.rows, samples.labels), {"return_grad": True}),
)
def cross_entropy(
    logits: Any,
    labels: Any,
    *,
    axis: int | None = None,
    weight: Any = None,
    ignore_index: int | None = -100,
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
    # Without smoothing, the kernel has two sums fewer to keep.
    smoothing = None if type(label_smoothing) is float and not label_smoothing else label_smoothing
    options = (axis, ignore_index, reduction, return_grad)
    return CALLS[type(logits)](
        cross_entropy, (logits, labels, weight, smoothing, grad_scale), options
    )
