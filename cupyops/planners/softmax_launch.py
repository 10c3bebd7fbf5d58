"""Turns a choice of tile and team into one launch of softmax.cu."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..layout import CHUNK, SECTOR, Array, Axis, count, whole_array
from ..limits import Limits
from ..problems import MOST_STEP, OUT, Reduction, X
from .launch import (
    BANK_ROW,
    WARP,
    Declined,
    Launch,
    divider,
    index_type,
    launch,
    round_up,
    threads_for,
)
from .tiling import COLUMN, ITEM, SLAB, Cut, Levels, Tiling, tiling

WHOLE, SUMMARIZE, MERGE, EMIT = range(4)
REGISTER_FILE = 65536
BLOCK_RESERVE = 1024  # shared memory that CUDA takes for each block

# Measured on an H100.
THREADS = 256
MOST_ROUNDS = 16  # of a block's threads over the lines of its tile
BATCH = 8
LEAST_THREAD_BYTES = 96  # of a tile: a thread's start costs more than a few items
STAGGER_CYCLES, STAGGERED_BLOCKS, STAGGERED_WAVES = 15_000, 4, 2
REGISTERS = 28
STREAM_REGISTERS = 4
RESIDENT_BYTES = 128
RESIDENT_SIZES = (2, 3, 4, 8, 12, 16, 24, 32)

# The size of each policy's State in float32 and in float64.
STATE_BYTES = {
    "Softmax": (8, 16),
    "LogSoftmax": (12, 24),
    "LogSumExp": (12, 24),
    "SoftmaxArgmax": (24, 32),
    "SoftmaxBackward": (4, 8),
    "LogSoftmaxBackward": (4, 8),
    "CrossEntropy": (24, 48),
    "LabelWeights": (4, 8),
    "Total": (4, 8),
    "FirstInvalid": (16, 16),
}


class Design(NamedTuple):
    levels: Levels
    cuts: list[Cut]
    lanes: int
    staged: bool
    cluster: int = 1
    steps: int = 1  # tiles along the line for each block
    threads: int = THREADS  # for a tile of rows that takes several rounds


def state_bytes(problem: Reduction) -> int:
    return STATE_BYTES[problem.policy][problem.real.itemsize == 8]


def stageable(problem: Reduction) -> list[int]:
    """The arrays that gain from shared memory: those on the GPU that are read item by item."""
    positions = []
    for position, (role, array) in enumerate(zip(problem.roles, problem.arrays, strict=True)):
        read = role in ("Y", "BIAS", "WHERE", "LABELS") or (
            role == "WEIGHT" and (problem.policy == "LogSumExp" or "SMOOTHING" in problem.roles)
        )
        if role in ("X", "OUT") or (read and any(array.strides) and not array.encode):
            positions.append(position)
    return positions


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
    """If a warp spans several slabs: whether to pad them, and how far apart it takes rows."""
    levels, lanes = design.levels, design.lanes
    team = lanes * design.cuts[COLUMN].size
    if team >= WARP or not levels.slabs or not design.staged:
        return False, 0
    pitch, itemsize = levels.slabs[0].strides[X], problem.arrays[X].dtype.itemsize
    span = design.cuts[COLUMN].size * design.cuts[ITEM].size * itemsize
    gap = abs(pitch) - span
    out_meets = gap > 0 and "OUT" in problem.roles and 2 * span % BANK_ROW == 0
    if out_meets or (gap > min(span, SECTOR) and pitch % CHUNK == 0):
        pitch = BANK_ROW  # the worst that X without its gaps, or a gapless OUT, could have
    grain = pitch & -pitch or CHUNK
    team_bytes = max(4, team * itemsize)
    if levels.columns:
        meet = grain >= (BANK_ROW // 2 if team < 4 else BANK_ROW) and 2 * team_bytes <= BANK_ROW
        return meet and design.cuts[SLAB].size > 1, 0
    padded = grain > max(CHUNK, team_bytes)
    warps = threads // WARP
    spacing = min(warps & -warps, max(1, team_bytes // (CHUNK if padded else grain)))
    return padded, spacing.bit_length() - 1


def most_resident(problem: Reduction) -> int:
    """How many items a thread can keep in registers."""
    return RESIDENT_BYTES // problem.real.itemsize


def _residency(problem: Reduction, design: Design) -> tuple[int, int]:
    """How many registers hold a thread's items (0: none do), and how many of them surely are."""
    items, lanes, most = design.cuts[ITEM], design.lanes, most_resident(problem)
    if not design.staged:  # each item also needs its address, and only a second pass gains
        most = most // 2 if "OUT" in problem.roles else 0
    if items.size < items.extent or not 0 < items.size <= most * lanes:
        return 0, 0
    fewer = 0
    for size in RESIDENT_SIZES:
        if items.size <= size * lanes:
            break
        fewer = size
    return size, max(fewer, 1) + 1 if lanes == 1 and items.size > 1 else fewer


def _registers(problem: Reduction, design: Design, resident: int) -> int:
    """A budget that leaves no spills."""
    words = problem.real.itemsize // 4
    arrays = len([role for role in problem.roles if role])
    needed = REGISTERS + words * max(resident, BATCH) + 24 * (words - 1) + 4 * (arrays - 2)
    columns, fused = bool(design.levels.columns), {"BIAS", "WHERE"}.intersection(problem.roles)
    if design.steps > 1:  # the place of the next tile
        needed += STREAM_REGISTERS * (1 + columns * (3 if fused else 1))
    elif columns and not design.staged:  # the addresses of a column's items
        needed += 12
    elif columns and not resident:  # a pitch for each array that is read or written
        streams = {"OUT", "Y", "BIAS", "WHERE"}.intersection(problem.roles)
        needed += 8 * min(len(streams), 2) if words == 1 else 0
    elif resident >= 24:
        needed += 8 if columns or len(fused) == 2 else 0
    elif columns and resident > BATCH and design.lanes > 1:
        needed += 4
    if "WEIGHT" in problem.roles or problem.policy == "SoftmaxArgmax":
        needed += words * max(resident, BATCH) // (1 if "WEIGHT" in problem.roles else 4)
    if problem.policy == "SoftmaxArgmax" and columns and not resident and design.steps == 1:
        needed += 8 * (words - 1)
    return max(needed, 40)


def _packs(problem: Reduction, tiles: Tiling) -> bool:
    """Whether threads can take 16-bit items a chunk at a time: X must be all they read."""
    settings, roles = tiles.settings, problem.roles
    steady = settings["SAME_ALONG_LINE"] | 1 << X | settings["OUT_REPLACES_X"] << OUT
    return (
        X in tiles.staged
        and problem.arrays[X].dtype.itemsize == 2
        and bool(settings["DENSE_ALONG_LINE"] >> X & 1)
        and all(steady >> position & 1 or not role for position, role in enumerate(roles))
    )


def _fitting(shared_bytes: int, limits: Limits) -> int:
    """For how many blocks a multiprocessor has shared memory."""
    return limits.shared_per_multiprocessor // (shared_bytes + BLOCK_RESERVE)


def resident_blocks(launch: Launch, limits: Limits) -> int:
    """How many of a launch's blocks the whole GPU surely holds at once."""
    settings: dict[str, Any] = dict(launch.variant.settings)
    by_registers = settings["MIN_BLOCKS"] * settings["MAX_THREADS"] // launch.threads
    by_memory = _fitting(launch.shared_bytes, limits)
    return limits.multiprocessors * max(1, int(min(by_registers, by_memory)))


def _useful_threads(problem: Reduction, limits: Limits, design: Design) -> int:
    """Fewer for a small tile, unless the tiles are so few that latency counts."""
    across, items, slabs = design.cuts
    lines = across.size * slabs.size
    if not design.staged or count(problem.kept) <= lines * limits.multiprocessors:
        return design.threads
    tile_bytes = lines * items.size * problem.arrays[X].dtype.itemsize
    return min(design.threads, round_up(tile_bytes // LEAST_THREAD_BYTES + 1, WARP))


def _stagger(blocks: int, shared_bytes: int, limits: Limits) -> tuple[int, int]:
    """The first wave of a launch of large tiles, and the cycles between its blocks' starts."""
    fitting = _fitting(shared_bytes, limits)
    wave = fitting * limits.multiprocessors
    if 1 < fitting <= STAGGERED_BLOCKS and blocks >= STAGGERED_WAVES * wave:
        return wave, STAGGER_CYCLES // wave
    return 0, 0


def reduce_launch(
    problem: Reduction, limits: Limits, design: Design, phase: int = WHOLE, part_stride: int = 0
) -> Launch:
    levels, cuts, lanes, staged, cluster, steps, _ = design
    rows = not levels.columns
    units = cuts[SLAB].size * cuts[COLUMN].size * lanes
    meets = phase != EMIT and (cluster > 1 or lanes > (WARP if rows else 1))
    if (meets and not rows) or steps > 1:
        threads = round_up(units, WARP)
    else:
        most = (
            design.threads if meets or phase != WHOLE else _useful_threads(problem, limits, design)
        )
        threads = min(max(most, lanes), round_up(units, WARP)) if rows else threads_for(units, most)
    units = round_up(units, threads)
    padded, spacing_shift = _bank_spreading(problem, design, threads)

    positions = stageable(problem) if staged else []
    tiles = tiling(problem, levels, cuts, positions, threads, padded, lanes)
    if staged and X not in tiles.staged:
        raise Declined("the input's tile has too many gaps to keep in shared memory")
    slots = (units // WARP + 1 if rows else threads * min(cluster, 2)) if meets else 0
    sums_start = tiles.starts[-1] + slots * state_bytes(problem)
    shared_bytes = sums_start + ("SUMS" in problem.roles) * WARP * problem.real.itemsize
    if shared_bytes > limits.shared_per_block:
        raise Declined("its lines do not fit in shared memory")

    geometry = [*tiles.geometry, *problem.classes, *divider(lanes), units, steps]
    geometry += spacing_shift, tiles.starts[-1], sums_start, part_stride
    # Registers for a column's items would leave room for too few large blocks.
    holds = phase == WHOLE and (rows or threads <= THREADS)
    resident, sure = _residency(problem, design) if holds else (0, 0)
    room = min(
        REGISTER_FILE // round_up(_registers(problem, design, resident), 8),
        limits.threads_per_multiprocessor,
    )
    most_threads = max(threads, design.threads)
    if threads > THREADS:  # the bound that best fills the room, which goes by four warps
        bounds = range(2 * THREADS, threads - 1, -4 * WARP)
        most_threads = min(bounds, key=lambda bound: room % bound // (4 * WARP))
    simple_addresses = len(levels.items) == 1 or tiles.staged == stageable(problem)
    settings = tiles.settings | {
        # The same in every phase, as a State may hold an index.
        "Index": index_type(max(count(problem.kept), count(problem.reduced))),
        "POLICY": problem.policy,
        "Real": problem.real,
        "STATE_BYTES": state_bytes(problem),
        "PHASE": phase,
        "STREAMS": steps > 1,
        "LANES": lanes if rows or lanes == 1 else 0,
        "RESIDENT": resident,
        "SURE_ITEMS": sure,
        "PACKED": rows and not resident and _packs(problem, tiles),
        "BATCH": BATCH if simple_addresses and problem.real.itemsize == 4 else 4,
        "MAX_THREADS": most_threads,
        "MIN_BLOCKS": max(1, room // most_threads),
        "CLUSTER": cluster,
        "CLUSTER_ATTRIBUTE": f"__cluster_dims__({cluster}, 1, 1)" if cluster > 1 else "",
    }
    geometry += _stagger(tiles.blocks, shared_bytes, limits)
    if "SUMS" in problem.roles:
        arrays = list(problem.arrays)
        arrays[problem.roles.index("SUMS")] = whole_array("sums", (tiles.blocks,), problem.real)
        problem = problem._replace(arrays=tuple(arrays))
    return launch("softmax", problem, settings, geometry, tiles.blocks, threads, shared_bytes)


def item_bytes(problem: Reduction, across: Axis | None = None, gaps: bool = False) -> int:
    """About how much shared memory each item takes, in a tile that is long on the axis `across`."""
    total, strides = 0, problem.reduced[0].strides
    for position in stageable(problem):
        varies = strides[position] and (across is None or across.strides[position])
        if varies or problem.roles[position] in ("X", "OUT"):
            total += problem.arrays[position].dtype.itemsize
    x, out = problem.arrays[X].dtype.itemsize, problem.arrays[OUT].dtype.itemsize
    step = min(strides[X], problem.kept[0].strides[X] if problem.kept else strides[X], key=abs)
    if x < abs(step) <= MOST_STEP * x:
        return total + abs(step) - x
    return total - (out if "OUT" in problem.roles and x == out and step >= 0 and not gaps else 0)
