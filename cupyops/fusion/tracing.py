"""Arrays whose values may be pending, and the rules that keep writes in program order.

Writes to memory are never put off. Before each, whatever is pending and reads that memory is
computed.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from typing import Any

import cupy

from . import graph
from .cutting import TOO_LARGE, evaluate, launch
from .graph import Node
from .state import TRACE

HEAVIEST = 128  # nodes of an expression

ndarray = cupy.ndarray


class Value:
    """An array, or what will be one. A pending view has a `source`, and a way to take itself."""

    __slots__ = ("__weakref__", "array", "node", "source", "views")

    def __init__(
        self, node: Node, source: tuple[Value, Callable[[Any], Any]] | None = None
    ) -> None:
        self.node, self.source, self.array = node, source, None
        self.views: list[weakref.ref[Value]] = []
        if source:
            source[0].views.append(weakref.ref(self))
        elif node.action is None:
            self.array = node.value
        if TRACE.on:
            TRACE.add(self)
        else:
            self.evaluated("it is outside a fused call")

    def evaluated(self, why: str) -> Any:
        if self.array is None:
            if self.source:
                self.source[0].evaluated(why)
            else:
                self._become(evaluate(self.node, why))
        return self.array

    def _become(self, array: Any) -> None:
        self.array, self.node, self.source = array, graph.leaf(array), None
        for reference in self.views:
            if (view := reference()) is not None and view.source:
                view._become(view.source[1](array))
        self.views = []

    @property
    def is_alone(self) -> bool:
        """Whether it has no memory yet and shares none to come, so that its value can change."""
        return self.array is None and not self.source and all(each() is None for each in self.views)


def pending() -> Iterator[Value]:
    for reference in [*TRACE.living.values()]:
        if (value := reference()) is not None and value.array is None:
            yield value


def evaluate_all(why: str) -> None:
    for value in pending():
        value.evaluated(why)


def lightened(node: Node) -> Node:
    """The same value, with parts of it computed if it has grown too large."""
    while node.weight > HEAVIEST:
        heaviest = max(node.arguments, key=lambda each: each.weight)
        evaluate(heaviest, TOO_LARGE)
        node.weight = 1 + sum([each.weight for each in node.arguments])
    return node


def before_writing(array: Any, spared: Value | None = None) -> None:
    if TRACE.written is not None:
        TRACE.written.append(array)
    for value in pending():
        held = (each for each in value.node.held() if type(each) is ndarray)
        if value is not spared and any(cupy.may_share_memory(each, array) for each in held):
            value.evaluated("what it reads may be written next")


def write(target: Any, node: Node, source: Value | None = None) -> None:
    """Casts and broadcasts a node, which may be that of `source`, into a Value or an array."""
    node = lightened(graph.cast(node, target.dtype, target.shape))
    if isinstance(target, Value):
        if target.is_alone:
            target.node = node
            return
        target = target.evaluated("it is written in part")
    # The source need not be computed apart: if it is used again, the target has its value.
    same = source is not None and (source.node.shape, source.node.dtype) == (node.shape, node.dtype)
    spared = source if same and source is not None and source.is_alone else None
    before_writing(target, spared)
    launch(node, target, "it is written to an array")
    if spared is not None and spared.array is None:
        spared.node = graph.cast(graph.leaf(target), target.dtype)
