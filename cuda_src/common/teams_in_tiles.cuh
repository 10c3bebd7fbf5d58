// Deals a tile's lines out to teams of any size. Neighbouring threads take neighbouring columns,
// then the members of a team, and then slabs.
#include "common/tiling.cuh"

struct Member {
  int slab, column, number;
  int line;     // in the tile
  bool active;  // if not, the thread keeps up with barriers on a line that is safe to read

  DEVICE Member(const Tile& tile, const Divider& team, u32 unit) {
    Division<u32> across = {unit, 0};
    if (!ROWS) across = tile.tiling.width.divide(unit);
    Division<u32> down = team.divide(across.quotient);
    column = across.remainder;
    number = down.remainder;
    slab = down.quotient;
    line = slab * int(tile.tiling.width.divisor) + column;
    active = slab < tile.count[SLAB] && column < tile.count[COLUMN];
    if (!active) slab = column = 0;
  }
};
