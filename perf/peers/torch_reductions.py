"""NumPy's reductions, scans and order statistics as a PyTorch user would spell them."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from perf.reductions import find

Axis = int | tuple[int, ...] | None


def _inexact(x: Tensor) -> Tensor:
    return x if x.is_floating_point() or x.is_complex() else x.double()


def _prod(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    if axis is None:
        return x.prod().reshape([1] * x.ndim) if keepdims else x.prod()
    for one in sorted(each % x.ndim for each in ((axis,) if isinstance(axis, int) else axis))[::-1]:
        x = x.prod(one, keepdims)
    return x


def _mean(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    dtype = None if x.is_floating_point() or x.is_complex() else torch.float64
    return x.mean(axis, keepdims, dtype=dtype)


def _var(x: Tensor, axis: Axis = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    return _inexact(x).var(axis, correction=ddof, keepdim=keepdims)


def _std(x: Tensor, axis: Axis = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    return _inexact(x).std(axis, correction=ddof, keepdim=keepdims)


def _ptp(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    if isinstance(axis, tuple):
        return x.amax(axis, keepdims) - x.amin(axis, keepdims)
    lowest, highest = x.aminmax(dim=axis, keepdim=keepdims)
    return highest - lowest


def _norm(x: Tensor, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Tensor:
    if ord is None:
        return torch.linalg.vector_norm(_inexact(x), 2, axis, keepdims)
    return torch.linalg.norm(_inexact(x), ord, axis, keepdims)


def _nanvar(x: Tensor, axis: Axis = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    missing = x.isnan()
    count = (~missing).sum(axis, keepdim=True)
    deviations = x - x.masked_fill(missing, 0).sum(axis, keepdim=True) / count
    squares = (deviations.abs() if x.is_complex() else deviations).square()
    total = squares.nansum(axis, keepdims)
    return total / (count.reshape(total.shape) - ddof)


def _nanstd(x: Tensor, axis: Axis = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    return _nanvar(x, axis, ddof, keepdims).sqrt()


def _position(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def position(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return function(x.view(torch.uint8) if x.dtype == torch.bool else x, axis, keepdims)

    return position


def _truth(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def truth(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return function(x, dim=axis, keepdim=keepdims).bool()  # uint8 would stay uint8

    return truth


def _nan_as(value: float, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def filled(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return function(torch.where(x.isnan(), value, x), axis, keepdims)

    return filled


def _nan_extreme(value: float, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def extreme(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
        missing = x.isnan()
        found = function(torch.where(missing, value, x), axis, keepdims)
        return torch.where(missing.all(dim=axis, keepdim=keepdims), math.nan, found)

    return extreme


def _median(lower: Callable[..., Any], always_even: bool) -> Callable[..., Tensor]:
    """PyTorch's is the lower of two middle items, and much faster than its `quantile`."""

    def median(x: Tensor, axis: int | None = None) -> Tensor:
        def middle(x: Tensor) -> Tensor:
            return lower(x) if axis is None else lower(x, axis).values

        odd = (x.numel() if axis is None else x.shape[axis]) % 2
        return middle(x) if odd and not always_even else (middle(x) - middle(-x)) / 2

    return median


_SPELLINGS = {
    "astype": lambda x, dtype: x.to(getattr(torch, dtype)),
    "maximum": lambda x, y: torch.maximum(x, y) if isinstance(y, Tensor) else x.clamp(min=y),
    "median": _median(torch.median, False),
    "nanmedian": _median(torch.nanmedian, True),
    "percentile": lambda x, q, axis: torch.quantile(x, q / 100, axis),
    "sort": lambda x, axis: torch.sort(x, axis).values,
    "top_k": lambda x, k, axis: torch.topk(x, k, axis),
    "prod": _prod,
    "mean": _mean,
    "var": _var,
    "std": _std,
    "min": torch.amin,
    "max": torch.amax,
    "ptp": _ptp,
    "argmin": _position(torch.argmin),
    "argmax": _position(torch.argmax),
    "any": _truth(torch.any),
    "all": _truth(torch.all),
    "nanprod": _nan_as(1.0, _prod),
    "nanvar": _nanvar,
    "nanstd": _nanstd,
    "nanmin": _nan_extreme(math.inf, torch.amin),
    "nanmax": _nan_extreme(-math.inf, torch.amax),
    "nanargmin": _nan_as(math.inf, torch.argmin),
    "nanargmax": _nan_as(-math.inf, torch.argmax),
    "linalg.norm": _norm,
}


def spelling(name: str) -> Callable[..., Tensor] | None:
    """PyTorch's own functions take `axis` and `keepdims` too, so the rest need no entry."""
    return _SPELLINGS.get(name) or find(torch, name)
