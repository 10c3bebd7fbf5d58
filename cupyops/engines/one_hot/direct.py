"""Plans one_hot_direct.cu."""

from __future__ import annotations

from ...core.layout import Axis, by_stride, count
from ...core.problems import OUT, OneHot
from ..launch import Launch, Source, axis_words, ceil_div, index_type, launch
from ..tuning import Tuning

SOURCE = Source("one_hot/one_hot_direct.cu")
THREADS = 256


def direct(problem: OneHot, tuning: Tuning) -> list[Launch]:
    classes = problem.classes
    axes = [Axis(extent, (*strides, 0)) for extent, strides in problem.kept]
    axes = by_stride([*axes, Axis(classes.extent, (*classes.strides, 1))], OUT)
    total = count(axes)
    settings = {"THREADS": THREADS, "RANK": len(axes), "Index": index_type(total)}
    geometry = [total, classes.extent * problem.wrap, *axis_words(axes)]
    return [launch(SOURCE, problem, settings, geometry, ceil_div(total, THREADS), THREADS)]
