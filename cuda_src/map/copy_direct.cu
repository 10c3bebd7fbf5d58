// Copies any view to any other, straight from global memory to global memory, in one pass.
//
// Neighbouring threads take neighbouring items of the target, and each thread has ITEMS loads in
// flight. That reaches the memory's speed when items are wide and both sides share their fastest
// axis, and suits a target of short runs; it is right for every layout. Source and target must not
// overlap.
#include "map/operands.cuh"

struct Geometry {
  u64 count;
  Axis<ARRAYS> axes[RANK];
};

extern "C" __global__ void __launch_bounds__(THREADS)
    copy_direct(const __grid_constant__ Arguments<Geometry> arguments) {
  const auto& [call, geometry] = arguments;
  Index first = Index(blockIdx.x) * (THREADS * ITEMS) + threadIdx.x;
  Index count = geometry.count;

  let_next_start();
  wait_for_previous_grid();
  Source values[ITEMS];
  Offset offsets[ITEMS][ARRAYS] = {};
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) {
    // Past the end a thread loads the last item again, which keeps the loads free of branches.
    advance(offsets[i], geometry.axes, RANK, min(first + i * THREADS, count - 1));
    values[i] = load<X>(call.address<X>() + offsets[i][X]);
    // A store to part of a sector is far cheaper if the sector is already in the L2 cache.
    if (PREFETCHES) prefetch(call.address<OUT>() + offsets[i][OUT]);
  }
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) {
    if (first + i * THREADS < count) {
      Target value = result_of(Item{values[i], Others<>(call, offsets[i])});
      store<OUT>(call.address<OUT>() + offsets[i][OUT], value);
    }
  }
}
