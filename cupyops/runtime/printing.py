"""Prints a formula as the C++ that an engine's kernel includes as formula.cuh."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..core.dtypes import BOOL, INT128, DType, kind
from ..core.expression import Constant, Each, Expression, Function, Load, Number, Reduced
from ..core.formula import Formula, Reducing

_C_TYPES = {
    "bool": "Bool",
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    "float16": "Half",
    "bfloat16": "Bfloat",
    "float32": "float",
    "float64": "double",
    "complex64": "Complex<float>",
    "complex128": "Complex<double>",
    "void128": "Chunk",
}


def stored_type(dtype: DType) -> str:
    return "Int128" if dtype == INT128 else _C_TYPES[dtype.name]


def _value_type(dtype: DType) -> str:
    return "bool" if dtype == BOOL else stored_type(dtype)


def _literal(value: float, dtype: DType) -> str:
    if kind(dtype) not in "fc":
        return f"cast<{_value_type(dtype)}>({int(value)}ll)"
    bits = np.float64(value).view(np.uint64)  # C++ has no literal for an infinity
    return f"cast<{_value_type(dtype)}>(double_with_bits({bits:#x}ull))"


class _Body:
    """The statements of one function. A value that is used twice is worked out once."""

    def __init__(self, formula: Formula, place: str) -> None:
        self.formula, self.place = formula, place  # the Item or the Line that is at hand
        self.statements: list[str] = []
        self.variables: dict[Expression, str] = {}

    def variable(self, expression: Expression) -> str:
        if expression not in self.variables:
            text, name = self._spell(expression), f"v{len(self.variables)}"
            self.variables[expression] = name
            self.statements.append(f"{_value_type(expression.dtype)} {name} = {text};")
        return self.variables[expression]

    def _spell(self, expression: Expression) -> str:
        node, formula, wanted = expression.node, self.formula, _value_type(expression.dtype)
        if isinstance(node, Load):
            return f"{self.place}.template get<{node.name}, {wanted}>()"
        if isinstance(node, Number):
            return f"{self.place}.call().number<{wanted}>({node.name})"
        if isinstance(node, Constant):
            return _literal(node.value, expression.dtype)
        if isinstance(node, Function):
            arguments = ", ".join(map(self.variable, expression.arguments))
            return f"function::{node.name}{f'<{wanted}>' * node.targeted}({arguments})"
        number = formula.reducings.index(Reducing(node.reducer, expression.arguments))
        path = ".rest" * number + ".first" * (number + 1 < len(formula.reducings))
        return f"op{path}.{node.method}({f'item, value{path}' * (node.method == 'emit')})"

    def returning(self, expression: Expression | None) -> str:
        result = "0" if expression is None else self.variable(expression)
        return (
            "{\n" + "".join(f"  {each}\n" for each in self.statements) + f"  return {result};\n}}"
        )


def _input(formula: Formula, number: int) -> str:
    value, *mask = formula.reducings[number].inputs
    inside = _Body(formula, "item").returning(mask[0]) if mask else "{ return true; }"
    return f"""struct Input{number} {{
using Value = {_value_type(value.dtype)};
static constexpr bool MASKED = {len(mask)};
static DEVICE Value value(const Item& item) {_Body(formula, "item").returning(value)}
static DEVICE bool is_inside(const Item& item) {inside}
static DEVICE bool counts(const Item& item) {{ return item.present && is_inside(item); }}
}};"""


def _reducer(formula: Formula, number: int) -> str:
    reducer = formula.reducings[number].reducer
    parameters = [
        f"Rule::{each.__name__}" if isinstance(each, np.ufunc) else _value_type(each)
        for each in reducer.parameters
    ]
    own = f"{reducer.name}<{', '.join([f'Input{number}', *parameters])}>"
    last = number + 1 == len(formula.reducings)
    return own if last else f"Together<{own}, {_reducer(formula, number + 1)}>"


def _varies_along_line(expression: Expression) -> bool:
    node = expression.node
    if isinstance(node, Reduced):
        return node.method == "emit"
    own = isinstance(node, Load) and node.each is Each.ITEM
    return own or any(map(_varies_along_line, expression.arguments))


def _same_along_line(expression: Expression) -> Iterator[Expression]:
    """The largest parts that are worked out from a line's totals. NVRTC would not hoist them."""
    if not isinstance(expression.node, Function):
        return
    if _varies_along_line(expression):
        for argument in expression.arguments:
            yield from _same_along_line(argument)
    elif any(isinstance(each.node, Reduced) for each in expression.walk()):
        yield expression


def _reduction(formula: Formula) -> str:
    report, reducings = _Body(formula, "line"), formula.reducings
    for name, result in formula.results.items():
        if name != "OUT":
            report.statements.append(f"line.set<{name}>({report.variable(result)});")
    for_item, for_line = _Body(formula, "item"), _Body(formula, "line")
    out = formula.results.get("OUT")
    shared = list(dict.fromkeys(_same_along_line(out))) if out else []
    members = "".join(f"{_value_type(each.dtype)} v{n}; " for n, each in enumerate(shared))
    for_item.variables = {each: f"shared.v{n}" for n, each in enumerate(shared)}
    values = ", ".join(map(for_line.variable, shared))
    total = formula.total and formula.total.term
    return "\n".join(
        [
            f"using Real = {_value_type(reducings[0].inputs[0].dtype)};",
            *[f'#include "reduce/reducers/{each.reducer.source}"' for each in reducings],
            *[_input(formula, number) for number in range(len(reducings))],
            f"using Op = {_reducer(formula, 0)};",
            f"DEVICE auto report(const Op& op, const Line& line) {report.returning(total)}",
            f"struct LineValues {{ {members}}};",
            "DEVICE LineValues line_values(const Op& op, const Line& line) {",
            *for_line.statements,
            f"return {{{values}}}; }}",
            "DEVICE auto result_of(const Op& op, const LineValues& shared, const Item& item,",
            f"Op::Value value) {for_item.returning(out)}",
        ]
    )


def formula_text(formula: Formula | None) -> str:
    result_of = "template <class Item> DEVICE Target result_of(const Item& item)"
    if formula is None:  # which moves bits
        return f"{result_of} {{ return item.template get<X, Target>(); }}"
    if formula.reducings:
        return _reduction(formula)
    body = _Body(formula, "item").returning(formula.results["OUT"])
    return (
        f"template <class Item> DEVICE auto value_of(const Item& item) {body}\n"
        f"{result_of} {{ return cast<Target>(value_of(item)); }}"
    )
