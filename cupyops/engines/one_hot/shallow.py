"""Plans one_hot of few classes as a copy of copy_tiled.cu.

Its tiles follow the labels' fastest axis as well as the result's, and its threads spend less on
each label than those of one_hot_tiled.cu.
"""

from __future__ import annotations

from ...core.layout import by_stride, linear_prefix
from ...core.problems import MOST_STEP, OUT, Map, MemoryFormat, OneHot, X
from ..launch import Declined, Launch
from ..map.box import choose
from ..map.tiled import box_launch
from ..tuning import Tuning


def has_costly_labels(problem: OneHot, tuning: Tuning) -> bool:
    """Whether the classes are few, and the labels out of the result's order or slow to find."""
    kept, line_bytes = problem.kept, problem.classes.extent * problem.arrays[OUT].dtype.itemsize
    if not kept or line_bytes > tuning.shallow_line:
        return False
    extent, strides = kept[0]
    return (
        abs(strides[X]) > MOST_STEP * problem.arrays[X].dtype.itemsize
        or (linear_prefix(kept, X) < len(kept) and extent * line_bytes < tuning.long_piece)
        or (line_bytes <= tuning.tiny_line and problem.key[1] == MemoryFormat.COLUMNS)
    )


def shallow(problem: OneHot, tuning: Tuning) -> list[Launch]:
    classes = problem.classes
    if classes.extent < 2 or classes.strides[OUT] < 0:
        raise Declined("there is a single class, or the classes lie in reverse")
    axes = by_stride([*problem.kept, classes], OUT)
    position = axes.index(classes)
    copy = Map(problem.names, problem.arrays, tuple(axes), None)
    return [box_launch(copy, tuning, choose(copy, tuning, [position]), position, problem.wrap)]
