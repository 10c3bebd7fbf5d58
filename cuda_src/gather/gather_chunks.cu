// A gather whose source comes in long runs, at any alignment: pads, rolls and rows picked by index.
//
// Neighbouring threads take neighbouring chunks of the target, in one pass. A chunk that lies
// within one run is cut from two aligned chunks of the source, and any other is put together item
// by item. The target is dense, starts on a chunk, and overlaps no input.
#include "common/staging.cuh"
#include "gather/places.cuh"

constexpr int PACK = CHUNK / sizeof(Target);

struct Pack {
  Target items[PACK];
};

extern "C" __global__ void __launch_bounds__(THREADS)
    gather_chunks(const __grid_constant__ Arguments<Geometry> arguments) {
  const auto& [call, geometry] = arguments;
  Index first = Index(blockIdx.x) * (THREADS * ITEMS) + threadIdx.x;
  Index chunks = Index(geometry.count) / PACK;
  char* target = call.address<OUT>() + u64(first) * CHUNK;
  Bounds bounds = call.bounds(X);

  let_next_start();
  wait_for_previous_grid();
  Chunk low[ITEMS] = {}, high[ITEMS] = {};
  int shifts[ITEMS];
  u32 broken = 0;
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) {
    Place place(call, geometry, min(first + i * THREADS, chunks - 1) * PACK);
    const char* source = call.address<X>() + place.source;
    shifts[i] = place.is_filled() ? 0 : residue(source, CHUNK);
    source -= shifts[i];
    bool inside = source >= bounds.low && source + (shifts[i] ? 2 : 1) * CHUNK <= bounds.high;
    bool whole = place.run >= PACK, loads = whole && inside && !place.is_filled();
    if (loads) low[i] = item_at<Chunk>(source);
    if (loads && shifts[i]) high[i] = item_at<Chunk>(source + CHUNK);
    if (place.is_filled()) low[i] = repeated(place.filling(call, geometry));
    broken |= u32(!whole || !(inside || place.is_filled())) << i;
  }
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) {
    if (first + i * THREADS < chunks && !(broken >> i & 1)) {
      item_at<Chunk>(target + i * THREADS * CHUNK) = shifted_chunk(low[i], high[i], shifts[i]);
    }
  }

#pragma unroll 1
  for (int i = 0; broken >> i; ++i) {
    Index chunk = first + i * THREADS;
    if (chunk >= chunks || !(broken >> i & 1)) continue;
    Pack pack;
#pragma unroll
    for (int item = 0; item < PACK; ++item) {
      pack.items[item] = Place(call, geometry, chunk * PACK + item).value(call, geometry);
    }
    store_aligned(target + i * THREADS * CHUNK, pack);
  }

  if (first < geometry.count % PACK) {
    Place place(call, geometry, chunks * PACK + first);
    store<OUT>(call.address<OUT>() + place.target, place.value(call, geometry));
  }
}
