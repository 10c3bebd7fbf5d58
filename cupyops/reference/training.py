"""The gradients of softmax and log_softmax, and the cross-entropy loss."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .arithmetic import total
from .conventions import Array, deliver, deliver_reduced, float_types, reduced_axes
from .labels import as_integers
from .reductions import log_softmax


def softmax_backward(
    grad: ArrayLike, y: ArrayLike, axis: Any, *, scale: Any = None, out: Array | None = None
) -> Array:
    """`scale * y * (grad - sum(grad * y))`, where `y` came from softmax."""
    grad, y = np.asarray(grad), np.asarray(y)
    dtype, working = float_types(grad, y)
    with np.errstate(all="ignore"):
        grad, y = _scaled(grad, scale, working), y.astype(working, copy=False)
        values = np.multiply(grad, y, out=np.empty_like(grad))
        np.subtract(grad, total(values, reduced_axes(axis, y.ndim)).astype(working), out=values)
        values *= y
        return deliver(values, dtype, out)


def log_softmax_backward(
    grad: ArrayLike, y: ArrayLike, axis: Any, *, scale: Any = None, out: Array | None = None
) -> Array:
    """`scale * (grad - exp(y) * sum(grad))`, where `y` came from log_softmax."""
    grad, y = np.asarray(grad), np.asarray(y)
    dtype, working = float_types(grad, y)
    with np.errstate(all="ignore"):
        grad, y = _scaled(grad, scale, working), y.astype(working, copy=False)
        values = np.exp(y, out=np.empty_like(grad))
        values *= total(grad, reduced_axes(axis, y.ndim))
        np.subtract(grad, values, out=values)
        return deliver(values, dtype, out)


def cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    axis: Any = None,
    weight: ArrayLike | None = None,
    ignore_index: int | None = -100,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
    return_grad: bool = False,
    grad_scale: Any = None,
) -> Any:
    """The loss of class `labels` under softmax(logits), and optionally its gradient."""
    logits, labels = np.asarray(logits), as_integers(labels)
    axis = -1 if axis is None else int(axis)
    dtype, working = float_types(logits)
    classes, reduction = logits.shape[axis], reduction.lower()
    ignored = np.zeros(labels.shape, bool) if ignore_index is None else labels == int(ignore_index)
    valid = (labels >= 0) & (labels < classes) & ~ignored
    at_label = np.where(valid, labels, 0).astype(np.intp)[..., None]

    with np.errstate(all="ignore"):
        smoothing = float(_rounded(label_smoothing, working))
        weights = np.ones(classes) if weight is None else _rounded(weight, working)
        values = log_softmax(logits, axis, dtype=working)
        lines = np.moveaxis(values, axis, -1)
        if classes == 0:  # every label is invalid, but the look-ups below need an entry
            lines, weights = np.zeros(at_label.shape), np.zeros(1)

        label_weights = np.where(valid[..., None], weights[at_label], 0)
        divisor = label_weights.sum() if reduction == "mean" else np.float64(1)
        if 0 < abs(divisor) < 0.5:  # subnormal weights would lose digits, and overflow the gain
            boost = -np.frexp(divisor)[1]
            weights, label_weights, divisor = (
                np.ldexp(each, boost) for each in (weights, label_weights, divisor)
            )

        # The target distribution is `on_each` everywhere, plus `on_label` at the label.
        on_label = (1 - smoothing) * label_weights
        on_each = smoothing / len(weights) * weights
        picked = np.take_along_axis(lines, at_label, -1).astype(np.float64)
        losses = on_label * -picked
        if smoothing:
            losses -= total(lines * on_each, (lines.ndim - 1,))
        losses = np.where(valid, losses[..., 0], np.where(ignored, 0, np.nan))

        loss = losses if reduction == "none" else losses.sum() / divisor
        loss = deliver_reduced(loss, working, None)
        if not return_grad:
            return loss

        scale = 1 if grad_scale is None else _rounded(np.reshape(grad_scale, ()), working)
        gain = np.where(valid[..., None], scale / divisor, np.nan)
        # The label's probability less 1 may be tiny, and a subtraction would lose it.
        at_own = on_label * gain * np.expm1(picked)
        np.exp(lines, out=lines)
        lines *= gain * (on_label + on_each.sum())
        if smoothing:
            lines -= scale / divisor * on_each
            at_own += gain * (on_each.sum() * np.exp(picked) - on_each[at_label])
        np.put_along_axis(lines, at_label, at_own, -1)
        lines[ignored] = 0
        return loss, deliver(values, gradient_type(dtype, reduction, grad_scale), None)


def gradient_type(dtype: np.dtype, reduction: str, grad_scale: Any) -> np.dtype:
    """The dtype of cross_entropy's gradient. An unscaled mean's is too small for float16."""
    widens = dtype == np.float16 and reduction.lower() == "mean" and grad_scale is None
    return np.dtype(np.float32) if widens else dtype


def _rounded(value: Any, working: np.dtype) -> Array:
    return np.asarray(value).astype(working).astype(np.float64)


def _scaled(grad: Array, scale: Any, working: np.dtype) -> Array:
    """The scale comes first, so that it does not magnify the rounding of subnormal terms."""
    grad = grad.astype(working, copy=scale is not None)
    if scale is not None:
        grad *= np.reshape(scale, ()).astype(working)
    return grad
