"""Turns a choice of tile and team into one launch of softmax.cu."""

from __future__ import annotations

from typing import NamedTuple

from ..layout import CHUNK, Array, Axis, whole_array
from ..limits import Limits
from ..problems import OUT, Reduction, X
from .launch import WARP, Declined, Launch, ceil_div, divider, launch, round_up, threads_for
from .tiling import COLUMN, DIRECT, ITEM, SLAB, Cut, Levels, tiling

WHOLE, SUMMARIZE, MERGE, EMIT = range(4)

# Measured on an H100.
THREADS = 256
MIN_BLOCKS = 3
BATCH = 8

# The size of each policy's State, in numbers of the working type.
STATE_NUMBERS = {
    "Softmax": 2,
    "LogSoftmax": 3,
    "LogSumExp": 2,
    "SoftmaxArgmax": 6,
    "SoftmaxBackward": 1,
    "LogSoftmaxBackward": 1,
    "CrossEntropy": 5,
    "LabelWeights": 1,
    "Total": 1,
    "FirstInvalid": 4,
}


class Design(NamedTuple):
    levels: Levels
    cuts: list[Cut]
    lanes: int
    staged: bool
    cluster: int = 1


def state_bytes(problem: Reduction) -> int:
    return STATE_NUMBERS[problem.policy] * problem.real.itemsize


def full_size_arrays(problem: Reduction) -> list[int]:
    return [n for n, role in enumerate(problem.roles[:3]) if role in ("X", "OUT", "Y")]


def with_array(problem: Reduction, role: str, array: Array, strides: list[int]) -> Reduction:
    """Adds an array with these strides on the kept axes, and none along the line."""
    kept = [Axis(n, (*old, new)) for (n, old), new in zip(problem.kept, strides, strict=True)]
    return problem._replace(
        roles=(*problem.roles, role),
        arrays=(*problem.arrays, array),
        kept=tuple(kept),
        reduced=tuple([Axis(extent, (*old, 0)) for extent, old in problem.reduced]),
    )


def hiding(problem: Reduction, *roles: str) -> Reduction:
    return problem._replace(roles=tuple(["" if role in roles else role for role in problem.roles]))


def _bank_spreading(problem: Reduction, design: Design, threads: int) -> tuple[bool, int]:
    """For rows shorter than a warp: whether to pad them, and how far apart a warp takes them."""
    levels, lanes = design.levels, design.lanes
    if levels.columns or lanes >= WARP or not levels.slabs or not design.staged:
        return False, 0
    pitch = levels.slabs[0].strides[X]
    grain = pitch & -pitch or CHUNK
    team_bytes = max(4, lanes * problem.arrays[X].dtype.itemsize)
    padded = grain > max(CHUNK, team_bytes)
    warps = threads // WARP
    spacing = min(warps & -warps, max(1, team_bytes // (CHUNK if padded else grain)))
    return padded, spacing.bit_length() - 1


def _resident(problem: Reduction) -> int:
    """How many of the largest blocks the registers must allow on a multiprocessor."""
    arrays = len([role for role in problem.roles if role not in ("", "STATES")])
    weight = (problem.real.itemsize == 8) + (arrays > 3)
    return max(1, MIN_BLOCKS - weight)


def reduce_launch(
    problem: Reduction, limits: Limits, design: Design, phase: int = WHOLE, part_stride: int = 0
) -> Launch:
    levels, cuts, lanes, staged, cluster = design
    rows = not levels.columns
    units = cuts[SLAB].size * cuts[COLUMN].size * lanes
    meets = phase != EMIT and (cluster > 1 or lanes > (WARP if rows else 1))
    steps = ceil_div(cuts[ITEM].step, cuts[ITEM].size)
    if meets or steps > 1:
        threads = round_up(units, WARP)
    else:
        threads = min(THREADS, round_up(units, WARP)) if rows else threads_for(units, THREADS)
    padded, spacing_shift = _bank_spreading(problem, design, threads)

    positions = full_size_arrays(problem) if staged else []
    tiles = tiling(problem.arrays, levels, cuts, positions, padded, may_replace_x=True)
    if staged and tiles.placements[X] == DIRECT:
        raise Declined("the input's tile has too many gaps to keep in shared memory")
    slot_count = (threads // WARP if rows else threads) if meets else 0
    sums_start = tiles.starts[-1] + slot_count * state_bytes(problem) * (2 if cluster > 1 else 1)
    shared_bytes = sums_start + ("SUMS" in problem.roles) * WARP * problem.real.itemsize
    if shared_bytes > limits.shared_per_block:
        raise Declined("its lines do not fit in shared memory")

    geometry = [*tiles.geometry, *problem.classes, *divider(lanes), ceil_div(units, threads), steps]
    geometry += spacing_shift, tiles.starts[-1], slot_count, sums_start, part_stride
    settings = tiles.settings | {
        "POLICY": problem.policy,
        "Real": problem.real,
        "STATE_BYTES": state_bytes(problem),
        "PHASE": phase,
        "STREAMS": steps > 1,
        "LANES": lanes if rows or lanes == 1 else 0,
        "BATCH": BATCH if staged or len(levels.items) == 1 else BATCH // 2,
        "MAX_THREADS": 2 * THREADS,
        "MIN_BLOCKS": min(_resident(problem), limits.threads_per_multiprocessor // (2 * THREADS)),
        "CLUSTER": cluster,
        "CLUSTER_ATTRIBUTE": f"__cluster_dims__({cluster}, 1, 1)" if cluster > 1 else "",
    }
    if "SUMS" in problem.roles:
        arrays = list(problem.arrays)
        arrays[problem.roles.index("SUMS")] = whole_array("sums", (tiles.blocks,), problem.real)
        problem = problem._replace(arrays=tuple(arrays))
    return launch("softmax", problem, settings, geometry, tiles.blocks, threads, shared_bytes)


def item_bytes(problem: Reduction) -> int:
    """About how much shared memory each item of a staged tile takes."""
    sizes = [problem.arrays[position].dtype.itemsize for position in full_size_arrays(problem)]
    if "OUT" in problem.roles and sizes[X] == sizes[OUT]:
        inner = problem.kept[:1] + problem.reduced[:1]
        if all(axis.strides[X] > 0 or axis.extent == 1 for axis in inner):
            return sum(sizes) - sizes[OUT]
    return sum(sizes)
