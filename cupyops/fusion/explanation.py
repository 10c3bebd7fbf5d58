"""What `explain` tells of a call."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..calls.plan import kernel_for
from ..core.operation import Operation
from ..ops.elementwise import Loop
from ..ops.fused import Reduce, Stage


def _words(array: Any) -> str:
    return f"{array.dtype}{list(array.shape)}"


class Launched(NamedTuple):
    kernel: str
    computes: tuple[str, ...]
    reads: tuple[str, ...] = ()
    writes: str = ""
    why: str = ""  # it ends where it does

    @classmethod
    def of(
        cls,
        stage: Stage,
        operation: Operation,
        operands: tuple[Any, ...],
        options: tuple[Any, ...],
        result: Any,
        why: str,
    ) -> Launched:
        actions = [step.action for step in stage.steps]
        computes = [
            (each.function if isinstance(each, Loop) else each.definition.numpy).__name__
            for each in actions
            if isinstance(each, Loop | Reduce)
        ]
        reads = [_words(each) for each in operands[:-1] if type(each) is type(result)]
        kernel = kernel_for(operation, operands, options)
        return cls(kernel, tuple(computes), tuple(reads), _words(result), why)

    def __str__(self) -> str:
        details = {"reads": ", ".join(self.reads), "writes": self.writes, "ends, as": self.why}
        lines = [f"   {name} {text}" for name, text in details.items() if text]
        return "\n".join([f"{self.kernel}: {', '.join(self.computes) or 'copy'}", *lines])


class Explanation(list[Launched]):
    """It has only a plain text form, which a notebook shows as it is."""

    def __repr__(self) -> str:
        lines = [f"{number}. {each}" for number, each in enumerate(self, 1)]
        return "\n".join(lines) or "nothing was fused"
