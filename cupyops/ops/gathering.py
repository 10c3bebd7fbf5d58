"""What the ops that run on the gather engine share."""

from __future__ import annotations

from typing import NamedTuple

from ..core.layout import Array, Axes, axes_of, merged


class Flat(NamedTuple):
    """An array as one axis, in C order."""

    array: Array
    source_axes: Axes  # if it has no single stride; `array` then counts these axes' items


def flattened(a: Array) -> Flat:
    axes = merged(reversed(axes_of([a]))) if a.size else ()
    if len(axes) > 1:
        return Flat(a.view([a.size], [1]), axes)
    return Flat(a.view([a.size], axes[0].strides if axes else [a.dtype.itemsize]), ())
