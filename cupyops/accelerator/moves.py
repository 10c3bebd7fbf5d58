"""Serves CuPy's joins, pads, rolls and takes. Its other moves are copies, for ufuncs.py."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..calls.call import CALLS
from ..core.dtypes import kind
from ..core.operation import OPERATIONS
from ..ops import joins, pad, shifts, takes
from .costs import move_gains
from .report import SMALL
from .serving import ARGUMENTS, DTYPE, FOREIGN, Override, ndarray
from .settings import SETTINGS
from .verifying import Ours, call_of

PAD_LAUNCHES = 10
# As in CuPy, an index that is out of range wraps, and so nothing waits.
_ALONG_AXIS = replace(
    OPERATIONS[takes.take_along_axis], describe=partial(takes.describe_along_axis, "wrap")
)


def _obstacle(arrays: Any, out: Any, gains: Any) -> str | None:
    """`gains` is asked only once the arrays are known to be CuPy's."""
    if not all(type(each) is ndarray for each in arrays) or not (
        out is None or type(out) is ndarray
    ):
        return FOREIGN
    if not SETTINGS.all_sizes and not gains():
        return SMALL
    return DTYPE if any(kind(each.dtype) == "?" for each in arrays) else None


def _concatenate(
    tup: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Ours | str:
    # An unsafe cast may follow CuPy's own convention, and any other iterable may be used up.
    if type(tup) not in (list, tuple) or casting not in ("no", "equiv", "safe", "same_kind"):
        return ARGUMENTS
    obstacle = _obstacle(tup, out, lambda: move_gains(sum([a.size for a in tup]), pieces=len(tup)))
    if not obstacle and len({a.dtype for a in tup}) > 2:
        return DTYPE  # CuPy promotes them in pairs
    return obstacle or call_of(joins.concatenate, tup, axis, out=out, dtype=dtype, casting=casting)


def _is_plain(values: Any, rank: int, kinds: str) -> bool:
    array = np.asarray(values)
    return array.dtype.kind in kinds and array.shape in ((), (1,), (2,), (1, 2), (rank, 2))


def _pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Ours | str:
    if obstacle := _obstacle([array], None, lambda: move_gains(array.size, PAD_LAUNCHES)):
        return obstacle
    if mode not in pad.MODES or not array.ndim or not _is_plain(pad_width, array.ndim, "i"):
        return ARGUMENTS
    if "constant_values" in options:
        values = np.asarray(options["constant_values"])
        if not _is_plain(values, array.ndim, "bif"):
            return ARGUMENTS
        with np.errstate(all="ignore"):
            cast = values.astype(array.dtype)
        # CuPy refuses, or warns of, some values that the dtype cannot hold.
        kept = (
            np.isfinite(cast) == np.isfinite(values)
            if kind(array.dtype) in "fc"
            else cast == values
        )
        if not kept.all():
            return ARGUMENTS
    return call_of(pad.pad, array, pad_width, mode, **options)


def _are_integers(value: Any) -> bool:
    listed = value if type(value) in (tuple, list) else [value]
    return all(isinstance(each, int | np.integer) for each in listed)


def _roll(a: Any, shift: Any, axis: Any = None) -> Ours | str:
    if obstacle := _obstacle([a], None, lambda: move_gains(a.size, 2)):
        return obstacle
    if not _are_integers(shift) or not (axis is None or _are_integers(axis)):
        return ARGUMENTS
    return call_of(shifts.roll, a, shift, axis)


def _take_obstacle(a: Any, indices: Any, axis: Any, out: Any, items: Any) -> str | None:
    obstacle = _obstacle([a, indices], out, lambda: move_gains(items()))
    if obstacle:
        return obstacle
    if kind(indices.dtype) != "i" or indices.dtype == np.uint64:  # which CuPy wraps unsigned
        return DTYPE
    return None if a.ndim and (axis is None or _are_integers(axis)) else ARGUMENTS


def _take(a: Any, indices: Any, axis: Any = None, out: Any = None) -> Ours | str:
    def items() -> Any:
        return indices.size * (1 if axis is None else a.size // (a.shape[axis] or 1))

    obstacle = _take_obstacle(a, indices, axis, out, items)
    return obstacle or call_of(takes.take, a, indices, axis, out=out, mode="wrap")


def _take_along_axis(a: Any, indices: Any, axis: Any) -> Ours | str:
    if obstacle := _take_obstacle(a, indices, axis, None, lambda: indices.size * (1 + a.ndim)):
        return obstacle
    run = partial(CALLS[ndarray], _ALONG_AXIS, (a, indices), (axis,))
    return call_of(takes.take_along_axis, a, indices, axis)._replace(run=run)


METHODS = {"take": Override(_take)}
FUNCTIONS = {
    "concatenate": Override(_concatenate),
    "pad": Override(_pad),
    "roll": Override(_roll),
    "take_along_axis": Override(_take_along_axis),
}
