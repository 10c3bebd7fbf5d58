"""Turns a choice of tile and team into one launch of reduce.cu."""

from __future__ import annotations

from typing import Any, NamedTuple

from ...core.expression import Each
from ...core.layout import CHUNK, SECTOR, Array, Axis, count, whole_array
from ...core.limits import Limits
from ...core.problems import MOST_STEP, OUT, Order, Reduction, X
from ..launch import (
    BANK_ROW,
    WARP,
    Declined,
    Launch,
    Source,
    divider,
    index_type,
    launch,
    require_alignment,
    round_up,
    threads_for,
)
from ..tiling import COLUMN, ITEM, SLAB, Cut, Levels, Tiling, tiling
from ..tuning import Tuning

SOURCE = Source("reduce/reduce.cu", ("OUT", "STATES", "SUMS"))
WHOLE, SUMMARIZE, MERGE, EMIT = range(4)
REGISTER_FILE = 65536
BLOCK_RESERVE = 1024  # shared memory that CUDA takes for each block


class Design(NamedTuple):
    levels: Levels
    cuts: list[Cut]
    team: int
    staged: bool
    cluster: int = 1
    steps: int = 1  # tiles along the line for each block
    threads: int = 0  # for a tile of rows that takes several rounds, if not the usual number
    stages_out: bool = True
    cost: float = 0  # the share of the time that it is expected to lose


def words(problem: Reduction) -> int:
    """1 for values that fit a register, and 2 for wider ones."""
    return min(problem.formula.words, 2)


def stageable(problem: Reduction) -> list[int]:
    """The arrays that gain from shared memory: those on the GPU that vary within a tile."""
    positions, reads = [], problem.formula.reads
    for position, (name, array) in enumerate(zip(problem.names, problem.arrays, strict=True)):
        read = reads.get(name) in (Each.ITEM, Each.LINE)
        if name in ("X", "OUT") or (read and any(array.strides) and not array.encode):
            positions.append(position)
    return positions


def with_array[P: Reduction | Order](problem: P, name: str, array: Array, strides: list[int]) -> P:
    """Adds an array with these strides on the kept axes, and none along the line."""
    kept = [Axis(n, (*old, new)) for (n, old), new in zip(problem.kept, strides, strict=True)]
    return problem._replace(  # type: ignore[return-value]
        names=(*problem.names, name),
        arrays=(*problem.arrays, array),
        kept=tuple(kept),
        reduced=tuple([Axis(extent, (*old, 0)) for extent, old in problem.reduced]),
    )


def hiding(problem: Reduction, *names: str) -> Reduction:
    return problem._replace(names=tuple(["" if name in names else name for name in problem.names]))


def _bank_spreading(problem: Reduction, design: Design, threads: int) -> tuple[bool, int]:
    """If a warp spans several slabs: whether to pad them, and how far apart it takes rows."""
    levels, team = design.levels, design.team
    team = team * design.cuts[COLUMN].size
    if team >= WARP or not levels.slabs or not design.staged:
        return False, 0
    pitch, itemsize = levels.slabs[0].strides[X], problem.arrays[X].dtype.itemsize
    span = design.cuts[COLUMN].size * design.cuts[ITEM].size * itemsize
    gap = abs(pitch) - span
    out_meets = gap > 0 and "OUT" in problem.names and 2 * span % BANK_ROW == 0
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


def most_resident(problem: Reduction, tuning: Tuning) -> int:
    """How many items a thread can keep in registers."""
    return min(tuning.resident_bytes // (4 * problem.formula.words), tuning.resident_sizes[-1])


def _residency(problem: Reduction, tuning: Tuning, design: Design) -> tuple[int, int]:
    """How many registers hold a thread's items (0: none do), and how many of them surely are."""
    items, team, most = design.cuts[ITEM], design.team, most_resident(problem, tuning)
    if not design.staged:  # each item also needs its address, and only a second pass gains
        most = most // 2 if "OUT" in problem.names else 0
    if items.size < items.extent or not 0 < items.size <= most * team:
        return 0, 0
    fewer = 0
    for size in tuning.resident_sizes:
        if items.size <= size * team:
            break
        fewer = size
    return size, max(fewer, 1) + 1 if team == 1 and items.size > 1 else fewer


def _registers(problem: Reduction, tuning: Tuning, design: Design, resident: int) -> int:
    """A budget that leaves no spills."""
    formula, batch = problem.formula, tuning.batch
    held, arrays = formula.words * max(resident, batch), len(list(filter(None, problem.names)))
    needed = tuning.registers + held + 24 * (words(problem) - 1) + 4 * (arrays - 2)
    columns, fused = bool(design.levels.columns), len(formula.side_inputs)
    if design.steps > 1:  # the place of the next tile
        needed += tuning.stream_registers * (1 + columns * (3 if fused else 1))
    elif columns and not design.staged:  # the addresses of a column's items
        needed += 12
    elif columns and not resident:  # a pitch for each array that is read or written
        others = problem.names[1:]
        pitches = [name for name in others if name == "OUT" or formula.reads.get(name) is Each.ITEM]
        needed += 8 * min(len(pitches), 2) if formula.words == 1 else 0
        needed += 8 * (words(problem) - 1) * (formula.numbered and "OUT" not in others)
    elif resident >= 24:
        needed += 8 if columns or fused >= 2 else 0
    elif columns and resident > batch and design.team > 1:
        needed += 4
    return min(max(needed + formula.registers + int(held * formula.item_registers), 40), 128)


def _packs(problem: Reduction, tiles: Tiling) -> bool:
    """Whether threads can take narrow items a chunk at a time: X must be all they read."""
    settings, names = tiles.settings, problem.names
    steady = settings["SAME_ALONG_LINE"] | 1 << X | settings["OUT_REPLACES_X"] << OUT
    return (
        X in tiles.staged
        and problem.arrays[X].dtype.itemsize <= 2
        and bool(settings["DENSE_ALONG_LINE"] >> X & 1)
        and all(steady >> position & 1 or not name for position, name in enumerate(names))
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


def _useful_threads(problem: Reduction, tuning: Tuning, design: Design, most: int) -> int:
    """Fewer for a small tile, unless the tiles are so few that latency counts."""
    across, items, slabs = design.cuts
    lines = across.size * slabs.size
    if not design.staged or count(problem.kept) <= lines * tuning.limits.multiprocessors:
        return most
    tile_bytes = lines * items.size * problem.arrays[X].dtype.itemsize
    return min(most, round_up(tile_bytes // tuning.least_thread_bytes + 1, WARP))


def _stagger(blocks: int, shared_bytes: int, tuning: Tuning) -> tuple[int, int]:
    """The first wave of a launch of large tiles, and the cycles between its blocks' starts."""
    fitting = _fitting(shared_bytes, tuning.limits)
    wave = fitting * tuning.limits.multiprocessors
    if 1 < fitting <= tuning.staggered_blocks and blocks >= tuning.staggered_waves * wave:
        return wave, tuning.stagger_cycles // wave
    return 0, 0


def traversal_settings(problem: Reduction, phase: int, threads: int, blocks: int) -> dict[str, Any]:
    """The settings of reduce.cu for a block whose teams, of any size, take all of their lines."""
    return dict.fromkeys(("STREAMS", "TEAM", "RESIDENT", "SURE_ITEMS", "PACKED"), 0) | {
        # The same in every phase, as a State may hold an index.
        "Index": index_type(max(count(problem.kept), count(problem.reduced))),
        "STATE_BYTES": problem.formula.state_bytes,
        "PHASE": phase,
        "BATCH": 4,
        "MAX_THREADS": threads,
        "MIN_BLOCKS": blocks,
        "CLUSTER": 1,
        "CLUSTER_ATTRIBUTE": "",
    }


def with_sums(problem: Reduction, blocks: int, shared_bytes: int) -> tuple[Reduction, int]:
    """If each block leaves a sum, sizes their array and adds the shared memory to make one."""
    if "SUMS" not in problem.names:
        return problem, shared_bytes
    arrays, position = list(problem.arrays), problem.names.index("SUMS")
    dtype = arrays[position].dtype
    arrays[position] = whole_array("sums", (blocks,), dtype)
    return problem._replace(arrays=tuple(arrays)), shared_bytes + WARP * dtype.itemsize


def reduce_launch(
    problem: Reduction, tuning: Tuning, design: Design, phase: int = WHOLE, part_stride: int = 0
) -> Launch:
    levels, cuts, team, staged, cluster, steps, *_ = design
    limits, usual = tuning.limits, design.threads or tuning.threads
    if staged:
        require_alignment(problem)
    rows = not levels.columns
    units = cuts[SLAB].size * cuts[COLUMN].size * team
    meets = phase != EMIT and (cluster > 1 or team > (WARP if rows else 1))
    if (meets and not rows) or steps > 1:
        threads = round_up(units, WARP)
    else:
        most = usual if meets or phase != WHOLE else _useful_threads(problem, tuning, design, usual)
        threads = min(max(most, team), round_up(units, WARP)) if rows else threads_for(units, most)
    units = round_up(units, threads)
    padded, spacing_shift = _bank_spreading(problem, design, threads)

    wanted = stageable(problem) if staged else []
    positions = wanted if design.stages_out else [each for each in wanted if each != OUT]
    tiles = tiling(problem, tuning, levels, cuts, positions, threads, padded, team)
    if staged and X not in tiles.staged:
        raise Declined("the input's tile has too many gaps to keep in shared memory")
    slots = (units // WARP + 1 if rows else threads * min(cluster, 2)) if meets else 0
    sums_start = tiles.starts[-1] + slots * problem.formula.state_bytes
    problem, shared_bytes = with_sums(problem, tiles.blocks, sums_start)
    if shared_bytes > limits.shared_per_block:
        raise Declined("its lines do not fit in shared memory")

    geometry = [*tiles.geometry, *divider(team), units, steps]
    geometry += spacing_shift, tiles.starts[-1], sums_start, part_stride
    geometry += _stagger(tiles.blocks, shared_bytes, tuning)
    # Registers for a column's items would leave room for too few large blocks.
    holds = phase == WHOLE and (rows or threads <= tuning.threads)
    resident, sure = _residency(problem, tuning, design) if holds else (0, 0)
    room = min(
        REGISTER_FILE // round_up(_registers(problem, tuning, design, resident), 8),
        limits.threads_per_multiprocessor,
    )
    most_threads = max(threads, usual)
    if threads > tuning.threads:  # the bound that best fills the room, which goes by four warps
        bounds = range(2 * tuning.threads, threads - 1, -4 * WARP)
        most_threads = min(bounds, key=lambda bound: room % bound // (4 * WARP))
    settings = tiles.settings | traversal_settings(
        problem, phase, most_threads, max(1, room // most_threads)
    )
    settings |= {
        "STREAMS": steps > 1,
        "TEAM": team if rows or team == 1 else 0,
        "RESIDENT": resident,
        "SURE_ITEMS": sure,
        "PACKED": rows and not resident and _packs(problem, tiles),
    }
    if words(problem) == 1 and (len(levels.items) == 1 or tiles.staged == stageable(problem)):
        settings["BATCH"] = tuning.batch  # as addresses and values take few registers
    if cluster > 1:
        settings |= {"CLUSTER": cluster, "CLUSTER_ATTRIBUTE": f"__cluster_dims__({cluster}, 1, 1)"}
    return launch(SOURCE, problem, settings, geometry, tiles.blocks, threads, shared_bytes, design)


def item_bytes(problem: Reduction, across: Axis | None = None, gaps: bool = False) -> int:
    """About how much shared memory each item takes, in a tile that is long on the axis `across`."""
    total, strides = 0, problem.reduced[0].strides
    for position in stageable(problem):
        varies = strides[position] and (across is None or across.strides[position])
        if varies or problem.names[position] in ("X", "OUT"):
            total += problem.arrays[position].dtype.itemsize
    x = problem.arrays[X].dtype.itemsize
    out = problem.arrays[OUT].dtype.itemsize if "OUT" in problem.names else 0
    step = min(strides[X], problem.kept[0].strides[X] if problem.kept else strides[X], key=abs)
    if x < abs(step) <= MOST_STEP * x:
        return total + abs(step) - x
    return total - (out if x == out and step >= 0 and not gaps else 0)
