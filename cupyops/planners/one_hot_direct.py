"""Plans one_hot_direct.cu."""

from __future__ import annotations

from ..layout import Axis, by_stride, count
from ..limits import Limits
from ..problems import OUT, OneHot
from .launch import Launch, axis_words, ceil_div, index_type, launch

THREADS = 256


def direct(problem: OneHot, limits: Limits) -> list[Launch]:
    classes = problem.classes
    axes = [Axis(extent, (*strides, 0)) for extent, strides in problem.kept]
    axes = by_stride([*axes, Axis(classes.extent, (*classes.strides, 1))], OUT)
    total = count(axes)
    settings = {"THREADS": THREADS, "RANK": len(axes), "Index": index_type(total)}
    geometry = [total, classes.extent * problem.wrap, *axis_words(axes)]
    return [
        launch("one_hot_direct", problem, settings, geometry, ceil_div(total, THREADS), THREADS)
    ]
