"""Time what each planner rule is worth, on the case that rules.json names for it.

A rule is a condition of the dispatch table, or a constant of the tuning record. A condition is
compared with a table that lacks it, and a constant with its half and its double.
"""

import argparse
import dataclasses
import json
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import cupyops
from cupyops.calls import call, plan
from cupyops.engines import table
from cupyops.engines.tuning import Tuning
from cupyops.runtime.program import Program
from perf import cases, report
from perf.cases import Case, CodeCase, Operand
from perf.reductions import find
from perf.snippets import Snippet

CASE_FILES = (*cases.LISTED, Path(__file__).with_name("rule_cases.json"))
CONSTANTS = [field.name for field in dataclasses.fields(Tuning) if field.name != "limits"]
ROWS = [row for rows in table.TABLE.values() for row in rows]
CONDITIONS = list(dict.fromkeys(c.text for row in ROWS for c in (row.when, *row.unless) if c))


class Setup(NamedTuple):
    tuning: Tuning
    rows: dict[str, tuple[table.Row, ...]] = table.TABLE.copy()

    @contextmanager
    def applied(self) -> Iterator[None]:
        tuned = mock.patch.object(call, "tuning_of", lambda device: self.tuning)
        with tuned, mock.patch.dict(table.TABLE, self.rows):
            call.forget_plans()
            yield
        call.forget_plans()


def named_cases() -> dict[str, Case]:
    by_name = {case.name: case for case in cases.load(CASE_FILES)}
    names = json.loads(Path(__file__).with_suffix(".json").read_text())
    return {rule: by_name[name] for rule, name in names.items()}


def _scaled(value: Any, factor: float) -> Any:
    if not isinstance(value, tuple):
        return type(value)(value * factor)
    if isinstance(value[0], tuple):
        return tuple((key, cost * factor) for key, cost in value)
    return tuple(_scaled(each, factor) for each in value)


def alternatives(rule: str, tuning: Tuning) -> list[Setup]:
    if rule in CONSTANTS:
        values = [_scaled(getattr(tuning, rule), factor) for factor in (0.5, 2)]
        return [Setup(dataclasses.replace(tuning, **{rule: value})) for value in values]
    rows = {
        family: tuple(
            row._replace(unless=tuple(each for each in row.unless if each.text != rule))
            for row in rows
            if not row.when or row.when.text != rule
        )
        for family, rows in table.TABLE.items()
    }
    return [Setup(tuning, rows)]


def _spec(operand: Operand) -> cupyops.Spec:
    view = operand.stand_in()
    return cupyops.Spec(view.shape, view.dtype, view.strides)


def program(case: Case, setup: Setup) -> Program:
    """The plan of a case that makes one call, at aligned addresses. Needs no GPU."""
    x, named = _spec(case.input), {name: _spec(each) for name, each in case.operands.items()}

    def planned(name: str, *args: Any, **kwargs: Any) -> Program:
        request, _ = plan._check(*plan._bind(find(cupyops, name), args, kwargs))
        with setup.applied():
            return plan.plan_program(request, setup.tuning, 0, None)

    if isinstance(case, CodeCase):
        call_alone = Snippet(case.snippet.text.removesuffix("[0]"), case.snippet.inputs)
        return call_alone.bind(lambda name: partial(planned, name))(x, *named.values())
    if case.op == "copyto":
        return planned(case.op, _spec(case.destination), x)
    named |= {"out": _spec(case.destination)} if case.destination else {}
    return planned(case.op, x, **named, **case.options)


def launches(case: Case, setup: Setup) -> list[tuple[Any, ...]]:
    """All that tells one plan from another."""
    return [
        (each.variant, each.geometry, each.blocks, each.threads, each.shared_bytes)
        for each in program(case, setup).launches
    ]


def main() -> None:
    from perf.measure import rotation  # which needs CuPy
    from perf.timing import time_us

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rule", nargs="+", default=["*"], help="names, with wildcards")
    patterns = parser.parse_args().rule
    own, rows = Setup(call.tuning_of(0)), []
    for rule, case in named_cases().items():
        if any(fnmatch(rule, pattern) for pattern in patterns):
            calls, times = rotation(case), []
            for setup in own, *alternatives(rule, own.tuning):
                with setup.applied():
                    times.append(time_us(calls))
            others = ", ".join(f"{each / times[0]:.2f}x" for each in times[1:])
            rows.append([rule, case.name, f"{times[0]:.1f}", others])
    report.print_table(["rule", "case", "us", "without it, or at half and double"], rows)


if __name__ == "__main__":
    main()
