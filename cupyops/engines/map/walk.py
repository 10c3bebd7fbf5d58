"""Deals the items of a copy_tiled.cu tile out to threads, so that a warp spreads over the banks.

Each thread walks along one dimension of the tile, which `spread` threads share. The other
dimensions, and the place among those threads, number the walks: the units.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ..launch import BANK_ROW, WARP
from ..tuning import Tuning


class Dimension(NamedTuple):
    """A whole axis or a window of the tile, with its steps in shared memory."""

    size: int
    source_step: int
    target_step: int
    source_runs: int  # how many runs apart its steps are; 0 if it lies inside a run
    strides: tuple[int, ...]  # of the other operands
    walked: int = 0

    def part(self, size: int, step: int = 1) -> Dimension:
        _, source, target, runs, strides, walked = self
        strides = tuple([stride * step for stride in strides])
        return Dimension(size, source * step, target * step, runs * step, strides, walked)


class Walk(NamedTuple):
    along: Dimension
    spread: int
    units: list[Dimension]  # fastest first


@lru_cache(1024)
def _wavefronts(steps: tuple[tuple[int, int], ...], itemsize: int) -> int:
    """How many wavefronts the first warp's access takes, given each dimension's size and step."""
    offsets = [0]
    for size, step in steps:
        offsets = [offset + place * step for place in range(size) for offset in offsets]
    width = max(4, itemsize)
    banks = [word % (BANK_ROW // width) for word in {at // width for at in offsets[:WARP]}]
    return max(map(banks.count, banks))


def _bank_wavefronts(units: list[Dimension], sizes: tuple[int, int]) -> int:
    source, target, lanes = [], [], 1
    for dimension in units:
        size = min(dimension.size, -(-WARP // lanes))
        source.append((size, dimension.source_step))
        target.append((size, dimension.target_step))
        lanes *= size
        if lanes >= WARP:
            break
    return _wavefronts(tuple(source), sizes[0]) + _wavefronts(tuple(target), sizes[1])


def _candidates(dimensions: list[Dimension], items: int, tuning: Tuning) -> Iterator[Walk]:
    """The likeliest first. `dimensions` are in the source's order."""
    inside = [dimension for dimension in dimensions if not dimension.source_runs]
    # Along a dimension on which the other operands stay the same, they are loaded only once.
    inside.sort(key=lambda d: d.size / (3 if any(d.strides) else 1), reverse=True)
    for along in inside[:2]:
        even = min(along.size, max(1, round(tuning.threads * along.size / items)))
        spreads = [max(even, 4), WARP, even] if along is dimensions[0] else [even, 4]
        for spread in dict.fromkeys([min(spread, along.size) for spread in spreads]):
            shared = along._replace(size=spread, walked=1)
            units = [shared if dimension is along else dimension for dimension in dimensions]
            yield Walk(along, spread, units)
            fastest, *rest = sorted(units, key=lambda dimension: dimension.target_step)
            yield Walk(along, spread, [fastest, *rest])
            if fastest is not shared and fastest.size % 4 == 0 and fastest.size > 4:
                others = [dimension for dimension in units if dimension is not fastest]
                yield Walk(
                    along, spread, [fastest.part(4), *others, fastest.part(fastest.size // 4, 4)]
                )


def choose(dimensions: list[Dimension], items: int, sizes: tuple[int, int], tuning: Tuning) -> Walk:
    costs: list[tuple[float, int, Walk]] = []
    for walk in _candidates(dimensions, items, tuning):
        cost = (
            tuning.wavefront_cost * _bank_wavefronts(walk.units, sizes)
            + tuning.walk_cost * walk.spread / walk.along.size
        )
        cost += tuning.wavefront_cost * 2 * any(walk.along.strides)
        if cost <= tuning.free_cost * (sum(sizes) + 1):
            return walk
        costs.append((cost, len(costs), walk))
    return min(costs)[2]
