"""Each case as a user would write it with NumPy's functions, for any library that has them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from perf.cases import SHUFFLES, SOFTMAXES, Array, Case
from perf.reductions import find

Formula = Callable[..., Any]  # Takes the input's view, then the operands' in the case's order.


@dataclass(frozen=True)
class Library:
    numpy: Any
    special: Any  # Has softmax, log_softmax and logsumexp.
    dense: Callable[[Array, np.dtype], Array]  # Makes a new C-contiguous array.


def shuffle_steps(case: Case) -> tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]:
    """A shuffle as a shape to split into, a permutation and a shape to merge to."""
    if case.op == "reorder":
        permutation = tuple(map(case.options["source"].index, case.options["target"]))
        return case.shape, permutation, tuple(case.shape[axis] for axis in permutation)
    if case.op.startswith("pixel"):
        (block,), letters, mode = case.options.values(), "bfyx", "CRD"
    else:
        block, letters, mode = (case.options[name] for name in ("block_size", "format", "mode"))
    spatial = [letter for letter in "zyx" if letter in letters]
    phases = "".join(spatial).upper()  # A position within a block, along each spatial axis.
    deep = {"f": phases + "f" if mode == "DCR" else "f" + phases}
    wide = {letter: letter + letter.upper() for letter in spatial}
    source, target = (
        (deep, wide) if case.op in ("depth_to_space", "pixel_shuffle") else (wide, deep)
    )
    before, after = ([side.get(letter, letter) for letter in letters] for side in (source, target))
    extents = dict.fromkeys(phases, block)
    for letter, parts, extent in zip(letters, before, case.shape, strict=True):
        extents[letter] = extent // block ** (len(parts) - 1)
    return (
        tuple(extents[part] for part in "".join(before)),
        tuple("".join(before).index(part) for part in "".join(after)),
        tuple(math.prod(extents[part] for part in parts) for parts in after),
    )


def class_shape(axis: int, rank: int) -> tuple[int, ...]:
    """The shape that lays the class numbers along `axis`."""
    return tuple(-1 if position == axis % rank else 1 for position in range(rank))


def with_operands(case: Case, body: Formula) -> Formula:
    """Give `body` the case's operands and its scalar scale by name."""
    names = tuple(case.operands)
    scalars = {"scale": case.options["scale"]} if "scale" in case.options else {}
    if not names and not scalars:
        return body
    return lambda x, *operands: body(x, **dict(zip(names, operands, strict=True)), **scalars)


def affine(x: Array, scale: Any, shift: Array | None) -> Array:
    scaled = x if scale is None else x * scale
    return scaled if shift is None else scaled + shift


def formula(case: Case, library: Library) -> Formula | None:
    if case.snippet:
        return case.snippet.bind(partial(find, library.numpy))
    xp, special, dense = library.numpy, library.special, library.dense
    axis, slices = case.options.get("axis"), case.slices
    dtype = np.dtype(case.options.get("dtype", case.input.dtype))

    if case.op in SHUFFLES:
        split, permutation, merged = shuffle_steps(case)
        return lambda x: dense(x.reshape(split).transpose(permutation), dtype).reshape(merged)
    if case.family == "copy":
        return lambda x: dense(x[slices], dtype)
    if case.family == "softmax":
        plain = getattr(special, case.op)
        return lambda x: plain(x, axis=axis)

    def matches(labels: Array) -> Array:
        classes = xp.arange(case.length).reshape(class_shape(axis, labels.ndim + 1))
        return xp.expand_dims(labels, axis) == classes

    def logits(x: Array, scale: Any = None, bias: Array = None, where: Array = None) -> Array:
        z = affine(x, scale, bias)
        return z if where is None else xp.where(where, z, -math.inf)

    def fused_softmax(x: Array, **operands: Any) -> Array:
        return getattr(special, case.op)(logits(x, **operands), axis=axis).astype(dtype, copy=False)

    def softmax_argmax(x: Array, **operands: Any) -> tuple[Array, Array]:
        z = logits(x, **operands)
        return z.argmax(axis=axis), special.softmax(z, axis=axis).max(axis=axis)

    def softmax_backward(grad: Array, y: Array, scale: Any = None) -> Array:
        return affine(y * (grad - (grad * y).sum(axis=axis, keepdims=True)), scale, None)

    def log_softmax_backward(grad: Array, y: Array, scale: Any = None) -> Array:
        return affine(grad - xp.exp(y) * grad.sum(axis=axis, keepdims=True), scale, None)

    def cross_entropy(x: Array, labels: Array) -> Any:
        logs = special.log_softmax(x, axis=axis)
        picked = xp.take_along_axis(logs, xp.expand_dims(labels, axis).astype("int32"), axis)
        loss = reduce_losses(case, -picked.squeeze(axis).astype(np.promote_types(dtype, "float32")))
        if not case.options["return_grad"]:
            return loss
        grad = (xp.exp(logs) - matches(labels)).astype(case.gradient_dtype, copy=False)
        return loss, affine(grad, gradient_scale(case), None)

    def convert(x: Array, scale: Any = None, offset: Array = None) -> Array:
        y = affine(x.astype("float32"), scale, offset)
        if dtype.kind in "iu":
            y = xp.clip(xp.rint(y), np.iinfo(dtype).min, np.iinfo(dtype).max)
        return dense(y, dtype)

    bodies = dict.fromkeys(SOFTMAXES, fused_softmax) | {
        "one_hot": lambda labels: matches(labels).astype(dtype),
        "softmax_argmax": softmax_argmax,
        "softmax_backward": softmax_backward,
        "log_softmax_backward": log_softmax_backward,
        "cross_entropy": cross_entropy,
        "convert": convert,
    }
    return with_operands(case, bodies[case.op])


def reduce_losses(case: Case, losses: Array) -> Array:
    reduction = case.options["reduction"]
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()


def gradient_scale(case: Case) -> float | None:
    scale = case.options.get("grad_scale")
    if case.options["reduction"] != "mean":
        return scale
    return (1.0 if scale is None else scale) * case.length / math.prod(case.shape)
