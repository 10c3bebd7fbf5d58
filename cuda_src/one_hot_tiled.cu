// one_hot into an array whose class axis, or whose axes inside it, are dense.
//
// A block fills its tile with the off value in shared memory while its labels load, sets one item
// for each label, and stores the tile in aligned chunks. Each byte of the result is written once.
#include "tiling.cuh"
#include "labels.cuh"

using Value = TypeOf<OUT>;

struct Geometry {
  Tiling tiling;
  Count wrap, fill_start, fill_end;
};

extern "C" __global__ void __launch_bounds__(MAX_THREADS)
    one_hot_tiled(const __grid_constant__ Arguments<Geometry> arguments) {
  const auto& [call, geometry] = arguments;
  Tile tile(call, geometry.tiling, blockIdx.x, false);
  tile.load<X>();

  Value on = item_at<Value>(call.address<ON>());
  Value repeated[CHUNK / sizeof(Value)];
#pragma unroll
  for (Value& value : repeated) value = item_at<Value>(call.address<OFF>());
  Chunk off;
  memcpy(&off, repeated, CHUNK);
  for (int offset = geometry.fill_start + threadIdx.x * CHUNK; offset < geometry.fill_end;
       offset += blockDim.x * CHUNK) {
    item_at<Chunk>(shared_memory() + offset) = off;
  }
  wait_for_copies();
  __syncthreads();

  const Divider& width = geometry.tiling.width;
  u32 lines = tile.count[SLAB] * (ROWS ? 1 : u32(width.divisor));
#pragma unroll 4
  for (u32 number = threadIdx.x; number < lines; number += blockDim.x) {
    Division<u32> split = ROWS ? Division<u32>{number, 0} : width.divide(number);
    if (split.remainder >= tile.count[COLUMN]) continue;
    Line line(tile, split.quotient, split.remainder);
    Label label(line.get<X, TypeOf<X>>());
    u64 item = label.position(geometry.tiling.cuts[ITEM].extent, geometry.wrap) - tile.first[ITEM];
    if (item < tile.count[ITEM]) Item(line, item, 0).set<OUT>(on);
  }
  tile.store<OUT>();
}
