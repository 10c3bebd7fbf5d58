// Fills any target with items that a rule or an index picks from any source, in one pass.
//
// Neighbouring threads take neighbouring items of the target, and each has ITEMS loads in flight.
// The target must overlap no input.
#include "gather/places.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    gather_elements(const __grid_constant__ Arguments<Geometry> arguments) {
  const auto& [call, geometry] = arguments;
  Index first = Index(blockIdx.x) * (THREADS * ITEMS) + threadIdx.x;
  Index count = geometry.count;

  let_next_start();
  wait_for_previous_grid();
  Target values[ITEMS];
  Offset targets[ITEMS];
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) {
    Place place(call, geometry, min(first + i * THREADS, count - 1));
    values[i] = place.value(call, geometry);
    targets[i] = place.target;
  }
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) {
    if (first + i * THREADS < count) store<OUT>(call.address<OUT>() + targets[i], values[i]);
  }
}
