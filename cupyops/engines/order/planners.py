"""Plans sort.cu, select.cu, and the launches around CuPy's sort."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...core.dtypes import INT64, RAW_ITEMS
from ...core.layout import CHUNK, SECTOR, Array, count, whole_array
from ...core.problems import Order, X
from ..launch import (
    WARP,
    Argsort,
    Declined,
    Launch,
    Source,
    bits_of,
    ceil_div,
    ceil_power_of_two,
    divider,
    index_type,
    launch,
    round_up,
)
from ..lines import levels_in_place, zeros
from ..reduce.design import with_array
from ..tiling import STAGE_WORDS, Levels, cut, tile_words, unstaged_settings
from ..tuning import Tuning

RESULTS = ("OUT", "VALUES", "INDICES", "QUANTILES")
SORT, SELECT = Source("order/sort.cu", RESULTS), Source("order/select.cu", (*RESULTS, "TALLIES"))
AROUND_SORT = Source("order/around_sort.cu", RESULTS)
FEW_SHARES, MOST_SHARES = 4, 256  # in one launch
MOST_THREADS = 1024

# How many entries a thread sorts, by their bytes: alone, and as one of a team. The latter are odd,
# so that members lie on different banks.
ALONE = {4: (4, 8, 16, 24, 32, 48, 64, 80, 96), 8: (4, 8, 16, 24, 32, 48), 16: (4, 8, 16)}
IN_TEAM = {4: (17, 25), 8: (11, 15), 16: (7,)}

WHOLE, PASS, FINISH = range(3)
LIST_ROOM, LAST_ROOM, MOST_TOP = 2048, 32, 2048  # entries
SELECT_BATCH = 8


def _index(problem: Order) -> Any:
    return index_type(max(count(problem.kept), count(problem.reduced)))


def _entry_bytes(problem: Order) -> int:
    key = max(4, problem.arrays[X].dtype.itemsize)
    return 2 * max(key, _index(problem).itemsize) if problem.is_indexed else key


def _batches(problem: Order, most: int = MOST_SHARES) -> Iterator[Order]:
    """The problem, with a few of its quantiles at a time."""
    if not problem.shares:
        yield problem
    for first in range(0, len(problem.shares), most):
        shares, arrays = problem.shares[first : first + most], problem.arrays
        result = arrays[1].view(arrays[1].shape, arrays[1].strides, first * problem.steps[1])
        yield problem._replace(arrays=(arrays[X], result), shares=shares, wanted=len(shares))


def _launch(
    source: Source,
    problem: Order,
    levels: Levels,
    lines: tuple[int, int],
    settings: dict[str, Any],
    fields: list[int],
    *sizes: int,
) -> Launch:
    """`lines` are a block's columns and slabs, and `sizes` start with the blocks for each tile."""
    length, (blocks, threads, shared_bytes) = count(problem.reduced), sizes
    across, slabs = cut(count(levels.columns), lines[0]), cut(count(levels.slabs), lines[1])
    room = FEW_SHARES if len(problem.shares) <= FEW_SHARES else MOST_SHARES
    geometry = [*tile_words(levels, [across, cut(1, 1), slabs]), *[0] * STAGE_WORDS]
    geometry += length, problem.wanted, *problem.steps
    geometry += [0] * (len(problem.arrays) - len(problem.steps))
    geometry += problem.method, problem.skips_nan, *map(bits_of, problem.shares)
    geometry += [0] * (room - len(problem.shares)) + fields
    settings = unstaged_settings(problem, levels) | settings
    settings |= {"Index": _index(problem), "SHARES": room, "INDEXED": problem.is_indexed}
    settings["DESCENDING"] = problem.descending
    blocks *= across.tiles * slabs.tiles
    return launch(source, problem, settings, geometry, blocks, threads, shared_bytes)


def has_short_lines(problem: Order, tuning: Tuning) -> bool:
    """Selection reads a column's items a sector each, and starts again for each quantile."""
    columns = count(levels_in_place(problem).columns) > 1
    return count(problem.reduced) <= tuning.sorted_line * (
        4 if columns else len(problem.shares) or 1
    )


def wants_most_items(problem: Order, tuning: Tuning) -> bool:
    return not problem.shares and 4 * problem.wanted > count(problem.reduced)


def sort(problem: Order, tuning: Tuning) -> list[Launch]:
    levels, length = levels_in_place(problem), count(problem.reduced)
    entry, inner = _entry_bytes(problem), count(levels.columns)
    alone = [items for items in ALONE[entry] if items >= length]
    items = (
        alone[0] if alone else min(IN_TEAM[entry], key=lambda n: round_up(length, n) * (1 + 4 / n))
    )
    team = ceil_div(length, items) or 1
    if team > MOST_THREADS:
        items = IN_TEAM[entry][-1]
        team = ceil_div(length, items)
    pitch = team * items + 1 | 1  # a merge looks one entry past the end
    most = tuning.few_threads if team <= 4 else tuning.threads
    across = cut(inner, max(1, most // team))
    slabs = cut(count(levels.slabs), max(1, most // (team * across.size)))
    lines = across.size * slabs.size
    threads, shared_bytes = round_up(lines * team, WARP), CHUNK + lines * pitch * entry
    if threads > MOST_THREADS or shared_bytes > tuning.limits.shared_per_block:
        raise Declined("its lines do not fit in shared memory")
    writers = team if inner > 1 else max(team, min(problem.wanted, SECTOR // 4))
    fields = [*divider(team), *divider(writers), pitch, lines * writers]
    bound = tuning.threads if threads <= tuning.threads else MOST_THREADS
    settings = {"ITEMS": items, "MERGES": team > 1, "MAX_THREADS": bound}
    tile = across.size, slabs.size
    return [
        _launch(SORT, batch, levels, tile, settings, fields, 1, threads, shared_bytes)
        for batch in _batches(problem)
    ]


def _is_long(problem: Order) -> bool:
    return count(problem.reduced) > 8 * LIST_ROOM


def _digit_bits(problem: Order) -> int:
    return 11 if _is_long(problem) else 10


def _rooms(problem: Order) -> tuple[int, int]:
    """How many entries the two lists hold."""
    length = count(problem.reduced)
    if not length or (not problem.shares and (problem.wanted > MOST_TOP or not problem.is_indexed)):
        raise Declined(f"it finds quantiles, or up to {MOST_TOP} entries with their indices")
    last = (
        LAST_ROOM if problem.shares else max(LAST_ROOM, ceil_power_of_two(problem.wanted * 5 // 4))
    )
    return max(last, min(LIST_ROOM, ceil_power_of_two(length // 4))), last


def _select(problem: Order, tuning: Tuning, phase: int, parts: int = 1, *passes: int) -> Launch:
    length, (room, last_room) = count(problem.reduced), _rooms(problem)
    long = _is_long(problem)
    digit_bits, jobs = _digit_bits(problem), count(problem.kept) * (len(problem.shares) or 1)
    threads = tuning.threads if long else tuning.few_threads
    if phase == WHOLE and long and jobs < 4 * tuning.limits.multiprocessors:
        threads = MOST_THREADS
    listed = {WHOLE: room + last_room, PASS: 0, FINISH: last_room}[phase]
    shared_bytes = (4 << digit_bits) + 512 + listed * _entry_bytes(problem)
    if shared_bytes > tuning.limits.shared_per_block:
        raise Declined("its entries do not fit in shared memory")
    if phase == WHOLE and length >= 2**32:
        raise Declined("its lines are too long for one block to count")
    quantiles = len(problem.shares) or 1
    fields = [*divider(parts), *divider(quantiles), max(length - 1, 1).bit_length()]
    fields += room, last_room, *(passes or (0, 0))
    settings = {"PHASE": phase, "DIGIT_BITS": digit_bits, "BATCH": SELECT_BATCH}
    settings["MAX_THREADS"] = max(threads, tuning.threads)
    levels, blocks = Levels((), problem.reduced, problem.kept), parts * quantiles
    return _launch(SELECT, problem, levels, (1, 1), settings, fields, blocks, threads, shared_bytes)


def select(problem: Order, tuning: Tuning) -> list[Launch]:
    return [_select(batch, tuning, WHOLE) for batch in _batches(problem)]


def has_few_long_lines(problem: Order, tuning: Tuning) -> bool:
    few = count(problem.kept) * (len(problem.shares) or 1) < tuning.limits.multiprocessors
    return (few and count(problem.reduced) > tuning.selected_line) or count(
        problem.reduced
    ) >= 2**32


def _with_scratch(problem: Order, name: str, array: Array) -> Order:
    return with_array(problem, name, array, [0] * len(problem.kept))


def split(problem: Order, tuning: Tuning) -> list[Launch]:
    length, lines, (room, _) = count(problem.reduced), count(problem.kept), _rooms(problem)
    itemsize, digit_bits = problem.arrays[X].dtype.itemsize, _digit_bits(problem)
    passes = 1 + ceil_div(8 * itemsize, digit_bits)
    passes += ceil_div(max(length - 1, 1).bit_length(), digit_bits) * problem.is_indexed
    tally_bytes = (_index(problem).itemsize << digit_bits) + SECTOR
    line_bytes = passes * tally_bytes + room * _entry_bytes(problem)
    at_once = (length * lines * itemsize // 20 + 2**19) // (lines * line_bytes)
    if not at_once:
        raise Declined("its tallies would take too much memory")
    launches = []
    for batch in _batches(problem, min(at_once, MOST_SHARES)):
        jobs = lines * (len(batch.shares) or 1)
        tallies, clear = zeros("tallies", jobs * line_bytes)
        batch = _with_scratch(batch, "TALLIES", tallies)
        # One wave of blocks, as each ends with a tally to add.
        resident = tuning.limits.multiprocessors * (tuning.limits.threads_per_multiprocessor // 512)
        parts = min(ceil_div(resident, jobs), ceil_div(length, 4 * SELECT_BATCH * tuning.threads))
        parts = max(parts, ceil_div(length, 2**31))
        launches += [
            clear,
            *[_select(batch, tuning, PASS, parts, n, passes) for n in range(passes)],
        ]
        launches.append(_select(batch, tuning, FINISH, 1, passes, passes))
    return launches


def by_cupy(problem: Order, tuning: Tuning) -> list[Launch]:
    if problem.shares:
        raise Declined("it finds no quantiles")
    length, lines = count(problem.reduced), count(problem.kept)
    bits = 8 * problem.arrays[X].dtype.itemsize
    together = bits + (lines - 1).bit_length()
    key = RAW_ITEMS[min(8, ceil_power_of_two(ceil_div(together, 8)))]
    keys, order = (
        whole_array("keys", (lines, length), key),
        whole_array("order", (lines, length), INT64),
    )
    problem = _with_scratch(_with_scratch(problem, "KEYS", keys), "ORDER", order)
    levels, threads = Levels((), problem.reduced, problem.kept), tuning.threads

    def around(writes: bool, items: int) -> Launch:
        parts, settings = ceil_div(items, threads), {"WRITES": writes, "MAX_THREADS": threads}
        fields = [*divider(parts)]
        return _launch(AROUND_SORT, problem, levels, (1, 1), settings, fields, parts, threads, 0)

    first = around(False, length)._replace(then=Argsort(keys, order, together <= 64))
    return [first, around(True, problem.wanted)]
