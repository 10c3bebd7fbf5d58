"""NumPy-style code: statements separated by "; ", of which the last is the result."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

_FUNCTION = re.compile(r"\bxp\.([\w.]+)")


@dataclass(frozen=True)
class Snippet:
    text: str
    inputs: tuple[str, ...]

    @property
    def functions(self) -> tuple[str, ...]:
        """The dotted names that it takes from `xp`."""
        return tuple(dict.fromkeys(_FUNCTION.findall(self.text)))

    @property
    def has_operators(self) -> bool:
        """Whether it applies an operator to anything but literals."""
        return any(
            isinstance(operand, ast.Name)
            for node in ast.walk(ast.parse(self.text))
            if isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare | ast.AugAssign)
            for operand in ast.walk(node)
        )

    def bind(self, lookup: Callable[[str], Any]) -> Callable[..., Any] | None:
        """A plain function of the inputs, or None if `lookup` has None for one of the names.

        The names are looked up now, so that a call costs each library one Python frame.
        """
        found = {f"xp_{place}": lookup(name) for place, name in enumerate(self.functions)}
        if None in found.values():
            return None
        text = _FUNCTION.sub(lambda match: f"xp_{self.functions.index(match[1])}", self.text)
        *statements, result = text.split("; ")
        scope: dict[str, Any] = {}
        exec(
            f"def enclose({', '.join(found)}):\n"
            f"    def snippet({', '.join(self.inputs)}):\n"
            f"        {'; '.join([*statements, f'return {result}'])}\n"
            "    return snippet",
            scope,
        )
        return scope["enclose"](**found)
