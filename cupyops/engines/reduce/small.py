"""Plans reduce.cu for small problems: quickly, and with one unstaged variant for all sizes."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from ...core.layout import count
from ...core.problems import Reduction
from ..launch import WARP, Declined, Launch, Variant, divider, launch, offset_type, round_up
from ..lines import levels_in_place
from ..tiling import STAGE_WORDS, Cut, cut, tile_words, unstaged_settings
from ..tuning import Tuning
from .design import SOURCE, WHOLE, traversal_settings, with_sums
from .parts import MOST_ITEMS_PER_THREAD

LEAST_WIDTH = 8  # columns in a block: a sector of float32
NO_STAGE = (0,) * STAGE_WORDS
THREAD_ITEMS = 4  # a batch


def is_small(problem: Reduction, tuning: Tuning) -> bool:
    """Few items, in lines that one block gets through quickly."""
    length = count(problem.reduced)
    if length * count(problem.kept) > tuning.small_items:
        return False
    most = tuning.small_threads * tuning.small_thread_items
    return (
        length * LEAST_WIDTH <= most
        or length * min(count(levels_in_place(problem).columns), LEAST_WIDTH) <= most
    )


@lru_cache(1024)
def _variant_of(*structure: Any) -> list[Variant]:
    """Holds the variant for problems of this structure, once one has been planned."""
    return []


def small(problem: Reduction, tuning: Tuning) -> list[Launch]:
    levels, most = levels_in_place(problem), tuning.small_threads
    inner, length = count(levels.columns), count(levels.items)
    team = -(-length // THREAD_ITEMS) or 1
    across = cut(inner, max(LEAST_WIDTH, most // 2 // team))
    team = min(team, most // across.size)
    if length > team * MOST_ITEMS_PER_THREAD:
        raise Declined("its lines are too long for one block to add up accurately")
    slabs = cut(count(levels.slabs), most // 2 // (team * across.size) or 1)
    cuts = [across, Cut(length, length or 1, length or 1, 1), slabs]
    threads, blocks = round_up(across.size * team * slabs.size, WARP), across.tiles * slabs.tiles
    sums_start = threads * problem.formula.state_bytes
    problem, shared_bytes = with_sums(problem, blocks, sums_start)
    geometry = tile_words(levels, cuts)
    geometry += NO_STAGE + divider(team)
    geometry += threads, 1, 0, 0, sums_start, 0, 0, 0  # one step, with no spacing, parts or stagger

    names, arrays, kept, reduced, formula, numbers, _ = problem
    known = _variant_of(
        *(formula, names, most, len(levels.slabs) or 1, len(reduced), count(kept) < 2**31),
        offset_type(problem),
        *[(a.dtype, not a.shape, not a.encode, a.is_aligned) for a in arrays],
    )
    if not known:
        settings = unstaged_settings(problem, levels) | traversal_settings(problem, WHOLE, most, 1)
        known.append(launch(SOURCE, problem, settings, geometry, blocks, threads).variant)
    return [Launch(known[0], arrays, numbers, geometry, blocks, threads, shared_bytes)]
