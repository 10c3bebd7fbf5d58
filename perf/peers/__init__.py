"""The libraries that cupyops is timed against."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from perf.cases import Array, Case
from perf.formulas import Formula

NAMES = ("cupy", "torch", "torch_compile", "jax", "cudnn")


@dataclass(frozen=True)
class Peer:
    version: str
    # Gives a function of the stored input, the operands and the destination if there is one, or
    # None if the peer lacks the op. With a destination, the function returns all of it.
    function: Callable[[Case], Formula | None]
    from_cupy: Callable[[Array], Array]
    wait: Callable[[Any], object]


def load(name: str) -> Peer:
    """Import a peer, which raises ImportError if its library is absent."""
    module = import_module(f"perf.peers.with_{name.removesuffix('_compile')}")
    return module.COMPILED_PEER if name.endswith("_compile") else module.PEER


def on_stored_arrays(
    case: Case, body: Formula | None, view: Callable[[Any, Array], Array], store: Formula
) -> Formula | None:
    """Wrap a formula to take its own views, which not every library can be handed.

    `view(operand, array)` takes a view and `store(destination, result)` writes a result.
    """
    operands = (case.input, *case.operands.values())
    has_views = any(operand.index or operand.axes for operand in operands)
    if body is None or not (case.destination or has_views):
        return body

    def function(*arrays: Array) -> Any:
        result = body(*[view(operand, arrays[place]) for place, operand in enumerate(operands)])
        return result if case.destination is None else store(arrays[-1], result)

    return function
