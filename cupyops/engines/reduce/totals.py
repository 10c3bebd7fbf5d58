"""Adds the sum over all lines, for a formula that has one."""

from __future__ import annotations

from collections.abc import Callable

from ...core.layout import whole_array
from ...core.problems import Reduction, reduction
from ..launch import Launch
from ..tuning import Tuning
from .design import with_array
from .planners import strided

Planner = Callable[[Reduction, Tuning], list[Launch]]


def with_total(planner: Planner) -> Planner:
    """Has each block leave a sum, and adds the launches that total those."""

    def plan(problem: Reduction, tuning: Tuning) -> list[Launch]:
        total = problem.formula.total
        if total is None:
            return planner(problem, tuning)
        unsized = whole_array("sums", (), total.term.dtype)
        launches = planner(with_array(problem, "SUMS", unsized, [0] * len(problem.kept)), tuning)
        (sums,) = [
            each.arrays[each.variant.names.index("SUMS")]
            for each in launches
            if "SUMS" in each.variant.names
        ]
        wanted = total.formula.reads.keys() - {"X"} | total.formula.results.keys()
        operands = zip(problem.names, problem.arrays, strict=True)
        others = {name: array for name, array in operands if name in wanted}
        return launches + strided(reduction(total.formula, {"X": sums, **others}, [0]), tuning)

    return plan
