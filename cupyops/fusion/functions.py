"""The methods and functions that fuse, besides ufuncs. Each gives None for a call that does not."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from operator import attrgetter, methodcaller
from typing import Any

import cupy
import numpy as np

from ..accelerator.reductions import checked_axes
from ..core.dtypes import BOOL, DType, kind
from ..core.expression import load
from ..core.layout import Shape
from ..ops import sums, variances
from ..ops.elementwise import Loop
from ..ops.fused import Reduce, reduced_value
from ..ops.norm import norm
from ..ops.reducing import DEFINITIONS
from ..reference.numpy_reductions import result_type
from . import graph
from .graph import Lines, Node
from .stand_in import FUNCTION_HANDLERS, METHODS, NOTHING, Handler, StandIn, apply
from .tracing import Value, lightened

Op = Callable[..., Any]


@cache
def _reduce_action(op: Op, source: DType, wanted: DType | None) -> Reduce | None:
    definition = DEFINITIONS[op]
    if source.kind == "V" or not (
        wanted is None or (np.can_cast(source, wanted) and wanted.kind == "f")
    ):
        return None  # CuPy has rules of its own for these
    action = Reduce(definition, result_type(definition.numpy, source, wanted))
    reduced_value(action, load("X", source))
    return action


def _centred(items: Node, lines: Lines) -> Node | None:
    """x, if the items are the squares of x less its mean along the same axes."""
    if not isinstance(items.action, Loop) or items.action.function not in (np.square, np.multiply):
        return None
    distance = items.arguments[0]
    if distance is not items.arguments[-1] or not isinstance(distance.action, Loop):
        return None
    x, mean = distance.arguments[0], distance.arguments[-1]
    is_mean = mean.action == lines
    plain = x.dtype.kind == "f" and items.dtype == x.dtype == lines.reduce.dtype
    subtracted = distance.action.function is np.subtract
    return x if plain and is_mean and subtracted and mean.arguments[0] is x else None


@lru_cache(1024, typed=True)
def _parsed(
    op: Op, shape: Shape, dtype: DType, /, *args: Any, **kwargs: Any
) -> tuple[Lines, Shape, Shape] | None:
    """The action, its shape, and that of the result."""
    parameters = [*inspect.signature(op).parameters][1:]
    named = dict(zip(parameters[: len(args)], args, strict=True), **kwargs)
    if not set(named) <= set(parameters):
        return None
    axis, keepdims, wanted = map(named.pop, ("axis", "keepdims", "dtype"), [None] * 3)
    ddof = named.pop("ddof", 0) if "ddof" in parameters else None
    along = tuple(sorted(checked_axes(axis, len(shape))))
    length = math.prod([shape[each] for each in along])
    if any(value is not None for value in named.values()) or length < 2 or 0 in shape:
        return None
    if ddof is not None and (type(ddof) is not int or ddof >= length):
        return None
    if type(axis) is tuple and (DEFINITIONS[op].one_axis or (op is norm and len(axis) > 2)):
        return None
    action = _reduce_action(op, dtype, None if wanted is None else np.dtype(wanted))
    kept = tuple([1 if n in along else extent for n, extent in enumerate(shape)])
    dropped = tuple([extent for n, extent in enumerate(shape) if n not in along])
    return action and (Lines(action, along, ddof), kept, kept if keepdims else dropped)


def _reduce(op: Op, a: StandIn, /, *args: Any, **kwargs: Any) -> StandIn | None:
    items = a.node
    if (parsed := _parsed(op, items.shape, items.dtype, *args, **kwargs)) is None:
        return None
    lines, kept, shape = parsed
    if op is sums.mean and (x := _centred(items, lines)):  # which needs no second round
        items, lines = x, Lines(Reduce(DEFINITIONS[variances.var], x.dtype), lines.along, 0)
    node = lightened(Node(lines, (items,), kept, lines.reduce.dtype))
    return StandIn(lightened(node if shape is kept else graph.reshaped(node, shape) or node))


@dataclass
class _Transposing:
    order: tuple[int, ...]

    def __call__(self, array: Any) -> Any:
        return array.transpose(self.order)


def _copy(a: StandIn) -> Any:
    return (
        None
        if kind(a.dtype) == "?" or not a.size
        else StandIn(lightened(graph.cast(a.node, a.dtype)))
    )


def _astype(a: StandIn, dtype: Any, *, copy: bool = True) -> Any:
    """The result keeps the input's order in memory."""
    dtype = np.dtype(dtype)
    if dtype == a.dtype and not copy:
        return a
    if "?" in (kind(dtype), kind(a.dtype)) or kind(a.dtype) == "c" != kind(dtype) or not a.size:
        return None
    view: Value = a
    while view.source:
        view, take = view.source
        if type(take) is _Transposing:
            return None
    order = axes = tuple(range(a.ndim))
    if a.array is not None and not a.array.flags.c_contiguous:
        strides = a.array.strides
        order = tuple(sorted(axes, key=lambda axis: -abs(strides[axis])))
    if order == axes:
        return StandIn(lightened(graph.cast(a.node, dtype)))
    dense = StandIn(graph.cast(graph.transposed(a.node, order), dtype))
    return _transpose(dense, tuple(map(order.index, axes)))


def _clip(a: StandIn, min: Any = None, max: Any = None, out: Any = None) -> Any:
    if min is None or max is None:
        return apply(np.minimum, (a, max), out) if min is None else apply(np.maximum, (a, min), out)
    return apply(np.clip, (a, min, max), out)


def _where(condition: Any, chosen: Any, other: Any) -> Any:
    if isinstance(condition, cupy.ndarray):
        return apply(np.where, (condition.astype(BOOL, copy=False), chosen, other))
    return None


def _transpose(a: StandIn, *axes: Any) -> Any:
    given = axes[0] if len(axes) == 1 else axes or None
    order = range(a.ndim)[::-1] if given is None else given
    order = np.lib.array_utils.normalize_axis_tuple(order, a.ndim)
    if a.array is not None or len(order) != a.ndim:
        return None
    return a.view_by(graph.transposed(a.node, order), _Transposing(order))


def _reshape(a: StandIn, *shape: Any) -> Any:
    if a.array is not None:
        return None
    found = np.broadcast_to(0, a.shape).reshape(*shape, copy=False).shape
    return a.view_by(graph.reshaped(a.node, found), methodcaller("reshape", found))


def _like_reshape(function: Op, a: StandIn, *args: Any, **kwargs: Any) -> Any:
    return _reshape(a, function(np.broadcast_to(0, a.shape), *args, **kwargs).shape)


def _diff(a: StandIn, n: int = 1, axis: int = -1) -> Any:
    (along,) = checked_axes(axis, a.ndim)
    before = (slice(None),) * along
    for _ in range(n):
        later, earlier = a[(*before, slice(1, None))], a[(*before, slice(-1))]
        a = later != earlier if a.dtype == BOOL else later - earlier
    return a if n > 0 else None


def _nan_to_num(
    x: StandIn, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Any:
    if x.dtype.kind != "f":
        return None
    largest = np.finfo(x.dtype).max
    fills = [
        (x == math.inf, largest if posinf is None else posinf),
        (x == -math.inf, -largest if neginf is None else neginf),
        (x != x, nan),
    ]
    for chosen, fill in fills:
        x = _where(chosen, x.dtype.type(fill), x)
    return x


def _copyto(dst: Any, src: Any) -> Any:
    fused = type(src) is StandIn and np.can_cast(src.dtype, dst.dtype, "same_kind")
    return NOTHING if fused and apply(np.copy, (src,), dst) is not None else None


def _of_stand_in(handler: Handler, a: Any, /, *args: Any, **kwargs: Any) -> Any:
    return handler(a, *args, **kwargs) if type(a) is StandIn else None


def _register(name: str, handler: Handler, *others: Op) -> None:
    if hasattr(cupy.ndarray, name):
        METHODS[name] = handler
    checked = handler if handler in (_where, _copyto) else partial(_of_stand_in, handler)
    for function in attrgetter(name)(np), attrgetter(name)(cupy), *others:
        FUNCTION_HANDLERS[function] = checked


for _op, _definition in DEFINITIONS.items():
    if not _definition.refuses:
        _register("linalg.norm" if _op is norm else _op.__name__, partial(_reduce, _op), _op)
_OTHERS: dict[str, Handler] = {
    "astype": _astype,
    "copy": lambda a: _astype(a, a.dtype),
    "clip": _clip,
    "where": _where,
    "transpose": _transpose,
    "reshape": _reshape,
    "squeeze": partial(_like_reshape, np.squeeze),
    "expand_dims": partial(_like_reshape, np.expand_dims),
    "diff": _diff,
    "nan_to_num": _nan_to_num,
    "copyto": _copyto,
}
for _name, _handler in _OTHERS.items():
    _register(_name, _handler)
METHODS["copy"] = _copy  # in C order, unlike the function
METHODS["conj"] = lambda a: apply(np.conjugate, (a,)) if kind(a.dtype) == "c" else None
