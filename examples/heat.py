"""Heat that spreads through a cube, with each step of the stencil fused into one pass.

python -m examples.heat
"""

from collections.abc import Callable

import cupyops
from examples.backend import ON_GPU, Array, compare, xp

SIDE, STEPS, RATE = 384 if ON_GPU else 24, 50, 0.1


def step(old: Array, new: Array) -> None:
    neighbours = old[2:, 1:-1, 1:-1] + old[:-2, 1:-1, 1:-1]
    neighbours += old[1:-1, 2:, 1:-1] + old[1:-1, :-2, 1:-1]
    neighbours += old[1:-1, 1:-1, 2:] + old[1:-1, 1:-1, :-2]
    new[1:-1, 1:-1, 1:-1] = (1 - 6 * RATE) * old[1:-1, 1:-1, 1:-1] + RATE * neighbours


def solve(advance: Callable[[Array, Array], None]) -> Array:
    """One face is kept hot, and the others cold."""
    old, new = xp.zeros((2, SIDE, SIDE, SIDE), "float32")
    old[0] = new[0] = 1
    for _ in range(STEPS):
        advance(old, new)
        old, new = new, old
    return old


def main() -> None:
    fused = cupyops.fuse(step)
    heat = compare(lambda: solve(fused), lambda: solve(step), tolerance=1e-5)
    print(f"After {STEPS} steps the mean temperature is {float(heat.mean()):.4f}.")


if __name__ == "__main__":
    main()
