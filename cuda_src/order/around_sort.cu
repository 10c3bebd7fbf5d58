// The two launches around CuPy's argsort, for lines too long to sort in shared memory.
//
// The first writes each item's key to the dense array KEYS, under its line's number if there is
// room, so that one sort serves all lines. The second, with WRITES, finds the sorted positions in
// ORDER. Neighbouring threads take neighbouring items of a line.
#include "order/results.cuh"

struct Geometry {
  Tiling tiling;
  Wanted wanted;
  Divider parts;
};

extern "C" __global__ void __launch_bounds__(MAX_THREADS)
    around_sort(const __grid_constant__ Arguments<Geometry> arguments) {
  const Call& call = arguments.call;
  const Wanted& wanted = arguments.geometry.wanted;
  Division<u32> part = arguments.geometry.parts.divide(blockIdx.x);
  Tile tile(call, arguments.geometry.tiling, part.quotient, false);
  Line line(tile, 0, 0);
  Index position = Index(part.remainder) * blockDim.x + threadIdx.x;
  u64 start = part.quotient * wanted.length;

  wait_for_previous_grid();
  if (position >= (WRITES ? wanted.count : wanted.length)) return;
  if (WRITES) {
    u64 found = reinterpret_cast<const u64*>(call.address<ORDER>())[start + position];
    Index index = found < start ? found : found - start;  // a sort of all lines counts through them
    write<INDICES>(line, wanted, position, index);
    write<VALUES>(line, wanted, position, item_in(line, index));
  } else {
    u64 number = KEY_BITS < 64 ? u64(part.quotient) << KEY_BITS % 64 : 0;
    auto* keys = reinterpret_cast<TypeOf<KEYS>*>(call.address<KEYS>());
    keys[start + position] = number | key_of(item_in(line, position));
  }
}
