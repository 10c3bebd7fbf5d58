"""Plans one_hot of few classes as a copy of copy_tiled.cu.

Its tiles follow the labels' fastest axis as well as the result's, and its threads spend less on
each label than those of one_hot_tiled.cu.
"""

from __future__ import annotations

from ..layout import by_stride, linear_prefix
from ..limits import Limits
from ..problems import MOST_STEP, OUT, Copy, MemoryFormat, OneHot, X
from . import copy_box, copy_tiled
from .launch import Declined, Launch

# Measured on an H100.
LINE_BYTES = 96  # beside a longer line, a sector for each label matters little
TINY_LINE_BYTES = 5  # up to here, finding a column's label takes longer than writing its line
LONG_PIECE_BYTES = 16 * 1024  # of the result, for which the labels have a single stride
MOST_COST = 0.45  # of copy_box.py


def _pays(problem: OneHot, line_bytes: int) -> bool:
    kept = problem.kept
    if not kept or line_bytes > LINE_BYTES:
        return False
    extent, strides = kept[0]
    return (
        abs(strides[X]) > MOST_STEP * problem.arrays[X].dtype.itemsize
        or (linear_prefix(kept, X) < len(kept) and extent * line_bytes < LONG_PIECE_BYTES)
        or (line_bytes <= TINY_LINE_BYTES and problem.key[2] == MemoryFormat.COLUMNS)
    )


def shallow(problem: OneHot, limits: Limits) -> list[Launch]:
    classes = problem.classes
    if classes.extent < 2 or classes.strides[OUT] < 0:
        raise Declined("there is a single class, or the classes lie in reverse")
    if not _pays(problem, classes.extent * problem.arrays[OUT].dtype.itemsize):
        raise Declined("the classes are many, or the labels lie in the result's order")
    axes = by_stride([*problem.kept, classes], OUT)
    position = axes.index(classes)
    copy = Copy(problem.roles, problem.arrays, tuple(axes), None)
    box = copy_box.choose(copy, [position])
    if box.cost > MOST_COST:
        raise Declined("its runs would be too short")
    return [copy_tiled.box_launch(copy, limits, box, position, problem.wrap)]
