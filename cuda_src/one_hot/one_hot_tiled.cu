// one_hot into an array whose class axis, or whose axes inside it, are dense.
//
// A block fills its tile with the off value in shared memory while its labels load, sets one item
// for each label, and stores the tile in aligned chunks. Each byte of the result is written once.
#include "common/tiling.cuh"
#include "common/labels.cuh"

using Value = TypeOf<OUT>;

struct Geometry {
  Tiling tiling;
  u64 wrapped;  // what a negative label is raised by
  Count fill_start, fill_end;
  Divider burst_blocks;
  Count burst_spread;
  i64 burst_bytes;
};

// Single reads amid a stream of writes make the memory turn round all the time. So now and then a
// few blocks fetch the labels of many later blocks into the L2 cache at once.
DEVICE void prefetch_labels(const Call& call, const Geometry& geometry) {
  constexpr int LINE = 128;
  Division<u32> burst = geometry.burst_blocks.divide(blockIdx.x);
  if (burst.remainder >= geometry.burst_spread) return;
  auto [low, high] = call.bounds(X);
  i64 first = burst.quotient * geometry.burst_bytes;
  i64 end = min(first + geometry.burst_bytes, i64(high - low));
  for (i64 at = first + (burst.remainder * blockDim.x + threadIdx.x) * LINE; at < end;
       at += geometry.burst_spread * blockDim.x * LINE) {
    prefetch(low + at);
    if (at + 64 < end) prefetch(low + at + 64);
  }
}

DEVICE Line line_at(const Tile& tile, u32 number) {
  auto [slab, column] = ROWS ? Division<u32>{number, 0} : tile.tiling.width.divide(number);
  Line line(tile, slab, column);
  line.present = slab < tile.count[SLAB] && column < tile.count[COLUMN];
  return line;
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS)
    one_hot_tiled(const __grid_constant__ Arguments<Geometry> arguments) {
  const auto& [call, geometry] = arguments;
  Tile tile(call, geometry.tiling, blockIdx.x, true);
  let_next_start();
  tile.load();
  if (!is_staged<X>) wait_for_previous_grid();
  prefetch_labels(call, geometry);

  Value on = item_at<Value>(call.address<ON>());
  fill_shared(geometry.fill_start, geometry.fill_end, item_at<Value>(call.address<OFF>()));
  wait_for_copies();
  __syncthreads();

  u32 lines = tile.count[SLAB] * (ROWS ? 1 : u32(tile.tiling.width.divisor));
  // Labels that are read where they lie need many loads in flight.
  constexpr int BATCH = is_staged<X> ? 1 : 8;
#pragma unroll(is_staged<X> ? 4 : 1)
  for (u32 first = threadIdx.x; first < lines; first += BATCH * blockDim.x) {
    TypeOf<X> labels[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; ++i) {
      labels[i] = line_at(tile, first + i * blockDim.x).get<X, TypeOf<X>>();
    }
#pragma unroll
    for (int i = 0; i < BATCH; ++i) {
      Line line = line_at(tile, first + i * blockDim.x);
      auto item = short_position<Index>(labels[i], geometry.wrapped) - tile.first[ITEM];
      Item(line, item, 0, line.present && item < tile.count[ITEM]).set<OUT>(on);
    }
  }
  tile.store<OUT, /*STREAMING=*/true>();
}
