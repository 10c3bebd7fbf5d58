"""What a problem computes, whatever its sizes. Ops make each once, so it is hashed by identity."""

from __future__ import annotations

from collections.abc import Mapping
from math import gcd
from typing import NamedTuple

from .expression import Each, Expression, Load, Number, Reduced, Reducer


class Reducing(NamedTuple):
    """A reducer and its input."""

    reducer: Reducer
    inputs: tuple[Expression, ...]  # the value, and the mask if there is one


class Total(NamedTuple):
    """A sum over all lines."""

    term: Expression
    formula: Formula  # reduces X, which holds partial sums, and may read operands with no axes


class Formula:
    """`results` names what is written. OUT has a value for each item, and others for each line."""

    def __init__(self, results: Mapping[str, Expression], total: Total | None = None) -> None:
        self.results, self.total = dict(results), total
        roots = [*results.values(), *([] if total is None else [total.term])]
        nodes = list(dict.fromkeys(node for root in roots for node in root.walk()))
        #: Each is read in the same pass.
        self.reducings = list(
            dict.fromkeys(
                Reducing(each.node.reducer, each.arguments)
                for each in nodes
                if isinstance(each.node, Reduced)
            )
        )
        reducers = [each.reducer for each in self.reducings]
        loads = [each.node for each in nodes if isinstance(each.node, Load)]
        #: The operands besides X that the expressions read for each item.
        self.side_inputs = {name for name, each in loads if each is Each.ITEM} - {"X"}
        #: Every operand that is read, and how often it has a new value.
        self.reads = dict([*loads, *[load for reducer in reducers for load in reducer.loads]])
        self.names = (*self.reads, *self.results)
        numbers = [each.node.name for each in nodes if isinstance(each.node, Number)]
        numbers += [name for reducer in reducers for name in reducer.numbers]
        self.numbers = tuple(dict.fromkeys(numbers))

        self.numbered = any(reducer.numbered for reducer in reducers)
        self.registers = sum(reducer.registers for reducer in reducers)
        self.item_registers = sum(reducer.item_registers for reducer in reducers)
        self.state_bytes = sum(reducer.state_bytes for reducer in reducers)
        if len(reducers) > 1:
            sizes = [reducer.state_bytes for reducer in reducers]
            alignment = max(gcd(size, 16) for size in sizes)
            self.state_bytes = sum(-(-size // alignment) * alignment for size in sizes)
        #: The registers that hold one item's value.
        self.words = max(
            [-(-each.inputs[0].dtype.itemsize // 4) for each in self.reducings], default=1
        )
