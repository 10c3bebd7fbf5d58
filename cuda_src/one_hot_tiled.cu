// one_hot into an array whose class axis, or whose axes inside it, are dense.
//
// A block fills its tile with the off value in shared memory while its labels load, sets one item
// for each label, and stores the tile in aligned chunks. Each byte of the result is written once.
#include "tiling.cuh"
#include "labels.cuh"

using Value = TypeOf<OUT>;

struct Geometry {
  Tiling tiling;
  u64 wrapped;  // what a negative label is raised by
  Count fill_start, fill_end;
  Divider inner;  // the tile's size on the level that neighbouring threads step along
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
  auto [low, high] = call.bounds<X>();
  i64 first = burst.quotient * geometry.burst_bytes;
  i64 end = min(first + geometry.burst_bytes, i64(high - low));
  for (i64 at = first + (burst.remainder * blockDim.x + threadIdx.x) * LINE; at < end;
       at += geometry.burst_spread * blockDim.x * LINE) {
    prefetch(low + at);
    if (at + 64 < end) prefetch(low + at + 64);
  }
}

// Lines are numbered along the level on which their labels lie closer together.
DEVICE Line line_at(const Tile& tile, const Geometry& geometry, u32 number) {
  Division<u32> split = ROWS ? Division<u32>{number, 0} : geometry.inner.divide(number);
  u32 slab = SLABS_FIRST ? split.remainder : split.quotient;
  u32 column = SLABS_FIRST ? split.quotient : split.remainder;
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
  if (!is_staged<X>) wait_for_turn();
  prefetch_labels(call, geometry);

  Value on = item_at<Value>(call.address<ON>());
  Value repeated[CHUNK / sizeof(Value)];
#pragma unroll
  for (Value& value : repeated) value = item_at<Value>(call.address<OFF>());
  Chunk off;
  memcpy(&off, repeated, CHUNK);
  off = {pinned(off.x), pinned(off.y), pinned(off.z), pinned(off.w)};
  char* shared = pinned_shared(shared_memory());
#pragma unroll 2
  for (int offset = geometry.fill_start + threadIdx.x * CHUNK; offset < geometry.fill_end;
       offset += blockDim.x * CHUNK) {
    item_at<Chunk>(shared + offset) = off;
  }
  wait_for_copies();
  __syncthreads();

  u32 lines = tile.count[SLABS_FIRST ? COLUMN : SLAB] * (ROWS ? 1 : u32(geometry.inner.divisor));
  // Labels that are read where they lie need many loads in flight.
  constexpr int BATCH = is_staged<X> ? 1 : 8;
#pragma unroll(is_staged<X> ? 4 : 1)
  for (u32 first = threadIdx.x; first < lines; first += BATCH * blockDim.x) {
    TypeOf<X> labels[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; ++i) {
      labels[i] = line_at(tile, geometry, first + i * blockDim.x).get<X, TypeOf<X>>();
    }
#pragma unroll
    for (int i = 0; i < BATCH; ++i) {
      Line line = line_at(tile, geometry, first + i * blockDim.x);
      // A narrow label that is no class stays none in 32 bits, which is quicker.
      using Position = Pick<sizeof(TypeOf<X>) < 8 && sizeof(Index) < 8, u64, u32>::Type;
      Position item = Position(Label(labels[i]).position(geometry.wrapped)) - tile.first[ITEM];
      Item(line, item, 0, line.present && item < tile.count[ITEM]).set<OUT>(on);
    }
  }
  tile.store<OUT, /*STREAMING=*/true>();
}
