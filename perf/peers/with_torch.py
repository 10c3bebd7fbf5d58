"""PyTorch, eager and under torch.compile."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from perf.cases import SHUFFLES, SOFTMAXES, Case
from perf.formulas import (
    Formula,
    affine,
    class_shape,
    gradient_scale,
    shuffle_steps,
    with_operands,
)
from perf.peers import Peer, on_stored_arrays
from perf.peers.torch_reductions import spelling
from perf.timing import synchronize


def _slicer(shape: tuple[int, ...], index: tuple[slice, ...]) -> tuple[tuple, tuple[int, ...]]:
    """PyTorch has no negative steps: split an index into forward slices and axes to flip."""
    ranges = [range(extent)[part] for extent, part in zip(shape, index, strict=False)]
    ascending = [steps if steps.step > 0 else steps[::-1] for steps in ranges]
    return (
        tuple(slice(steps.start, steps.stop, steps.step) for steps in ascending),
        tuple(axis for axis, steps in enumerate(ranges) if steps.step < 0),
    )


def _copy(case: Case) -> Formula:
    if case.op in SHUFFLES:
        split, permutation, merged = shuffle_steps(case)
        return lambda x: x.reshape(split).permute(permutation).reshape(merged)
    forward, flipped = _slicer(case.shape, case.slices)
    if flipped:
        return lambda x: x[forward].flip(flipped)
    if case.destination:
        return lambda x: x[forward]
    return lambda x: x[forward].clone(memory_format=torch.contiguous_format)


def _convert(case: Case, dtype: torch.dtype) -> Formula:
    limits = None if dtype.is_floating_point else np.iinfo(case.options["dtype"])
    bounds = (int(limits.min), int(limits.max)) if limits else None

    def convert(x: Tensor, scale: Any = None, offset: Tensor | None = None) -> Tensor:
        y = affine(x.float(), scale, offset)
        if bounds:
            y = y.round().clamp(*bounds)
        return y.to(dtype, memory_format=torch.contiguous_format, copy=True)

    return convert


def _one_hot(case: Case, dtype: torch.dtype, compiled: bool) -> Formula:
    rank, count = len(case.shape) + 1, case.length
    axis = case.options["axis"] % rank
    shape, along = (*case.shape[:axis], count, *case.shape[axis:]), class_shape(axis, rank)

    def compare(labels: Tensor) -> Tensor:
        classes = torch.arange(count, device=labels.device).view(along)
        return (labels.unsqueeze(axis).long() == classes).to(dtype)

    def scatter(labels: Tensor) -> Tensor:
        zeros = torch.zeros(shape, dtype=dtype, device=labels.device)
        return zeros.scatter_(axis, labels.unsqueeze(axis).long(), 1)

    # The comparison fuses into one pass, but costs eager mode two.
    return compare if compiled else scatter


def _over_axes(case: Case) -> Callable[[Tensor], Tensor]:
    """softmax, log_softmax or logsumexp. PyTorch's first two take only one axis."""
    function, axes, shape = getattr(torch, case.op), case.reduced_axes, case.shape
    first, last = axes[0], axes[-1]
    if len(axes) == 1:
        return lambda x: function(x, first)
    if case.op == "logsumexp":
        return lambda x: function(x, axes)
    if axes == tuple(range(first, last + 1)):
        return lambda x: function(x.flatten(first, last), first).view(shape)
    if case.op == "softmax":
        return lambda x: (x - x.logsumexp(axes, keepdim=True)).exp()
    return lambda x: x - x.logsumexp(axes, keepdim=True)


def _cross_entropy(case: Case, compiled: bool) -> Formula:
    (axis,), count = case.reduced_axes, case.length
    along, weight = class_shape(axis, len(case.shape)), gradient_scale(case)
    reduction, return_grad = case.options["reduction"], case.options["return_grad"]
    gradient_dtype = getattr(torch, case.gradient_dtype.name)

    def cross_entropy(x: Tensor, labels: Tensor) -> Any:
        index = labels.unsqueeze(axis).long()
        logs = torch.log_softmax(x, axis)
        loss = -logs.gather(axis, index).squeeze(axis).float()
        loss = loss if reduction == "none" else getattr(torch, reduction)(loss)
        if not return_grad:
            return loss
        if compiled:
            hot = index == torch.arange(count, device=x.device).view(along)
            grad = logs.exp() - hot.to(x.dtype)
        else:
            grad = logs.exp_().scatter_add_(axis, index, torch.full_like(index, -1, dtype=x.dtype))
        return loss, affine(grad.to(gradient_dtype), weight, None)

    return cross_entropy


def _reduction(case: Case, dtype: torch.dtype) -> Formula:
    axis = case.reduced_axes[0]

    def logits(x: Tensor, scale: Any = None, bias: Any = None, where: Any = None) -> Tensor:
        z = affine(x, scale, bias)
        return z if where is None else torch.where(where, z, -math.inf)

    def softmax_argmax(x: Tensor, **operands: Any) -> tuple[Tensor, Tensor]:
        probability, index = torch.softmax(logits(x, **operands), axis).max(axis)
        return index, probability

    if case.op in SOFTMAXES:
        plain = _over_axes(case)
        if case.family == "softmax":
            return plain
        return lambda x, **operands: plain(logits(x, **operands)).to(dtype)
    if case.op == "softmax_argmax":
        return softmax_argmax
    backward = getattr(torch.ops.aten, f"_{case.op}_data").default  # What autograd calls.
    return lambda grad, y, scale=None: affine(backward(grad, y, axis, dtype), scale, None)


def _body(case: Case, compiled: bool) -> Formula | None:
    if case.snippet:
        return case.snippet.bind(spelling)
    dtype = getattr(torch, case.options.get("dtype", case.input.dtype.name))
    if case.family == "copy":
        body = _copy(case)
    elif case.op == "convert":
        body = _convert(case, dtype)
    elif case.op == "one_hot":
        body = _one_hot(case, dtype, compiled)
    elif case.op == "cross_entropy":
        body = _cross_entropy(case, compiled)
    else:
        body = _reduction(case, dtype)
    return with_operands(case, body)


def _function(case: Case, compiled: bool = False) -> Formula | None:
    torch.cuda.empty_cache()  # The last case's blocks are of no use, and the others need room.

    def view(operand: Any, x: Tensor) -> Tensor:
        if operand.index:
            forward, flipped = _slicer(operand.shape, operand.index)
            x = x[forward].flip(flipped) if flipped else x[forward]
        return x.permute(operand.axes) if operand.axes else x

    def store(destination: Tensor, result: Tensor) -> Tensor:
        target, axes = destination[case.destination.index], case.destination.axes
        (target.permute(axes) if axes else target).copy_(result)
        return destination

    return on_stored_arrays(case, _body(case, compiled), view, store)


def _compiled_function(case: Case) -> Formula | None:
    # Cases share code objects, and after eight recompiles of one, PyTorch would run it eagerly.
    torch.compiler.reset()
    function = _function(case, compiled=True)
    return function and torch.compile(function, dynamic=False, fullgraph=True)


PEER = Peer(torch.__version__, _function, torch.from_dlpack, synchronize)
COMPILED_PEER = Peer(torch.__version__, _compiled_function, torch.from_dlpack, synchronize)
