"""The dispatch table. A problem gets the first row that it meets whose kernel can run it."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

from ..core.dtypes import name_of
from ..core.problems import (
    OUT,
    Gather,
    Join,
    Map,
    MemoryFormat,
    OneHot,
    Order,
    Problem,
    Reduction,
    Scan,
)
from .gather import planners as gather
from .join import planners as join
from .launch import Declined, Launch
from .map import direct as map_direct
from .map import tiled as map_tiled
from .one_hot import direct, shallow, tiled
from .order import planners as order
from .reduce import conditions, planners, small
from .reduce.totals import with_total
from .scan import planners as scan
from .tuning import Tuning

FAMILIES = {
    Reduction: "reduce",
    Map: "copy",
    OneHot: "one_hot",
    Gather: "gather",
    Join: "join",
    Scan: "scan",
    Order: "order",
}


def _copies(problem: Join, tuning: Tuning) -> list[Launch]:
    return [launch for each in problem.maps() for launch in choose(each, tuning).launches]


PLANNERS: dict[str, Callable[[Any, Tuning], list[Launch]]] = {
    "reduce_small": with_total(small.small),
    "reduce_transposing": with_total(planners.transposing),
    "reduce_rows": with_total(planners.rows),
    "reduce_columns": with_total(planners.columns),
    "reduce_split": with_total(planners.split),
    "reduce_strided": with_total(planners.strided),
    "copy_elements": map_direct.elements,
    "copy_vectors": map_direct.vectors,
    "copy_scattered": map_direct.scattered,
    "copy_tiled": map_tiled.tiled,
    "order_sort": order.sort,
    "order_select": order.select,
    "order_split": order.split,
    "order_by_cupy": order.by_cupy,
    "scan_tiled": scan.tiled,
    "scan_strided": scan.strided,
    "gather_chunks": gather.chunks,
    "gather_elements": gather.elements,
    "join_direct": join.direct,
    "join_tiled": join.tiled,
    "join_copies": _copies,
    "one_hot_shallow": shallow.shallow,
    "one_hot_tiled": tiled.tiled,
    "one_hot_direct": direct.direct,
}


class Condition(NamedTuple):
    """perf/rules.json names the benchmark case that each one is there for."""

    text: str
    holds: Callable[..., bool]  # takes the problem, the tuning and, for `unless`, the launches


class Row(NamedTuple):
    kernel: str
    dtypes: tuple[str, ...] = ()  # none for any
    memory_formats: tuple[MemoryFormat, ...] = ()
    when: Condition | None = None
    unless: tuple[Condition, ...] = ()


def _has_few_results(problem: Map | OneHot, tuning: Tuning) -> bool:
    return prod(problem.arrays[OUT].shape) <= tuning.small_items


# A move of bits is keyed by the widest unsigned item that its layout allows.
WIDE = (
    *("int32", "uint32", "int64", "uint64", "float32", "float64"),
    *("complex64", "complex128", "void128"),
)
ROWS, COLUMNS, STRIDED = MemoryFormat.ROWS, MemoryFormat.COLUMNS, MemoryFormat.STRIDED
TINY_TILES = Condition("its tiles are tiny", conditions.has_tiny_tiles)

TABLE = {
    "reduce": (
        Row("reduce_small", when=Condition("the input is small", small.is_small)),
        Row(
            "reduce_transposing",
            memory_formats=(ROWS,),
            when=Condition("the result lies in columns", conditions.has_transposed_result),
        ),
        Row(
            "reduce_strided",
            WIDE,
            (ROWS,),
            Condition(
                "rows of a few whole sectors are only read", conditions.reads_few_whole_sectors
            ),
        ),
        Row(
            "reduce_split",
            memory_formats=(ROWS,),
            when=Condition("many long rows are only read", conditions.reads_long_rows),
        ),
        Row("reduce_rows", memory_formats=(ROWS,), unless=(TINY_TILES,)),
        Row(
            "reduce_columns",
            memory_formats=(COLUMNS, STRIDED),
            unless=(
                TINY_TILES,
                Condition("its lines are too tall to pay", conditions.costs_more_than_parts),
            ),
        ),
        Row(
            "reduce_split",
            unless=(
                TINY_TILES,
                Condition("its runs are a few wide items", conditions.has_short_wide_runs),
            ),
        ),
        Row("reduce_strided"),
    ),
    "copy": (
        Row("copy_elements", when=Condition("the copy is small", _has_few_results)),
        Row(
            "copy_vectors",
            WIDE,
            when=Condition("both sides have long runs", map_direct.uses_whole_sectors),
        ),
        Row(
            "copy_vectors",
            when=Condition("the operands run as the result does", map_direct.streams_in_order),
        ),
        Row(
            "copy_scattered",
            when=Condition("short target runs follow the source", map_direct.is_scattered_in_order),
        ),
        Row("copy_tiled"),
        Row("copy_vectors"),
    ),
    "order": (
        Row("order_sort", when=Condition("its lines are short", order.has_short_lines)),
        Row("order_sort", when=Condition("much of each line is wanted", order.wants_most_items)),
        Row("order_split", when=Condition("its lines are few and long", order.has_few_long_lines)),
        Row("order_select"),
        Row("order_sort"),
        Row("order_by_cupy"),
    ),
    "scan": (
        Row("scan_strided", when=Condition("the scan is small", scan.is_small)),
        Row("scan_tiled"),
        Row("scan_strided"),
    ),
    "gather": (
        Row(
            "gather_chunks", when=Condition("runs are long and ragged", gather.has_long_ragged_runs)
        ),
        Row("gather_elements"),
    ),
    "join": (
        Row("join_tiled", when=Condition("many rows have narrow pieces", join.has_narrow_pieces)),
        Row("join_copies", when=Condition("the pieces are large", join.has_large_pieces)),
        Row("join_direct"),
        Row("join_copies"),
    ),
    "one_hot": (
        Row("one_hot_direct", when=Condition("the result is small", _has_few_results)),
        Row(
            "one_hot_shallow",
            memory_formats=(ROWS, COLUMNS),
            when=Condition("few classes have costly labels", shallow.has_costly_labels),
        ),
        Row("one_hot_tiled", memory_formats=(ROWS, COLUMNS)),
        Row("one_hot_direct"),
    ),
}


class Choice(NamedTuple):
    problem: Problem
    kernel: str
    launches: list[Launch]
    passed_over: dict[str, str]  # the kernels of earlier rows that it met, and why they lost


def choose(problem: Problem, tuning: Tuning, forced: str | None = None) -> Choice:
    family = FAMILIES[type(problem)]
    if forced is not None and not forced.startswith(family):
        raise ValueError(f"kernel {forced} cannot serve an op of the {family} family")
    passed_over: dict[str, str] = {}
    key = None
    for kernel, dtypes, formats, when, unless in TABLE[family] if forced is None else [Row(forced)]:
        if dtypes or formats:
            dtype, memory_format = key = key or problem.key
            if (dtypes and name_of(dtype) not in dtypes) or (
                formats and memory_format not in formats
            ):
                continue
        if when and not when.holds(problem, tuning):
            continue
        try:
            launches = PLANNERS[kernel](problem, tuning)
        except Declined as reason:
            passed_over[kernel] = str(reason)
            continue
        for objection in unless:
            if objection.holds(problem, tuning, launches):
                passed_over[kernel] = objection.text
                break
        else:
            return Choice(problem, kernel, launches, passed_over)
    raise ValueError(f"kernel {kernel} cannot serve this call: {passed_over[kernel]}")
